from dataclasses import dataclass

from ampsolvers.algorithms.path import PathSolver


@dataclass(frozen=True, kw_only=True)
class BasisPursuit(PathSolver):
    """min ‖x‖₁ with Φx = y: the end of the LASSO's path."""

    name = "basis-pursuit"
    reads_noise = False
