"""Read a store chunk by chunk, so that time and memory follow what it holds."""

import contextlib
import itertools
from collections.abc import Iterator
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from ampsolvers import Status
from ampsolvers.component import Array, require
from ampsweep.store import derived, zarr_format
from ampsweep.store.location import Location
from ampsweep.store.record import Record
from ampsweep.store.results import (
    MEASURES,
    TRACES,
    Cells,
    blank,
    coordinates,
    is_finished,
    labels_of,
    path_of,
)
from ampsweep.store.zarr_format import CHUNKS, METADATA

#: A chunk's place in the grid of chunks.
Chunk: TypeAlias = tuple[int, ...]


def region(chunk: Chunk, size: tuple[int, ...]) -> tuple[slice, ...]:
    return tuple(slice(at * step, (at + 1) * step) for at, step in zip(chunk, size, strict=True))


def all_chunks(shape: tuple[int, ...], size: tuple[int, ...]) -> Iterator[Chunk]:
    return itertools.product(*(range(-(-n // step)) for n, step in zip(shape, size, strict=True)))


class Source:
    """A store as it is on disk. Cells whose values are damaged or missing are left out."""

    def __init__(self, location: Location, record: Record, *, traces: bool = True) -> None:
        self.location, self.record, self.study = location, record, record.study
        #: The chunks in which `blocks` has met damage.
        self.damaged: set[Chunk] = set()
        self._empty = {
            name: array
            for name, array in blank((), self.study).items()
            if traces or name not in TRACES
        }
        self._arrays: dict[str, Any] = {}

    def metadata(self, path: str) -> dict[str, Any] | None:
        """An array's own, or else the root's copy."""
        own = self.location.read_json(f"{self.record.entry(path)}/{METADATA}")
        if zarr_format.kind_of(own) == "array":
            return dict(own)
        root = self.location.read_json(METADATA) or {}
        return (root.get("consolidated_metadata") or {}).get("metadata", {}).get(path)  # type: ignore[no-any-return]

    def array(self, name: str) -> Any:
        """None if it has been deleted."""
        if name not in self._arrays:
            path, array = path_of(name), None
            if metadata := self.metadata(path):
                place = self.location.for_zarr(self.record.entry(path))
                array = zarr_format.open_array(place, metadata)
            if array is not None and name in self._empty:
                shape = (*self.study.shape, *self._empty[name].shape)
                require(
                    array.shape == shape,
                    f"{self.location.name} has been reshaped: {name} is {array.shape}, not "
                    f"{shape}. xarray.open_zarr still opens it; to join stores, use merge",
                )
                dims = tuple(array.metadata.dimension_names or ())
                self._require_in_order(dims[: len(self.study.dims)] == self.study.dims, "axes")
            self._arrays[name] = array
        return self._arrays[name]

    @cached_property
    def relabelled(self) -> dict[str, Array]:
        """The axes whose coordinate is sound but not the study's, as it is on disk.

        When xarray appends a variable, it overwrites the coordinates with that variable's own.
        """
        found = {}
        for name, values in coordinates(self.study).items():
            array = self.array(name) if values.ndim else None
            if array is not None and array.shape == values.shape and self.written(name):
                with contextlib.suppress(*zarr_format.UNREADABLE):
                    if labels_of(stored := array[...]) != labels_of(values):
                        found[name] = stored
        return found

    def _check_order(self) -> None:
        """Under other labels, only the fingerprints show that the cells are where they were."""
        if self.relabelled:
            has_witness = bool(self.record.generation) and "trial" not in self.relabelled
            expected = derived.variables(self.study)["fingerprint"]
            unmoved = has_witness and self._holds("fingerprint", expected, self._regions())
            self._require_in_order(unmoved, f"labels of {', '.join(self.relabelled)}")

    def _require_in_order(self, holds: bool, what: str) -> None:
        require(
            holds,
            f"the {what} in {self.location.name} are not its study's, or not in their order. "
            "xarray.open_zarr still opens it; ampsweep needs the store as it was written",
        )

    def _regions(self) -> list[tuple[slice, ...]]:
        return [region(it, self.chunk_size) for it in all_chunks(self.study.shape, self.chunk_size)]

    @cached_property
    def chunk_size(self) -> tuple[int, ...]:
        status = self.array("status")
        return zarr_format.chunk_shape(self.study) if status is None else tuple(status.chunks)

    def written(self, name: str) -> set[Chunk]:
        files = self.location.files(f"{self.record.entry(path_of(name))}/{CHUNKS}")
        return {tuple(map(int, it.split("/"))) for it in files if it.replace("/", "").isdigit()}

    def solvers_with_results(self) -> set[str]:
        labels, found = list(self.study.solvers), set()
        for chunk in self.written("status"):
            finished = is_finished(self._read("status", chunk))
            rows = np.flatnonzero(finished.reshape(len(finished), -1).any(1))
            found |= {labels[chunk[0] * self.chunk_size[0] + row] for row in rows}
        return found

    def blocks(self) -> Iterator[Cells]:
        """The cells that are not pending, a chunk at a time."""
        self._check_order()
        has_messages = bool(self.written("message"))
        for chunk in sorted(self.written("status")):
            status = self._read("status", chunk)  # first, because a run writes it last
            where = status.nonzero()
            values = {
                name: self._read(name, chunk)[where]
                for name in self._empty
                if name != "status" and (has_messages or name != "message")
            }
            values["status"] = status = status[where]
            # A missing chunk reads as NaN, and a killed flush leaves values with no status yet.
            complete = np.all([~np.isnan(values[name]) for name in MEASURES], axis=0)
            sound = np.where(is_finished(status), complete, np.isnan(values["mse"]))
            sound &= status < len(Status)
            if not sound.all():
                self.damaged.add(chunk)
            corner = np.multiply(chunk, self.chunk_size)
            *point, trial = (at[sound] + first for at, first in zip(where, corner, strict=True))
            yield Cells(
                points=np.ravel_multi_index(point, self.study.shape[:-1]),
                trials=trial,
                values={name: array[sound] for name, array in values.items()},
            )

    def _read(self, name: str, chunk: Chunk) -> Array:
        where, empty = region(chunk, self.chunk_size), self._empty[name]
        if (array := self.array(name)) is not None:
            with contextlib.suppress(*zarr_format.UNREADABLE):
                return np.asarray(array[where])
        self.damaged.add(chunk)
        shape = np.broadcast_to(0, self.study.shape)[where].shape
        return np.broadcast_to(empty, (*shape, *empty.shape))

    def is_laid_out(self) -> bool:
        """Is every array there, and does each that follows from the study hold what it should?"""
        own = (self.location.read_json(f"{path}/{METADATA}") for path in self.record.owned)
        if not all(map(zarr_format.kind_of, own)):
            return False
        return all(
            self._holds(name, values, [...]) for name, values in coordinates(self.study).items()
        ) and all(
            self._holds(name, values, self._regions())
            for name, values in derived.variables(self.study).items()
        )

    def _holds(self, name: str, values: Array, parts: list[Any]) -> bool:
        array, has_nan = self.array(name), values.dtype.kind == "f"
        try:
            return getattr(array, "shape", None) == values.shape and all(
                np.array_equal(array[part], values[part], equal_nan=has_nan) for part in parts
            )
        except zarr_format.UNREADABLE:
            return False
