"""The store's format: a plain, consolidated Zarr v3 group. Only this module touches Zarr."""

import json
import math
import warnings
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from ampsolvers import InputError, Status
from ampsolvers.component import Array
from ampsweep.spec.study import Study
from ampsweep.store import derived
from ampsweep.store.results import MEASURES, Results, blank, coordinates, describe, is_finished

FORMAT = 2
_CHUNK_CELLS = 20_000
_CHUNK_TRACE_VALUES = 2_000_000
_CODEC: Any = {"name": "zstd", "configuration": {"level": 1, "checksum": True}}


def _path(name: str) -> str:
    """Messages sit in a subgroup, which keeps text out of the dataset that users average."""
    return "errors/message" if name == "message" else name


def _open(place: Path | str) -> Any:
    """A path, or a URL. Cached listings would miss what has been written since."""
    if isinstance(place, Path):
        return place
    return zarr.storage.FsspecStore.from_url(place, {"use_listings_cache": False})


def _chunk_shape(study: Study) -> tuple[int, ...]:
    """Runs go trial by trial, so a chunk holds whole trials where it can."""
    room = min(_CHUNK_CELLS, _CHUNK_TRACE_VALUES // max(study.traces, 1)) or 1
    sizes = list(study.shape[:-1])
    while math.prod(sizes) > room:
        widest = int(np.argmax(sizes))
        sizes[widest] = -(-sizes[widest] // 2)
    return (*sizes, min(room // math.prod(sizes), study.trials))


class Store:
    """An open store and its results, which `flush` keeps in step."""

    def __init__(self, group: Any, results: Results) -> None:
        self.results = results
        #: It was just created, or rebuilt for a changed study.
        self.is_new = False
        self._arrays = {name: group[_path(name)] for name in results.arrays}
        self._chunk: tuple[int, ...] = self._arrays["status"].chunks
        self._grid: tuple[int, ...] = self._arrays["status"].cdata_shape
        self._dirty: set[int] = set()

    def record(self, cells: Array, values: dict[str, Array]) -> None:
        self.results.record(cells, values)
        self._touch(cells)

    def _touch(self, cells: Array) -> None:
        where = np.unravel_index(cells, self.results.study.shape)
        chunks = [index // size for index, size in zip(where, self._chunk, strict=True)]
        self._dirty.update(np.unique(np.ravel_multi_index(chunks, self._grid)).tolist())

    def _regions(self, chunks: Iterable[int]) -> list[tuple[slice, ...]]:
        corners = (np.multiply(np.unravel_index(at, self._grid), self._chunk) for at in chunks)
        return [tuple(map(slice, at.tolist(), (at + self._chunk).tolist())) for at in corners]

    def flush(self) -> None:
        """Write the changed chunks whole. A cell's `status` follows its values, never leads."""
        for region in self._regions(sorted(self._dirty)):
            for name, array in self._arrays.items():
                array[region] = self.results.arrays[name][region]
        self._dirty.clear()

    def _load(self) -> None:
        arrays, study = self.results.arrays, self.results.study
        damaged = np.zeros(study.shape, bool)
        for name in reversed(arrays):  # `status` first, in case a run is writing
            if not self._read(name, ...):
                for region in self._regions(range(math.prod(self._grid))):
                    damaged[region] |= not self._read(name, region)
        finished = is_finished(arrays["status"])
        has_values = np.all([~np.isnan(arrays[name]) for name in MEASURES], axis=0)
        # A missing chunk reads as NaN, and a killed flush leaves values that have no status yet.
        damaged |= finished & ~has_values | ~finished & ~np.isnan(arrays["mse"])
        damaged |= arrays["status"] >= len(Status)
        cells = np.flatnonzero(damaged)
        self.record(cells, blank(cells.shape, study))
        unused = self.results.unused() & (arrays["status"] != Status.SKIPPED.code)
        self.record(np.flatnonzero(unused), {"status": np.array(Status.SKIPPED.code)})

    def _read(self, name: str, region: Any) -> bool:
        try:
            self.results.arrays[name][region] = self._arrays[name][region]
        except (RuntimeError, ValueError):  # not OSError: an unreachable chunk is not a lost one
            return False
        return True


def create(place: Path | str, results: Results) -> None:
    """Write a new store. Its consolidated metadata comes last, and marks it complete."""
    study, coords = results.study, coordinates(results.study)
    attrs = results.attrs | {"ampsweep_format": FORMAT, "spec": study.to_json()}
    group = zarr.create_group(_open(place), zarr_format=3, attributes=attrs)
    for name, values in coords.items():
        fill = np.nan if values.dtype.kind == "f" else None
        dims = (name,) * values.ndim
        group.create_array(name, data=values, dimension_names=dims, fill_value=fill)
    scalars = " ".join(name for name, values in coords.items() if not values.ndim)
    for name, values in (derived.variables(study) | results.arrays).items():
        dims, notes = describe(name, study)
        array = group.create_array(
            _path(name),
            shape=values.shape,
            dtype=values.dtype,
            chunks=(*_chunk_shape(study), study.traces)[: values.ndim],
            fill_value=np.nan if values.dtype.kind == "f" else None,
            compressors=[_CODEC],
            dimension_names=dims,
            attributes=notes | {"coordinates": scalars},
        )
        if name in derived.MEANINGS or results.status.any():
            array[...] = values
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Consolidated metadata is currently not part")
        zarr.consolidate_metadata(_open(place))


def is_complete(metadata: bytes) -> bool:
    """Is this the root `zarr.json` of a whole ampsweep store?"""
    try:
        root = json.loads(metadata)
        return "ampsweep_format" in root["attributes"] and bool(root["consolidated_metadata"])
    except (ValueError, KeyError, TypeError):
        return False


def load(place: Path | str, *, writable: bool) -> Store:
    """Read a store. Cells whose chunks are damaged come back pending."""
    group = zarr.open_group(_open(place), mode="r+" if writable else "r", zarr_format=3)
    attrs: dict[str, Any] = dict(group.attrs)
    if attrs["ampsweep_format"] > FORMAT:
        raise InputError(
            f"{place} has store format {attrs['ampsweep_format']}, and this release reads up to "
            f"{FORMAT}; upgrade ampsweep"
        )
    study = replace(Study.from_attrs(attrs), fixed_options_repeat=attrs["ampsweep_format"] == 1)
    del attrs["spec"]
    store = Store(group, Results.empty(study, attrs))
    store._load()
    return store
