"""The protocol of a solver."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ampsolvers.channels.base import Channel
from ampsolvers.component import Array, Component, InputError
from ampsolvers.description import Description
from ampsolvers.priors.base import Prior
from ampsolvers.problem import Problem
from ampsolvers.result import Result


@dataclass(frozen=True, kw_only=True)
class Solver(Component, ABC):
    #: Rises with any change to its results, so that a store never mixes the old with the new.
    revision: ClassVar[int] = 2
    #: It assumes y = Φx + noise.
    linear_only: ClassVar[bool] = True
    #: It assumes that all entries of Φ have one variance.
    uniform_only: ClassVar[bool] = False
    #: It keeps a message for each non-zero entry of Φ.
    sparse_only: ClassVar[bool] = False
    #: It computes a posterior: it reports variances and can learn parameters.
    bayesian: ClassVar[bool] = False
    #: It reads the channel's delta, so it can be told a wrong one.
    reads_noise: ClassVar[bool] = True

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "theory" not in vars(cls):
            cls.theory = Solver.theory  # type: ignore[method-assign]

    def theory(self) -> Description | None:
        """What describes this solver at N → ∞, if anything.

        It is not inherited: a subclass changes the algorithm, and so must say this for itself.
        """
        return None

    @abstractmethod
    def run(self, problem: Problem) -> list[Result]:
        """One result for each cell, which must not depend on the other cells."""

    def check(self, prior: Prior, channel: Channel, sparse: bool, learn: Collection[str]) -> None:
        """Refuse a combination that makes no sense."""
        if self.linear_only and not channel.linear:
            raise InputError(
                f"solver {self.name} needs the awgn channel, not {channel.name}; "
                "use gamp, swamp, vamp or auto"
            )
        if learn and not self.bayesian:
            raise InputError(f"solver {self.name} has no posterior to learn from; remove learn")

    def workspace(self, m: int, n: int) -> float:
        """Bytes needed beyond the matrix and a few vectors."""
        return 0

    def passes(self, m: int, n: int) -> float:
        """Rough cost of one solve, in passes over the matrix. It only sizes batches."""
        return 100


def support_of(x: Array) -> Array:
    """The inclusion "probabilities" of a point estimate."""
    size = np.abs(x)
    return np.asarray(size > 1e-6 * size.max(-1, keepdims=True), dtype=float)
