"""State evolution with one error for each block of a coupled matrix."""

from collections.abc import Callable

import numpy as np

from ampsolvers.channels.base import Channel
from ampsolvers.component import Array
from ampsolvers.description import Blocks
from ampsolvers.priors.base import Prior
from ampsolvers.theory.evolution import PERFECT, check_alpha, iterate
from ampsolvers.theory.fixed_points import curve
from ampsolvers.theory.scalar import mmse, output_terms
from ampsolvers.theory.success import NearMatched


def coupled_state_evolution(
    prior: Prior,
    channel: Channel,
    alpha: float,
    matrix: Blocks,
    *,
    steps: int | None = None,
    row_power: float = 1.0,
) -> Array:
    """The MSE of GAMP in each block of the signal, (steps, blocks), on a coupled matrix."""
    check_alpha(alpha)
    power = prior.power()
    step = _step(
        matrix,
        alpha,
        fisher=lambda V: output_terms(channel, power, V, row_power)[0],
        error_at=lambda s: mmse(prior, s),
    )
    return iterate(step, _start(prior, matrix), PERFECT * power, steps)


def _start(prior: Prior, matrix: Blocks) -> Array:
    return np.full(matrix.profile().shape[1], prior.moments()[1])


def _step(
    matrix: Blocks,
    alpha: float,
    *,
    fisher: Callable[[Array], Array],
    error_at: Callable[[Array], Array],
) -> Callable[[Array], Array]:
    """V_b = ⟨J_bc E_c⟩ over column blocks c, then 1/s_c = Σ_b α_b J_bc E g²(V_b)."""
    J, rows = matrix.profile(), alpha * matrix.row_shares()

    def step(error: Array) -> Array:
        V = J @ error / error.size
        return error_at(1 / ((rows * fisher(V)) @ J))

    return step


class Coupled(NearMatched):
    """GAMP and SwAMP on a coupled matrix. Errors are means over the blocks."""

    error_name = "coupled state evolution"
    threshold_name = "coupled threshold"
    # The wave of recovery slows without bound near the threshold, so each digit is dear.
    _precision = 1e-4

    def _blocks(self) -> Blocks:
        assert self.setting.matrix.blocks is not None
        return self.setting.matrix.blocks

    def _mse(self, alpha: float) -> float:
        """It takes thousands of steps, so both integrals are read from the uncoupled curve."""
        prior, channel = self.setting.prior, self.setting.channel
        points = curve(prior, channel, self.setting.matrix.row_power(alpha))
        log_error, log_fisher = np.log(points.error), -points.u - np.log(points.alpha)
        step = _step(
            self._blocks(),
            alpha,
            fisher=lambda V: np.exp(np.interp(np.log(V), log_error, log_fisher)),
            error_at=lambda s: np.exp(np.interp(np.log(s), points.u, log_error)),
        )
        # Just above the table's end, which a noiseless error would approach for ever.
        floor = 2 * points.error[0]
        errors = iterate(step, _start(prior, self._blocks()), floor, None, tolerance=1e-7)[-1]
        return float(errors.mean())

    def _trace(self, alpha: float, steps: int) -> Array | None:
        setting = self.setting
        errors = coupled_state_evolution(
            setting.prior,
            setting.channel,
            alpha,
            self._blocks(),
            steps=steps,
            row_power=setting.matrix.row_power(alpha),
        )
        return np.asarray(errors.mean(1))
