"""State evolution: the error of a solver after each step, at N → ∞."""

from collections.abc import Callable

import numpy as np

from ampsolvers.channels.base import Channel
from ampsolvers.component import Array, is_number, require
from ampsolvers.ensembles.spatially_coupled import SpatiallyCoupled
from ampsolvers.priors.base import Prior
from ampsolvers.theory.scalar import mmse, output_terms

#: An error below this share of the prior's variance counts as perfect recovery.
PERFECT = 1e-18


def check_alpha(alpha: float) -> None:
    require(is_number(alpha) and alpha > 0, f"alpha must be a positive number, not {alpha!r}")


def _iterate(
    step: Callable[[Array], Array], error: Array, floor: float, steps: int | None
) -> Array:
    """`steps` errors, or as many as it takes to settle."""
    errors = []
    for _ in range(100_000 if steps is None else steps):
        old, error = error, step(np.maximum(error, floor))
        errors.append(error)
        if steps is None and np.all((error <= floor) | (np.abs(error - old) <= 1e-9 * error)):
            break
    return np.array(errors)


def state_evolution(
    prior: Prior,
    channel: Channel,
    alpha: float,
    *,
    informed: bool = False,
    steps: int | None = None,
) -> Array:
    """The MSE of AMP or GAMP after step 1, 2, ..., for i.i.d. entries of mean 0 and variance 1/N.

    E' = mmse(1/(α E g²)), which on a linear channel is mmse((Δ + E)/α). It starts from the prior's
    variance or, if `informed`, next to the signal. By default it runs to its fixed point.
    """
    check_alpha(alpha)
    variance, power = prior.moments()[1], prior.power()
    # Where x and −x look alike, no overlap is a fixed point; any finite N starts with a little.
    start = 1e-12 if informed else 1 - 1e-4 * channel.sign_blind

    def step(error: Array) -> Array:
        return mmse(prior, 1 / (alpha * output_terms(channel, power, error)[0]))

    return _iterate(step, np.array([start * variance]), PERFECT * power, steps).reshape(-1)


def coupled_state_evolution(
    prior: Prior,
    channel: Channel,
    alpha: float,
    matrix: SpatiallyCoupled,
    *,
    steps: int | None = None,
) -> Array:
    """The MSE of GAMP in each block of the signal, (steps, blocks), on a coupled matrix."""
    check_alpha(alpha)
    profile, rows, power = matrix.profile(), alpha * matrix.row_shares(), prior.power()

    def step(error: Array) -> Array:
        fisher = output_terms(channel, power, profile @ error / matrix.blocks)[0]
        return mmse(prior, 1 / ((rows * fisher) @ profile))

    return _iterate(step, np.full(matrix.blocks, prior.moments()[1]), PERFECT * power, steps)


def vamp_state_evolution(
    prior: Prior, channel: Channel, spectrum: Array, n: int, *, steps: int | None = None
) -> Array:
    """The MSE of undamped VAMP after each step, on a linear channel.

    `spectrum` holds the squared singular values of Φ, which has n columns and Haar right
    singular vectors (Rangan, Schniter and Fletcher, 2017).
    """
    require(channel.linear, f"VAMP's state evolution needs the awgn channel, not {channel.name}")
    spectrum = np.asarray(spectrum, dtype=float)
    require(spectrum.ndim == 1 and 0 < spectrum.size <= n, "spectrum needs from 1 to n values")
    require(np.isfinite(spectrum).all() and spectrum.max() > 0, "spectrum must be finite, not zero")
    spectrum = spectrum[spectrum > 1e-14 * spectrum.max()]
    floor, s = PERFECT * prior.power(), np.array([np.inf])

    def step(error: Array) -> Array:
        nonlocal s
        h = 1 / (channel.delta + error / np.maximum(1 - error / s, 1e-12) * spectrum)
        s = np.array([max((n - spectrum.size + channel.delta * h.sum()) / (h @ spectrum), floor)])
        return mmse(prior, s)

    return _iterate(step, np.array([prior.moments()[1]]), floor, steps).reshape(-1)
