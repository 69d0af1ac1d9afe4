"""What a worker does with a batch: draw, solve, measure, and return a few numbers for each cell."""

import copy
import functools
import time
import traceback
from collections import defaultdict
from collections.abc import Iterator, Sequence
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
from ampsweep.spec.cells import Cell, cell_of, values_at
from ampsweep.spec.models import Models
from ampsweep.spec.study import Study
from ampsweep.store.results import TRACES, blank

#: Signal entries solved at once: enough to hide Python's overhead, few enough to stay in cache.
WIDTH = 2**17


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


def evaluate(work: Work, cells: Array) -> tuple[dict[str, Array], float]:
    """The variables of the given flat cells, and the seconds that it all took."""
    start, study = time.perf_counter(), work.study
    out = blank(cells.shape, study)
    # By (trial, N), by matrix, by cell. A solver repeats along another's option, and runs once.
    tree: dict[Any, dict[Any, dict[Cell, list[int]]]] = defaultdict(lambda: defaultdict(dict))
    for row, flat in enumerate(cells.tolist()):
        point, trial = divmod(flat, study.trials)
        cell = work.cell(point)
        tree[trial, cell.n][cell.ensemble, cell.m].setdefault(cell, []).append(row)
    with _thread_pools().limit(limits=1):  # whatever OMP_NUM_THREADS a job inherited
        for (trial, n), groups in tree.items():
            todo = list(groups)
            while todo:
                try:
                    for array in instances.matrices(study.seed, trial, n, list(todo)):
                        draw = _Draw(trial, as_matrix(array), array if study.timing else None)
                        del array
                        for chunk in _chunks(list(groups[todo[0]]), alone=study.timing):
                            _solve(study, draw, {c: groups[todo[0]][c] for c in chunk}, out)
                        del todo[0], draw
                except Exception as error:
                    for rows in groups[todo.pop(0)].values():
                        _fail(out, rows, error)
    return out, time.perf_counter() - start


def _chunks(cells: list[Cell], *, alone: bool) -> Iterator[list[Cell]]:
    """Cells that one call of a solver can take together."""
    alike = defaultdict(list)
    for cell in cells:
        alike[cell.solver, type(cell.assumed_prior), cell.learn].append(cell)
    width = 1 if alone else max(WIDTH // max(cells[0].n, cells[0].m), 1)
    for group in alike.values():
        for first in range(0, len(group), width):
            yield group[first : first + width]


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
    except Exception as error:
        if len(cells) == 1:
            _fail(out, rows[cells[0]], error)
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


def _fail(out: dict[str, Array], rows: list[int], error: Exception) -> None:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    place = f"{frame.filename.rpartition('/')[2]}, line {frame.lineno}"
    out["status"][rows] = Status.ERROR.code
    out["message"][rows] = f"{type(error).__name__}: {str(error)[:400]} ({place})"
