"""Expectations over a channel's output y and a solver's estimate ω of z = Φx.

ω ~ N(0, power − V), z ~ N(ω, V), and y has the law exp(log_evidence(y, ω, V)). Each function
returns three rows: E 1, which shows whether any mass was missed, E g², and E log_evidence.
"""

import numpy as np

from ampsolvers import quadrature
from ampsolvers.channels.base import Channel
from ampsolvers.component import Array

#: Panel edges for a Gaussian, in deviations; and enough of them for a rule that refines itself.
_STEPS = np.array([-8, -6, -4, -3, -2, -1, 0, 1, 2, 3, 4, 6, 8.0])
_FEW_STEPS = np.array([-8, -4, -2, 0, 2, 4, 8.0])
#: A rule that misses more probability than this is replaced by a more careful one.
_MISSED = 1e-5
#: How many samples of y place the panels: a few, then enough to find a rare mode.
_DRAWS = 8, 256
#: Tails are followed to this many times the spread of the samples: a Cauchy law then loses 1e-6.
_FAR = 1e6
#: Values of V at a time, which bounds the memory.
_CHUNK = 8


def expectations(channel: Channel, power: float, V: Array) -> Array:
    """For each V, (3, len(V))."""
    chunks = [_chunk(channel, power, V[at : at + _CHUNK]) for at in range(0, V.size, _CHUNK)]
    return np.concatenate(chunks, axis=1)


def _chunk(channel: Channel, power: float, V: Array) -> Array:
    # A channel with its own `sample` has noise of which `delta` and `output` say nothing.
    if type(channel).sample is Channel.sample:
        terms = _by_fixed_rule(channel, power, V)
        if np.abs(terms[0] - 1).max() <= _MISSED:
            return terms
    return _by_adaptive_rule(channel, power, V)


def _terms(channel: Channel, y: Array, omega: Array, V: Array) -> Array:
    """The three integrands."""
    with np.errstate(all="ignore"):  # a formula may fail far out, where there is no weight
        log_evidence = channel.log_evidence(y, omega, V)
        p, g = np.exp(log_evidence), channel.score(y, omega, V)[0]
        return np.where(p > 1e-200, [p, p * g * g, p * log_evidence], 0)


def _known(power: float, V: Array) -> Array:
    """The variance of ω, kept above zero."""
    return np.asarray(np.maximum(power - V, 1e-14 * power))


def _omega_edges(channel: Channel, power: float, V: Array, steps: Array) -> Array:
    """Panels over the law of ω, and finer ones at each jump. V is a column."""
    edges = [jump + np.sqrt(V + channel.delta) * steps for jump in channel.jumps()]
    return np.sort(np.hstack([*edges, np.sqrt(_known(power, V)) * steps]))


def _by_fixed_rule(channel: Channel, power: float, V: Array) -> Array:
    """For y = output(z + N(0, delta)), with an output that is nearly straight between its jumps."""
    V = V[:, None]
    omega, weights = quadrature.panels(_omega_edges(channel, power, V, _STEPS))
    weights = weights * np.exp(quadrature.log_normal(omega, _known(power, V)))
    omega, V = omega[..., None], V[..., None]
    width = np.sqrt(V + channel.delta)

    y = np.broadcast_to(np.array(channel.levels), (*omega.shape[:2], len(channel.levels)))
    measure = np.ones(y.shape)
    if channel.interval:
        reach = channel.output(omega + width * _STEPS)
        low, high = reach.min(-1, keepdims=True), reach.max(-1, keepdims=True)
        for jump in channel.jumps():  # an extreme of the output can sit on a kink
            at_jump = channel.output(np.clip(jump, omega - 8 * width, omega + 8 * width))
            low, high = np.minimum(low, at_jump), np.maximum(high, at_jump)
        nodes, lengths = quadrature.panels(low + (high - low) * np.linspace(0, 1, 7))
        y, measure = np.concatenate([y, nodes], -1), np.concatenate([measure, lengths], -1)
    return np.asarray(np.sum(weights[..., None] * measure * _terms(channel, y, omega, V), (2, 3)))


def _by_adaptive_rule(channel: Channel, power: float, V: Array) -> Array:
    """For any channel: noise of any width or tail, before or after the output."""

    def over_omega(rows: Array, omega: Array) -> Array:
        each_V = np.broadcast_to(V[rows, None], omega.shape)
        given_omega = _over_y(channel, omega.reshape(-1, 1), each_V.reshape(-1, 1))
        density = np.exp(quadrature.log_normal(omega, _known(power, each_V)))
        return np.asarray(density * given_omega.reshape(-1, *omega.shape))

    return quadrature.adaptive(over_omega, _omega_edges(channel, power, V[:, None], _FEW_STEPS))


def _over_y(channel: Channel, omega: Array, V: Array) -> Array:
    """For each row of the columns ω and V."""
    levels = np.broadcast_to(np.array(channel.levels), (len(omega), len(channel.levels)))
    at_levels = _terms(channel, levels, omega, V).sum(-1)
    if not channel.interval:
        return np.asarray(at_levels)
    between, rows = np.zeros_like(at_levels), np.arange(len(omega))
    for draws in _DRAWS:
        between[:, rows] = _over_interval(channel, omega[rows], V[rows], draws)
        rows = np.flatnonzero(at_levels[0] + between[0] < 1 - 10 * _MISSED)
        if not rows.size:
            break
    return np.asarray(at_levels + between)


def _over_interval(channel: Channel, omega: Array, V: Array, draws: int) -> Array:
    """The channel's own samples show where y has its mass, whatever the noise that it adds."""
    rng = np.random.default_rng(0)
    z = omega + np.sqrt(V) * rng.standard_normal((len(omega), draws))
    clean = channel.output(omega + np.sqrt(V + channel.delta) * _FEW_STEPS)
    edges = with_tails(channel, np.hstack([channel.sample(z, rng), clean]))

    def integrand(rows: Array, y: Array) -> Array:
        terms = _terms(channel, y, omega[rows], V[rows])
        return np.where(np.isin(y, channel.levels), 0, terms) if channel.levels else terms

    return quadrature.adaptive(integrand, edges)


def with_tails(channel: Channel, samples: Array) -> Array:
    """Each row of samples as panel edges, with ever wider panels out to the interval's ends."""
    assert channel.interval
    low, high = samples.min(1, keepdims=True), samples.max(1, keepdims=True)
    overall = max(np.abs(samples).max(), 1e-100)
    spread = np.maximum(high - low, 1e-12 * overall)
    ladder = spread * (_FAR * overall / spread) ** np.linspace(0, 1, 8)
    edges = np.hstack([low - ladder, samples, high + ladder])
    return np.sort(np.clip(edges, *channel.interval))
