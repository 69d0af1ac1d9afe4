"""ℓ1 estimates that need no penalty from the user."""

from collections.abc import Iterator

import numpy as np

from ampsolvers.algorithms.adaptive_lasso import reweigh
from ampsolvers.algorithms.evidence import leave_one_out
from ampsolvers.algorithms.exact_fit import LeastSquares, statistics, variance_of
from ampsolvers.algorithms.path import Path
from ampsolvers.component import Array
from ampsolvers.matrix import Dense, Matrix
from ampsolvers.result import Result, Status
from ampsolvers.standardized import Standardized

#: Reweighted passes after the first. Most of the gain comes from the first two.
ROUNDS = 3
#: The folds and the penalties of cross-validation.
FOLDS, GRID = 8, 40
#: Refits that predict this many times worse than the whole fit should have lost the signal for
#: want of rows, and say nothing of that fit, provided that it predicts all but a hundredth of y.
ROWS_MISSED = 10.0
#: The path updates its residual by differences, which resolve this share of ‖y‖².
RESOLUTION = 1e-14


def interpolants(phi: Matrix, y: Array, *, reweighted: bool) -> Iterator[Result]:
    """Basis pursuit, then reweighted ones (Candès, Wakin and Boyd, 2008), each when asked for.

    They have no leave-one-out error, and count only if they prove sparse. So it is safe to try the
    user's own units too, which may say where the signal lies.
    """
    path = _path(phi.stored, y)
    x = path.follow(np.ones(phi.n))[0]
    yield _point(x, "basis-pursuit", path.steps)
    if phi.m >= phi.n and phi.stored.factors.spectrum.size == phi.n:
        return
    if isinstance(phi, Standardized) and has_uneven_units(phi):
        yield _point(path.follow(phi.gains / phi.gains.min())[0], "basis-pursuit", path.steps)
    for _ in range(ROUNDS * reweighted):
        x = path.follow(reweigh(x, power=1.0, smoothing=0.1))[0]
        yield _point(x, "lp", path.steps)


def has_uneven_units(phi: Matrix) -> bool:
    """Did the user's columns differ in norm by more than a tenth, and by more than chance?"""
    return isinstance(phi, Standardized) and bool(np.var(np.log(phi.gains)) > 0.1**2 + 1 / phi.m)


def _path(phi: Matrix, y: Array) -> Path:
    return Path(phi, phi.transposed(), y, signed=True, max_steps=50 * min(phi.m, phi.n))


def validated_lasso(phi: Matrix, y: Array) -> Result:
    """Generalized cross-validation proposes a penalty, and refits without some rows correct it.

    The first takes all rows as alike, with a degree of freedom for each non-zero entry (Zou, Hastie
    and Tibshirani, 2007). So it rewards a column that fits one row alone, and errs only toward
    small penalties.
    """
    path = _path(phi, y)
    knots = path.follow(np.ones(phi.n))[1]
    rows = int(phi.unexplained(y[None])[1][0])
    penalty, residual, active = knots[knots[:, 2] <= rows - np.sqrt(rows)].T
    errors = leave_one_out(np.maximum(residual, RESOLUTION * (y @ y)), rows - active, rows)
    # The least of many errors is partly luck: add one standard error.
    errors *= np.exp(np.sqrt(2 * active) / (rows - active))
    best = int(np.argmin(errors))
    if 0 < penalty[best] < penalty[0]:
        x, error = _cross_validated(path, np.geomspace(penalty[0], penalty[best], GRID))
        if error < ROWS_MISSED * errors[best] or errors[best] > np.mean(y * y) / ROWS_MISSED**2:
            return _lasso(path, x, error, rows)
    x = path.follow(np.ones(phi.n), penalty=penalty[best])[0]
    return _lasso(path, x, float(errors[best]), rows)


def _cross_validated(path: Path, penalties: Array) -> tuple[Array, float]:
    """At the penalty that best predicts held-out rows: the folds' mean estimate, and that error."""
    phi, y, folds = path.phi, path.y, min(FOLDS, path.phi.m)
    errors, total = np.zeros(penalties.size), np.zeros((penalties.size, phi.n))
    for fold in range(folds):
        seen = np.arange(phi.m) % folds != fold
        estimates = np.zeros_like(total)
        if path.columns[:, seen].any():
            part = _path(Dense(path.columns[:, seen].T), y[seen])
            estimates = part.at(penalties * np.sqrt(seen.mean()))  # the noise in Φᵀy scales so
        errors += np.sum((y[~seen] - estimates @ path.columns[:, ~seen]) ** 2, 1)
        total += estimates
    best = np.argmin(errors)
    return total[best] / folds, float(errors[best] / phi.m)


def _point(x: Array, name: str, steps: int) -> Result:
    x = np.where(np.isfinite(x), x, 0.0)
    return Result(
        mean=x,
        variance=np.full_like(x, np.nan),
        inclusion=1.0 * (x != 0),
        status=Status.CONVERGED,
        iterations=steps,
        seconds=0.0,
        solver=name,
    )


def _lasso(path: Path, x: Array, error: float, rows: int) -> Result:
    phi, support = path.phi, np.argsort(-np.abs(x))[: min(int(np.count_nonzero(x)), rows - 1)]
    delta = error * max(1 - support.size / rows, 1 / rows)  # as in AMP
    variance = np.full(phi.n, error / rows / phi.row_power)
    if support.size:
        variance = variance_of(phi, x, LeastSquares(phi, support), error=error, delta=delta)
    return Result(
        mean=x,
        variance=variance,
        inclusion=1.0 * (x != 0),
        status=Status.CONVERGED,
        iterations=path.steps,
        seconds=0.0,
        solver="lasso",
        misfit=error,
        learned=statistics(x, delta),
    )
