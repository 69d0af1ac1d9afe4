from dataclasses import dataclass

from ampsolvers.algorithms.amp import AMP
from ampsolvers.description import Description, Theory


@dataclass(frozen=True, kw_only=True)
class DampedAMP(AMP):
    """Simple damping, Mimura's definition 3: x' = (1 − θ)x + θη, with the Onsager term times θ."""

    name = "damped-amp"

    theta: float = 0.3
    max_iter: int = 3000

    def validate(self) -> None:
        super().validate()
        self.expect("theta", 0 < self.theta <= 1, "in (0, 1]")

    def theory(self) -> Description | None:
        """Scaling the Onsager term by θ moves the fixed point, and with it the threshold."""
        return Description(theory=Theory.AMP, stepwise=True) if self.theta == 1 else None

    def damping(self, t: int) -> tuple[float, float]:
        return self.theta, 1.0
