"""How a solver declares the theory that describes it."""

from dataclasses import dataclass
from enum import StrEnum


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
    #: It holds too when the matrix's entries have a mean.
    ignores_mean: bool = False
    #: For the two ℓ1 theories: the estimate is held at zero or above.
    nonnegative: bool = False
    #: For `L1_AMP`: the threshold, or None for the minimax one.
    tau: float | None = None
    #: For `LASSO`: the penalty, or None for the one at which ‖y − Φx‖² = M·delta.
    penalty: float | None = None
