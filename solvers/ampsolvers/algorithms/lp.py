from dataclasses import dataclass

import numpy as np

from ampsolvers.algorithms.adaptive_lasso import reweigh
from ampsolvers.algorithms.lasso import Lasso
from ampsolvers.algorithms.path import Goal, Path
from ampsolvers.component import Array
from ampsolvers.result import Status


@dataclass(frozen=True, kw_only=True)
class Lp(Lasso):
    """A local minimum of Σ(|x| + ε)^p, by LASSOs reweighted until the estimate stops moving.

    ε is set as in `AdaptiveLasso`. The method is that of Candès, Wakin and Boyd (2008).
    """

    name = "lp"

    p: float = 0.5
    smoothing: float = 0.1
    rounds: int = 30
    tol: float = 1e-5

    def validate(self) -> None:
        super().validate()
        self.expect("p", 0 <= self.p < 1, "in [0, 1)")
        self.expect("smoothing", self.smoothing > 0, "positive")
        self.expect("rounds", 1 <= self.rounds <= 10**4, "from 1 to 10^4")
        self.expect("tol", 0 <= self.tol < 1, "in [0, 1)")

    def estimate(self, path: Path, goal: Goal) -> tuple[Array, Status]:
        x, _ = super().estimate(path, goal)
        for _round in range(self.rounds):
            old, (x, status) = x, path.solve(reweigh(x, 1 - self.p, self.smoothing), goal)
            if self.tol and np.linalg.norm(x - old) <= self.tol * np.linalg.norm(x):
                return x, status
        return x, Status.ITERATION_LIMIT

    def passes(self, m: int, n: int) -> float:
        return 6 * super().passes(m, n)
