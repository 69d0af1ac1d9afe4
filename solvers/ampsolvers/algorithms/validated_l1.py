"""ℓ1 estimates that need no penalty from the user."""

from collections.abc import Iterator

import numpy as np

from ampsolvers.algorithms.adaptive_lasso import reweigh
from ampsolvers.algorithms.evidence import leave_one_out
from ampsolvers.algorithms.exact_fit import LeastSquares, statistics
from ampsolvers.algorithms.path import Path
from ampsolvers.component import Array
from ampsolvers.matrix import Dense, Matrix
from ampsolvers.result import Result, Status

#: Reweighted passes after the first. Most of the gain comes from the first two.
ROUNDS = 3
#: The folds and the penalties of cross-validation.
FOLDS, GRID = 5, 40
#: The path updates its residual by differences, which resolve this share of ‖y‖².
RESOLUTION = 1e-14


def l1_estimates(phi: Matrix, y: Array) -> Iterator[Result]:
    """Basis pursuit, `validated_lasso`, and reweighted basis pursuits, each when asked for.

    All but the second interpolate, so they have no leave-one-out error and count only if they
    prove sparse.
    """
    path = _path(phi, y)
    end, knots = path.follow(np.ones(phi.n))
    yield _point(end, "basis-pursuit", path.steps)
    yield _best_knot(path, knots)
    for _ in range(ROUNDS if phi.factors.spectrum.size < phi.n else 0):
        end = path.follow(reweigh(end, power=1.0, smoothing=0.1))[0]
        yield _point(end, "lp", path.steps)


def validated_lasso(phi: Matrix, y: Array) -> Result:
    """The LASSO of least leave-one-out error on its whole path."""
    path = _path(phi, y)
    return _best_knot(path, path.follow(np.ones(phi.n))[1])


def _path(phi: Matrix, y: Array) -> Path:
    return Path(phi, phi.transposed(), y, signed=True, max_steps=50 * min(phi.m, phi.n))


def _best_knot(path: Path, knots: Array) -> Result:
    """Its degrees of freedom are its non-zero entries (Zou, Hastie and Tibshirani, 2007)."""
    phi, y = path.phi, path.y
    rows = int(phi.unexplained(y[None])[1][0])
    penalty, residual, active = knots[knots[:, 2] < rows].T
    errors = leave_one_out(np.maximum(residual, RESOLUTION * (y @ y)), rows - active, rows)
    least = penalty[np.argmin(errors * np.exp(np.sqrt(2 * active) / (rows - active)))]
    chosen = _cross_validated(path, penalty[0], least) if 0 < least < penalty[0] else least
    x = path.follow(np.ones(phi.n), penalty=chosen)[0]
    left = max(np.sum((y - x @ path.columns) ** 2), RESOLUTION * (y @ y))
    error = leave_one_out(left, max(rows - int(np.count_nonzero(x)), 1), rows)
    return _lasso(path, x, float(error), rows)


def _cross_validated(path: Path, most: float, least: float) -> float:
    """The penalty in this range that best predicts held-out rows.

    The generalized error takes all rows as alike, so it rewards a column that fits one row alone.
    It errs only toward small penalties, and refitting without those rows shows by how much.
    """
    phi, y = path.phi, path.y
    penalties, errors = np.geomspace(most, least, GRID), np.zeros(GRID)
    for fold in range(min(FOLDS, phi.m)):
        seen = np.arange(phi.m) % FOLDS != fold
        if path.columns[:, seen].any():
            estimates = _path(Dense(path.columns[:, seen].T), y[seen]).at(
                penalties * np.sqrt(seen.mean())
            )
            errors += np.sum((y[~seen] - estimates @ path.columns[:, ~seen]) ** 2, 1)
    return float(penalties[np.argmin(errors)])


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
    """Its variance is that of least squares on the support, and of columns that might join it."""
    phi, support = path.phi, np.flatnonzero(x)
    delta = error * max(1 - support.size / rows, 1 / rows)  # as in AMP
    variance = np.full(phi.n, error / rows / phi.row_power)
    if support.size:
        squares, share = LeastSquares(phi, support), support.size / phi.n
        doubt = error / (squares.distances(path.columns) + 1e-300)
        doubt[squares.support] = delta * squares.variances() / share
        variance = np.minimum(share * doubt, np.maximum(x * x, np.mean(x * x)))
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
