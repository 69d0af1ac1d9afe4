"""Give a store a new grid, inside its own folder, so that a kill at any moment loses nothing.

The new arrays are written to a stage. A journal then declares them the store's, and only after that
are they copied over the old ones. Until the journal goes, readers use the stage and any writer can
finish the copying. Nothing is touched but the metadata and chunks of the arrays that it names.
"""

import uuid
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from ampsolvers.component import Array, require
from ampsweep.spec.study import Study
from ampsweep.store import additions, derived, record, zarr_format
from ampsweep.store.lease import Lease
from ampsweep.store.location import Location
from ampsweep.store.reading import Source, all_chunks, region
from ampsweep.store.record import FORMAT, JOURNAL, RECORD, STAGE, Record
from ampsweep.store.results import MESSAGES, Results, array_names, coordinates, describe, path_of
from ampsweep.store.zarr_format import CHUNKS, METADATA


def rebuild(location: Location, lease: Lease, results: Results, old: Source | None) -> Record:
    """Make the store hold `results`, and the user's variables on the same grid."""
    study = results.study
    owned, was_owned = array_names(study, FORMAT), old.record.owned if old else []
    theirs = additions.added(old) if old else {}
    own_axes = additions.own_axes(old, study, theirs) if old else {}
    theirs = {name: metadata for name, metadata in theirs.items() if name not in own_axes}
    for name in set(owned) - {*was_owned, *own_axes}:
        taken = location.fs.exists(location.at(f"{name}/{METADATA}")) or any(
            location.fs.isfile(location.at(it)) for it in (name, name.partition("/")[0])
        )
        require(
            not (taken or location.children(f"{name}/{CHUNKS}")),
            f"{location.name} holds your own {name}, a name that the study needs; rename it",
        )
    try:
        moved = _stage_theirs(old, study, theirs, own_axes) if old else []
        _stage_ours(location, results, old, set(theirs))
        # An axis that has gone stays as a coordinate, if a variable of the user's lies along it.
        in_use = {
            dim for metadata in theirs.values() for dim in metadata.get("dimension_names") or ()
        }
        new = Record(
            attrs=results.attrs | {"ampsweep_format": FORMAT, "spec": study.to_json()},
            owned=owned,
            generation=uuid.uuid4().hex,
            staged=(*owned, *moved),
            removed=tuple(sorted(set(was_owned) - set(owned) - in_use)),
        )
        lease.check()
    except Exception:
        location.remove(STAGE)
        raise
    location.write_json(JOURNAL, asdict(new))
    return finish(location, new)


def finish(location: Location, current: Record) -> Record:
    """Put a rebuild in place if its journal is there, and clear the stage in any case."""
    if current.staged:
        record.withdraw(location)
        for name in (*current.removed, *current.staged):
            location.remove(f"{name}/{METADATA}")
            location.remove(f"{name}/{CHUNKS}")
            if name in current.staged:
                location.copy(f"{STAGE}/{name}", name)
            else:
                location.remove_if_empty(name)
        errors = f"{MESSAGES.partition('/')[0]}/{METADATA}"
        if not zarr_format.kind_of(location.read_json(errors)):
            location.write_json(errors, zarr_format.group({}))
        current = replace(current, staged=(), removed=())
        location.write_json(RECORD, zarr_format.group(asdict(current)))
        record.publish(location, current)
        location.remove(JOURNAL)
    location.remove(STAGE)
    return current


def _stage_ours(location: Location, results: Results, old: Source | None, theirs: set[str]) -> None:
    study, coords = results.study, coordinates(results.study)
    scalars = [name for name, values in coords.items() if not values.ndim]

    def create(name: str, like: Array, dims: Any, attrs: dict[str, Any], chunks: Any = None) -> Any:
        """The attributes that the user gave the array stay, and so do the user's coordinates."""
        path = path_of(name)
        before = old.metadata(path) if old and path in old.record.owned else None
        kept = dict((before or {}).get("attributes", {}))
        linked = [it for it in kept.pop("coordinates", "").split() if it in theirs]
        kept.pop("_FillValue", None)  # xarray's, for a type that may have changed
        if chunks:
            attrs = attrs | {"coordinates": " ".join(scalars + linked)}
        place = location.for_zarr(f"{STAGE}/{path}")
        return zarr_format.create_array(
            place, like=like, dims=dims, attrs=kept | attrs, chunks=chunks
        )

    for name, values in coords.items():
        create(name, values, (name,) * values.ndim, {})[...] = values
    size = zarr_format.chunk_shape(study)
    regions = [region(chunk, size) for chunk in all_chunks(study.shape, size)]
    for name, values in derived.variables(study).items():
        array = create(name, values, *describe(name, study), size)
        for part in regions:
            array[part] = values[part]
    filled = [part for part in regions if results.status[part].any()]
    for name, values in results.arrays.items():
        sample = results.stored(name, (slice(0),))
        like = np.broadcast_to(np.zeros((), sample.dtype), values.shape)
        array = create(name, like, *describe(name, study), (*size, study.traces)[: values.ndim])
        for part in filled if name != "message" or results.messages else ():
            array[part] = results.stored(name, part)


def _stage_theirs(
    old: Source, study: Study, theirs: dict[str, dict[str, Any]], own_axes: dict[str, Array]
) -> list[str]:
    location, regridding = old.location, additions.Regridding(old, study, own_axes)
    drops_a_solver = bool(old.study.solvers.keys() - study.solvers.keys())
    moved = [name for name, metadata in theirs.items() if regridding.moves(metadata)]
    location.check_writable([*moved, *own_axes])
    for name in moved:
        variable = additions.load(old, name, theirs[name])
        axis = None if drops_a_solver else regridding.loses(variable)
        require(
            axis is None,
            f"your {name} in {location.name} would lose values of {axis} that the study no longer "
            "has; keep those in the spec, or move that variable's folder out of the store",
        )
        dims, values, attrs = regridding.apply(variable)
        place = location.for_zarr(f"{STAGE}/{name}")
        zarr_format.create_array(place, like=values, dims=dims, attrs=attrs)[...] = values
    return moved
