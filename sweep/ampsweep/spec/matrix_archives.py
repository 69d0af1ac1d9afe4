"""Read the files that hold named variables, .npz and .mat, and choose the matrix among them."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import IO, Any, NamedTuple

import numpy as np
import scipy.sparse

from ampsolvers.component import InputError, require
from ampsweep.spec import matrix_text

_NUMERIC_CLASSES = {"double", "single", "logical"}
_NUMERIC_CLASSES |= {f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}


class Variable(NamedTuple):
    """An array of numbers that need not be in memory yet."""

    shape: tuple[int, ...]
    read: Callable[[], Any]


def choose(contents: Any, name: str | None) -> Any:
    """The matrix in what a reader gave: an array, or variables by their dotted names."""
    if not isinstance(contents, dict):
        require(name is None, "it has no named variables; leave variable out")
        return contents
    matrices = {
        key: shape for key, (shape, _) in contents.items() if len(shape) == 2 and min(shape) > 1
    }
    listing = ", ".join(f"{key} ({m} × {n})" for key, (m, n) in matrices.items())
    listing = listing or "none (cell arrays, struct arrays, pickles and links are not read)"
    if name is not None:
        require(name in contents, f"variable {name!r} is no matrix in it; its matrices: {listing}")
        return contents[name].read()
    require(matrices, f"its matrices: {listing}")
    # Beside a lone matrix, a struct is most likely its settings.
    candidates = [key for key in matrices if "." not in key] or list(matrices)
    require(
        len(candidates) == 1,
        f'it holds {listing}; choose one in [problem], such as variable = "{candidates[0]}"',
    )
    return contents[candidates[0]].read()


def read_npz(file: IO[bytes]) -> Any:
    archive = np.lib.npyio.NpzFile(file, allow_pickle=False)
    if {"format", "shape", "data"} <= archive.keys():
        file.seek(0)
        return scipy.sparse.load_npz(file)
    variables = {}
    for name in archive:
        try:
            array = np.asarray(archive[name])
        except ValueError:  # a pickle, which must not keep its neighbours from being read
            continue
        if array.dtype.kind in "biufc":
            variables[name] = Variable(array.shape, partial(archive.__getitem__, name))
    return variables


def read_mat(file: IO[bytes]) -> Any:
    import scipy.io  # slow to import

    start = file.read(520)
    file.seek(0)
    if b"\x89HDF\r\n\x1a\n" in (start[:8], start[512:]):  # MATLAB puts 512 bytes before it
        return _hdf5_variables(file)
    require(
        not start.startswith((b"Octave-1-", b"\x1f\x8b")),
        "it is in Octave's -binary or -zip format; in Octave, use save('-v7', 'design.mat', 'A')",
    )
    if b"\0" not in start:  # Octave's default, or MATLAB's -ascii
        return matrix_text.read(file)
    top = scipy.io.loadmat(file, spmatrix=False)
    return dict(_fields({key: value for key, value in top.items() if not key.startswith("__")}))


def _fields(struct: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Variable]]:
    for name, value in struct.items():
        if not hasattr(value, "dtype"):
            continue
        if value.dtype.kind in "biufc":
            yield prefix + name, Variable(value.shape, value.copy)
        elif value.dtype.names and value.size == 1:
            inner = dict(zip(value.dtype.names, value.item(), strict=True))
            yield from _fields(inner, f"{prefix}{name}.")


def _hdf5_variables(file: IO[bytes]) -> dict[str, Variable]:
    """MATLAB v7.3: a struct is a group, and so is a sparse matrix."""
    import h5py  # type: ignore[import-untyped]  # slow to import

    # Visiting follows no soft or external link, so all that is in `nodes` is in this file.
    nodes: dict[str, Any] = {}
    h5py.File(file).visititems(nodes.__setitem__)
    variables = {}
    for path, node in nodes.items():
        matlab_class = np.asarray(node.attrs.get("MATLAB_class", "double"), dtype="S").item()
        if path.startswith("#") or matlab_class.decode() not in _NUMERIC_CLASSES:
            continue  # #refs# holds the contents of cell arrays
        name = path.replace("/", ".")
        if "MATLAB_sparse" in node.attrs:
            parts = [nodes.get(f"{path}/{part}") for part in ("data", "ir", "jc")]
            shape = int(node.attrs["MATLAB_sparse"].item()), nodes[f"{path}/jc"].size - 1
            variables[name] = Variable(shape, partial(_hdf5_sparse, parts, shape))
        elif isinstance(node, h5py.Dataset) and node.dtype.kind in "biufcV":
            variables[name] = Variable(node.shape[::-1], partial(_hdf5_array, node))
    return variables


def _hdf5_array(dataset: Any) -> Any:
    if dataset.external or dataset.is_virtual:
        raise InputError(f"the numbers of {dataset.name} are in another file, which is not read")
    require(not dataset.dtype.names, "it is complex; only real problems are supported")
    return dataset[()].T  # MATLAB writes by columns


def _hdf5_sparse(parts: list[Any], shape: tuple[int, int]) -> Any:
    require(parts[0] is not None, "it is all zeros, so it measures nothing")
    values, rows, starts = (_hdf5_array(part).ravel() for part in parts)
    return scipy.sparse.csc_array((values, rows.astype(np.int64), starts.astype(np.int64)), shape)
