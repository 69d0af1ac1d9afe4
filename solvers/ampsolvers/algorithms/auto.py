import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias

import numpy as np

from ampsolvers.algorithms import reducing
from ampsolvers.algorithms.base import Solver
from ampsolvers.algorithms.centered_amp import CenteredAMP
from ampsolvers.algorithms.contest import Contest, may_be_dense
from ampsolvers.algorithms.evidence import may_be_stuck
from ampsolvers.algorithms.gamp import GAMP
from ampsolvers.algorithms.ridge import INVERSE, ridge
from ampsolvers.algorithms.swamp import SwAMP
from ampsolvers.algorithms.validated_l1 import has_uneven_units, interpolants, validated_lasso
from ampsolvers.algorithms.vamp import VAMP
from ampsolvers.algorithms.verifying import NEGLIGIBLE, verified
from ampsolvers.component import Array
from ampsolvers.matrix import SPARSE_DENSITY, Matrix
from ampsolvers.problem import Monitor, Problem
from ampsolvers.result import Result, Status
from ampsolvers.standardized import Standardized

#: Up to this M²N, the path of basis pursuit costs no more than a few runs of AMP.
CHEAP_PATH = 2e8
#: An estimate that predicts all but this share of y has recovered the signal.
RECOVERED = 1e-4

#: Gives some estimates for each cell of a problem. They are computed only as they are asked for.
Rung: TypeAlias = Callable[[Problem], Iterable[Iterable[Result]]]


@dataclass(frozen=True, kw_only=True)
class Auto(Solver):
    """Solvers from the cheapest up, until the data show that one is right; else their average.

    `Contest` says what shows that. `Result.solver` names the solver that won, or that has most
    weight. Where the prior is learned, the columns are first brought to one norm.
    """

    name = "auto"
    linear_only = False
    bayesian = True

    max_iter: int = 1000
    tol: float = 1e-6

    def validate(self) -> None:
        GAMP(max_iter=self.max_iter, tol=self.tol)

    def run(self, problem: Problem) -> list[Result]:
        if not (problem.prior.scalable and problem.learn >= {"rho", "slab_mean"}):
            return self._contest(problem)
        if problem.channel.linear:
            problem = reducing.without_repeats(problem)
            column = reducing.intercept_of(problem)
            if column is not None and may_be_dense(problem.matrix):
                return reducing.with_free_intercept(self._in_any_units, problem, column)
        return self._in_any_units(problem)

    def _in_any_units(self, problem: Problem) -> list[Result]:
        phi = Standardized(problem.matrix)
        monitors = [partial(_watch, monitor, phi.gains) for monitor in problem.monitors]
        problem = replace(problem, matrix=phi, monitors=monitors)
        results = self._contest(problem)
        return [_in_own_units(result, phi) for result in results]

    def workspace(self, m: int, n: int) -> float:
        return 2 * VAMP().workspace(m, n)

    def _contest(self, problem: Problem) -> list[Result]:
        ladder = self._ladder(problem)
        contests = [Contest(problem.take(np.array([cell]))) for cell in range(len(problem))]
        for rung, fresh in zip(ladder, problem.reseeded(len(ladder)), strict=True):
            going = np.flatnonzero([contest.winner is None for contest in contests])
            if not going.size:
                break
            for cell, results in zip(going, rung(fresh.take(going)), strict=True):
                contests[cell].enter(results)
        return [contest.outcome() for contest in contests]

    def _ladder(self, problem: Problem) -> list[Rung]:
        """The matrix decides only which solver is cheap enough to go first."""
        phi, linear = problem.matrix, problem.channel.linear
        centered = partial(_centered, CenteredAMP(max_iter=self.max_iter, tol=self.tol))
        gamp, damped, swamp, vamp = (
            partial(_passing, replace(solver, max_iter=self.max_iter, tol=self.tol))
            for solver in (GAMP(), GAMP(adaptive=True), SwAMP(), VAMP())
        )
        cheap = phi.m**2 * phi.n <= CHEAP_PATH and self.tol > 0 and bool(problem.learn)
        dense: list[Rung] = [vamp] if not linear else [_l1, vamp] if cheap else [vamp, _l1]
        last: list[Rung] = [_regressions] if linear else []
        doubted = partial(_doubted, swamp) if linear else swamp
        ladder: list[Rung]
        if phi.is_sparser_than(SPARSE_DENSITY):
            ladder = [swamp, *dense, damped, *last] if may_be_dense(phi) else [swamp, damped]
        elif not _is_even(phi):
            ladder = [gamp, *dense, doubted, *last]
        elif _is_like_independent(phi, or_flatter=not (linear and cheap)):
            ladder = [centered if linear else gamp, *dense, doubted, *last]
        else:
            ladder = [*dense, doubted, *last]
        return ladder if self.tol else ladder[:1]


def _passing(solver: Solver, problem: Problem) -> list[list[Result]]:
    problem = replace(problem, matrix=problem.matrix.stored)
    return [[result] for result in verified(problem, solver.run(problem), solver.name)]


def _doubted(rung: Rung, problem: Problem) -> Iterator[list[Result]]:
    """SwAMP's leave-one-out error fails on correlated columns, so only a recovery counts."""
    for y, (result,) in zip(problem.y, rung(problem), strict=True):
        recovered = result.misfit < RECOVERED * np.mean(y * y)
        yield [result if recovered else replace(result, misfit=np.inf)]


def _centered(solver: CenteredAMP, problem: Problem) -> Iterator[Iterator[Result]]:
    """Where AMP may be stuck or the units may be a hint, a cheap basis pursuit speaks first."""
    phi = problem.matrix
    results = [_with_mean(problem, cell, it) for cell, it in enumerate(solver.run(problem))]
    for y, result in zip(problem.y, verified(problem, results, solver.name), strict=True):
        assert result.cavity is not None
        cheap = problem.learn and phi.m**2 * phi.n <= CHEAP_PATH
        doubt = cheap and (
            has_uneven_units(phi) or may_be_stuck(phi, y, result.mean, result.cavity)
        )
        yield itertools.chain(interpolants(phi, y, reweighted=False) if doubt else (), [result])


def _with_mean(problem: Problem, cell: int, result: Result) -> Result:
    """Condition on the one measurement that centering dropped: the mean of y."""
    phi, y, means = problem.matrix, problem.y[cell], problem.matrix.column_means
    delta = result.learned.get("delta", np.asarray(problem.channel.delta).item(cell))
    covariance = result.variance * means
    surprise, variance = y.mean() - means @ result.mean, covariance @ means + delta / phi.m
    if result.status != Status.CONVERGED or not variance > 0:
        return result
    if surprise**2 > 5**2 * variance + NEGLIGIBLE**2 * np.mean(y * y):
        return replace(result, status=Status.INCONSISTENT)
    return replace(result, mean=result.mean + covariance * surprise / variance)


def _l1(problem: Problem) -> Iterator[Iterator[Result]]:
    return (interpolants(problem.matrix, y, reweighted=True) for y in problem.y)


def _regressions(problem: Problem) -> Iterator[list[Result]]:
    """Ridge and the LASSO, on columns of one norm or of one range: whichever suits ridge better.

    One norm gives rare features the largest effects, which real tables seldom bear out.
    """
    phi = problem.matrix.stored
    columns = phi.transposed()
    ranges = columns.max(1, initial=0) - columns.min(1, initial=0)
    del columns
    scalings = Standardized(phi), Standardized(phi, sizes=ranges**2)
    for y in problem.y:
        fits = [(ridge(scaled.stored, y), scaled) for scaled in scalings]
        best, scaled = min(fits, key=lambda fit: (fit[0].solver != INVERSE, fit[0].misfit))
        yield [_in_own_units(it, scaled) for it in (best, validated_lasso(scaled.stored, y))]


def _in_own_units(result: Result, phi: Standardized) -> Result:
    return replace(result, mean=result.mean * phi.gains, variance=result.variance * phi.gains**2)


def _watch(monitor: Monitor, gains: Array, mean: Array, inclusion: Array) -> object:
    return monitor(mean * gains, inclusion)


def _is_even(phi: Matrix) -> bool:
    """Do the squared norms of rows, and of columns, differ by under 10% or by chance?"""
    return all(
        np.var(norms / norms.mean()) < 0.1**2 + 6 / terms
        for norms, terms in ((phi.row_norms, phi.n), (phi.column_norms, phi.m))
    )


def _is_like_independent(phi: Matrix, *, or_flatter: bool) -> bool:
    """Is ⟨λ²⟩/⟨λ⟩² of the centered spectrum near the 1 + M/N of independent entries?

    AMP diverges from some 15% above that. Orthogonal rows give 1, and there it only misjudges.
    """
    probes = np.random.default_rng(0).choice([-1.0, 1.0], (4, phi.m))
    probes -= probes.mean(1, keepdims=True)
    once = phi.adjoint(probes)
    mean, alpha = np.sum(once**2) / (np.sum(probes**2) or 1), phi.m / phi.n
    if not mean:
        return False
    spread = np.var(phi.forward(once / mean), axis=1).mean() / np.mean(probes**2)
    return bool((or_flatter or spread > 1 + alpha / 3) and spread < 1.15 * (1 + alpha))
