from dataclasses import dataclass

import numpy as np

from ampsolvers.component import Array
from ampsolvers.priors.base import Prior, scatter
from ampsolvers.quadrature import log_normal


@dataclass(frozen=True)
class GaussBernoulli(Prior):
    """A share rho of the entries is Gaussian (the slab); the rest is zero."""

    name = "gauss-bernoulli"
    scalable = True
    learnable = ("rho", "slab_mean", "slab_variance")

    rho: float
    slab_mean: float = 0.0
    slab_variance: float = 1.0

    def validate(self) -> None:
        self.expect("rho", 0 < self.rho <= 1, "in (0, 1]")
        self.expect("slab_variance", self.slab_variance > 0, "positive")

    def posterior(self, r: Array, s: Array) -> tuple[Array, Array]:
        inverse, offset = 1 / (self.slab_variance + s), r - self.slab_mean
        gain, precision = self.slab_variance * inverse, 1 / s
        exponent = offset * offset * (0.5 * inverse) - r * r * (0.5 * precision)
        # The bounds keep exp off its slow paths, and 0 × ∞ out of rho = 1.
        odds = np.exp(np.minimum(np.maximum(exponent, -200.0), 200.0)) * (
            (1 - self.rho) / self.rho * np.sqrt((self.slab_variance + s) * precision)
        )
        inclusion, slab = 1 / (1 + odds), self.slab_mean + gain * offset
        mean = inclusion * slab
        return mean, inclusion * (gain * s) + odds * mean * mean

    def inclusion(self, r: Array, s: Array) -> Array:
        total = self.slab_variance + s
        exponent = (r - self.slab_mean) ** 2 * (0.5 / total) - r * r * (0.5 / s)
        odds = np.exp(np.minimum(np.maximum(exponent, -200.0), 200.0)) * (
            (1 / self.rho - 1) * np.sqrt(total / s)
        )
        return np.asarray(1 / (1 + odds))

    def log_evidence(self, r: Array, s: Array) -> Array:
        slab = np.log(self.rho) + log_normal(r - self.slab_mean, self.slab_variance + s)
        with np.errstate(divide="ignore"):
            return np.asarray(np.logaddexp(np.log1p(-self.rho) + log_normal(r, s), slab))

    def sample(self, n: int, rng: np.random.Generator) -> Array:
        slab = rng.normal(self.slab_mean, self.slab_variance**0.5, round(self.rho * n))
        return scatter(slab, n, rng)

    def atoms(self) -> dict[float, float]:
        return {0.0: 1 - self.rho}

    def moments(self) -> tuple[float, float]:
        mean = self.rho * self.slab_mean
        return mean, self.rho * self.slab_variance + mean * (self.slab_mean - mean)

    @classmethod
    def neutral(cls, density: float, power: float) -> dict[str, float]:
        return super().neutral(density, power) | {"slab_variance": power / density}

    def refit(self, r: Array, s: Array) -> dict[str, Array]:
        """Vila and Schniter's updates (IEEE Trans. Signal Process. 61, 2013), for one slab."""
        inclusion = self.inclusion(r, s) + 1e-12
        count = inclusion.sum(-1, keepdims=True)
        gain = self.slab_variance / (self.slab_variance + s)
        shift = gain * (r - self.slab_mean)
        return {
            "rho": np.minimum(np.maximum(count, 0.5) / r.shape[-1], 1),
            "slab_mean": self.slab_mean + np.vecdot(inclusion, shift)[..., None] / count,
            "slab_variance": np.vecdot(inclusion, shift**2 + gain * s)[..., None] / count,
        }
