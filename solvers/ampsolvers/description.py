"""How a solver declares the theory that describes it, and an ensemble where that theory holds."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from typing import Literal, Protocol

from ampsolvers.component import Array


class Theory(StrEnum):
    """The recursions that give a solver's error at N → ∞."""

    #: State evolution, with the noise level taken from the residual.
    AMP = "amp"
    #: State evolution, with the noise level taken from the solver's own variances. With the true
    #: prior and noise it equals the first.
    GAMP = "gamp"
    #: State evolution through the matrix's spectrum.
    VAMP = "vamp"
    #: State evolution of soft thresholding at τ noise deviations.
    L1_AMP = "l1-amp"
    #: The LASSO's risk, which at a penalty of zero is that of basis pursuit.
    LASSO = "lasso"


@dataclass(frozen=True, kw_only=True)
class Description:
    """What `Solver.theory` returns."""

    theory: Theory
    #: Every iteration follows the recursion. Otherwise only the fixed points are shared.
    stepwise: bool = False
    #: It damps itself on a sign-blind channel, and is not stepwise there.
    damped_if_sign_blind: bool = False
    #: It holds too when the matrix's entries have a mean.
    ignores_mean: bool = False
    #: For the two ℓ1 theories: the estimate is held at zero or above.
    nonnegative: bool = False
    #: For `L1_AMP`: the threshold, or None for the minimax one.
    tau: float | None = None
    #: For `LASSO`: the penalty, or None for the one at which ‖y − Φx‖² = M·delta.
    penalty: float | None = None


class Blocks(Protocol):
    """Independent entries whose variance is constant on blocks. Column blocks are equally wide."""

    def profile(self) -> Array:
        """N times the variance of an entry, by row block and column block. Rows average to 1."""

    def row_shares(self) -> Array:
        """The share of the M rows in each row block."""


@dataclass(frozen=True, kw_only=True)
class MatrixDescription:
    """What `Ensemble.theory` returns. With the defaults, no theory holds and rows have norm 1."""

    #: The entries are i.i.d., so every theory holds.
    independent: bool = False
    #: The right singular vectors are Haar, so VAMP's theory holds. Given α, this returns evenly
    #: spaced quantiles of the min(M, N) squared singular values, in any unit.
    spectrum: Callable[[float], Array] | None = None
    #: The variances form blocks, so GAMP's theory holds with one error for each block.
    blocks: Blocks | None = None
    #: N times the mean of an entry, where the structure above leaves that mean out.
    gamma: float = 0.0
    #: The mean squared norm of a row or of a column, without the entries' mean. Variance 1/N is 1
    #: per row, and variance 1/M is 1 per column.
    power: float = 1.0
    per: Literal["row", "column"] = "row"

    def holds(self, theory: Theory) -> bool:
        """Does this theory hold on the matrix, once its mean is removed?"""
        if theory is Theory.VAMP and self.spectrum is not None:
            return True
        if theory is Theory.GAMP and self.blocks is not None:
            return True
        return self.independent

    def row_power(self, alpha: float) -> float:
        """N times the variance of an entry."""
        return self.power if self.per == "row" else self.power / alpha
