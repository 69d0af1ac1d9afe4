"""Equivalent linear problems whose rows are better evidence of one another."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import scipy.sparse

from ampsolvers.component import Array
from ampsolvers.matrix import Dense
from ampsolvers.problem import Problem
from ampsolvers.result import Result


def without_repeats(problem: Problem) -> Problem:
    """One row for each set of equal rows, since a row left out is no test while its twin stays.

    The sum of k repeats over √k has the noise of one, and all that they say of x.
    """
    phi = problem.matrix
    probe = np.random.default_rng(0).standard_normal(phi.n) / np.sqrt(phi.column_norms + 1e-300)
    keys = phi.exact(probe[None] * (phi.column_norms > 0))[0]
    _, first, group, counts = np.unique(keys, True, True, True)
    if first.size == phi.m:
        return problem
    place = np.argsort(np.argsort(first))  # the groups keep the order of their first rows
    entries = counts[group] ** -0.5, (place[group], np.arange(phi.m))
    merging = scipy.sparse.csr_array(entries, shape=(first.size, phi.m))
    return replace(
        problem, matrix=phi.mixed(merging), y=np.ascontiguousarray((merging @ problem.y.T).T)
    )


def intercept_of(problem: Problem) -> int | None:
    """A column that is constant and not zero, beside others that vary. A square Φ needs none."""
    phi = problem.matrix
    flat = phi.measured_when_centered.empty
    constant = flat[phi.column_norms[flat] > 0]
    return int(constant[0]) if constant.size and flat.size < phi.n and 2 < phi.m != phi.n else None


def with_free_intercept(
    solve: Callable[[Problem], list[Result]], problem: Problem, column: int
) -> list[Result]:
    """Solve the centered problem, then fit that column's entry with no prior to shrink it."""
    phi, means = problem.matrix, problem.matrix.column_means
    centered = phi.transposed() - means[:, None]
    centered[phi.measured_when_centered.empty] = 0
    offsets = problem.y.mean(1)

    def completed(cell: int, mean: Array) -> Array:
        mean = np.where(np.arange(phi.n) == column, 0, mean)
        mean[column] = (offsets[cell] - means @ mean) / means[column]
        return mean

    def watch(cell: int) -> Callable[[Array, Array], object]:
        return lambda mean, inclusion: problem.monitors[cell](completed(cell, mean), inclusion)

    monitors = [watch(cell) for cell in range(len(problem.monitors))]
    y = problem.y - offsets[:, None]
    results = solve(replace(problem, matrix=Dense(centered.T), y=y, monitors=monitors))
    for cell, result in enumerate(results):
        mean = completed(cell, result.mean)
        variance, inclusion = result.variance.copy(), result.inclusion.copy()
        variance[column] = 0
        noise = result.learned.get("delta", np.asarray(problem.channel.delta).item(cell))
        variance[column] = (means**2 @ variance + noise / phi.m) / means[column] ** 2
        rounding = 1e-20 * np.mean(problem.y[cell] ** 2) / means[column] ** 2
        inclusion[column] = mean[column] ** 2 > 4 * variance[column] + rounding
        results[cell] = replace(result, mean=mean, variance=variance, inclusion=inclusion)
    return results
