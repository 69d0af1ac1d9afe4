import math
from dataclasses import dataclass

from ampsolvers.algorithms.amp import AMP
from ampsolvers.description import Description, Theory


@dataclass(frozen=True, kw_only=True)
class MSEDampedAMP(AMP):
    """MSE damping, Mimura's definition 4: x' = η(x + cAᵀz; cs), with the Onsager term times c.

    The schedule is c = min(c_start × c_growth^t, 1).
    """

    name = "mse-damped-amp"

    c_start: float = 0.4
    c_growth: float = 1.001
    max_iter: int = 3000

    def validate(self) -> None:
        super().validate()
        self.expect("c_start", 0 < self.c_start <= 1, "in (0, 1]")
        self.expect("c_growth", self.c_growth >= 1, "at least 1")

    def theory(self) -> Description | None:
        """While c < 1 the denoiser is told too low a noise level, which moves the fixed point."""
        return Description(theory=Theory.AMP, stepwise=True) if self.c_start == 1 else None

    def damping(self, t: int) -> tuple[float, float]:
        return 1.0, math.exp(min(math.log(self.c_start) + t * math.log(self.c_growth), 0))
