"""Open, create, extend and merge stores."""

import contextlib
import functools
import importlib.metadata
import json
import os
import platform
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, TypeAlias

import ampsweep
from ampsolvers import InputError
from ampsolvers.component import require
from ampsweep.errors import RunError
from ampsweep.spec.study import Study
from ampsweep.store import zarr_format
from ampsweep.store.lease import Lease
from ampsweep.store.location import Location
from ampsweep.store.results import Results

if TYPE_CHECKING:
    import xarray

Where: TypeAlias = str | os.PathLike[str]


def _versions() -> str:
    libraries = {name: importlib.metadata.version(name) for name in ("numpy", "scipy", "numba")}
    ours = {"ampsweep": ampsweep.__version__, "python": platform.python_version()}
    return json.dumps([ours | libraries])


def read(where: Where) -> Results:
    """A store's results as they are now, even while a run writes."""
    location = Location.of(where)
    require(
        location.fs.exists(location.path) or location.needs_repair(), f"there is no store {where}"
    )
    try:
        found = location.holds_store()
    except InputError as error:
        raise InputError(str(error).removesuffix("; choose another path")) from None
    require(found, f"{where} is empty, not an ampsweep store")
    if location.needs_repair():
        with contextlib.suppress(InputError, OSError), Lease(location):  # if no run is at it
            location.repair()
    stored = location.load().results
    if not stored.study.fixed_options_repeat:
        return stored
    results = Results.empty(replace(stored.study, fixed_options_repeat=False), stored.attrs)
    results.absorb(stored)
    return results


def open_store(where: Where) -> "xarray.Dataset":
    """Like `xarray.open_zarr`, but loaded, and with the cells of damaged chunks pending."""
    return read(where).to_dataset(where)


def combined(study: Study, parts: list[Results]) -> Results:
    """The results of `parts` on the smallest grid that also holds `study`."""
    whole = functools.reduce(Study.union, [*(part.study for part in parts), study])
    texts = [*(part.attrs["versions"] for part in parts), _versions()]
    versions = {json.dumps(entry): entry for text in texts for entry in json.loads(text)}
    attrs = {"ampsweep_format": zarr_format.FORMAT, "versions": json.dumps(list(versions.values()))}
    results = Results.empty(whole, attrs)
    for part in parts:
        results.absorb(part)
    return results


def preview(where: Where, study: Study) -> Results:
    """What the store would hold once extended to `study`. It writes nothing."""
    location = Location.of(where)
    return combined(study, [location.load().results] if location.holds_store() else [])


@contextlib.contextmanager
def writing(
    where: Where, study: Study, additions: Iterable[Results] = ()
) -> Iterator[tuple[zarr_format.Store, Lease]]:
    """Lease a store that holds `study`'s grid, creating or extending it as needed."""
    location, parts = Location.of(where), list(additions)
    location.holds_store()
    try:
        with Lease(location) as lease:
            location.repair()
            store = location.load(writable=True) if location.holds_store() else None
            if store is None or parts or store.results.study.union(study) != store.results.study:
                results = combined(study, [store.results, *parts] if store else parts)
                lease.check()
                location.replace(results)
                del results, store
                store = location.load(writable=True)
                store.is_new = True
            yield store, lease
    except OSError as error:
        raise RunError(
            f"cannot write {where}: {error.strerror or error}. What was stored is safe; free some "
            "space or fix the cause, then run the same command to resume"
        ) from error


def merge(sources: Iterable[Where], into: Where) -> "xarray.Dataset":
    """Join stores into a new or existing one. The sources are not changed."""
    return join(sources, into).to_dataset(into)


def join(sources: Iterable[Where], into: Where) -> Results:
    sources = list(sources)
    require(sources, "name at least one store to merge")
    whole = read(sources[0])
    for source in sources[1:]:
        part = read(source)
        try:
            if part.study == whole.study and part.attrs == whole.attrs:
                whole.absorb(part)
            else:
                whole = combined(part.study, [whole, part])
        except InputError as error:
            raise InputError(f"cannot merge {source} with the stores before it: {error}") from None
    with writing(into, whole.study, [whole]) as (store, _):
        return store.results
