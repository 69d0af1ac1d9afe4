from dataclasses import dataclass, replace

import numpy as np

from ampsolvers.algorithms.base import Solver
from ampsolvers.algorithms.ridge import ridge
from ampsolvers.algorithms.swamp import SwAMP
from ampsolvers.problem import Problem
from ampsolvers.result import Result, Status


@dataclass(frozen=True, kw_only=True)
class Averaged(Solver):
    """For real designs with near-duplicate columns: SwAMP's restarts, averaged with a ridge fit.

    There the posterior has many modes, each run of SwAMP settles in one, and the truth need not
    be sparse at all. Each estimate is weighted by the inverse of its leave-one-out error (Bates
    and Granger, 1969), so where the signal is recovered, the ridge fit has no say.
    """

    name = "averaged"
    bayesian = True

    restarts: int = 8
    max_iter: int = 1000
    tol: float = 1e-6

    def validate(self) -> None:
        self.expect("restarts", 1 <= self.restarts <= 1000, "from 1 to 1000")
        SwAMP(max_iter=self.max_iter, tol=self.tol)

    def run(self, problem: Problem) -> list[Result]:
        swamp = SwAMP(max_iter=self.max_iter, tol=self.tol)
        runs = [swamp.run(restart) for restart in problem.reseeded(self.restarts)]
        cells = zip(problem.y, zip(*runs, strict=True), strict=True)
        return [self._combine(results, ridge(problem.matrix, y)) for y, results in cells]

    def _combine(self, runs: tuple[Result, ...], ridge: Result) -> Result:
        kept = [run for run in runs if run.status != Status.DIVERGED]
        weights = [1 / (run.misfit + 1e-300) / len(kept) for run in kept]
        weights.append(1 / (ridge.misfit + 1e-300))
        means = np.array([run.mean for run in [*kept, ridge]])
        within = np.array([run.variance for run in [*kept, ridge]])
        shares = np.array(weights) / sum(weights)
        mean, best = shares @ means, min(kept or [ridge], key=lambda run: run.misfit)
        return replace(
            best,
            mean=mean,
            variance=shares @ (within + (means - mean) ** 2),
            inclusion=np.mean([run.inclusion for run in kept or [ridge]], 0),
            seconds=sum(run.seconds for run in runs),
            solver=self.name,
            learned={key: best.learned[key] for key in runs[0].learned if key in best.learned},
        )

    def workspace(self, m: int, n: int) -> float:
        return 8 * (3 * m * n + 4 * min(m, n) ** 2)

    def passes(self, m: int, n: int) -> float:
        return 100 * self.restarts + min(m, n) / 2
