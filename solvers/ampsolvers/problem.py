"""A batch of problems that share one matrix. The true signals are not part of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

import numpy as np

from ampsolvers import component
from ampsolvers.channels.base import Channel
from ampsolvers.component import Array
from ampsolvers.kernels import formula
from ampsolvers.matrix import Matrix
from ampsolvers.priors.base import Prior

#: Called with one cell's estimate and inclusion probabilities after each iteration.
Monitor: TypeAlias = Callable[[Array, Array], object]
Seed: TypeAlias = int | Sequence[int] | np.random.SeedSequence


@dataclass(frozen=True)
class Problem:
    """Every array has one row for each cell, and so has every field of the prior and channel."""

    matrix: Matrix
    y: Array
    prior: Prior
    channel: Channel
    #: The mean and variance of the prior, (cells, 1).
    prior_mean: Array
    prior_variance: Array
    #: A solver must draw the same numbers from it however many cells there are.
    rng: np.random.Generator
    #: The fields of the prior, and `delta`, that are learned while solving.
    learn: frozenset[str] = frozenset()
    monitors: Sequence[Monitor] = ()

    @staticmethod
    def of(
        matrix: Matrix,
        y: Array,
        priors: Sequence[Prior],
        channels: Sequence[Channel],
        seed: Seed,
    ) -> "Problem":
        moments = np.array([prior.moments() for prior in priors], dtype=float)
        stacked = component.stack(priors), component.stack(channels)
        rng = np.random.default_rng(seed)
        return Problem(matrix, y, *stacked, moments[:, :1], moments[:, 1:], rng)

    def __len__(self) -> int:
        return len(self.y)

    @cached_property
    def prior_power(self) -> Array:
        """E x², (cells, 1)."""
        return np.asarray(self.prior_variance + self.prior_mean**2)

    @cached_property
    def least_variance(self) -> Array:
        """The smallest V to show the channel, (cells, 1).

        Once a discrete signal is found, V = 0 makes every sign certain and so uninformative, and
        the estimate would fall back to the prior. One entry's worth of variance holds it.
        """
        share = 1 / self.matrix.n if self.prior.discrete and not self.channel.linear else 1e-24
        return np.asarray(share * self.matrix.row_power * self.prior_power)

    def credible(self, omega: Array, V: Array) -> Array:
        """V, raised to what the channel can believe of a message N(omega, V).

        A sign-blind likelihood has two modes, and a message that is too sure freezes each
        measurement on the nearer one. The channel's mean move from omega shows that: it is less
        than Δ + V if the message is honest.
        """
        V = np.maximum(V, self.least_variance)
        if not self.channel.sign_blind:
            return np.asarray(V)
        move = self.channel.score(self.y, omega, V)[0] * (self.channel.delta + V)
        return np.asarray(np.maximum(V, np.mean(move**2, 1, keepdims=True) - self.channel.delta))

    def denoise(self, r: Array, s: Array) -> tuple[Array, Array]:
        """`prior.posterior`, for r of shape (cells, N) and s of that shape or (cells, 1)."""
        return self._denoiser(r, s)

    @cached_property
    def _denoiser(self) -> formula.Denoiser:
        return formula.denoiser(self.prior, len(self))

    def full(self, column: Array | float) -> Array:
        """(cells, N), with each cell's value repeated."""
        return np.full((len(self), self.matrix.n), column, dtype=float)

    def first_guess(self) -> Array:
        """The prior mean. Where x and −x look alike, zero is a fixed point, so it is nudged."""
        nudge = self.rng.standard_normal(self.matrix.n) if self.channel.sign_blind else 0
        return self.full(self.prior_mean + 0.3 * np.sqrt(self.prior_variance) * nudge)

    def reseeded(self, copies: int) -> list["Problem"]:
        """Copies with generators of their own, so that none depends on how long another ran."""
        seeds = self.rng.integers(2**63, size=copies)
        return [replace(self, rng=np.random.default_rng(seed)) for seed in seeds]

    def take(self, cells: Array) -> "Problem":
        """The problem of some of the cells, given by index."""
        return replace(
            self,
            y=self.y[cells],
            prior=component.take(self.prior, cells),
            channel=component.take(self.channel, cells),
            prior_mean=self.prior_mean[cells],
            prior_variance=self.prior_variance[cells],
            monitors=self.monitors and [self.monitors[cell] for cell in cells],
        )
