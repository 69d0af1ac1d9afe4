"""What a worker does with a batch: draw, solve, measure, and return a few numbers for each cell."""

import copy
import functools
import itertools
import time
import traceback
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import ThreadpoolController

from ampsolvers import Result, Status, metrics
from ampsolvers.component import Array
from ampsolvers.matrix import Matrix, as_matrix
from ampsolvers.problem import Monitor
from ampsolvers.solving import solve_batch
from ampsweep.execution import instances, timing
from ampsweep.execution.pacing import Pace
from ampsweep.execution.steps import Began, Request, Solved
from ampsweep.spec.cells import Cell, cell_of, values_at
from ampsweep.spec.models import Models
from ampsweep.spec.study import Study
from ampsweep.store.results import TRACES, blank

#: Signal entries solved at once: enough to hide Python's overhead, few enough to stay in cache.
WIDTH = 2**17
#: What fails a cell and spares the others. A user's code may call `sys.exit`.
_FAULTS = Exception, SystemExit
#: The cells that share a matrix, each with its flat indices. A solver repeats along another's
#: option, and runs once.
_Sharing = dict[Cell, list[int]]


@dataclass(frozen=True)
class Work:
    """All that a worker needs. It is sent once, and tasks name only cells."""

    study: Study
    models: Models
    _cells: dict[int, Cell] = field(default_factory=dict, init=False, compare=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return Work, (self.study, self.models)

    def cell(self, point: int) -> Cell:
        """`point` is a flat index over all dimensions but `trial`."""
        if (cell := self._cells.get(point)) is None:
            if len(self._cells) > 100_000:
                self._cells.clear()
            index = tuple(map(int, np.unravel_index(point, self.study.shape[:-1])))
            cell = self._cells[point] = cell_of(self.models, values_at(self.study, index))
        return cell


class _Draw(NamedTuple):
    """One matrix of a trial."""

    trial: int
    phi: Matrix
    #: As it was drawn. Only a timed run keeps it, to give each solve a matrix with nothing cached.
    array: Any


@functools.cache
def _thread_pools() -> Any:
    import scipy.linalg  # noqa: F401  (Numba calls SciPy's own BLAS, which must be loaded to be limited)

    return ThreadpoolController()


def evaluate(work: Work, request: Request, pace: Pace) -> Iterator[Began | Solved]:
    """Announce each step before it is taken, and give each result as soon as it is known.

    It ends early, with at least one result, if the next step would keep the others waiting.
    """
    pace.begin(holding=request.holding)
    with _thread_pools().limit(limits=1):  # whatever OMP_NUM_THREADS a job inherited
        for trial, matrices in _by_draw(work, request.cells):
            firsts = [next(iter(sharing)) for sharing in matrices]
            drawer = _Drawer(work.study, trial, firsts)
            for first, sharing in zip(firsts, matrices, strict=True):
                if not pace.admits_draw(first):
                    return
                yield Began(np.array(sharing[first]), pace.patience(width=1), alone=True)
                try:
                    with pace.drawing(first):
                        draw = drawer.draw()
                except _FAULTS as error:
                    cells = _flat(sharing)
                    yield Solved(cells, failed(work.study, cells, _describe(error)), pace.lap())
                    continue
                for chunk in _chunks(sharing, pace, alone=request.alone or work.study.timing):
                    if not pace.admits(list(chunk)):
                        return
                    cells = _flat(chunk)
                    yield Began(cells, pace.patience(len(chunk)), alone=len(chunk) == 1)
                    values = blank(cells.shape, work.study)
                    with pace.solving(list(chunk)):
                        _solve(work.study, draw, _rows(chunk), values)
                    yield Solved(cells, values, pace.lap())
                del draw  # before the next is drawn


def _by_draw(work: Work, cells: Array) -> list[tuple[int, list[_Sharing]]]:
    """For each trial and N: the trial, and the cells of each of its matrices."""
    tree: dict[Any, dict[Any, _Sharing]] = defaultdict(lambda: defaultdict(dict))
    for flat in cells.tolist():
        point, trial = divmod(flat, work.study.trials)
        cell = work.cell(point)
        tree[trial, cell.n][cell.ensemble, cell.m].setdefault(cell, []).append(flat)
    return [(trial, list(matrices.values())) for (trial, _), matrices in tree.items()]


class _Drawer:
    """Draws the matrices of one trial and N in their order, sharing what can be shared."""

    def __init__(self, study: Study, trial: int, firsts: list[Cell]) -> None:
        self._study, self._trial, self._n = study, trial, firsts[0].n
        self._left = [(cell.ensemble, cell.m) for cell in firsts]
        self._arrays: Iterator[Any] | None = None

    def draw(self) -> _Draw:
        wanted, self._left = self._left, self._left[1:]
        # A generator that has raised is spent, so it is kept only after a draw that worked.
        arrays = self._arrays or instances.matrices(self._study.seed, self._trial, self._n, wanted)
        self._arrays = None
        array = next(arrays)
        self._arrays = arrays
        return _Draw(self._trial, as_matrix(array), array if self._study.timing else None)


def _chunks(sharing: _Sharing, pace: Pace, *, alone: bool) -> Iterator[_Sharing]:
    """Cells that one call of a solver can take together, and finish soon."""
    alike: dict[Hashable, list[Cell]] = defaultdict(list)
    for cell in sharing:
        alike[cell.solver, type(cell.assumed_prior), cell.learn].append(cell)
    for left in alike.values():
        widest = 1 if alone else max(WIDTH // max(left[0].n, left[0].m), 1)
        while left:
            width = min(pace.width(left[0]), widest)
            yield {cell: sharing[cell] for cell in left[:width]}
            del left[:width]


def _flat(sharing: _Sharing) -> Array:
    return np.array([flat for flats in sharing.values() for flat in flats])


def _rows(sharing: _Sharing) -> dict[Cell, list[int]]:
    """Each cell's places in `_flat(sharing)`."""
    row = itertools.count()
    return {cell: [next(row) for _ in flats] for cell, flats in sharing.items()}


def _solve(study: Study, draw: _Draw, rows: dict[Cell, list[int]], out: dict[str, Array]) -> None:
    cells = list(rows)
    try:
        models = [(cell.prior, cell.channel) for cell in cells]
        x, y = instances.signals(study.seed, draw.trial, draw.phi, models)
        errors_of = [
            functools.partial(metrics.errors, truth, cell.prior, cell.channel)
            for truth, cell in zip(x, cells, strict=True)
        ]
        results, seconds = _measured(study, draw, cells, y, errors_of if study.traces else ())
        for cell, errors, result, share in zip(cells, errors_of, results, seconds, strict=True):
            _report(out, rows[cell], result, errors(result.mean, result.inclusion), share, study)
    except _FAULTS as error:
        if len(cells) == 1:
            _fail(out, rows[cells[0]], _describe(error))
        else:  # find the culprit, and let the others through
            for cell in cells:
                _solve(study, draw, {cell: rows[cell]}, out)


def _measured(
    study: Study, draw: _Draw, cells: list[Cell], y: Array, monitors: Sequence[Monitor]
) -> tuple[list[Result], list[float]]:
    """The results of cells that one call can take, and the seconds of each."""
    first, seed = cells[0], instances.solver_seed(study.seed, draw.trial, draw.phi.n)
    told = [cell.assumed_prior for cell in cells], [cell.assumed_channel for cell in cells]

    def solve(phi: Matrix, monitors: Sequence[Monitor] = ()) -> list[Result]:
        # A timed cell may be solved again, so a solver must not change its y or use up its seed.
        return solve_batch(
            first.solver, phi, y.copy(), told, first.learn, copy.copy(seed), monitors
        )

    if study.timing:
        kind = first.solver, first.learn, *map(type, (first.ensemble, told[0][0], told[1][0]))
        results, seconds = timing.alone(lambda: solve(as_matrix(draw.array)), kind)
        # Comparing each iterate with the truth is no part of a solver's cost.
        return solve(draw.phi, monitors) if monitors else results, [seconds]
    start = time.perf_counter()
    results = solve(draw.phi, monitors)
    seconds = time.perf_counter() - start
    return results, timing.shares(seconds, [result.iterations for result in results]).tolist()


def _report(
    out: dict[str, Array],
    rows: list[int],
    result: Result,
    errors: tuple[float, ...],
    seconds: float,
    study: Study,
) -> None:
    # NaN means "not run".
    mse, nmse, support_error = (np.inf if error != error else error for error in errors)
    values = {
        "mse": mse,
        "nmse": nmse,
        "support_error": support_error,
        "iterations": result.iterations,
        "seconds": seconds,
        "status": result.status.code,
    }
    if study.timing:
        values["seconds"] = values["time_to_solution"] = seconds
    for name, value in values.items():
        for row in rows:
            out[name][row] = value
    if study.traces:  # never empty, so that a lost one can be told
        steps = np.array(result.trace[: study.traces] or [errors])
        mses, _, supports = np.fmin(steps, 1e38).T
        for name, trace in zip(TRACES, (mses, supports), strict=True):
            out[name][rows, : len(trace)] = trace


def failed(study: Study, cells: Array, message: str) -> dict[str, Array]:
    """The variables of cells that have an error in place of a result."""
    values = blank(cells.shape, study)
    _fail(values, slice(None), message)
    return values


def _fail(out: dict[str, Array], rows: list[int] | slice, message: str) -> None:
    out["status"][rows] = Status.ERROR.code
    out["message"][rows] = message


def _describe(error: BaseException) -> str:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    place = f"{frame.filename.rpartition('/')[2]}, line {frame.lineno}"
    return f"{type(error).__name__}: {str(error)[:400]} ({place})"
