from dataclasses import dataclass, replace

import numpy as np

from ampsolvers.algorithms.amp import AMP
from ampsolvers.algorithms.averaged import Averaged
from ampsolvers.algorithms.base import Solver
from ampsolvers.algorithms.centered_amp import CenteredAMP
from ampsolvers.algorithms.gamp import GAMP
from ampsolvers.algorithms.swamp import SwAMP
from ampsolvers.algorithms.vamp import VAMP
from ampsolvers.matrix import Matrix, Sparse
from ampsolvers.problem import Problem
from ampsolvers.result import Result, Status


@dataclass(frozen=True, kw_only=True)
class Auto(Solver):
    """The fastest solver that suits the matrix, then more robust ones until one converges.

    If none does, the result is the one that explains y best. `Result.solver` says which.
    """

    name = "auto"
    linear_only = False
    bayesian = True

    max_iter: int = 1000
    tol: float = 1e-6

    def validate(self) -> None:
        AMP(max_iter=self.max_iter, tol=self.tol)

    def candidates(self, problem: Problem) -> list[Solver]:
        phi, linear = problem.matrix, problem.channel.linear
        amp, centered, gamp, swamp, vamp = AMP(), CenteredAMP(), GAMP(), SwAMP(), VAMP()
        chain: list[Solver]
        if isinstance(phi, Sparse):
            chain = [swamp, GAMP(adaptive=True)]
        elif _uneven(phi, spread := _spread(phi)):  # coupled, or real data
            no_model = linear and "slab_variance" in problem.learn
            chain = [gamp, Averaged()] if no_model else [gamp, swamp, vamp]
        elif not spread < 1.15 * (1 + phi.m / phi.n):  # correlated
            chain = [vamp, Averaged() if linear else swamp]
        elif phi.m * float(np.sum(phi.column_means**2)) > 2 * phi.n / phi.m * phi.column_power:
            chain = [centered, vamp] if linear else [vamp, swamp]  # the mean's mode stands out
        else:
            chain = [amp, vamp] if linear else [gamp, vamp, swamp]
        options = {"max_iter": self.max_iter, "tol": self.tol}
        return [replace(solver, **options) for solver in chain]

    def run(self, problem: Problem) -> list[Result]:
        attempts: list[list[Result]] = [[] for _ in range(len(problem))]
        cells = np.arange(len(problem))
        chain = self.candidates(problem)
        for solver, fresh in zip(chain, problem.reseeded(len(chain)), strict=True):
            results = solver.run(fresh.take(cells))
            for cell, result in zip(cells, results, strict=True):
                attempts[cell].append(result)
            cells = cells[[result.status != Status.CONVERGED for result in results]]
            if not (cells.size and self.tol):
                break
        return [_best(problem, cell, tried) for cell, tried in enumerate(attempts)]

    def workspace(self, m: int, n: int) -> float:
        return VAMP().workspace(m, n)


def _best(problem: Problem, cell: int, tried: list[Result]) -> Result:
    def misfit(result: Result) -> tuple[bool, float]:
        predicted = problem.channel.output(problem.matrix.forward(result.mean[None]))
        return result.status == Status.DIVERGED, float(np.sum((problem.y[cell] - predicted) ** 2))

    best = tried[-1]
    if best.status != Status.CONVERGED and len(tried) > 1:
        with np.errstate(all="ignore"):
            best = min(tried, key=misfit)
    return replace(best, seconds=sum(result.seconds for result in tried))


def _spread(phi: Matrix) -> float:
    """⟨λ²⟩/⟨λ⟩² of the centered spectrum. Independent entries give 1 + M/N."""
    probes = np.random.default_rng(0).choice([-1.0, 1.0], (4, phi.m))
    once = phi.adjoint(probes - probes.mean(1, keepdims=True))
    mean = np.sum(once**2, 1).mean() / phi.m
    return float(np.var(phi.forward(once / mean), axis=1).mean()) if mean else 1.0


def _uneven(phi: Matrix, spread: float) -> bool:
    """Do the columns differ in norm by more than chance, which grows with the spread?"""
    columns = phi.adjoint(np.ones((1, phi.m)), squared=True)
    return bool(np.var(columns / phi.column_power) > 0.02 + 3 * spread / phi.m)
