"""The protocol that solvers and theory expect of a channel."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ampsolvers.component import Array, Component


@dataclass(frozen=True)
class Channel(Component, ABC):
    """y = output(z + N(0, delta)), where a solver believes that z ~ N(omega, V).

    Fields are numbers. In a batch they arrive as (cells, 1) columns, so formulas must broadcast.
    """

    #: The values that y takes with positive probability.
    levels: ClassVar[tuple[float, ...]] = ()
    #: The interval on which y has a density, if any.
    interval: ClassVar[tuple[float, float] | None] = (-np.inf, np.inf)
    #: y = z + noise.
    linear: ClassVar[bool] = False
    #: y says nothing of the norm of x, so errors are measured between unit vectors.
    scale_blind: ClassVar[bool] = False
    #: y says nothing of the sign of x, so errors are measured up to that sign.
    sign_blind: ClassVar[bool] = False

    delta: float = 0.0

    def validate(self) -> None:
        self.expect("delta", self.delta >= 0, "zero or positive (it is a variance)")

    @abstractmethod
    def output(self, z: Array) -> Array:
        """The measurement, for z with its noise already added."""

    @abstractmethod
    def log_evidence(self, y: Array, omega: Array, V: Array) -> Array:
        """Log probability of y at a level, and its log density elsewhere."""

    @abstractmethod
    def score(self, y: Array, omega: Array, V: Array) -> tuple[Array, Array]:
        """g = ∂ log_evidence/∂omega, the papers' g_out, and h = −∂g/∂omega."""

    def jumps(self) -> tuple[float, ...]:
        """Where `output` is not smooth. The theory puts quadrature nodes there."""
        return (0.0,)

    def sample(self, z: Array, rng: np.random.Generator) -> Array:
        return self.output(z + self.delta**0.5 * rng.standard_normal(z.shape))

    def mean_precision(self, g: Array, h: Array, V: Array) -> Array:
        """⟨h⟩ of each row, kept positive. It estimates ⟨g²⟩ too, and is at most 1/V."""
        least = np.minimum(np.mean(g * g, 1, keepdims=True), 0.1 / V)
        return np.asarray(np.maximum(h.mean(1, keepdims=True), least))

    def possible(self, y: Array) -> Array:
        """Which entries of y this channel can produce."""
        low, high = self.interval or (np.inf, -np.inf)
        inside = (low <= y) & (y <= high)
        return inside | np.isin(y, self.levels) if self.levels else inside
