"""The protocol that solvers and theory expect of a prior."""

import functools
from abc import ABC, abstractmethod
from dataclasses import MISSING, dataclass, fields
from typing import ClassVar

import numpy as np

from ampsolvers import quadrature
from ampsolvers.component import Array, Component


@dataclass(frozen=True)
class Prior(Component, ABC):
    """The law of one entry x, seen through r = x + N(0, s).

    Fields are numbers. In a batch they arrive as (cells, 1) columns, so formulas must broadcast.
    """

    #: All the mass is on `atoms()`, so success means exact recovery.
    discrete: ClassVar[bool] = False
    #: Its `learnable` fields can fit a signal of any scale.
    scalable: ClassVar[bool] = False
    #: The fields that `refit` can learn.
    learnable: ClassVar[tuple[str, ...]] = ()

    @abstractmethod
    def posterior(self, r: Array, s: Array) -> tuple[Array, Array]:
        """Mean and variance of x given r.

        Numba compiles this same method for the sequential solvers, so it may use only fields,
        arithmetic, NumPy ufuncs and the real one-argument functions of `scipy.special`.
        """

    @abstractmethod
    def log_evidence(self, r: Array, s: Array) -> Array:
        """Log density of r."""

    @abstractmethod
    def sample(self, n: int, rng: np.random.Generator) -> Array:
        """A signal of n entries."""

    def atoms(self) -> dict[float, float]:
        """The point masses, as {position: probability}."""
        return {}

    def refit(self, r: Array, s: Array) -> dict[str, Array]:
        """One expectation-maximization update of the `learnable` fields, for each row of r."""
        raise NotImplementedError

    @classmethod
    def neutral(cls, density: float, power: float) -> dict[str, float]:
        """Where to start learning each field, from rough guesses of P(x ≠ 0) and E x².

        It sees no instance, whose fields may be the truth. Other fields start at their defaults.
        """
        defaults = {it.name: it.default for it in fields(cls) if it.default is not MISSING}
        return defaults | {"rho": density}

    def moments(self) -> tuple[float, float]:
        """Mean and variance of x."""
        return _moments_by_quadrature(self)

    def power(self) -> float:
        """E x²."""
        mean, variance = self.moments()
        return variance + mean**2

    def density(self) -> float:
        """P(x ≠ 0)."""
        return 1 - self.atoms().get(0.0, 0.0)

    def inclusion(self, r: Array, s: Array) -> Array:
        """P(x ≠ 0 | r)."""
        at_zero = np.exp(quadrature.log_normal(r, s) - self.log_evidence(r, s))
        return np.asarray(np.fmax(1 - (1 - self.density()) * at_zero, 0))

    def rule(self, s: Array) -> tuple[Array, Array]:
        """Nodes r and weights, density included, for expectations over r. s is (rows, 1)."""
        features = [(atom, np.sqrt(s)) for atom in self.atoms()]
        if not self.discrete:
            centre, spread = _continuous_extent(self)
            # Zero is where a one-sided or cusped density has its edge.
            features += [(centre, np.sqrt(spread**2 + s))] + [(0.0, np.sqrt(s))] * (not features)
        r, weights = quadrature.around(features)
        return r, weights * np.exp(self.log_evidence(r, s))


def scatter(values: Array, n: int, rng: np.random.Generator) -> Array:
    """A signal of n entries with `values` at random places and zeros elsewhere."""
    x = np.zeros(n)
    x[rng.permutation(n)[: values.size]] = values
    return x


@functools.lru_cache(4096)
def _continuous_extent(prior: Prior) -> tuple[float, float]:
    """Rough centre and spread of the part without atoms. It only places quadrature nodes."""
    x = prior.sample(int(min(256 / prior.density(), 1e7)), np.random.default_rng(0))
    x = x[~np.isin(x, list(prior.atoms()))]
    return (float(x.mean()), float(x.std())) if x.size > 1 else (0.0, 1.0)


@functools.lru_cache(4096)
def _moments_by_quadrature(prior: Prior) -> tuple[float, float]:
    s = np.array([[_continuous_extent(prior)[1] ** 2]])
    r, weights = prior.rule(s)
    mean, variance = prior.posterior(r, s)
    first = float(np.sum(weights * mean))
    return first, float(np.sum(weights * (variance + (mean - first) ** 2)))
