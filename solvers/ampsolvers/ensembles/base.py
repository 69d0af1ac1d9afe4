"""The protocol of a matrix ensemble."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np

from ampsolvers.component import Array, Component
from ampsolvers.description import MatrixDescription


@dataclass(frozen=True)
class Ensemble(Component, ABC):
    #: `draw` returns a SciPy sparse matrix.
    sparse: ClassVar[bool] = False
    #: All entries have the same variance.
    uniform: ClassVar[bool] = True

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "theory" not in vars(cls):
            cls.theory = Ensemble.theory  # type: ignore[method-assign]

    def theory(self) -> MatrixDescription | None:
        """What the theory may assume of this matrix at N → ∞, if anything.

        It is not inherited: a subclass changes what is drawn, and so must say this for itself.
        """
        return None

    @abstractmethod
    def draw(self, m: int, n: int, rng: np.random.Generator) -> Any:
        """An (m, n) matrix. Dense ones are fastest in float32, which costs no accuracy."""

    def check(self, m: int, n: int) -> None:
        """Refuse a size at which the ensemble does not exist."""

    def entries(self, m: int, n: int) -> float:
        """How many numbers the matrix stores."""
        return m * n

    def memory(self, m: int, n: int) -> float:
        """Bytes needed to draw the matrix and hold the solver's copy."""
        return self.entries(m, n) * (80 if self.sparse else 16)


@dataclass(frozen=True)
class Independent(Ensemble):
    """I.i.d. entries of mean gamma/N and variance 1/N or 1/M.

    The rows of `standard` come in order, so one draw at the largest M serves every α and γ.
    """

    gamma: float = 0.0
    variance: Literal["1/n", "1/m"] = "1/n"

    def validate(self) -> None:
        self.expect("variance", self.variance in ("1/n", "1/m"), '"1/n" or "1/m"')

    @staticmethod
    @abstractmethod
    def standard(m: int, n: int, rng: np.random.Generator) -> Array:
        """float32 entries of mean 0 and variance 1."""

    def shift(self, standard: Array, *, overwrite: bool) -> Array:
        m, n = standard.shape
        deviation = (n if self.variance == "1/n" else m) ** -0.5
        phi: Array = np.multiply(standard, deviation, out=standard if overwrite else None)
        if self.gamma:
            phi += self.gamma / n
        return phi

    def draw(self, m: int, n: int, rng: np.random.Generator) -> Array:
        return self.shift(self.standard(m, n, rng), overwrite=True)

    def independent_entries(self) -> MatrixDescription:
        """The `theory` of a subclass that defines only `standard`."""
        per: Literal["row", "column"] = "row" if self.variance == "1/n" else "column"
        return MatrixDescription(independent=True, gamma=self.gamma, per=per)

    def memory(self, m: int, n: int) -> float:
        return 8 * m * n
