"""Run a study from end to end."""

import contextlib
import importlib
import os
import warnings
from collections.abc import Collection, Iterable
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
from ampsweep.spec.joining import Extension, redo_options
from ampsweep.spec.levels import with_levels
from ampsweep.spec.model import Cluster, Spec
from ampsweep.spec.models import Models, blaming_plugins
from ampsweep.spec.resolving import resolve
from ampsweep.spec.study import Study
from ampsweep.store import access, record
from ampsweep.store.location import Location
from ampsweep.store.results import Results, is_finished
from ampsweep.store.writing import Store

if TYPE_CHECKING:
    import xarray

#: Indices take many times the memory of a mask, so they are made for this many cells at a time.
_CELLS_AT_ONCE = 2**18


def run(
    spec: Spec | str | os.PathLike[str],
    store: access.Where,
    *,
    workers: int | None = None,
    client: Any = None,
    shard: tuple[int, int] | None = None,
    progress: bool = True,
    redo: str | Iterable[str] = (),
) -> "xarray.Dataset":
    """Run the cells of `spec` that `store` lacks, and return all that the store then holds.

    Args:
        spec: A Spec, a TOML file, or the name of a bundled pipeline.
        store: A folder or an fsspec URL. An existing store is resumed or extended.
        workers: Run on this many local workers, whatever cluster the spec describes.
        client: Run on your own `distributed.Client`, which is left running.
        shard: (I, N): run only the I-th of N parts, to be joined by `merge`.
        progress: Report progress on standard error.
        redo: Solvers whose stored cells are discarded and solved again.
    """
    spec = spec if isinstance(spec, Spec) else Spec.load(spec)
    if workers is not None:
        spec = spec.model_copy(update={"cluster": Cluster(workers=workers)})
    outcome = Sweep(spec, client, shard, redo).run(store, Progress(show=progress), ["xarray"])
    outcome.raise_if_refused()
    if outcome.failed:
        message = f"{outcome.failed:,} cells raised an error; see `ampsweep status {store}`"
        warnings.warn(message, stacklevel=2)
    return access.dataset(outcome.results, store)


class Sweep:
    """A checked spec, ready to run. Making one writes nothing."""

    results: Results
    _store: Store

    def __init__(
        self,
        spec: Spec,
        client: Any = None,
        shard: tuple[int, int] | None = None,
        redo: str | Iterable[str] = (),
    ):
        self.study: Study
        self.models: Models
        self.study, self.models = resolve(spec)
        self.plan = Plan(self.study, self.models)
        names = [redo] if isinstance(redo, str) else redo
        self._redo = {access.label_of(name, self.study) for name in names}
        #: The solvers to which the store can add no cell, and why this run cannot do without.
        self._blocked: Collection[str] = ()
        self.refusal = ""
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
        among = self._shard and self.plan.shard(*self._shard)
        return results.cells_of(self.study, among, without=self._blocked)

    def request(self) -> access.Request:
        with blaming_plugins(self.models):
            study = solver_theory.recorded(self.study, self.models)
        return access.Request(study, self._redo, lambda joined: with_levels(joined, self.models))

    def vet(self, results: Results, extension: Extension) -> None:
        """Note the solvers that cannot be extended. If nothing else is to do, refuse the run."""
        self._blocked, lacking = extension.blocked.keys(), results.lacking(self.study)
        reasons = dict(extension.blocked)
        for label in extension.upgraded:  # stored cells are still what the spec asks for
            cells = results.cells_of(self.study, without=self.study.solvers.keys() - {label})
            if not (cells & lacking).any():
                del reasons[label]
        labels = [label for label in self.study.solvers if label in reasons]
        if labels:
            self.refusal = "".join(f"solver {it} is not run: {reasons[it]}\n" for it in labels)
            self.refusal += (
                f"To discard the stored cells and solve again, add {redo_options(labels)}"
            )
            self.refusal += "; to keep them, give the solver a new name"
            if not (self.wanted(results) & lacking).any():
                self.raise_if_refused()

    def raise_if_refused(self) -> None:
        require(not self.refusal, self.refusal)

    def asked(self, stored: Study) -> Study:
        """A store's study as this run solves it. Its other solvers' code may be gone or changed."""
        idle = stored.solvers.keys() - (self.study.solvers.keys() - self._blocked)
        solvers = stored.solvers | {label: stored.solvers[label] | {"method": ""} for label in idle}
        return replace(stored, solvers=solvers, timing=self.study.timing)

    def run(self, where: access.Where, progress: Progress, preload: Iterable[str] = ()) -> "Sweep":
        """`preload` names modules to import while the workers are busy, and not after."""
        self._preload, request = list(preload), self.request()
        if self._client is None:
            clusters.check(self._settings)
        self._where, self._progress = Location.of(where), progress
        with self._signals.deferred(), contextlib.ExitStack() as self._stack:
            theirs = self._client is not None or self._settings.kind == "scheduler"
            if theirs and (self._redo or record.find(self._where) is None):
                self._start_pool()  # it can refuse, and then nothing is written
            with access.writing(where, request, self.vet) as self._store:
                self.results = self._store.results
                asked = self.asked(self.results.study)
                self._work, self._plan = Work(asked, self.models), Plan(asked, self.models)
                if self.refusal:
                    progress.say(f"{self.refusal}. The other solvers go on.")
                try:
                    with progress:
                        self._fill(self.wanted(self.results))
                except BaseException:
                    self._store.save(progress.say, hurried=lambda: True)
                    raise
                self._store.save(progress.say, hurried=lambda: self._signals.received)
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
        left_out = (wanted & ~asked & (self.results.status == Status.PENDING.code)).ravel()
        for first in range(0, left_out.size, _CELLS_AT_ONCE):
            cells = first + np.flatnonzero(left_out[first : first + _CELLS_AT_ONCE])
            self._store.record(cells, {"status": np.array(Status.SKIPPED.code)})

    def _compute(self, wanted: Array) -> None:
        todo = wanted & self.results.lacking(self.study)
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
        self._store.save_if_due(self._progress.say)
        self._progress.tick()
        if self.solved and self._preload:
            importlib.import_module(self._preload.pop(0))
