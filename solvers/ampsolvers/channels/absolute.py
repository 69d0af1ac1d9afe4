from dataclasses import dataclass

import numpy as np

from ampsolvers.channels.base import Channel
from ampsolvers.component import Array
from ampsolvers.quadrature import log_normal


@dataclass(frozen=True)
class Abs(Channel):
    """Real phase retrieval: the magnitude of each measurement; noise comes before it."""

    name = "abs"
    interval = (0.0, np.inf)
    sign_blind = True

    def output(self, z: Array) -> Array:
        return np.asarray(np.abs(z))

    def log_evidence(self, y: Array, omega: Array, V: Array) -> Array:
        total = self.delta + V
        return np.asarray(np.logaddexp(log_normal(y - omega, total), log_normal(y + omega, total)))

    def score(self, y: Array, omega: Array, V: Array) -> tuple[Array, Array]:
        total = self.delta + V
        side = np.tanh(y * omega / total)
        return (y * side - omega) / total, (1 - y * y * (1 - side * side) / total) / total
