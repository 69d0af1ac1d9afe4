"""What `ampsweep run` does around the sweep itself."""

import os
import re
import shlex
from pathlib import Path
from typing import Any

import numpy as np
from dask.utils import format_bytes, format_time

import ampsweep
from ampsolvers.component import InputError, require
from ampsweep.cli import reports
from ampsweep.execution.batching import BASE_MEMORY
from ampsweep.execution.progress import Progress
from ampsweep.execution.running import Sweep
from ampsweep.spec import reading
from ampsweep.spec.model import Cluster, Spec
from ampsweep.store import access
from ampsweep.store.results import Results

#: A longer table is left to `ampsweep boundary`.
_MOST_ROWS = 200
#: What finding the boundaries takes for each cell, beyond the results themselves.
_ANALYSIS_BYTES = 16


def load(
    source: str,
    settings: list[str],
    file: Path | None,
    workers: int | None,
    scheduler: str | None,
    dashboard: bool,
) -> Spec:
    require(workers is None or not (scheduler or file), "--workers runs locally; give it alone")
    replaced: dict[str, Any] = {}
    if file:
        table = reading.read_toml(file)
        replaced["cluster"] = table.get("cluster", table)
    if scheduler:
        replaced["cluster"] = {"address": scheduler}
    if workers is not None:
        replaced["cluster"] = Cluster(workers=workers).model_dump(exclude_unset=True)
    settings = settings + ["cluster.dashboard=true"] * dashboard
    if is_store(source):
        return Spec.from_table(access.read_study(source).as_spec(), settings, replaced)
    return Spec.load(source, settings, **replaced)


def is_store(source: str) -> bool:
    """A store can stand for the spec that asks for all its cells."""
    return "://" in source or Path(os.path.expanduser(source), "zarr.json").is_file()


def default_store(source: str, shard: tuple[int, int] | None) -> str:
    if shard:
        return "{}.shard-{}-of-{}.zarr".format(Path(source).stem, *shard)
    return source if is_store(source) else f"{Path(source).stem}.zarr"


def parse_shard(text: str) -> tuple[int, int]:
    if not (parts := re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", text)):
        raise InputError(f"--shard must be I/N, such as 3/10, not {text!r}")
    return int(parts[1]), int(parts[2])


def figure_folder(store: str) -> Path:
    path = Path(Path(store).name if "://" in store else os.path.expanduser(store))
    path = path.resolve() if path.name in ("", "..") else path
    return path.with_name(path.name.removesuffix(".zarr") + "-figures")


def launch(spec: Spec, store: str, shard: tuple[int, int] | None, redo: list[str]) -> int:
    later = (
        [] if shard else ["xarray", "dask.array", "scipy.interpolate", "ampsweep.figures.drawing"]
    )
    sweep = Sweep(spec, shard=shard, redo=redo).run(store, Progress(show=True), later)
    if not sweep.solved:
        print("Every cell had been run already.")
    if not shard:
        _present(sweep.results, store, spec.formats, redraw=sweep.changed)
    print(f"Store: {store}")
    if sweep.failed:
        reports.errors(sweep.results)
        print(f"{sweep.failed:,} cells failed. The next run tries them again.")
    sweep.raise_if_refused()
    return int(sweep.failed > 0)


def _present(results: Results, store: str, formats: list[Any], *, redraw: bool) -> None:
    """The sweep is done and stored, so trouble here is no failure of the run."""
    from ampsweep.analysis import boundaries  # it loads xarray

    study, ds, folder = results.study, results.to_dataset(store), figure_folder(store)
    if max(study.shape[1:-1], default=1) == 1:
        reports.single_point(ds)
        if not study.traces:
            return
    try:
        if max(study.shape[1:-1], default=1) > 1:
            along = boundaries.choose_axis(ds)
            if ds["status"].size // (ds.sizes[along] * study.trials) > _MOST_ROWS:
                reports.success_level(ds["success_level"])
                print(f"For the boundaries, run: ampsweep boundary {shlex.quote(store)}")
            else:
                reports.boundaries(ampsweep.boundary(ds))
            if any(figure["kind"] == "scaling" for figure in study.figures or []):
                reports.boundaries(ampsweep.extrapolate(ds))
        if study.figures != [] and (redraw or not folder.exists()):
            for file in ampsweep.plot(ds, folder, formats=formats):
                print(f"Figure: {file}")
    except InputError as error:
        print(f"Not drawn: {error}. See `ampsweep plot --help`.")


def rehearse(spec: Spec, store: str, shard: tuple[int, int] | None, redo: list[str]) -> int:
    from ampsweep.execution import estimating

    sweep = Sweep(spec, shard=shard, redo=redo)
    results, extension = access.preview(store, sweep.request())
    sweep.vet(results, extension)
    wanted = sweep.wanted(results)
    todo = wanted & results.lacking(sweep.study)
    sizes = zip(sweep.study.dims, sweep.study.shape, strict=True)
    print("Grid: " + " × ".join(f"{size:,} {dim}" for dim, size in sizes))
    print(f"Cells: {np.count_nonzero(wanted):,}, of which {np.count_nonzero(todo):,} to run")
    arrays = sum(array.nbytes for array in results.arrays.values())
    client = BASE_MEMORY + arrays + _ANALYSIS_BYTES * results.status.size + sweep.plan.client_memory
    worker = format_bytes(int(sweep.plan.memory))
    print(
        f"Memory: about {worker} for each worker, and {format_bytes(int(client))} for this command",
        flush=True,
    )
    seconds = estimating.cpu_seconds(sweep.asked(results.study), sweep.models, todo)
    limit = "; a search runs a small part of this" * bool(spec.search)
    print(f"CPU time: about {format_time(seconds)}, from a short pilot on this machine{limit}")
    sweep.raise_if_refused()
    return 0
