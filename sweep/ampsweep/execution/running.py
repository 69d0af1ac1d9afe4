"""Run a study from end to end."""

import contextlib
import importlib
import os
import time
import warnings
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ampsolvers import Status
from ampsolvers.component import Array, require
from ampsweep.analysis import solver_theory
from ampsweep.execution import clusters, dispatching, searching
from ampsweep.execution.batching import Plan
from ampsweep.execution.evaluating import Work
from ampsweep.execution.progress import Progress
from ampsweep.execution.signals import Signals
from ampsweep.spec.model import Cluster, Spec
from ampsweep.spec.models import Models
from ampsweep.spec.resolving import resolve
from ampsweep.spec.study import Study
from ampsweep.store import access
from ampsweep.store.lease import Lease
from ampsweep.store.location import Location
from ampsweep.store.results import Results, is_finished
from ampsweep.store.zarr_format import Store

if TYPE_CHECKING:
    import xarray

_FLUSH_SECONDS = 2.0


def run(
    spec: Spec | str | os.PathLike[str],
    store: access.Where,
    *,
    workers: int | None = None,
    client: Any = None,
    shard: tuple[int, int] | None = None,
    progress: bool = True,
) -> "xarray.Dataset":
    """Run the cells of `spec` that `store` lacks, and return all that the store then holds.

    Args:
        spec: A Spec, a TOML file, or the name of a bundled pipeline.
        store: A folder or an fsspec URL. An existing store is resumed or extended.
        workers: Run on this many local workers, whatever cluster the spec describes.
        client: Run on your own `distributed.Client`, which is left running.
        shard: (I, N): run only the I-th of N parts, to be joined by `merge`.
        progress: Report progress on standard error.
    """
    spec = spec if isinstance(spec, Spec) else Spec.load(spec)
    if workers is not None:
        spec = spec.model_copy(update={"cluster": Cluster(workers=workers)})
    outcome = Sweep(spec, client, shard).run(store, Progress(show=progress), ["xarray"])
    if outcome.failed:
        message = f"{outcome.failed:,} cells raised an error; see `ampsweep status {store}`"
        warnings.warn(message, stacklevel=2)
    return outcome.results.to_dataset(store)


class Sweep:
    """A checked spec, ready to run. Making one writes nothing."""

    results: Results
    _store: Store

    def __init__(self, spec: Spec, client: Any = None, shard: tuple[int, int] | None = None):
        self.study: Study
        self.models: Models
        self.study, self.models = resolve(spec)
        self.plan = Plan(self.study, self.models)
        self._client, self._shard, self._settings = client, shard, spec.cluster
        if shard:
            require(
                shard[1] >= 1 and 0 <= shard[0] <= shard[1],
                f"shard {shard[0]}/{shard[1]} must be I/N with I from 1 to N, or from 0 to N − 1",
            )
            require(not spec.search, "a search cannot be sharded: each round needs the last")
            if spec.cluster.kind != "local":  # a shard is itself a job
                self._settings = Cluster()
        if client is None:
            self._settings = clusters.sized(self._settings, self.plan)
        #: The cells that this run solved, and how many of them raised.
        self.solved = self.failed = 0
        self._pool: clusters.Pool | None = None
        self._dispatcher: dispatching.Dispatcher | None = None
        self._signals = Signals()

    @property
    def changed(self) -> bool:
        """After a run: does the store differ from what it was?"""
        return self._store.is_new or self.solved > 0

    def wanted(self, results: Results) -> Array:
        """Which cells of a store's grid are this run's."""
        return results.cells_of(self.study, self._shard and self.plan.shard(*self._shard))

    def run(self, where: access.Where, progress: Progress, preload: Iterable[str] = ()) -> "Sweep":
        """`preload` names modules to import while the workers are busy, and not after."""
        self._preload = list(preload)
        study = solver_theory.recorded(self.study, self.models)
        if self._client is None:
            clusters.check(self._settings)
        self._where, self._progress = Location.of(where), progress
        with self._signals.deferred(), contextlib.ExitStack() as self._stack:
            theirs = self._client is not None or self._settings.kind == "scheduler"
            if theirs and not self._where.holds_store():
                self._start_pool()  # it can refuse, and then nothing is written
            self._lease: Lease
            with access.writing(where, study) as (self._store, self._lease):
                self.results, self._flushed = self._store.results, time.monotonic()
                asked = replace(self.results.study, timing=self.study.timing)
                self._work, self._plan = Work(asked, self.models), Plan(asked, self.models)
                try:
                    with progress:
                        self._fill(self.wanted(self.results))
                finally:
                    self._flush()
        return self

    def _fill(self, wanted: Array) -> None:
        if not self.study.search:
            self._compute(wanted)
            return
        # No trial can succeed where there is no transition. A line that has none anywhere gets the
        # search's first look, for the figure of its error. On any other, such cells would pass for
        # failures, and draw the search to a boundary that is not there.
        axis = self.results.study.dims.index(self.study.search["along"])
        judged = np.broadcast_to(~np.isnan(self.results.success_levels()), wanted.shape)
        useful = wanted & (judged | ~judged.any(axis, keepdims=True))
        asked = tried = np.zeros_like(wanted)
        for proposed in searching.rounds(self.results, useful, **self.study.search):
            asked = proposed & useful
            self._compute(asked & ~tried)
            tried = asked
        cells = np.flatnonzero(wanted & ~asked & (self.results.status == Status.PENDING.code))
        self._store.record(cells, {"status": np.array(Status.SKIPPED.code)})

    def _compute(self, wanted: Array) -> None:
        todo = wanted & self.results.lacking(timing=self.study.timing)
        if not todo.any():
            return
        if self._dispatcher is None:
            pool = self._pool or self._start_pool()
            self._dispatcher = dispatching.Dispatcher(
                pool, self._plan, deliver=self._deliver, tick=self._tick, say=self._progress.say
            )
            self._stack.enter_context(self._dispatcher.serving(self._work))
        self._progress.expect(int(todo.sum()), self._plan.cost_of_mask(todo))
        self._dispatcher.compute(todo)

    def _start_pool(self) -> clusters.Pool:
        with contextlib.ExitStack() as waiting:
            if self._client is not None or self._settings.kind == "scheduler":
                waiting.enter_context(self._signals.at_once())  # it starts nothing to clean up
            if self._client is not None:
                self._pool = clusters.borrowed(self._client)
            else:
                starting = clusters.start(self._settings, self._where.path, self._progress.say)
                self._pool = self._stack.enter_context(starting)
            if not self._pool.trusted:
                dispatching.check_workers(self._pool, self.plan)
        return self._pool

    def _deliver(self, cells: Array, values: dict[str, Array]) -> None:
        raised = values["status"] == Status.ERROR.code
        # A cell that was solved again only to be timed keeps its results if that fails.
        kept = raised & is_finished(self.results.status.flat[cells])
        self._store.record(cells[kept], {"message": values["message"][kept]})
        self._store.record(cells[~kept], {name: array[~kept] for name, array in values.items()})
        self.solved += cells.size
        self.failed += int(np.count_nonzero(raised))
        self._progress.advance(cells.size, self._plan.cost(cells))

    def _tick(self) -> None:
        self._signals.check()
        if time.monotonic() - self._flushed > _FLUSH_SECONDS:
            self._flush()
        self._progress.tick()
        if self.solved and self._preload:
            importlib.import_module(self._preload.pop(0))

    def _flush(self) -> None:
        self._lease.check()
        self._store.flush()
        self._flushed = time.monotonic()
