"""The user's own matrix, as an ensemble."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import scipy.sparse

from ampsolvers import Ensemble, InputError
from ampsolvers.matrix import as_matrix


@dataclass(frozen=True)
class File(Ensemble):
    """The first M rows of a fixed matrix. Trials differ in their signal and noise."""

    name = "file"
    array: ClassVar[Any] = None

    path: str

    @staticmethod
    def holding(array: Any) -> type["File"]:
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


def load(path: Path) -> Any:
    """A checked, C-ordered array or canonical CSR matrix. No loader here unpickles."""
    import scipy.io  # slow to import

    suffix = "".join(path.suffixes[-2:]).lower().removesuffix(".gz").rpartition(".")[2]
    loaders = {"npy": np.load, "npz": _load_npz, "mtx": scipy.io.mmread, "mat": _load_mat}
    if suffix not in loaders:
        raise InputError(f"path: {path} must be a .npy, .npz, .mtx or .mat file")
    try:
        array = loaders[suffix](path)
        as_matrix(array)
    except Exception as error:  # each loader has its own ways to fail on a damaged file
        raise InputError(f"path: cannot use {path} as a matrix: {error}") from None
    if not scipy.sparse.issparse(array):
        return np.ascontiguousarray(array, dtype=np.float32 if array.dtype.char in "ef" else float)
    array = scipy.sparse.csr_array(array, dtype=float)
    array.sum_duplicates()
    return array


def _load_npz(path: Path) -> Any:
    with np.load(path) as archive:
        if "format" in archive:
            return scipy.sparse.load_npz(path)
        return _the_matrix(dict(archive))


def _load_mat(path: Path) -> Any:
    return _the_matrix(scipy.io.loadmat(path))


def _the_matrix(variables: dict[str, Any]) -> Any:
    shapes = {name: getattr(value, "shape", ()) for name, value in variables.items()}
    names = [name for name, shape in shapes.items() if len(shape) == 2 and min(shape) > 1]
    if len(names) != 1:
        raise InputError(f"it must hold exactly one matrix, and it holds {names or 'none'}")
    return variables[names[0]]


def digest(array: Any) -> str:
    """Of the numbers, so that saving them again in another file changes nothing."""
    parts = [array]
    if scipy.sparse.issparse(array):
        parts = [array.data, array.indices.astype("<i8"), array.indptr.astype("<i8")]
    sha = hashlib.sha256(repr(tuple(map(int, array.shape))).encode())
    for part in parts:
        sha.update(part.data)
    return sha.hexdigest()
