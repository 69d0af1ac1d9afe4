"""The user's own matrix, as an ensemble."""

import gzip
import hashlib
import io
import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, ClassVar

import numpy as np
import scipy.sparse

from ampsolvers import Ensemble, InputError
from ampsolvers.component import require
from ampsolvers.matrix import as_matrix
from ampsweep.spec import matrix_archives, matrix_market, matrix_text

#: Up to this share of non-zero entries a matrix is held sparse, as belief propagation needs.
#: It covers designs in which two entries in three are zero; fuller ones multiply much faster dense.
MOSTLY_ZEROS = 0.35

_READERS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".npy": np.lib.format.read_array,
    ".npz": matrix_archives.read_npz,
    ".mat": matrix_archives.read_mat,
    ".mtx": matrix_market.read,
    **dict.fromkeys([".csv", ".tsv", ".txt", ".dat"], matrix_text.read),
}


@dataclass(frozen=True)
class File(Ensemble):
    """The first M rows of a fixed matrix. Trials differ in their signal and noise."""

    name = "file"
    array: ClassVar[Any] = None

    path: str

    @staticmethod
    def holding(array: Any) -> type["File"]:
        if array is not None and _is_mostly_zeros(array):
            array = _compressed(array)
        return type("File", (File,), {"array": array, "sparse": scipy.sparse.issparse(array)})

    def check(self, m: int, n: int) -> None:
        rows, columns = self.array.shape
        if n != columns:
            raise InputError(f"n is {n}, but {self.path} has {columns} columns; leave n out")
        if m > rows:
            raise InputError(f"alpha can be at most {rows / n:g}, as {self.path} has {rows} rows")

    def draw(self, m: int, n: int, rng: np.random.Generator) -> Any:
        return self.array[:m]

    def entries(self, m: int, n: int) -> float:
        return float(self.array.size * m / self.array.shape[0])

    def memory(self, m: int, n: int) -> float:
        return super().memory(*self.array.shape) * 1.5


def load(path: Path, variable: str | None = None) -> Any:
    """A checked, C-ordered array or CSR matrix, as the file stores it. No reader unpickles."""
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    require(suffix in _READERS, f"path: {path} must end in one of {', '.join(_READERS)}")
    try:
        with _open(path) as file:
            array = matrix_archives.choose(_READERS[suffix](file), variable)
        if getattr(array, "format", None) in ("csr", "csc", "bsr"):
            array.check_format()  # SciPy trusts the indices, and a damaged one would crash it
        as_matrix(array)
    except UnicodeDecodeError:
        raise InputError(f"path: {path} is not UTF-8 text; save it as UTF-8") from None
    except Exception as error:  # each reader has its own ways to fail on a damaged file
        raise InputError(f"path: cannot use {path} as a matrix: {error}") from None
    if not scipy.sparse.issparse(array):
        return np.ascontiguousarray(array, dtype=np.float32 if array.dtype.char in "ef" else float)
    array = scipy.sparse.csr_array(array, dtype=float)
    array.sum_duplicates()
    return array


def digest(array: Any) -> str:
    """Of the numbers alone: the same whether they are dense or sparse, float32 or float64."""
    if _is_mostly_zeros(array):
        return _digest_as_stored(_compressed(array))
    dense = array.toarray() if scipy.sparse.issparse(array) else array
    # Adding zero turns −0 into 0, which is all that sparse storage can hold.
    return _digest_as_stored(np.add(dense, 0.0, dtype=float, order="C"))


def digests(array: Any) -> set[str]:
    """Each digest that a store may have of what `load` gave. Format 1 hashed it as stored."""
    return {digest(array), _digest_as_stored(array)}


def _open(path: Path) -> IO[bytes]:
    if path.suffix.lower() == ".gz":
        # Archives are read out of order, and a gzip stream starts again at each step back.
        return io.BytesIO(gzip.decompress(path.read_bytes()))
    return path.open("rb")


def _is_mostly_zeros(array: Any) -> bool:
    filled = np.count_nonzero(array.data if scipy.sparse.issparse(array) else array)
    return bool(filled <= MOSTLY_ZEROS * math.prod(array.shape))


def _compressed(array: Any) -> Any:
    """As CSR in float64, with no zero stored."""
    if scipy.sparse.issparse(array) and array.data.all():
        return array
    compressed = scipy.sparse.csr_array(array, dtype=float, copy=True)
    compressed.eliminate_zeros()
    return compressed


def _digest_as_stored(array: Any) -> str:
    parts = [array]
    if scipy.sparse.issparse(array):
        parts = [array.data, array.indices.astype("<i8"), array.indptr.astype("<i8")]
    sha = hashlib.sha256(repr(tuple(map(int, array.shape))).encode())
    for part in parts:
        sha.update(part.data)
    return sha.hexdigest()
