"""The error below which a run has reached the low-error branch."""

import functools
import math

import numpy as np

from ampsolvers.channels.base import Channel
from ampsolvers.component import Array
from ampsolvers.description import Description, MatrixDescription, Theory
from ampsolvers.ensembles.base import Ensemble
from ampsolvers.priors.base import Prior
from ampsolvers.theory.base import Prediction, Setting
from ampsolvers.theory.fixed_points import Curve, curve
from ampsolvers.theory.matched import Matched

#: The customary nmse of a recovered signal, which serves wherever the noise is small enough.
RECOVERED = 1e-4
#: The error falls sharply through a level if it goes from `_MARGIN` times the level to 1/`_MARGIN`
#: of it while α grows by at most the factor `SHARP`. Runs at N = 1000 scatter by less than that
#: margin on a branch, and their transition is wider than that factor, so they see a jump.
_MARGIN, SHARP = 10.0, 1.05
#: Levels to try where the fall is sharp but continuous, at a quarter of a decade.
_LEVELS = np.geomspace(RECOVERED, 1e-2, 9)
#: Away from i.i.d. Bayes-AMP, the error jumps if it falls by this factor within `SHARP` in α.
_LEAST_JUMP = 3.0


def success_level(prior: Prior, channel: Channel, ensemble: Ensemble | None = None) -> float:
    """The nmse that parts the low-error branch of Bayes-optimal AMP from the high one.

    Args:
        prior: The true prior.
        channel: The true channel.
        ensemble: Only its declared scale counts. Without one, entries have variance 1/N.

    Returns:
        1e-4 if the error falls sharply to well below that. Otherwise the geometric mean of the two
        branches at the jump, or, with no jump, the level through which the fall is sharpest. NaN
        if it is nowhere sharp: then there is no transition.
    """
    matrix = ensemble.theory() if ensemble is not None else None
    return _level(prior, channel, _scale_of(matrix or MatrixDescription()))


def _scale_of(matrix: MatrixDescription) -> MatrixDescription:
    return MatrixDescription(independent=True, power=matrix.power, per=matrix.per)


def _bayes_amp(prior: Prior, channel: Channel, matrix: MatrixDescription) -> Matched:
    setting = Setting(
        solver=Description(theory=Theory.GAMP),
        matrix=matrix,
        prior=prior,
        channel=channel,
        assumed_prior=prior,
        assumed_channel=channel,
    )
    return Matched(setting)


@functools.lru_cache(4096)
def _level(prior: Prior, channel: Channel, matrix: MatrixDescription) -> float:
    if prior.moments()[1] == 0:
        return RECOVERED
    # Without a jump, a sharp fall can come only where there is a measurement for each non-zero.
    alpha = _bayes_amp(prior, channel, matrix).threshold()
    alpha = prior.density() if math.isnan(alpha) else alpha
    points = curve(prior, channel, matrix.row_power(alpha))
    nmse = _normalized(points.error / prior.power(), channel)

    vanishes = points.exact and points.noiseless
    if vanishes or _width(points, nmse, RECOVERED) <= SHARP:
        return RECOVERED
    if (top := points.barrier()) is not None:
        below = np.flatnonzero(points.alpha[:top] > points.alpha[top])
        return math.sqrt(nmse[top] * nmse[below[-1]]) if below.size else RECOVERED
    width, level = min((_width(points, nmse, level), level) for level in _LEVELS)
    return float(level) if width <= SHARP else math.nan


def _normalized(share: Array, channel: Channel) -> Array:
    """The nmse of a posterior mean whose MSE is this share of E x²."""
    if channel.scale_blind:  # between unit vectors, whose squared cosine is 1 − share
        return np.asarray(2 * share / (1 + np.sqrt(np.maximum(1 - share, 0))))
    return share


def _width(points: Curve, nmse: Array, level: float) -> float:
    """The factor by which α grows while the error falls through `level`."""
    errors = np.interp([level * _MARGIN, level / _MARGIN], nmse, points.error)
    return points.threshold(errors[1]) / points.threshold(errors[0])


class NearMatched(Prediction):
    """A Bayesian solver whose transition is found from that of Bayes-AMP."""

    def _guess(self, mse: float) -> float:
        setting = self.setting
        alpha = _bayes_amp(setting.prior, setting.channel, _scale_of(setting.matrix)).threshold(mse)
        return alpha if alpha > 0 else 1.0

    def _jump(self) -> float:
        """Where the error crosses the success level, if it falls abruptly there."""
        setting = self.setting
        level = _level(setting.prior, setting.channel, _scale_of(setting.matrix))
        alpha = self.threshold(level * setting.prior.power())
        if not alpha > 0:
            return math.nan
        before, after = (self.mse(alpha * SHARP**side) for side in (-0.5, 0.5))
        return alpha if before > _LEAST_JUMP * after else math.nan
