"""The two scalar problems to which everything in the theory reduces.

Both are integrals of the same `posterior`, `score` and `log_evidence` that the solvers call.
"""

import numpy as np

from ampsolvers.channels.base import Channel
from ampsolvers.component import Array
from ampsolvers.priors.base import Prior
from ampsolvers.theory import outputs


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
    _, fisher, entropy = outputs.expectations(channel, power, V)
    return row_power * fisher, entropy
