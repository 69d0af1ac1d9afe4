"""What basis pursuit, the LASSO and their reweighted forms share."""

import time
from dataclasses import dataclass

import numpy as np

from ampsolvers.algorithms.base import Solver, support_of
from ampsolvers.component import Array
from ampsolvers.kernels import homotopy
from ampsolvers.matrix import Matrix
from ampsolvers.problem import Problem
from ampsolvers.result import Result, Status


@dataclass(frozen=True, kw_only=True)
class PathSolver(Solver):
    """A convex solver that follows the LASSO's path exactly. An iteration is one piece of it."""

    nonnegative: bool = False
    max_iter: int = 10**6

    def validate(self) -> None:
        self.expect("max_iter", 1 <= self.max_iter <= 10**9, "from 1 to 10^9")

    def goal(self, problem: Problem, cell: int) -> tuple[float, float]:
        """The λ and the ‖y − Φx‖² at which to stop."""
        return 0.0, 0.0

    def estimate(self, path: "Path") -> tuple[Array, Status]:
        return path.solve(np.ones(path.n))

    def run(self, problem: Problem) -> list[Result]:
        clock, results = time.perf_counter(), []
        columns = problem.matrix.transposed()
        for cell, y in enumerate(problem.y):
            path = Path(self, problem.matrix, columns, y, self.goal(problem, cell))
            x, status = self.estimate(path)
            support = support_of(x)
            trace = [problem.monitors[cell](x, support)] if problem.monitors else []
            seconds, clock = time.perf_counter() - clock, time.perf_counter()
            facts = status, path.steps, seconds, self.name
            results.append(Result(x, np.full_like(x, np.nan), support, *facts, trace=trace))
        return results

    def workspace(self, m: int, n: int) -> float:
        return 8 * (3 * m * n + min(m, n) ** 2 + _keeps_gram(m, n) * n * n)

    def passes(self, m: int, n: int) -> float:
        return 2 * min(m, n)


def _keeps_gram(m: int, n: int) -> bool:
    """All of ΦᵀΦ at once is much faster than row by row, unless most rows go unused."""
    return n <= 8 * m


class Path:
    """Weighted LASSO problems on one matrix and one y."""

    def __init__(
        self, solver: PathSolver, phi: Matrix, columns: Array, y: Array, goal: tuple[float, float]
    ) -> None:
        self.solver, self.columns, self.y, self.goal = solver, columns, y, goal
        self.gram = phi.gram if _keeps_gram(phi.m, phi.n) else np.empty((0, 0))
        self.n, self.steps = phi.n, 0
        # 0/1 matrices and signals make exact ties, on which the path would cycle.
        self.tie_breaks = 1 + 1e-8 * np.random.default_rng(0).random(phi.n)

    def solve(self, weights: Array) -> tuple[Array, Status]:
        """The solution, and whether it meets the conditions for a minimum."""
        y, weights, signed = self.y, weights * self.tie_breaks, not self.solver.nonnegative
        start = self.columns @ y
        limits = *self.goal, signed, self.solver.max_iter
        x, lam, steps = homotopy.follow(
            self.columns, self.gram, start, weights, float(y @ y), *limits
        )
        self.steps += steps
        if steps == self.solver.max_iter:
            return x, Status.ITERATION_LIMIT
        if not np.isfinite(x).all():
            return np.zeros_like(x), Status.DIVERGED
        c = self.columns @ (y - x @ self.columns)
        excess = np.where(x == 0, np.abs(c) if signed else c, np.abs(c)) - lam * weights * 1.0001
        optimal = excess.max() <= 1e-9 * np.abs(start).max()
        return x if signed else np.maximum(x, 0), Status.CONVERGED if optimal else Status.STALLED
