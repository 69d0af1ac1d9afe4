"""What the data alone say of an estimate: its error on a measurement that it has not seen."""

from dataclasses import replace

import numpy as np

from ampsolvers.component import Array
from ampsolvers.matrix import Matrix
from ampsolvers.result import Result
from ampsolvers.theory.l1 import minimax_tau

#: Standard errors by which ℓ1 must lose to an estimate for that estimate to stand.
CLEAR_LOSS = 3.0
#: How far a leave-one-out error is trusted, in standard errors of its logarithm. Each solver
#: approximates its own, and tuned its parameters on the same rows.
DOUBT = 3.0
#: That many doubts behind the best estimate, another has no say.
OCCAM_WINDOW = 3.0


def leave_one_out(residual: Array | float, spare: Array | float, rows: int) -> Array:
    """Generalized cross-validation (Golub, Heath and Wahba, 1979): rows × ‖residual‖²/spare².

    `residual` is that squared norm, and `spare` is `rows` less the fit's degrees of freedom. With
    few to spare, the residual is small by chance, which the last factor allows for.
    """
    return np.asarray(rows * residual / spare**2 * (1 + 2 / spare))


def withstands_l1(phi: Matrix, y: Array, mean: Array, cavity: Array) -> bool:
    """Does one step of soft-threshold AMP, taken from this estimate, clearly predict y worse?

    On i.i.d. entries, that step lowers the leave-one-out error from any level whenever basis
    pursuit would recover the signal (Donoho, Maleki and Montanari, 2009). If it raises the error,
    what is left of y is noise, or out of ℓ1's reach too. `cavity` holds the leave-one-out
    residuals of `mean`. Column means are left out, as in `CenteredAMP`.
    """
    columns, z = phi.measured_when_centered, cavity - cavity.mean()
    if phi.m > 0.9 * phi.n and np.var(y - phi.exact(mean[None])[0]) < np.var(z) / 4:
        return False  # both nearly invert Φ, so a few weak modes decide both errors, by chance
    r = mean + phi.adjoint(z[None])[0] / columns.power
    threshold = minimax_tau(phi.m / phi.n) * np.sqrt(np.mean(z * z) / columns.power)
    x = r - np.clip(r, -threshold, threshold)
    rival = y - phi.exact(x[None])[0] + z * np.count_nonzero(x) / phi.m
    loss = (rival - rival.mean()) ** 2 - z * z
    return bool(loss.mean() > CLEAR_LOSS * loss.std() / np.sqrt(phi.m))


def average(results: list[Result], rows: int, noise: float) -> Result:
    """The mixture of the estimates, each weighted by e^−z for a `misfit` z doubts above the least.

    `noise` is a part known to be in every misfit. The name and status are the heaviest's.
    """
    errors = np.array([result.misfit for result in results])
    errors = np.log(np.maximum(errors - noise, 0.1 * errors) + 1e-300)
    behind = (errors - errors.min()) / (DOUBT * np.sqrt(2 / rows))
    results = [result for result, z in zip(results, behind, strict=True) if z < OCCAM_WINDOW]
    weights = np.exp(-behind[behind < OCCAM_WINDOW])
    weights /= weights.sum()
    means = np.array([result.mean for result in results])
    within = np.array([result.variance for result in results])
    mean = weights @ means
    return replace(
        results[np.argmax(weights)],
        mean=mean,
        variance=weights @ (within + (means - mean) ** 2),
        inclusion=weights @ [result.inclusion for result in results],
    )
