from dataclasses import dataclass

import numpy as np
from scipy.special import log_ndtr

from ampsolvers.channels.base import Channel
from ampsolvers.channels.sign import half_line_score
from ampsolvers.component import Array
from ampsolvers.quadrature import log_normal


@dataclass(frozen=True)
class ReLU(Channel):
    """Negative measurements are clipped to zero; noise comes before the clipping."""

    name = "relu"
    levels = (0.0,)
    interval = (0.0, np.inf)

    def output(self, z: Array) -> Array:
        return np.asarray(np.maximum(z, 0))

    def log_evidence(self, y: Array, omega: Array, V: Array) -> Array:
        total = self.delta + V
        return np.where(y > 0, log_normal(y - omega, total), log_ndtr(-omega / np.sqrt(total)))

    def score(self, y: Array, omega: Array, V: Array) -> tuple[Array, Array]:
        total = self.delta + V
        g, h = half_line_score(-1.0, omega, total)
        return np.where(y > 0, (y - omega) / total, g), np.where(y > 0, 1 / total, h)
