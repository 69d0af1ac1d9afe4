"""The variables that a user has added to a store, and how they follow a change of its grid."""

from typing import Any, NamedTuple

import numpy as np

from ampsolvers.component import Array, require
from ampsweep.spec.study import Study
from ampsweep.store import zarr_format
from ampsweep.store.reading import Source
from ampsweep.store.results import coordinates, labels_of


class Variable(NamedTuple):
    dims: tuple[str, ...]
    values: Array
    attrs: dict[str, Any]


def added(source: Source) -> dict[str, dict[str, Any]]:
    """The metadata of the user's arrays beside ours, if they name their dimensions."""
    found, record = {}, source.record
    for name in sorted({*source.location.children(), *record.staged}):
        if name not in (*record.owned, *record.removed):
            metadata = source.location.read_json(f"{record.entry(name)}/{zarr_format.METADATA}")
            if zarr_format.kind_of(metadata) == "array":
                dims = metadata.get("dimension_names") or []
                if len(dims) == len(metadata["shape"]) and all(dims):
                    found[name] = metadata
    _check_labels(source, found)
    return found


def _check_labels(source: Source, variables: dict[str, dict[str, Any]]) -> None:
    """A variable that brought an axis in its own order is read by its labels. Of several, nothing
    says which were written in which order."""
    for dim, stored in source.relabelled.items():
        along = [name for name, it in variables.items() if dim in it.get("dimension_names", ())]
        is_reordered = set(labels_of(stored)) == set(labels_of(coordinates(source.study)[dim]))
        require(
            not along or (len(along) == 1 and is_reordered),
            f"an append has changed the labels of {dim} in {source.location.name}, so those of "
            f"your {', '.join(along)} are in doubt. Move their folders out of the store and run "
            "again, which restores the labels; then append them after .reindex_like(ds)",
        )


def load(source: Source, name: str, metadata: dict[str, Any]) -> Variable:
    dims, attrs = tuple(metadata.get("dimension_names") or ()), metadata.get("attributes", {})
    return Variable(dims, np.asarray(source.array(name)[...]), dict(attrs))


def own_axes(source: Source, study: Study, variables: dict[str, Any]) -> dict[str, Array]:
    """The user's coordinates that `study` has as axes, with all their values among its own."""
    return {
        name: stored
        for name, values in coordinates(study).items()
        if values.ndim and variables.get(name, {}).get("dimension_names") == [name]
        if set(labels_of(stored := source.array(name)[...])) <= set(labels_of(values))
    }


class Regridding:
    """From a store's grid to a study's. `own_axes` are the user's, which the study takes over."""

    def __init__(self, old: Source, new: Study, own_axes: dict[str, Array] | None = None) -> None:
        before = coordinates(old.study) | old.relabelled | (own_axes or {})
        after = coordinates(new)
        self._old_dims, self._new_dims = old.study.dims, new.dims
        self._fixed = {key for key, values in before.items() if not values.ndim}
        #: For each axis that changes, the old position of each new value, or −1.
        self._origins: dict[str, Array] = {}
        self._sizes = {key: values.size for key, values in before.items()}
        for key in before.keys() & after.keys():
            was, now = (labels_of(it[key]) for it in (before, after))
            if after[key].ndim and (was != now or not before[key].ndim):
                place = {label: at for at, label in enumerate(was)}
                self._origins[key] = np.array([place.get(label, -1) for label in now])

    def _gained(self, dims: tuple[str, ...]) -> list[str]:
        """The new axes of a variable about results, which holds only at their old value."""
        of_results = {"solver", "trial"} <= set(dims) or set(self._old_dims[:-1]) <= set(dims)
        fresh = (key for key in self._new_dims if key not in (*self._old_dims, *dims))
        return [key for key in fresh if key in self._fixed and of_results]

    def moves(self, metadata: dict[str, Any]) -> bool:
        dims = tuple(metadata.get("dimension_names") or ())
        sizes = zip(dims, metadata["shape"], strict=True)
        fits = all(self._sizes[dim] == size for dim, size in sizes if dim in self._origins)
        return fits and bool(self._origins.keys() & dims or self._gained(dims))

    def loses(self, variable: Variable) -> str | None:
        """An axis that no longer has a value at which the variable holds something."""
        dims, values, attrs = variable
        missing = _with_missing(values[..., :0] if dims else values, attrs)[2]
        for axis, dim in enumerate(dims):
            if (origins := self._origins.get(dim)) is not None:
                lost = np.delete(values, origins[origins >= 0], axis)
                if any(label not in (None, missing) for label in labels_of(lost)):
                    return dim
        return None

    def apply(self, variable: Variable) -> Variable:
        dims, values, attrs = variable
        for key in self._gained(dims):  # each at its place among our dimensions
            later = self._new_dims[self._new_dims.index(key) :]
            at = next((at for at, dim in enumerate(dims) if dim in later), len(dims))
            dims, values = (*dims[:at], key, *dims[at:]), np.expand_dims(values, at)
        for axis, dim in enumerate(dims):
            if (origins := self._origins.get(dim)) is not None:
                values = values.take(origins, axis)
                if (origins < 0).any():
                    values, attrs, missing = _with_missing(values, attrs)
                    np.moveaxis(values, axis, 0)[origins < 0] = missing
        return Variable(dims, values, attrs)


def _with_missing(values: Array, attrs: dict[str, Any]) -> tuple[Array, dict[str, Any], Any]:
    """The array in a type that can say "missing", and that value. Zero would pass for data."""
    if values.dtype.kind in "fc":
        return values, attrs, np.nan
    if values.dtype.kind in "mM":
        return values, attrs, "NaT"
    if values.dtype.kind not in "biu":
        return values, attrs, ""
    if "_FillValue" in attrs and values.dtype.kind != "b":
        return values, attrs, attrs["_FillValue"]
    wide = values.astype(np.uint64 if values.dtype == np.uint64 else np.int64)
    missing = int(np.iinfo(wide.dtype).max)  # xarray reads a `_FillValue` as NaN
    attrs = {key: value for key, value in attrs.items() if key != "dtype"}
    return wide, attrs | {"_FillValue": missing}, missing
