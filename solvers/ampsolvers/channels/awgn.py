from dataclasses import dataclass

import numpy as np

from ampsolvers.channels.base import Channel
from ampsolvers.component import Array
from ampsolvers.quadrature import log_normal


@dataclass(frozen=True)
class AWGN(Channel):
    """Linear measurements with Gaussian noise of variance delta."""

    name = "awgn"
    linear = True

    def output(self, z: Array) -> Array:
        return z

    def log_evidence(self, y: Array, omega: Array, V: Array) -> Array:
        return log_normal(y - omega, self.delta + V)

    def score(self, y: Array, omega: Array, V: Array) -> tuple[Array, Array]:
        h = 1 / (self.delta + V)
        g = (y - omega) * h
        return g, np.broadcast_to(h, g.shape)
