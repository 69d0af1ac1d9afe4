from dataclasses import dataclass

from ampsolvers.algorithms.path import PathSolver
from ampsolvers.description import Description, Theory


@dataclass(frozen=True, kw_only=True)
class BasisPursuit(PathSolver):
    """min ‖x‖₁ with Φx = y: the end of the LASSO's path."""

    name = "basis-pursuit"
    reads_noise = False

    def theory(self) -> Description | None:
        return Description(theory=Theory.LASSO, nonnegative=self.nonnegative, penalty=0.0)
