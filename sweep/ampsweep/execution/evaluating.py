"""What a worker does with a batch: draw, solve, measure, and return a few numbers for each cell."""

import functools
import time
import traceback
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from ampsolvers import Result, Status, metrics
from ampsolvers.component import Array
from ampsolvers.matrix import Matrix
from ampsolvers.solving import solve_batch
from ampsweep.execution import instances
from ampsweep.spec.cells import Cell, cell_at
from ampsweep.spec.models import Models
from ampsweep.spec.study import Study
from ampsweep.store.results import MEASURES, TRACES, blank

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
            cell = self._cells[point] = cell_at(self.study, self.models, index)
        return cell


@functools.cache
def _thread_pools() -> Any:
    import scipy.linalg  # noqa: F401  (Numba calls SciPy's own BLAS, which must be loaded to be limited)

    return ThreadpoolController()


def evaluate(work: Work, cells: Array) -> tuple[dict[str, Array], float]:
    """The variables of the given flat cells, and the seconds that it all took."""
    start, study = time.perf_counter(), work.study
    out = blank(cells.shape, study.traces)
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
                    for phi in instances.matrices(study.seed, trial, n, list(todo)):
                        for chunk in _chunks(list(groups[todo[0]])):
                            _solve(study, trial, phi, {c: groups[todo[0]][c] for c in chunk}, out)
                        del todo[0], phi
                except Exception as error:
                    for rows in groups[todo.pop(0)].values():
                        _fail(out, rows, error)
    return out, time.perf_counter() - start


def _chunks(cells: list[Cell]) -> Iterator[list[Cell]]:
    """Cells that one call of a solver can take together."""
    alike = defaultdict(list)
    for cell in cells:
        alike[cell.solver, type(cell.assumed_prior), cell.learn].append(cell)
    width = max(WIDTH // max(cells[0].n, cells[0].m), 1)
    for group in alike.values():
        for first in range(0, len(group), width):
            yield group[first : first + width]


def _solve(
    study: Study, trial: int, phi: Matrix, rows: dict[Cell, list[int]], out: dict[str, Array]
) -> None:
    cells = list(rows)
    try:
        x, y = instances.signals(study.seed, trial, phi, [(c.prior, c.channel) for c in cells])
        rulers = [
            functools.partial(metrics.errors, truth, cell.prior, cell.channel)
            for truth, cell in zip(x, cells, strict=True)
        ]
        told = [cell.assumed_prior for cell in cells], [cell.assumed_channel for cell in cells]
        seed, monitors = (
            instances.solver_seed(study.seed, trial, phi.n),
            rulers * bool(study.traces),
        )
        results = solve_batch(cells[0].solver, phi, y, told, cells[0].learn, seed, monitors)
        for cell, ruler, result in zip(cells, rulers, results, strict=True):
            _report(out, rows[cell], result, ruler(result.mean, result.inclusion), study.traces)
    except Exception as error:
        if len(cells) == 1:
            _fail(out, rows[cells[0]], error)
        else:  # find the culprit, and let the others through
            for cell in cells:
                _solve(study, trial, phi, {cell: rows[cell]}, out)


def _report(
    out: dict[str, Array], rows: list[int], result: Result, errors: tuple[float, ...], traces: int
) -> None:
    numbers = [np.inf if error != error else error for error in errors]  # NaN means "not run"
    for row in rows:
        for name, value in zip(
            MEASURES, [*numbers, result.iterations, result.seconds], strict=True
        ):
            out[name][row] = value
        out["status"][row] = result.status.code
    if traces and result.trace:
        mse, _, support = np.clip(np.array(result.trace[:traces]), 0, 1e38).T
        for name, values in zip(TRACES, (mse, support), strict=True):
            out[name][rows, : len(values)] = values


def _fail(out: dict[str, Array], rows: list[int], error: Exception) -> None:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    place = f"{frame.filename.rpartition('/')[2]}, line {frame.lineno}"
    out["status"][rows] = Status.ERROR.code
    out["message"][rows] = f"{type(error).__name__}: {str(error)[:400]} ({place})"
