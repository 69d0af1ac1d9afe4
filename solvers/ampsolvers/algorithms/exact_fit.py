"""Least squares on an estimate's support. If that leaves no residual, the signal is found."""

from dataclasses import dataclass, replace

import numpy as np

from ampsolvers.algorithms.evidence import leave_one_out
from ampsolvers.component import Array
from ampsolvers.matrix import Matrix
from ampsolvers.result import Result, Status

#: A residual this small beside the terms that make up y is rounding error.
ROUNDING = 2e-13
#: A fit that leaves this share of ‖y‖² is exact but for the digits to which y was recorded.
NEARLY = 1e-6
#: In a sparse signal, the smallest quarter of the terms still explains this many times that share.
CLIFF = 100.0
#: A term this small beside y is tried as zero.
FAINT = 1e-9
#: An entry at least this likely to be non-zero gets its chance in the fit.
PLAUSIBLE = 1e-3
#: A column that keeps less than this share of its norm outside a span lies in it.
IN_SPAN = 1e-7
REFINEMENTS = 4


class LeastSquares:
    """Fits on some columns of Φ. Those that depend on the others are left out of `support`."""

    def __init__(self, phi: Matrix, support: Array) -> None:
        from scipy.linalg import lapack  # slow to import

        columns, norms = phi.pick(support), np.sqrt(phi.column_norms[support])
        gram = columns @ columns.T / np.outer(norms, norms)
        factor, order, rank, _ = lapack.dpstrf(gram, tol=IN_SPAN**2 * 10)
        kept = order[:rank] - 1
        self.support, self.norms = support[kept], norms[kept]
        self._columns, self._kept = columns, kept
        self._factor = np.asfortranarray(factor[:rank, :rank])

    def _solve(self, right: Array) -> Array:
        from scipy.linalg import cho_solve

        scaled = cho_solve((self._factor, False), (right.T / self.norms).T, check_finite=False)
        return np.asarray((scaled.T / self.norms).T)

    def fit(self, y: Array) -> tuple[Array, Array]:
        """The coefficients and the residual. Refining wins back what the Gram matrix loses."""
        coefficients, residual = np.zeros(len(self._columns)), y
        for _ in range(REFINEMENTS):
            change = self._solve((self._columns @ residual)[self._kept])
            coefficients[self._kept] += change
            residual = y - coefficients @ self._columns
            if residual @ residual <= (ROUNDING / 100) ** 2 * (y @ y) or (
                np.linalg.norm(change * self.norms) <= ROUNDING * np.linalg.norm(y)
            ):
                break
        return coefficients[self._kept], residual

    def express(self, columns: Array) -> Array:
        """The coefficients, (support, columns), that come nearest to other columns."""
        return self._solve((self._columns @ columns.T)[self._kept])

    def distances(self, columns: Array) -> Array:
        """Each column's squared distance from the span."""
        outside = columns - self.express(columns).T @ self._columns[self._kept]
        return np.asarray(np.vecdot(outside, outside))

    def variances(self) -> Array:
        """Of the coefficients, for noise of variance 1."""
        return np.asarray(np.diag(self._solve(np.eye(self.support.size))))


@dataclass(frozen=True)
class Refit:
    mean: Array
    residual: Array
    #: It leaves only rounding error, with fewer entries than there are measurements.
    exact: bool
    squares: LeastSquares


def is_affordable(phi: Matrix, guess: Result) -> bool:
    """Would `refit` take no more than about a second, and half a gigabyte?"""
    count = float(np.count_nonzero(guess.inclusion > PLAUSIBLE))
    return count**2 * phi.m <= 3e10 and count * phi.m <= 5e7


def refit(phi: Matrix, y: Array, guess: Result) -> Refit | None:
    """On the largest plausible entries of `guess`."""
    least = PLAUSIBLE if guess.cavity is None else 0.5  # AMP comes here only when it is sure
    size = np.abs(guess.mean) * np.sqrt(phi.column_norms) * (guess.inclusion > least)
    support = np.argsort(-size, kind="stable")[: min(np.count_nonzero(size), phi.free_rows - 1)]
    if not support.size:
        return None
    found = _on(phi, y, support)
    terms = np.abs(found.mean) * np.sqrt(phi.column_norms)
    strong = np.flatnonzero(terms > FAINT * np.linalg.norm(y))
    if found.exact and 0 < strong.size < found.squares.support.size:
        pruned = _on(phi, y, strong)
        return pruned if pruned.exact else found
    return found


def _on(phi: Matrix, y: Array, support: Array) -> Refit:
    squares, mean = LeastSquares(phi, support), np.zeros(phi.n)
    mean[squares.support], residual = squares.fit(y)
    scale = np.linalg.norm(y) + np.linalg.norm(mean[squares.support] * squares.norms)
    exact = bool(np.linalg.norm(residual) <= ROUNDING * scale)
    return Refit(mean=mean, residual=residual, exact=exact, squares=squares)


def core_of(phi: Matrix, y: Array, found: Refit) -> tuple[Array, bool]:
    """The fewest of a fit's largest terms that leave a share `NEARLY` of y; and is that sparsity?

    Compressible signals and collinear columns also fit y that closely, but gain on it gradually.
    """
    power = y @ y
    support = found.squares.support
    support = support[np.argsort(-np.abs(found.mean[support]) * found.squares.norms, kind="stable")]
    left = power - np.cumsum(np.r_[0, (y @ np.linalg.qr(phi.pick(support).T)[0]) ** 2])
    count = min(int(np.argmax(left <= NEARLY * power)) or support.size, support.size)
    return support[:count], bool(left[3 * count // 4] > CLIFF * NEARLY * power)


def nearly_exact(phi: Matrix, y: Array, found: Refit, core: Array, guess: Result) -> Result:
    """Least squares on `core`, and on the other entries of a fit that stand out of its noise."""
    fit = _on(phi, y, core)
    for _ in range(REFINEMENTS):
        noise = fit.residual @ fit.residual / (phi.m - fit.squares.support.size)
        others = np.setdiff1d(found.squares.support, fit.squares.support)
        columns = phi.pick(others)
        gains = (columns @ fit.residual) ** 2 / (fit.squares.distances(columns) + 1e-300)
        if not (strong := others[gains > 2 * np.log(phi.n) * noise]).size:
            break
        fit = _on(phi, y, np.r_[fit.squares.support, strong])
    support, left = fit.squares.support, fit.residual @ fit.residual
    spare = max(phi.free_rows - support.size, 1)
    # Twice the formula's, since the support was chosen to fit these very rows.
    error = 2 * float(leave_one_out(left, spare, phi.m))
    return replace(
        guess,
        mean=fit.mean,
        variance=variance_of(phi, fit.mean, fit.squares, error=error, delta=left / spare),
        inclusion=1.0 * (fit.mean != 0),
        status=Status.CONVERGED,
        misfit=error,
        learned=statistics(fit.mean, float(left / spare)),
    )


def certified(phi: Matrix, found: Refit, guess: Result) -> tuple[Result, bool]:
    """An exact fit as a result, and whether no other support of its size is as good.

    A column in the span of the support can take the place of one in it. The variance then covers
    that exchange. An empty column could hold anything, so it gets the signal's mean square.
    """
    support, norms = found.squares.support, np.sqrt(phi.column_norms)
    # Only a column in the span is orthogonal to a random vector that is orthogonal to the span.
    probe = found.squares.fit(np.random.default_rng(0).standard_normal(phi.m))[1]
    overlap = np.abs(phi.adjoint(probe[None])[0])
    near = (overlap <= 1e3 * max(phi.epsilon, IN_SPAN**1.5) * norms) & (norms > 0)
    near[support] = False
    others = np.flatnonzero(near)
    if others.size:
        distances = found.squares.distances(phi.pick(others))
        others = others[distances <= (IN_SPAN * norms[others]) ** 2]

    variance = np.full(phi.n, np.mean(found.residual**2) / phi.column_power)
    variance[norms == 0] = np.mean(found.mean**2)
    if others.size:
        typical = np.mean((found.mean * norms)[support] ** 2)  # of a term of y
        variance[others] = typical / norms[others] ** 2 / 2
        variance[support] += found.squares.express(phi.pick(others)) ** 2 @ variance[others]
    result = replace(
        guess,
        mean=found.mean,
        variance=variance,
        inclusion=1.0 * (found.mean != 0),
        status=Status.CONVERGED,
        misfit=float(np.mean(found.residual**2)),
        learned=statistics(found.mean, float(np.mean(found.residual**2))),
    )
    return result, not others.size


def statistics(x: Array, delta: float) -> dict[str, float]:
    """What a solver that learns a Gauss-Bernoulli prior would report of a sparse estimate."""
    slab = x[x != 0] if x.any() else np.zeros(1)
    return {
        "rho": float(np.count_nonzero(x) / x.size),
        "slab_mean": float(slab.mean()),
        "slab_variance": float(slab.var()),
        "delta": delta,
    }


def variance_of(
    phi: Matrix, x: Array, squares: LeastSquares, *, error: float, delta: float
) -> Array:
    """That of least squares on the support, and of each other column if it joined.

    `error` is the leave-one-out error. A column joins as often as the support's share of them all.
    """
    share = squares.support.size / phi.n
    variance = share * error / (squares.distances(phi.transposed()) + 1e-300)
    variance[squares.support] = delta * squares.variances()
    return np.asarray(np.minimum(variance, np.maximum(x * x, np.mean(x * x))))
