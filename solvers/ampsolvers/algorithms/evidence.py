"""What the data alone say of an estimate: its error on a measurement that it has not seen."""

from dataclasses import replace

import numpy as np

from ampsolvers.component import Array
from ampsolvers.matrix import Matrix
from ampsolvers.result import Result
from ampsolvers.theory.l1 import minimax_tau

#: Standard errors by which ℓ1's first step must win or lose. Its gains and losses compound, so
#: the margin falls to nothing over this many steps.
CLEAR_LOSS, L1_STEPS = 3.5, 10
#: AMP's residual shows noise if that makes up this share of its leave-one-out error.
NOISE_SHARE = 0.35
#: AMP does not get stuck with less than this share of y left to predict.
WELL_PREDICTED = 0.03
#: Within this of α = 1, ℓ1 gains or loses too little in a step for the test to tell.
NEARLY_SQUARE = 0.1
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


def may_be_stuck(phi: Matrix, y: Array, mean: Array, cavity: Array) -> bool:
    """Does AMP's estimate fit y closely, yet predict it badly? It then underrates its own error."""
    if np.var(cavity) < WELL_PREDICTED * np.var(y):
        return False
    return bool(np.var(y - phi.exact(mean[None])[0]) < NOISE_SHARE**2 * np.var(cavity))


def withstands_l1(phi: Matrix, y: Array, mean: Array, cavity: Array) -> bool:
    """Does soft-threshold AMP, started from this estimate, predict y worse?

    On i.i.d. entries, each step lowers the leave-one-out error from any level whenever basis
    pursuit would recover the signal (Donoho, Maleki and Montanari, 2009). If it raises the error,
    what is left of y is noise, or out of ℓ1's reach too. `cavity` holds the leave-one-out
    residuals of `mean`. Column means are left out, as in `CenteredAMP`.
    """
    columns, z = phi.measured_when_centered, cavity - cavity.mean()
    if abs(phi.m - phi.n) < NEARLY_SQUARE * phi.n:
        return False
    x, rival, tau = mean, z, minimax_tau(phi.m / phi.n)
    last_margin = CLEAR_LOSS if may_be_stuck(phi, y, mean, cavity) else 0
    for margin in np.linspace(CLEAR_LOSS, last_margin, L1_STEPS):
        r = x + phi.adjoint(rival[None])[0] / columns.power
        threshold = tau * np.sqrt(rival @ rival / phi.m / columns.power)
        x = r - np.clip(r, -threshold, threshold)
        rival = y - phi.exact(x[None])[0] + rival * np.count_nonzero(x) / phi.m
        rival -= rival.mean()
        loss = rival**2 - z**2
        if abs(loss.mean()) > margin * loss.std() / np.sqrt(phi.m):
            return bool(loss.mean() > 0)
    return False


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
