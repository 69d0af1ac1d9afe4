"""Large stores, through the command line."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import ampsweep
from ampsolvers import Status
from ampsweep.execution.running import Sweep
from ampsweep.store import access
from ampsweep.store.results import MEASURES
from timing import Row, once, python

SHARDS = 200


def _spec(alphas: int, rhos: int, trials: int) -> str:
    return (
        f'trials = {trials}\nsolvers = [{{ method = "amp", max_iter = 2 }}]\nfigures = []\n'
        f"[problem]\nn = 16\ndelta = 1e-8\nalpha = {{ from = 0.2, to = 1, steps = {alphas} }}\n"
        f"rho = {{ from = 0.1, to = 0.9, steps = {rhos} }}\n"
    )


def _fill_shard(spec: ampsweep.Spec, store: Path, index: int) -> None:
    """With random numbers, which compress no better than results and cost no solving."""
    sweep, rng = Sweep(spec, shard=(index, SHARDS)), np.random.default_rng(index)
    with access.writing(store, sweep.request(), sweep.vet) as opened:
        cells = np.flatnonzero(sweep.wanted(opened.results))
        values = {name: rng.random(cells.size) for name in MEASURES}
        opened.record(cells, values | {"status": np.array(Status.CONVERGED.code)})
        opened.flush()


def merging() -> Iterator[Row]:
    for alphas, rhos, trials in ((50, 100, 200), (25, 40, 1000), (10, 10, 10_000)):
        with tempfile.TemporaryDirectory() as folder:
            file, whole = Path(folder, "grid.toml"), Path(folder, "whole.zarr")
            file.write_text(_spec(alphas, rhos, trials))
            shards = [Path(folder, f"{index}.zarr") for index in range(SHARDS)]
            for index, shard in enumerate(shards):
                _fill_shard(ampsweep.Spec.load(file), shard, index)
            merge = "-m", "ampsweep", "merge", *shards, "-o", whole
            extend = "-m", "ampsweep", "run", file, "-o", whole, "--set", f"trials={trials + 1}"
            times = [once(lambda it=it: python(*it)) for it in (merge, extend)]
        yield Row(
            f"merge {SHARDS} shards, {alphas * rhos} × {trials:,} cells",
            "extending by a trial",
            *times,
        )


def ten_million_cells() -> Iterator[Row]:
    """The command's own peak memory, with the workers in other processes."""
    code = (
        "import atexit, resource, sys; from ampsweep.cli.commands import main;"
        "atexit.register(lambda: print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)); main()"
    )
    with tempfile.TemporaryDirectory() as folder:
        file, times, outputs = Path(folder, "grid.toml"), [], []
        for trials in (10_000, 1000):
            file.write_text(_spec(5, 200, trials))
            run = "run", file, "-o", Path(folder, f"{trials}.zarr"), "--workers", 2
            times.append(once(lambda run=run: outputs.append(python("-c", code, *run, cores=2))))
    peak = f"{int(outputs[0].split()[-1]) * 1024 / 1e6:.0f} MB in the client"
    yield Row("10,000,000 cells of N = 16", "ten times 1,000,000", times[0], 10 * times[1], peak)
