"""Open, create, extend, merge and trim stores."""

import contextlib
import importlib.metadata
import json
import os
import platform
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import ampsweep
from ampsolvers import InputError, catalog
from ampsolvers.component import require
from ampsweep.errors import RunError
from ampsweep.spec import joining
from ampsweep.spec.levels import with_levels
from ampsweep.spec.models import Models
from ampsweep.spec.study import Study
from ampsweep.store import additions, rebuilding, record
from ampsweep.store.lease import Lease
from ampsweep.store.location import OURS, Location
from ampsweep.store.reading import Source
from ampsweep.store.record import FORMAT, STAGE
from ampsweep.store.results import Results
from ampsweep.store.writing import Store
from ampsweep.store.zarr_format import METADATA

if TYPE_CHECKING:
    import xarray

Where: TypeAlias = str | os.PathLike[str]
T = TypeVar("T")


def _read(where: Where, take: Callable[[Source], T], *, traces: bool = True) -> T:
    """`take` sees one state of the store, even if a run rebuilds it meanwhile."""
    location = Location.of(where)
    found = record.find(location)
    if found is None:
        exists = location.fs.exists(location.path)
        raise InputError(
            f"{where} is empty, not an ampsweep store" if exists else f"there is no store {where}"
        )
    if found.staged:  # a rebuild was killed, unless its run is still at it
        with contextlib.suppress(InputError, RunError), _leased(location):
            pass
    with location.reaching():
        while found := record.find(location):
            try:
                taken = take(Source(location, found, traces=traces))
            except (InputError, OSError):
                if record.find(location) == found:
                    raise
            else:
                if record.find(location) == found:
                    return taken
    raise InputError(f"{where} was removed while it was read")


def _loaded(source: Source, *, traces: bool = True) -> Results:
    study = replace(source.study, fixed_options_repeat=False, traces=source.study.traces * traces)
    results = Results.empty(study, source.record.attrs)
    results.absorb(source.study, source.blocks())
    return results


def read(where: Where, *, traces: bool = True) -> Results:
    """A store's results as they are now, even while a run writes."""
    return _read(where, lambda source: _loaded(source, traces=traces), traces=traces)


def read_study(where: Where) -> Study:
    return _read(where, lambda source: source.study)


def open_store(where: Where) -> "xarray.Dataset":
    """Like `xarray.open_zarr`, but loaded, and with the cells of damaged chunks pending."""
    return _read(where, lambda source: _dataset(_loaded(source), source))


def dataset(results: Results, where: Where) -> "xarray.Dataset":
    """What `open_store` gives, for results that have just been saved there."""
    return _read(where, lambda source: _dataset(results, source))


def _dataset(results: Results, source: Source) -> "xarray.Dataset":
    import xarray  # slow to import

    ds, root = results.to_dataset(source.location.name), source.location.read_json(METADATA)
    ds.attrs = (root or {}).get("attributes", {}) | ds.attrs
    theirs, reordering = {}, additions.Regridding(source, source.study)
    for name, metadata in additions.added(source).items():
        variable = additions.load(source, name, metadata)
        dims, values, attrs = reordering.apply(variable) if reordering.moves(metadata) else variable
        if isinstance(attrs.get("_FillValue"), str | list):  # a float's, in xarray's own code
            del attrs["_FillValue"]
        attrs.pop("coordinates", None)
        if all(
            ds.sizes.get(dim, size) == size for dim, size in zip(dims, values.shape, strict=True)
        ):
            theirs[name] = (
                dims,
                values.astype(object) if values.dtype.kind == "T" else values,
                attrs,
            )
    if not theirs:
        return ds
    linked = set(
        (source.metadata("mse") or {}).get("attributes", {}).get("coordinates", "").split()
    )
    ds = ds.assign(xarray.decode_cf(xarray.Dataset(theirs)).load().variables)
    ds = ds.set_coords(linked & theirs.keys())
    ds.encoding["source"] = source.location.name
    return ds


@contextlib.contextmanager
def _leased(location: Location) -> Iterator[tuple[Lease, Source | None]]:
    """The right to write, and the store as it then is, with no rebuild left half done."""
    found = record.find(location)
    location.check_writable(["", OURS, *(found.owned if found else ())])
    try:
        with Lease(location) as lease:
            if found := record.find(location):
                found = rebuilding.finish(location, found)
            location.remove(STAGE)
            yield lease, Source(location, found) if found else None
    except Exception as error:
        if not location.is_fault(error):
            raise
        raise RunError(
            f"cannot write {location.name}: {getattr(error, 'strerror', None) or error}. What was "
            "stored is safe; free some space or fix the cause, then run the same command to resume"
        ) from error


def _attrs(sources: Iterable[Source]) -> dict[str, Any]:
    libraries = {name: importlib.metadata.version(name) for name in ("numpy", "scipy", "numba")}
    now = {"ampsweep": ampsweep.__version__, "python": platform.python_version()} | libraries
    earlier = [entry for it in sources for entry in json.loads(it.record.attrs["versions"])]
    versions = {json.dumps(entry): entry for entry in [*earlier, now]}
    return {"ampsweep_format": FORMAT, "versions": json.dumps(list(versions.values()))}


@dataclass(frozen=True)
class Request:
    """What a run asks of a store."""

    study: Study
    #: The solvers whose stored cells are to go.
    redo: Collection[str] = ()
    #: Adds to a study what only the run's code can say of it.
    complete: Callable[[Study], Study] = lambda study: study


def _extended(request: Request, old: Source | None) -> tuple[Results, joining.Extension]:
    extension = joining.Extension(request.study)
    if old:
        extension = joining.extend(
            old.study, request.study, old.solvers_with_results(), request.redo
        )
    results = Results.empty(request.complete(extension.study), _attrs([old] if old else []))
    if old:
        results.absorb(old.study, old.blocks(), without=extension.cleared)
    return results, extension


def preview(where: Where, request: Request) -> tuple[Results, joining.Extension]:
    """What the store would hold once extended. It writes nothing."""
    location = Location.of(where)
    found = record.find(location)
    with location.reaching():
        return _extended(request, Source(location, found) if found else None)


@contextlib.contextmanager
def writing(
    where: Where, request: Request, vet: Callable[[Results, joining.Extension], None]
) -> Iterator[Store]:
    """Lease a store that holds the study's grid, creating or extending it as needed.

    `vet` sees what the store would hold before anything is changed, and may raise.
    """
    location = Location.of(where)
    with _leased(location) as (lease, source):
        results, extension = _extended(request, source)
        vet(results, extension)
        same = source and source.record.generation and source.study == results.study
        if source and same and not extension.cleared and source.is_laid_out():
            results.attrs = source.record.attrs
            record.publish(location, source.record)
            yield Store(source, lease, results, is_new=False)
        else:
            source = Source(location, rebuilding.rebuild(location, lease, results, source))
            yield Store(source, lease, results, is_new=True)


def merge(sources: Iterable[Where], into: Where) -> "xarray.Dataset":
    """Join stores into a new or existing one. The sources are not changed."""
    return dataset(join(sources, into), into)


def join(sources: Iterable[Where], into: Where) -> Results:
    parts = [_read(where, lambda source: source) for where in sources]
    require(parts, "name at least one store to merge")
    location = Location.of(into)
    with _leased(location) as (lease, old):
        parts = [old, *parts] if old else parts
        study, outdated = joining.merge(
            [(it.study, it.solvers_with_results) for it in parts],
            [it.location.name for it in parts],
        )
        results = Results.empty(with_levels(study, Models()), _attrs(parts))
        for part, without in zip(parts, outdated, strict=True):
            name = part.location.name
            try:
                with part.location.reaching():
                    results.absorb(part.study, part.blocks(), without=without)
            except InputError as error:
                raise InputError(
                    f"cannot merge {name} with the stores before it: {error}"
                ) from None
            unchanged = record.find(part.location) == part.record
            require(unchanged, f"{name} was extended while it was read; merge again")
        rebuilding.rebuild(location, lease, results, old)
    return results


def drop(store: Where, *solvers: str) -> "xarray.Dataset":
    """Remove solvers and their results from a store."""
    return dataset(remove_solvers(store, solvers), store)


def remove_solvers(store: Where, names: Iterable[str]) -> Results:
    read_study(store)  # refuses a place without a store, and creates nothing there
    location = Location.of(store)
    with _leased(location) as (lease, old):
        assert old
        labels = {label_of(name, old.study) for name in names}
        require(labels, "name at least one solver to drop")
        require(
            old.study.solvers.keys() - labels, f"that would leave no solver; delete {store} instead"
        )
        results = Results.empty(old.study.without(labels), _attrs([old]))
        results.absorb(old.study, old.blocks())
        rebuilding.rebuild(location, lease, results, old)
    return results


def label_of(name: str, study: Study) -> str:
    """The label as the study spells it."""
    if name in study.solvers:
        return name
    return catalog.look_up(name, {label: label for label in study.solvers}, "solver")
