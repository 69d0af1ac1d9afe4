"""Ridge regression, with the penalty of highest evidence."""

import numpy as np

from ampsolvers.algorithms.evidence import leave_one_out
from ampsolvers.component import Array
from ampsolvers.matrix import Matrix
from ampsolvers.result import Result, Status

#: As shares of the mean squared singular value. The first is as good as none.
_PENALTIES = np.r_[1e-24, np.logspace(-14, 5, 191)]
#: Twice the log of the evidence ratio that shows noise in an invertible system, which fits any y.
#: Noiseless data pass it once in 400.
NOISE_SHOWN = 8.0
#: The name of the result for such a system where no noise shows.
INVERSE = "inverse"


def ridge(phi: Matrix, y: Array) -> Result:
    """The posterior under a Gaussian prior whose variance and noise make y likeliest."""
    left, spectrum, right = phi.factors
    rotated = left.adjoint(y[None])[0]
    (outside,), (rows,) = phi.unexplained(y[None])
    null = rows - spectrum.size
    penalties = spectrum.mean() * _PENALTIES[:, None]
    left_over = penalties / (penalties + spectrum)  # each component's share in the residual
    noise = (left_over @ rotated**2 + outside) / rows + 1e-300
    cost = rows * np.log(noise) - np.log(left_over).sum(1)  # −2 log evidence
    best = int(np.argmin(cost))
    inverts = rows == spectrum.size == phi.n and cost[0] < cost[best] + NOISE_SHOWN
    best = 0 if inverts else best
    left_over, delta, penalty = left_over[best], noise[best], penalties[best, 0]
    x = right.adjoint((np.sqrt(spectrum) / (penalty + spectrum) * rotated)[None])[0]

    # Near interpolation, the measurements' worth that is to spare is that of the weakest modes.
    residual, spare = left_over**2 @ rotated**2 + outside, left_over.sum() + null
    weakest = 1.0 if null else left_over.max()
    error = leave_one_out(residual / weakest**2, spare / weakest, rows)
    unknown = (phi.n - spectrum.size + left_over.sum()) / phi.n
    return Result(
        mean=x,
        variance=np.full(phi.n, delta / penalty * unknown),
        inclusion=np.ones(phi.n),
        status=Status.CONVERGED,
        iterations=1,
        seconds=0.0,
        solver=INVERSE if inverts else "ridge",
        misfit=float(delta / penalty / np.mean(1 / spectrum) if inverts else error),
        learned={"rho": 1.0, "slab_mean": 0.0, "slab_variance": delta / penalty, "delta": delta},
    )
