from dataclasses import dataclass

import numpy as np
from scipy.special import erfcx, log_ndtr

from ampsolvers.channels.base import Channel
from ampsolvers.component import Array


def half_line_score(side: Array | float, omega: Array, variance: Array) -> tuple[Array, Array]:
    """g and h for the event side × N(omega, variance) > 0."""
    inverse = 1 / np.sqrt(variance)
    u = side * omega * inverse
    hazard = (2 / np.pi) ** 0.5 / erfcx(u * -(0.5**0.5))
    curvature = hazard * (hazard + u)
    if (far := u < -300).any():  # hazard + u cancels there; its series is exact to 1e-9
        curvature = np.where(far, 1 - np.minimum(u, -300) ** -2.0, curvature)
    return side * hazard * inverse, curvature / variance


@dataclass(frozen=True)
class Sign(Channel):
    """One bit, ±1, of each measurement; noise of variance delta comes before the sign."""

    name = "sign"
    levels = (-1.0, 1.0)
    interval = None
    scale_blind = True

    def output(self, z: Array) -> Array:
        return np.where(z < 0, -1.0, 1.0)

    def log_evidence(self, y: Array, omega: Array, V: Array) -> Array:
        return np.asarray(log_ndtr(y * omega / np.sqrt(self.delta + V)))

    def score(self, y: Array, omega: Array, V: Array) -> tuple[Array, Array]:
        return half_line_score(y, omega, self.delta + V)
