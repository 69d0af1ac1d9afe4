"""State evolution: the error of a solver after each step, at N → ∞."""

from collections.abc import Callable

import numpy as np

from ampsolvers.channels.base import Channel
from ampsolvers.component import Array, is_number, require
from ampsolvers.priors.base import Prior
from ampsolvers.theory.scalar import mmse, output_terms

#: An error below this share of the prior's variance counts as perfect recovery.
PERFECT = 1e-18
#: Recursions hold the error at PERFECT or above, which acts as a tiny noise. What that leaves of a
#: noiseless error is below this share of E x², even next to a threshold, and counts as none.
_VANISHED = 1e-11
#: Only within about 1e-8 of a jump in α does a recursion need more steps than this to settle.
_MOST_STEPS = 100_000


def check_alpha(alpha: float) -> None:
    require(is_number(alpha) and alpha > 0, f"alpha must be a positive number, not {alpha!r}")


def reported(prior: Prior, channel: Channel, error: float) -> float:
    """The error, or zero where there is no noise and only the recursion's floor is left."""
    return 0.0 if channel.delta == 0 and error < _VANISHED * prior.power() else float(error)


def iterate(
    step: Callable[[Array], Array],
    error: Array,
    floor: float,
    steps: int | None,
    *,
    tolerance: float = 1e-9,
    most: int = _MOST_STEPS,
) -> Array:
    """`steps` errors, or as many as it takes for their relative change to fall to `tolerance`."""
    errors = []
    for _ in range(most if steps is None else steps):
        old, error = error, step(np.maximum(error, floor))
        errors.append(error)
        if steps is None and ((error <= floor) | (np.abs(error - old) <= tolerance * error)).all():
            break
    return np.array(errors)


def state_evolution(
    prior: Prior,
    channel: Channel,
    alpha: float,
    *,
    informed: bool = False,
    steps: int | None = None,
    row_power: float = 1.0,
) -> Array:
    """The MSE of AMP or GAMP after step 1, 2, ..., for i.i.d. entries of mean 0 and variance 1/N.

    E' = mmse(1/(α E g²)), which on a linear channel is mmse((Δ + E)/α). It starts from the prior's
    variance or, if `informed`, next to the signal. By default it runs to its fixed point.
    With `row_power`, the entries have that many times the variance.
    """
    check_alpha(alpha)
    variance, power = prior.moments()[1], prior.power()
    # Where x and −x look alike, no overlap is a fixed point; any finite N starts with a little.
    start = 1e-12 if informed else 1 - 1e-4 * channel.sign_blind

    def step(error: Array) -> Array:
        return mmse(prior, 1 / (alpha * output_terms(channel, power, error, row_power)[0]))

    return iterate(step, np.array([start * variance]), PERFECT * power, steps).reshape(-1)


def settle(u: Array, drift: Array, error: Array, start: float) -> float:
    """The error at which a monotone recursion in u = log s ends, from a table of it.

    `drift` is the change of u in one step. From `start`, u moves to the first zero of the drift
    that it meets. Off the table's ends, the error is zero or that of the largest s.
    """
    stable = np.flatnonzero((drift[:-1] > 0) & (drift[1:] <= 0))
    share = drift[stable] / (drift[stable] - drift[stable + 1])
    zeros = u[stable] + share * (u[stable + 1] - u[stable])
    errors = error[stable] * (error[stable + 1] / error[stable]) ** share
    if np.interp(start, u, drift) > 0:
        ahead = errors[zeros >= start]
        return float(ahead[0] if ahead.size else error[-1])
    ahead = errors[zeros <= start]
    return float(ahead[-1]) if ahead.size else 0.0
