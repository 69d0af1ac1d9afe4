"""The two scalar problems to which everything in the theory reduces.

Both are integrals of the same `posterior`, `score` and `log_evidence` that the solvers call.
"""

import numpy as np

from ampsolvers import quadrature
from ampsolvers.channels.base import Channel
from ampsolvers.component import Array
from ampsolvers.priors.base import Prior


def _column(values: Array | float) -> Array:
    return np.asarray(values, dtype=float).reshape(-1, 1)


def mmse(prior: Prior, s: Array | float) -> Array:
    """The least mean squared error in x given x + N(0, s), for each s."""
    s = _column(s)
    r, weights = prior.rule(s)
    with np.errstate(all="ignore"):  # a formula may fail far out, where there is no weight
        return np.asarray(np.sum(weights * prior.posterior(r, s)[1], 1, where=weights > 1e-200))


def information(prior: Prior, s: Array) -> Array:
    """The mutual information between x and x + N(0, s), in nats."""
    s = _column(s)
    r, weights = prior.rule(s)
    with np.errstate(all="ignore"):
        terms = weights * (prior.log_evidence(r, s) + 0.5 * np.log(2 * np.pi * np.e * s))
    return np.asarray(-np.sum(terms, 1, where=weights > 1e-200))


def output_terms(
    channel: Channel, power: float, error: Array | float, row_power: float = 1.0
) -> tuple[Array, Array]:
    """row_power × E g², and E log_evidence, where x has E x² = `power` and this `error`."""
    V, power = row_power * np.asarray(error, dtype=float).reshape(-1), row_power * power
    if channel.linear:
        total = channel.delta + V
        return row_power / total, -0.5 * np.log(2 * np.pi * np.e * total)
    parts = [_integrate(channel, power, V[at : at + 16]) for at in range(0, V.size, 16)]
    fisher, entropy = np.concatenate(parts, axis=1)
    return row_power * fisher, entropy


def _integrate(channel: Channel, power: float, error: Array) -> Array:
    known = np.maximum(power - _column(error), 1e-14 * power)
    width = np.sqrt(_column(error) + channel.delta)
    steps = np.array([-8, -6, -4, -3, -2, -1, 0, 1, 2, 3, 4, 6, 8.0])
    edges = [jump + width * steps for jump in channel.jumps()] + [np.sqrt(known) * steps]
    omega, weights = quadrature.panels(np.sort(np.concatenate(edges, axis=1)))
    weights = (weights * np.exp(quadrature.log_normal(omega, known)))[..., None]
    omega, width, V = omega[..., None], width[..., None], error[:, None, None]

    y = np.broadcast_to(np.array(channel.levels), (*omega.shape[:2], len(channel.levels)))
    measure = np.ones(y.shape)
    if channel.interval:
        reach = channel.output(omega + width * steps)
        low, high = reach.min(-1, keepdims=True), reach.max(-1, keepdims=True)
        for jump in channel.jumps():  # an extreme of the output can sit on a kink
            at_jump = channel.output(np.clip(jump, omega - 8 * width, omega + 8 * width))
            low, high = np.minimum(low, at_jump), np.maximum(high, at_jump)
        nodes, lengths = quadrature.panels(low + (high - low) * np.linspace(0, 1, 7))
        y, measure = np.concatenate([y, nodes], -1), np.concatenate([measure, lengths], -1)
    with np.errstate(all="ignore"):
        log_evidence = channel.log_evidence(y, omega, V)
        weights = weights * measure * np.exp(log_evidence)
        terms = channel.score(y, omega, V)[0] ** 2, log_evidence
        return np.array([np.sum(weights * term, (1, 2), where=weights > 0) for term in terms])
