from dataclasses import dataclass

import numpy as np

from ampsolvers.component import Array
from ampsolvers.priors.base import Prior, scatter
from ampsolvers.quadrature import log_normal


@dataclass(frozen=True)
class Bernoulli(Prior):
    """A share rho of the entries is one; the rest is zero."""

    name = "bernoulli"
    discrete = True
    learnable = ("rho",)

    rho: float

    def validate(self) -> None:
        self.expect("rho", 0 < self.rho <= 1, "in (0, 1]")

    def posterior(self, r: Array, s: Array) -> tuple[Array, Array]:
        exponent = np.minimum(np.maximum((0.5 - r) / s, -200.0), 200.0)
        odds = (1 - self.rho) / self.rho * np.exp(exponent)
        mean = 1 / (1 + odds)
        return mean, odds * mean * mean

    def log_evidence(self, r: Array, s: Array) -> Array:
        with np.errstate(divide="ignore"):
            zero = np.log1p(-self.rho) + log_normal(r, s)
        return np.asarray(np.logaddexp(zero, np.log(self.rho) + log_normal(r - 1, s)))

    def sample(self, n: int, rng: np.random.Generator) -> Array:
        return scatter(np.ones(round(self.rho * n)), n, rng)

    def atoms(self) -> dict[float, float]:
        return {0.0: 1 - self.rho, 1.0: self.rho}

    def moments(self) -> tuple[float, float]:
        return self.rho, self.rho * (1 - self.rho)

    def inclusion(self, r: Array, s: Array) -> Array:
        return self.posterior(r, s)[0]

    def refit(self, r: Array, s: Array) -> dict[str, Array]:
        margin = 0.5 / r.shape[-1]
        return {"rho": np.clip(self.inclusion(r, s).mean(-1, keepdims=True), margin, 1 - margin)}
