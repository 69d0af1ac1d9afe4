"""All fixed points of state evolution, at every α, as one curve.

The effective noise s gives the error E = mmse(s), and that is a fixed point at exactly one
α(s) = 1/(s E g²). State evolution slides down s until α(s) first exceeds its α, so the humps of
α(s) are the barriers. The replica free entropy has the same
fixed points as its stationary points, and the highest one is the Bayes-optimal error.
"""

import functools
from typing import Any

import numpy as np

from ampsolvers.channels.awgn import AWGN
from ampsolvers.channels.base import Channel
from ampsolvers.component import Array, require
from ampsolvers.priors.base import Prior
from ampsolvers.theory.evolution import PERFECT, check_alpha
from ampsolvers.theory.scalar import information, mmse, output_terms

NOISELESS = AWGN(delta=0.0)


def noise_grid(prior: Prior) -> tuple[Array, Array]:
    """Values of u = log s at which to integrate, and the dense ones to which to spline that."""
    # Features sit near the scale of the non-zero entries; below it the curve is nearly flat.
    top = np.log(prior.power() / prior.density())
    fine = -5.5 if prior.discrete else -7
    nodes = top + np.r_[np.arange(-36, fine, 0.75), np.arange(fine, 3, 0.125), 3:12.1:0.5]
    return nodes, top + np.r_[np.arange(-36, -8, 0.02), np.arange(-8, 12, 0.004)]


def spline(nodes: Array, values: Any, u: Array) -> Array:
    from scipy.interpolate import CubicSpline  # slow to import, and solvers never need it

    return np.asarray(CubicSpline(nodes, values, axis=-1)(u))


@functools.lru_cache(1024)
def _mmse_at_nodes(prior: Prior) -> tuple[Array, Array]:
    """The nodes u at which recovery is not yet perfect, and the error there."""
    u = noise_grid(prior)[0]
    error = mmse(prior, np.exp(u))
    imperfect = error > PERFECT * prior.power()
    return u[imperfect], error[imperfect]


class Curve:
    """Functions of u = log s, splined: the error, α, and the free entropy's a + α·b."""

    def __init__(self, prior: Prior, channel: Channel, row_power: float) -> None:
        usable = isinstance(prior, Prior) and isinstance(channel, Channel)
        require(usable, "the theory needs objects, such as GaussBernoulli(0.2) and AWGN(1e-8)")
        variance, power = prior.moments()[1], prior.power()
        require(variance > 0, f"{prior} leaves nothing unknown, so it has no threshold")
        u, error = _mmse_at_nodes(prior)
        fisher, b = output_terms(channel, power, error, row_power)
        self._prior, self._nodes = prior, (u, error)
        columns = np.log(error), -u - np.log(fisher), b
        dense = noise_grid(prior)[1]
        #: A dense table, from small s to large.
        self.u = np.r_[u[0], dense[dense > u[0] + 1e-3]]
        log_error, log_alpha, self.b = spline(u, columns, self.u)
        self.error, self.alpha = np.exp(log_error), np.exp(log_alpha)
        #: Can the error reach zero at a finite α?
        self.exact = prior.discrete or columns[1][0] - columns[1][1] < 1e-3
        #: Does each measurement's information grow without bound as the error falls?
        self.noiseless = bool(error[0] * fisher[0] > 0.9 * error[1] * fisher[1])

    @functools.cached_property
    def a(self) -> Array:
        s, error = np.exp(self._nodes[0]), self._nodes[1]
        return spline(self._nodes[0], error / (2 * s) - information(self._prior, s), self.u)

    def barrier(self) -> int | None:
        """The index of the highest hump of α, if α has one."""
        if self.exact and (self.noiseless or self.alpha[0] < self.alpha[1]):
            return int(np.argmax(self.alpha))
        # At small s, α(s) then grows without bound: that slope is the noise floor, not a barrier.
        rising = np.flatnonzero(self.alpha > np.minimum.accumulate(self.alpha) * (1 + 1e-5))
        return int(rising[0] + np.argmax(self.alpha[rising[0] :])) if rising.size else None

    def threshold(self, mse: float | None) -> float:
        """The α beyond which the final error is below `mse`; with None, that of the barrier."""
        if mse is None:
            top = self.barrier()
            return np.nan if top is None else float(self.alpha[top])
        require(mse > 0, f"mse must be positive, not {mse!r}")
        at_target = np.interp(np.log(mse), np.log(self.error), self.alpha)
        return float(self.alpha[self.error >= mse].max(initial=at_target))

    def stable_points(self, alpha: float) -> list[tuple[float, float]]:
        """(error, free entropy) of each stable fixed point, from the smallest error up."""
        above, entropy = self.alpha > alpha, self.a + alpha * self.b
        points = [] if above[0] else [(0.0, np.inf if self.noiseless else entropy[0])]
        for i in np.flatnonzero(above[:-1] & ~above[1:]):
            share = (self.alpha[i] - alpha) / (self.alpha[i] - self.alpha[i + 1])
            points.append((self.error[i] + share * (self.error[i + 1] - self.error[i]), entropy[i]))
        return [*points, (self.error[-1], entropy[-1])] if above[-1] else points


_curves = functools.lru_cache(256)(Curve)


def curve(prior: Prior, channel: Channel, row_power: float = 1.0) -> Curve:
    """For i.i.d. entries of variance row_power/N."""
    return _curves(prior, channel, row_power)


def amp_threshold(prior: Prior, channel: Channel = NOISELESS, *, mse: float | None = None) -> float:
    """The algorithmic threshold: the α at which AMP's error jumps to its low branch.

    NaN if the error falls smoothly with α, as it does with enough noise. Given `mse`, it is
    instead the α beyond which AMP's final error is below that, which always exists.
    """
    return curve(prior, channel).threshold(mse)


def it_threshold(prior: Prior, channel: Channel = NOISELESS) -> float:
    """The information-theoretic threshold: the α at which the Bayes-optimal error jumps.

    Between it and `amp_threshold`, recovery is possible but hard. NaN if there is no jump.
    """
    points = curve(prior, channel)
    if (top := points.barrier()) is None:
        return np.nan
    if points.noiseless:  # the perfect solution wins as soon as it is stable
        return 0.0 if prior.discrete else float(points.alpha[0])
    a, b, low, high = points.a, points.b, 0.0, float(points.alpha[top])
    for _ in range(50):
        alpha = (low + high) / 2
        entropy = a + alpha * b
        low, high = (low, alpha) if np.argmax(entropy) < top else (alpha, high)
    return high


def fixed_point(prior: Prior, channel: Channel, alpha: float, *, informed: bool = False) -> float:
    """The MSE at which `state_evolution` ends, without iterating."""
    check_alpha(alpha)
    return float(curve(prior, channel).stable_points(alpha)[0 if informed else -1][0])


def bayes_mmse(prior: Prior, channel: Channel, alpha: float) -> float:
    """The least MSE that any algorithm can reach."""
    check_alpha(alpha)
    return float(max(curve(prior, channel).stable_points(alpha), key=lambda point: point[1])[0])


def free_entropy(prior: Prior, channel: Channel, alpha: float, mse: Array | float) -> Array:
    """The replica free entropy for each component, in nats, as a function of the error.

    φ(E) = E/2s − I(x; x + N(0, s)) + α E log P(y | ω, V = E), at the s with mmse(s) = E.
    """
    check_alpha(alpha)
    points = curve(prior, channel)
    where, entropy = np.log(points.error), points.a + alpha * points.b
    return np.asarray(np.interp(np.log(mse), where, entropy, left=np.nan, right=np.nan))
