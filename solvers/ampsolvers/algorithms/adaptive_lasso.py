from dataclasses import dataclass

import numpy as np

from ampsolvers.algorithms.lasso import Lasso
from ampsolvers.algorithms.path import Goal, Path
from ampsolvers.component import Array
from ampsolvers.result import Status


@dataclass(frozen=True, kw_only=True)
class AdaptiveLasso(Lasso):
    """A LASSO, then a second one with weights (|x| + ε)^−power (Zou, 2006).

    ε is `smoothing` times the RMS of the first estimate's non-zero entries. It lets an entry that
    the first pass missed come back. Weights are scaled to be 1 at x = 0.
    """

    name = "adaptive-lasso"

    power: float = 1.0
    smoothing: float = 0.1

    def validate(self) -> None:
        super().validate()
        self.expect("power", 0 < self.power <= 4, "in (0, 4]")
        self.expect("smoothing", self.smoothing > 0, "positive")

    def estimate(self, path: Path, goal: Goal) -> tuple[Array, Status]:
        x, _ = super().estimate(path, goal)
        return path.solve(reweigh(x, self.power, self.smoothing), goal)

    def passes(self, m: int, n: int) -> float:
        return 2 * super().passes(m, n)


def reweigh(x: Array, power: float, smoothing: float) -> Array:
    epsilon = smoothing * np.sqrt(x @ x / np.count_nonzero(x)) if x.any() else 1.0
    return np.asarray((1 + np.abs(x) / epsilon) ** -power)
