"""Φ with its columns brought to one norm, so that nothing depends on their units."""

from functools import cached_property

import numpy as np
import scipy.sparse

from ampsolvers.component import Array
from ampsolvers.matrix import Dense, Matrix, Sparse


class Standardized(Matrix):
    """Φ · diag(gains), without a copy. An estimate for it, times `gains`, is one for Φ.

    The common norm is the columns' mean, so a matrix of even columns hardly changes.
    """

    def __init__(self, phi: Matrix, sizes: Array | None = None) -> None:
        """`sizes` is what to make alike: by default the columns' squared norms."""
        self.original, self.m, self.n, self.epsilon = phi, phi.m, phi.n, phi.epsilon
        norms = phi.column_norms
        sizes = norms if sizes is None else sizes
        common = sizes[sizes > 0].mean()
        self.gains = np.sqrt(common / np.where(sizes > 0, sizes, common))
        self.column_norms = norms * self.gains**2
        self._measure()

    def forward(self, x: Array, squared: bool = False) -> Array:
        return self.original.forward(x * (self.gains**2 if squared else self.gains), squared)

    def adjoint(self, z: Array, squared: bool = False) -> Array:
        product = self.original.adjoint(z, squared)
        return np.asarray(product * (self.gains**2 if squared else self.gains))

    def project(self, a: Array, v: Array) -> tuple[Array, Array]:
        return self.original.project(a * self.gains, v * self.gains**2)

    def transposed(self) -> Array:
        columns = self.original.transposed()
        columns *= self.gains[:, None]
        return columns

    def pick(self, indices: Array) -> Array:
        columns = self.original.pick(indices)
        columns *= self.gains[indices, None]
        return columns

    @cached_property
    def column_means(self) -> Array:
        return np.asarray(self.original.column_means * self.gains)

    def is_sparser_than(self, density: float) -> bool:
        return self.original.is_sparser_than(density)

    @cached_property
    def stored(self) -> Matrix:
        if np.abs(self.gains - 1).max() < 1e-12:  # so that one factorization serves both
            return self.original.stored
        if isinstance(self.original, Sparse):
            return Sparse(self.original.csc @ scipy.sparse.diags_array(self.gains))
        return Dense(self.transposed().T)

    @property
    def is_factorized(self) -> bool:
        return "stored" in vars(self) and self.stored.is_factorized
