from dataclasses import dataclass

import numpy as np

from ampsolvers.component import Array
from ampsolvers.priors.base import Prior
from ampsolvers.quadrature import log_normal


@dataclass(frozen=True)
class Rademacher(Prior):
    """Every entry is +1 or -1, with equal chance."""

    name = "rademacher"
    discrete = True

    def posterior(self, r: Array, s: Array) -> tuple[Array, Array]:
        # tanh(r/s) and 1 - tanh², in a form whose variance keeps its digits in the tails.
        odds = np.exp(-2 * np.minimum(np.abs(r) / s, 100.0))
        return np.sign(r) * (1 - odds) / (1 + odds), 4 * odds / (1 + odds) ** 2

    def log_evidence(self, r: Array, s: Array) -> Array:
        return np.asarray(np.logaddexp(log_normal(r - 1, s), log_normal(r + 1, s)) - np.log(2))

    def sample(self, n: int, rng: np.random.Generator) -> Array:
        return 2.0 * rng.integers(0, 2, n) - 1

    def atoms(self) -> dict[float, float]:
        return {-1.0: 0.5, 1.0: 0.5}

    def moments(self) -> tuple[float, float]:
        return 0.0, 1.0
