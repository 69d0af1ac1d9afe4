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

#: The share of ‖y‖ by which a constraint may be missed: the accuracy of the normal equations.
FEASIBLE = 1e-8


@dataclass(frozen=True, kw_only=True)
class Goal:
    """Where to stop on the path: at a penalty or, if that is None, where ‖y − Φx‖² ≤ `bound`."""

    penalty: float | None = None
    bound: float = 0.0


@dataclass(frozen=True, kw_only=True)
class PathSolver(Solver):
    """A convex solver that follows the LASSO's path exactly. An iteration is one piece of it."""

    nonnegative: bool = False
    max_iter: int = 10**6

    def validate(self) -> None:
        self.expect("max_iter", 1 <= self.max_iter <= 10**9, "from 1 to 10^9")

    def goal(self, problem: Problem, cell: int) -> Goal:
        return Goal()

    def estimate(self, path: "Path", goal: Goal) -> tuple[Array, Status]:
        return path.solve(np.ones(path.phi.n), goal)

    def run(self, problem: Problem) -> list[Result]:
        clock, results = time.perf_counter(), []
        phi, columns = problem.matrix, problem.matrix.transposed()
        for cell, y in enumerate(problem.y):
            path = Path(phi, columns, y, signed=not self.nonnegative, max_steps=self.max_iter)
            x, status = self.estimate(path, self.goal(problem, cell))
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
    """Weighted LASSO problems on one matrix and one y. `columns` is Φᵀ."""

    def __init__(
        self, phi: Matrix, columns: Array, y: Array, *, signed: bool, max_steps: int
    ) -> None:
        self.phi, self.columns, self.y = phi, columns, y
        self.signed, self.max_steps, self.steps = signed, max_steps, 0
        self.gram = phi.gram if _keeps_gram(phi.m, phi.n) else np.empty((0, 0))
        self.norms = np.sqrt(np.where(phi.column_norms > 0, phi.column_norms, np.inf))
        self.correlations = columns @ y
        # 0/1 matrices and signals make exact ties, on which the path would cycle.
        self.tie_breaks = 1 + 1e-8 * np.random.default_rng(0).random(phi.n)

    def follow(
        self,
        weights: Array,
        *,
        penalty: float = 0.0,
        bound: float = 0.0,
        snapshots: Array | None = None,
    ) -> tuple[Array, Array]:
        """x where the path ends, and a row (λ, ‖y − Φx‖², active entries) for each knot on it."""
        weights, power = weights * self.tie_breaks, float(self.y @ self.y)
        # Below this λ, what is left of even the shortest column's correlation is rounding error.
        floor = 1e-12 * np.sqrt(power) / np.max(weights / self.norms)
        limits = max(penalty, 0.0), floor, bound, self.signed, self.max_steps
        x, knots = homotopy.follow(
            self.columns,
            self.gram,
            self.correlations,
            weights,
            power,
            *limits,
            np.empty((0, 0)) if snapshots is None else snapshots,
        )
        self.steps += len(knots) - 1
        return x if self.signed else np.maximum(x, 0), knots

    def at(self, penalties: Array) -> Array:
        """The plain LASSO's x at each of the falling `penalties`, one to a row."""
        snapshots = np.zeros((penalties.size, 1 + self.phi.n))
        snapshots[:, 0] = penalties
        self.follow(np.ones(self.phi.n), penalty=0.999 * penalties[-1], snapshots=snapshots)
        return snapshots[:, 1:]

    def solve(self, weights: Array, goal: Goal) -> tuple[Array, Status]:
        """The solution, `converged` if it meets its constraint and the conditions for a minimum."""
        x, knots = self.follow(weights, penalty=goal.penalty or 0.0, bound=goal.bound)
        if len(knots) > self.max_steps:
            return x, Status.ITERATION_LIMIT
        if not np.isfinite(x).all():
            return np.zeros_like(x), Status.DIVERGED
        residual = self.y - x @ self.columns
        c = self.columns @ residual
        pull = np.where(x == 0, np.abs(c) if self.signed else c, np.abs(c))
        excess = (pull - 1.0001 * knots[-1, 0] * weights) / self.norms
        optimal = excess.max() <= FEASIBLE * np.linalg.norm(self.y)
        if goal.penalty is None and not self._meets(residual, goal.bound):
            return self._closest(x, goal.bound)
        return x, Status.CONVERGED if optimal else Status.STALLED

    def _meets(self, residual: Array, bound: float) -> bool:
        slack = max(FEASIBLE, 10 * self.phi.epsilon) * np.linalg.norm(self.y)
        return bool(np.linalg.norm(residual) <= np.sqrt(bound) * (1 + 1e-7) + slack)

    def _closest(self, x: Array, bound: float) -> tuple[Array, Status]:
        """The path ended outside the constraint. Can nothing meet it, or did rounding stop us?"""
        from scipy.linalg import lstsq  # slow to import
        from scipy.optimize import nnls

        unit = self.columns.T / self.norms
        fit, _, rank, _ = lstsq(unit, self.y, cond=1e-13, lapack_driver="gelsy")
        if not self.signed:
            fit = nnls(unit, self.y, maxiter=50 * self.phi.n)[0]
        if not self._meets(self.y - unit @ fit, bound):
            return x, Status.INFEASIBLE
        if rank == self.phi.n and not bound:  # nothing else is feasible
            return fit / self.norms, Status.CONVERGED
        return x, Status.STALLED
