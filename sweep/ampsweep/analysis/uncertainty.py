"""The 95% interval of a fitted number, and of the difference of two from the same instances.

The cells of one trial share a matrix, so the noise is measured on whole trials: a jackknife, to
first order. To that comes the error of a shape that the data cannot tell.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from ampsolvers.component import Array
from ampsweep.analysis.logistic import SHAPE_TERMS, Z95, Counts, Fit, Sensitivity

#: In widths, the gaps at which the interpolation error sets in and reaches its full size, a quarter
#: of the gap. They cover the errors seen on Gumbel, log-normal and capped curves.
_COARSE_GAPS = 0.7, 1.6
#: In standard errors of log(width). It brings simulated searches of 10 to 400 trials to about 95%.
_ADAPTIVE_MARGIN = 0.5
#: Between these numbers of trials the noise falls to the size of the errors that no shape term
#: covers, and the interval grows by up to this share to allow for them.
_MANY_TRIALS, _FINE_MARGIN = (50, 400), 0.2


@dataclass
class Errors:
    """What moves an estimate. The first axis of each is the line."""

    #: (lines, trials): how far each trial moves it.
    influence: Array
    #: The number of trials that have a cell.
    trials: Array
    #: Its variance if all cells were independent.
    binomial_variance: Array
    #: The square of how far a typical cell at the transition moves it, if its outcome flips.
    flip_variance: Array
    #: As in `Sensitivity`.
    shape_error: Array
    #: As from `interpolation_error`: the least that half of the interval can be.
    interpolation: Array

    @staticmethod
    def unknown(*, lines: int, trials: int) -> "Errors":
        return Errors(
            influence=np.full((lines, trials), np.nan),
            trials=np.zeros(lines, int),
            binomial_variance=np.full(lines, np.nan),
            flip_variance=np.full(lines, np.nan),
            shape_error=np.full((lines, SHAPE_TERMS), np.nan),
            interpolation=np.full(lines, np.nan),
        )

    def fill(self, lines: Array, known: "Errors") -> None:
        for name, values in vars(known).items():
            getattr(self, name)[lines] = values

    def scaled(self, factor: Array) -> "Errors":
        """The errors of `factor` times the estimate."""
        return Errors(
            influence=factor[:, None] * self.influence,
            trials=self.trials,
            binomial_variance=factor**2 * self.binomial_variance,
            flip_variance=factor**2 * self.flip_variance,
            shape_error=factor[:, None] * self.shape_error,
            interpolation=factor * self.interpolation,
        )


def errors(sensitivity: Sensitivity, *, rate: Array, won: Array, seen: Array) -> Errors:
    """`rate` is the fitted one. `won` and `seen` are boolean, (lines, points, trials)."""
    gain, ran = sensitivity.gain, seen.any(axis=1)
    trials = ran.sum(axis=1)
    influence = np.einsum("lx,lxt->lt", gain, won) - np.einsum("lx,lxt->lt", gain * rate, seen)
    influence -= ran * (influence.sum(axis=1) / np.maximum(trials, 1))[:, None]
    count_variance = seen.sum(axis=2) * rate * (1 - rate)
    binomial_variance = np.vecdot(gain**2, count_variance)
    return Errors(
        influence=influence,
        trials=trials,
        binomial_variance=binomial_variance,
        flip_variance=binomial_variance / count_variance.sum(axis=1),
        shape_error=sensitivity.shape_error,
        interpolation=np.zeros(len(gain)),
    )


def adaptivity(counts: Counts, width_error: Array) -> Array:
    """The factor by which errors grow where the points were chosen from earlier outcomes.

    A search draws its points together around a slope that is steep by chance, and is then slow to
    find that out, while the interval is in proportion to the width. A full grid needs no margin.
    """
    cells = counts.cells
    uneven = np.any((cells > 0) & (cells < cells.max(axis=1, keepdims=True) / 2), axis=1)
    return np.where(uneven, 1 + _ADAPTIVE_MARGIN * width_error, 1.0)


def interpolation_error(fit: Fit, *, before: Array, after: Array) -> Array:
    """How far the crossing may lie from the fit's, between two points that are far apart.

    On a coarse grid the shape is learned from the tails, which say little of the middle. The bound
    has the form of any interpolation's error: zero at the points, and largest half-way.
    """
    gap = after - before
    product = np.maximum((fit.centre - before) * (after - fit.centre), 0)
    coarseness = np.interp(gap / fit.width, _COARSE_GAPS, (0, 1))
    return np.asarray(coarseness * product / np.where(gap > 0, gap, 1))


def half_interval(of: Errors) -> Array:
    """Half of the 95% interval."""
    jackknife = _student(np.sum(of.influence**2, axis=1), of.trials)
    # A few trials can agree by chance, so never claim more than independent cells would give.
    noise = np.maximum(jackknife, Z95 * np.sqrt(of.binomial_variance))
    return np.asarray(np.maximum(np.hypot(noise, shape_allowance(of)), of.interpolation))


def shape_allowance(of: Errors) -> Array:
    """The part of `half_interval` that more trials at the same points may not shrink."""
    return np.asarray(Z95 * np.linalg.norm(of.shape_error, axis=1))


def half_paired_interval(one: Errors, other: Errors) -> Array:
    """Half of the 95% interval of the difference of two estimates."""
    paired = np.sum((one.influence - other.influence) ** 2, axis=1)
    apart = np.sum(one.influence**2 + other.influence**2, axis=1)
    # Solvers that have agreed on every instance so far may yet disagree on the next.
    flips = one.flip_variance + other.flip_variance
    noise = _student(paired + flips, np.minimum(one.trials, other.trials))
    # The more their outcomes agree, the more alike their curves are, so the errors of the shapes
    # cancel as far as the noise does.
    uncancelled = np.minimum((paired + flips) / (apart + flips), 1)
    shape = np.sqrt(uncancelled) * np.hypot(shape_allowance(one), shape_allowance(other))
    half = np.hypot(noise, shape)
    return np.asarray(np.maximum(half, np.hypot(one.interpolation, other.interpolation)))


def _student(squares: Array, trials: Array) -> Array:
    """Half of Student's 95% interval, from the sum of the trials' squared influences."""
    freedom = np.maximum(trials - 1, 1)
    margin = 1 + np.interp(np.log(freedom + 1), np.log(_MANY_TRIALS), (0, _FINE_MARGIN))
    return np.asarray(margin * stdtrit(freedom, 0.975) * np.sqrt(squares * trials / freedom))
