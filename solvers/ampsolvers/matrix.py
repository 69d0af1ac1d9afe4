"""The matrix Φ as solvers use it: products with a batch of vectors, one vector to a row."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from ampsolvers.component import Array, InputError, require
from ampsolvers.kernels import products, simd

#: Up to this share of non-zero entries, sparse storage is the faster.
SPARSE_DENSITY = 0.125


class Factors(NamedTuple):
    """Φ = left · diag(√spectrum) · right, without the null space."""

    left: "Operator"
    spectrum: Array
    right: "Operator"


class Operator(NamedTuple):
    """A matrix known by its products with a batch of vectors."""

    forward: Callable[[Array], Array]
    adjoint: Callable[[Array], Array]


class ColumnPower(NamedTuple):
    """The mean squared norm of the columns that measure anything, and the indices of the rest."""

    power: float
    empty: Array

    @staticmethod
    def of(norms: Array, rounding: Array | float) -> "ColumnPower":
        filled = norms > rounding
        return ColumnPower(norms[filled].mean() if filled.any() else 1.0, np.flatnonzero(~filled))


class Matrix(ABC):
    m: int
    n: int
    #: The relative rounding error of `forward` and `adjoint`.
    epsilon: float
    #: Σᵢ Φ_μi and Σᵢ Φ²_μi for each row μ.
    row_sums: Array
    row_norms: Array

    @abstractmethod
    def forward(self, x: Array, squared: bool = False) -> Array:
        """Φx for each row x of (cells, n), optionally with Φ's entries squared."""

    @abstractmethod
    def adjoint(self, z: Array, squared: bool = False) -> Array:
        """Φᵀz for each row z of (cells, m), optionally with Φ's entries squared."""

    @abstractmethod
    def project(self, a: Array, v: Array) -> tuple[Array, Array]:
        """Φa and Φ²v to the full precision of float64."""

    @abstractmethod
    def transposed(self) -> Array:
        """A new dense, C-ordered, float64 Φᵀ."""

    @property
    @abstractmethod
    def column_means(self) -> Array: ...

    @abstractmethod
    def is_sparser_than(self, density: float) -> bool:
        """Is at most this share of the entries non-zero, however they are stored?"""

    @abstractmethod
    def pick(self, indices: Array) -> Array:
        """Those rows of `transposed`."""

    def mixed(self, weights: Any) -> "Matrix":
        """`weights` · Φ, for a sparse matrix of weights."""
        return Dense(weights @ self.transposed().T)

    def exact(self, a: Array) -> Array:
        """Φa alone, to that precision."""
        return self.project(a, a[:0])[0]

    def _measure(self) -> None:
        ones = np.ones((1, self.n))
        (self.row_sums,), (self.row_norms,) = self.project(ones, ones)
        #: The mean squared norm of a row: 1 for entries of variance 1/N.
        self.row_power = float(self.row_norms.sum()) / self.m
        require(self.row_power < np.inf, "phi holds NaN or infinity; remove or fill those entries")

    @property
    def column_power(self) -> float:
        """The mean squared norm of a column."""
        return self.row_power * self.m / self.n

    @cached_property
    def centered_column_power(self) -> float:
        """The same, with each column's mean removed."""
        return self.column_power - self.m * float(np.mean(self.column_means**2))

    @cached_property
    def column_norms(self) -> Array:
        """Σ_μ Φ²_μi for each column i."""
        return np.asarray(self.adjoint(np.ones((1, self.m)), squared=True)[0])

    @cached_property
    def measured(self) -> ColumnPower:
        return ColumnPower.of(self.column_norms, 0.0)

    @cached_property
    def measured_when_centered(self) -> ColumnPower:
        """A constant column measures nothing once its mean is removed."""
        centered = self.column_norms - self.m * self.column_means**2
        return ColumnPower.of(centered, 10 * self.epsilon * self.column_norms)

    def track(self, fit: Array, drift: Array, old: Array, new: Array) -> tuple[Array, Array]:
        """Φ·new from fit = Φ·old, as accurately as the size of the step new − old deserves.

        Only the step goes through the matrix's own precision. `drift` sums the squared steps
        since `fit` was exact; a cell whose steps have become small beside it is recomputed.
        """
        if self.epsilon < 1e-10:
            return self.forward(new), drift
        step = new - old
        size = np.vecdot(step, step)
        fit, drift = fit + self.forward(step), drift + size
        if (worn := drift * self.epsilon**2 > 1e-4 * size).any():
            fit[worn], drift[worn] = self.exact(new[worn]), 0
        return fit, drift

    @cached_property
    def factors(self) -> Factors:
        """The thin SVD, from the smaller Gram matrix: a quarter of the cost of a direct SVD.

        Singular values below about 1e-7 of the largest count as zero.
        """
        wide, columns = self.m <= self.n, self.transposed()
        spectrum, vectors = np.linalg.eigh(columns.T @ columns if wide else columns @ columns.T)
        null = np.count_nonzero(spectrum <= spectrum[-1] * 1e-14)
        short, roots = Dense(vectors[:, null:]), np.sqrt(spectrum[null:])
        # The long factor is never formed: that would cost more than hundreds of products.
        # A copy, since a cycle through `self` would keep large arrays alive.
        phi = Dense(columns.T) if self.epsilon > 1e-10 else copy.copy(self)
        out, back = (phi.adjoint, phi.forward) if wide else (phi.forward, phi.adjoint)

        def expand(c: Array) -> Array:
            return out(short.forward(c / roots))

        def reduce(x: Array) -> Array:
            return np.asarray(short.adjoint(back(x)) / roots)

        if wide:
            return Factors(
                Operator(short.forward, short.adjoint), roots**2, Operator(reduce, expand)
            )
        return Factors(Operator(expand, reduce), roots**2, Operator(short.adjoint, short.forward))

    @property
    def is_factorized(self) -> bool:
        """Have `factors` been paid for?"""
        return "factors" in vars(self)

    @cached_property
    def free_rows(self) -> int:
        """M, or one less if the columns are centered, which makes any row follow from the rest."""
        centered = self.m * self.column_means**2 <= (100 * self.epsilon) ** 2 * self.column_norms
        return self.m - bool(centered.all())

    def unexplained(self, y: Array) -> tuple[Array, Array]:
        """For each row of y: its squared norm outside Φ's range, and how many measurements count.

        Where y obeys every dependence among Φ's rows, as centered data do, only the rank counts.
        """
        left, spectrum, _ = self.factors
        if spectrum.size == self.m:
            return np.zeros(len(y)), np.full(len(y), self.m)
        outside = y - left.forward(left.adjoint(y))
        size = np.vecdot(outside, outside)
        obeys = (size <= 1e-12 * np.vecdot(y, y)) & (spectrum.size < self.n)
        return np.where(obeys, 0, size), np.where(obeys, spectrum.size, self.free_rows)

    @property
    def stored(self) -> "Matrix":
        """The same matrix as a `Dense` or a `Sparse`, whose entries kernels can read."""
        return self

    @cached_property
    def gram(self) -> Array:
        """ΦᵀΦ."""
        columns = self.transposed()
        return np.asarray(columns @ columns.T)


class Dense(Matrix):
    """Φ = scale × columnsᵀ, in one aligned and padded copy of float32 or float64."""

    def __init__(self, phi: Array) -> None:
        self.m, self.n = phi.shape
        dtype: Any = np.dtype(np.float32 if phi.dtype.char in "ef" else np.float64)
        self.epsilon, self.scale = float(np.finfo(dtype).eps), 1.0
        self.columns = simd.zeros(self.n + -self.n % products.BLOCK, self.m, dtype=dtype)
        self._scratch = np.empty((2, 0, 0), dtype)
        if phi.flags.c_contiguous and phi.flags.aligned and phi.dtype == dtype:
            products.transpose(self.columns, phi)
        else:
            self.columns[: self.n, : self.m] = phi.T
        self._measure()
        if self.row_power and not 1e-3 < self.row_power < 1e3:
            # A power of two changes no digit, and brings the squares into float32's range.
            exponent = round(np.log2(self.row_power) / 2)
            np.ldexp(self.columns, -exponent, out=self.columns)
            self.scale = 2.0**exponent

    def _product(self, x: Array, squared: bool, adjoint: bool) -> Array:
        if self._scratch.shape[1] < len(x):
            self._scratch = simd.zeros(2, len(x), max(self.columns.shape), dtype=self.columns.dtype)
        x, out = np.ascontiguousarray(x, float), np.empty((len(x), self.n if adjoint else self.m))
        products.multiply(self.columns, x, self._scratch, out, self.scale, squared, adjoint)
        return out

    def forward(self, x: Array, squared: bool = False) -> Array:
        return self._product(x, squared, False)

    def adjoint(self, z: Array, squared: bool = False) -> Array:
        return self._product(z, squared, True)

    def project(self, a: Array, v: Array) -> tuple[Array, Array]:
        padded = np.zeros((2, len(a), len(self.columns)))
        padded[0, :, : self.n], padded[1, : len(v), : self.n] = a, v
        mean, variance = simd.zeros(2, len(a), self.columns.shape[1], dtype=float)
        products.project(self.columns, padded[0], padded[1, : len(v)], mean, variance)
        return mean[:, : self.m] * self.scale, variance[: len(v), : self.m] * self.scale**2

    def transposed(self) -> Array:
        return np.asarray(np.multiply(self.columns[: self.n, : self.m], self.scale, dtype=float))

    def pick(self, indices: Array) -> Array:
        return np.asarray(np.multiply(self.columns[indices, : self.m], self.scale, dtype=float))

    def is_sparser_than(self, density: float) -> bool:
        return _has_at_most(self.columns, density * self.m * self.n)

    @cached_property
    def column_means(self) -> Array:
        return np.asarray(self.columns[: self.n].sum(1, dtype=float) * (self.scale / self.m))


class Sparse(Matrix):
    """Φ in compressed sparse columns, float64."""

    epsilon = float(np.finfo(float).eps)

    def __init__(self, phi: Any) -> None:
        self.m, self.n = phi.shape
        self.csc = scipy.sparse.csc_array(phi, dtype=float, copy=True)
        self.csc.sum_duplicates()
        self.csc.eliminate_zeros()
        data, indices, starts = self.csc.data, self.csc.indices, self.csc.indptr
        self._squared = scipy.sparse.csc_array((data**2, indices, starts), phi.shape)
        #: The three arrays, in the types that kernels take.
        self.arrays: tuple[Array, Array, Array] = (
            data,
            indices.astype(np.uint32),
            starts.astype(np.int64),
        )
        self._measure()

    def forward(self, x: Array, squared: bool = False) -> Array:
        return np.ascontiguousarray(((self._squared if squared else self.csc) @ x.T).T)

    def adjoint(self, z: Array, squared: bool = False) -> Array:
        return np.ascontiguousarray(((self._squared if squared else self.csc).T @ z.T).T)

    def project(self, a: Array, v: Array) -> tuple[Array, Array]:
        return self.forward(a), self.forward(v, squared=True)

    def transposed(self) -> Array:
        return np.ascontiguousarray(self.csc.T.toarray())

    def pick(self, indices: Array) -> Array:
        return np.ascontiguousarray(self.csc[:, indices].T.toarray())

    def mixed(self, weights: Any) -> Matrix:
        return Sparse(weights @ self.csc)

    def is_sparser_than(self, density: float) -> bool:
        return bool(self.csc.nnz <= density * self.m * self.n)

    @cached_property
    def column_means(self) -> Array:
        return np.asarray(self.csc.sum(0) / self.m)


def _has_at_most(array: Array, nonzeros: float) -> bool:
    """In parts, since a full array shows itself early."""
    for part in np.array_split(array.T if array.flags.f_contiguous else array, 7):
        if (nonzeros := nonzeros - np.count_nonzero(part != 0)) < 0:
            return False
    return True


def real_array(values: Any, name: str) -> Array:
    """`values` as an array of real numbers, in its own dtype if it has one."""
    require(not np.ma.is_masked(values), f"{name} has masked entries; remove or fill them")
    try:
        array = np.asarray(values)
        array = array if array.dtype.kind in "biufc" else array.astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers only: {error}") from None
    require(array.dtype.kind != "c", f"{name} is complex; only real problems are supported")
    return array


def canonical(phi: Any) -> Any:
    """`phi` stored as its entries deserve, so that no result depends on how it came."""
    if scipy.sparse.issparse(phi):
        full = phi.ndim == 2 and phi.count_nonzero() > SPARSE_DENSITY * math.prod(phi.shape)
        return phi.toarray() if full else phi
    phi = real_array(phi, "phi")
    if phi.ndim != 2 or not (phi.size and _has_at_most(phi, SPARSE_DENSITY * phi.size)):
        return phi
    rows, columns = phi.nonzero()
    return scipy.sparse.coo_array((phi[rows, columns].astype(float), (rows, columns)), phi.shape)


def as_matrix(phi: Any) -> Matrix:
    """Check and wrap a NumPy array, a SciPy sparse matrix or anything array-like."""
    if sparse := scipy.sparse.issparse(phi):
        require(phi.dtype.kind != "c", "phi is complex; only real problems are supported")
    else:
        phi = real_array(phi, "phi")
    if phi.ndim != 2 or 0 in phi.shape:
        raise InputError(f"phi must have shape (M, N) with M, N ≥ 1, not {phi.shape}")
    matrix = Sparse(phi) if sparse else Dense(phi)
    require(matrix.row_power > 0, "phi is all zeros, so it measures nothing")
    return matrix
