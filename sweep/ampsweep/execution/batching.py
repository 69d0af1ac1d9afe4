"""Cut the cells that are left into batches that share matrices."""

import collections
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse
from dask.utils import format_bytes

from ampsolvers import InputError, Solver, SwAMP
from ampsolvers.component import Array
from ampsweep.execution.evaluating import WIDTH
from ampsweep.spec.cells import combinations, listed, rows
from ampsweep.spec.models import Models
from ampsweep.spec.study import Study

#: A worker's memory before it has drawn anything.
BASE_MEMORY = 400e6
#: Larger matrices are drawn one to a batch, where the draw needs no second copy.
_SHARED_DRAW = 100e6
#: Seconds. A batch ends with a matrix once it is short; one that would be long is cut anywhere.
#: None is made shorter than tiny, below which Dask's own cost shows.
_TINY, _SHORT, _LONG = 0.05, 3.0, 60.0
#: Seconds, for the batches that are cut before any has been timed.
_FIRST = 0.5
#: Values in a batch's result, for each variable. It bounds the memory of the results in flight.
_MOST_VALUES, _MOST_CELLS = 2**18, 2**13
#: Cells whose indices exist at one time, and the bytes that ordering each of them takes.
_BLOCK, _BYTES_IN_BLOCK = 2**14, 128
#: A solve that fails can take this many times its solver's typical passes.
_BAD_CASE = 10
#: The client's masks of the cells wanted, lacking and to do, and their temporaries.
_BYTES_PER_CELL = 5
#: The client holds a matrix from a file as an array, as a pickle, and in its scheduler.
_MATRIX_COPIES = 3


class Plan:
    """The estimated cost and memory of the cells, and an order that groups them by matrix.

    Its arrays are as large as the number of matrices in a trial, and broadcast against the cells.
    """

    def __init__(self, study: Study, models: Models) -> None:
        self.study, self._matrix_file = study, models.matrix
        # Slowest first: all the α of one ensemble follow one another, and can share a draw.
        matrix_axes = [key for key in ("n", *study.keys["matrix"], "alpha") if key in study.axes]
        self._matrix_dims = [study.dims.index(key) for key in matrix_axes]
        sizes = [study.shape[dim] for dim in self._matrix_dims]
        #: Which of a trial's matrices a cell uses.
        self._matrix = np.zeros([1] * len(study.shape), int)
        for dim, size in zip(self._matrix_dims, sizes, strict=True):
            shape = [size if each == dim else 1 for each in range(len(study.shape))]
            self._matrix = self._matrix * size + np.arange(size).reshape(shape)

        solvers = [
            models.build("solver", options["method"], next(combinations(options, [])))
            if options["method"] in models.classes["solver"]
            else SwAMP()  # an earlier run's plug-in, which this run will not be asked for
            for options in study.solvers.values()
        ]
        seconds = np.empty((len(solvers), self._matrix.size))
        #: For each matrix, the bytes to draw it.
        self._drawing = np.empty(self._matrix.size)
        self.memory, self.largest = BASE_MEMORY, ""
        for g, at in enumerate(combinations(study.problem, matrix_axes)):
            n, m = at["n"], rows(at["alpha"], at["n"])
            ensemble = models.build("matrix", at["matrix"], at)
            entries = ensemble.entries(m, n)
            one_pass = entries * (5e-9 if ensemble.sparse else 1.5e-10) + (n + m) * 3e-8
            seconds[:, g] = [solver.passes(m, n) * one_pass + 1e-4 for solver in solvers]
            self._drawing[g] = drawing = ensemble.memory(m, n)
            needed = BASE_MEMORY + drawing + min(drawing, _SHARED_DRAW) + 400 * max(n, m, WIDTH)
            needed += max(solver.workspace(m, n) for solver in solvers)
            needed += drawing / 2 * study.timing  # each solve makes its own copy of the matrix
            if needed > self.memory:
                self.memory, self.largest = needed, f"n = {n}, alpha = {at['alpha']}"
        #: For each cell, on a typical core. Runs correct the scale as they go.
        self._seconds = np.broadcast_to(seconds[:, self._matrix[0]], study.shape)
        self.scale = 8.0  # so that the first batches are short
        #: Has any batch been timed?
        self.measured = False
        unbounded = any(map(_may_run_on, solvers, study.solvers.values()))
        #: The seconds of the slowest cell, and of all one solver's on its matrix, in a bad case.
        self.worst_cell = math.inf if unbounded else _BAD_CASE * float(seconds.max())
        self.worst_matrix = self.worst_cell * self._seconds.size / (seconds.size * study.trials)

    @property
    def client_memory(self) -> float:
        """The bytes that planning and dispatch take in the client, besides the store's arrays."""
        matrix = self._matrix_file
        parts = [] if matrix is None else [matrix]
        if scipy.sparse.issparse(matrix):
            parts = [matrix.data, matrix.indices, matrix.indptr]
        file = sum(part.nbytes for part in parts)
        cells = _BYTES_PER_CELL * self._seconds.size + _BYTES_IN_BLOCK * _BLOCK
        return float(cells + _MATRIX_COPIES * file)

    def check_memory(self, available: float) -> None:
        if self.memory > available:
            raise InputError(
                f"{self.largest} needs about {format_bytes(int(self.memory))} in each worker, and "
                f"a worker has {format_bytes(int(available))}; lower n, use fewer workers or ask "
                "for more memory"
            )

    def costs(self, cells: Array) -> Array:
        """Of each of these flat cells, in seconds before `scale`."""
        return np.asarray(self._seconds.flat[cells])

    def cost(self, cells: Array) -> float:
        return float(self.costs(cells).sum())

    def cost_of_mask(self, mask: Array) -> float:
        return float(self._seconds.sum(where=mask))

    def learn(self, cells: Array, seconds: float, *, cut_short: bool) -> None:
        """Move the scale toward what a batch took, and all the way if it was far too long."""
        ratio = max(seconds, 1e-3) / (self.cost(cells) * self.scale)
        self.scale *= ratio if cut_short and ratio > 1 else ratio**0.5
        self.measured = True

    def shard(self, index: int, count: int) -> Array:
        """A mask of one shard's cells. Whole trials if that divides well, else whole matrices."""
        trials = np.arange(self.study.trials)
        if trials.size % count == 0 or trials.size >= 8 * count:
            mask = trials % count == index % count
        else:
            mask = trials * self._matrix.size % count == (index - self._matrix) % count
        return np.broadcast_to(mask, self.study.shape)

    def draws(self, cells: Array) -> Array:
        """A number for each cell, which those share that have the same trial and matrix."""
        matrix = np.broadcast_to(self._matrix, self.study.shape).flat[cells]
        return np.asarray(cells % self.study.trials * self._matrix.size + matrix)

    def is_large(self, draws: Array) -> Array:
        """Must these draws be made one to a batch?"""
        return np.asarray(self._drawing[draws % self._matrix.size] > _SHARED_DRAW)

    def blocks(self, todo: Array) -> Iterator[Array]:
        """A mask's flat cells, trial by trial, so that a partial store covers the whole grid."""
        slowest = [todo.ndim - 1, *self._matrix_dims]
        order = slowest + [dim for dim in range(todo.ndim) if dim not in slowest]
        ordered = todo.transpose(order)
        for first in range(0, todo.size, _BLOCK):
            places = first + np.flatnonzero(ordered.flat[first : first + _BLOCK])
            if places.size:
                index = np.unravel_index(places, ordered.shape)
                yield np.ravel_multi_index([index[at] for at in np.argsort(order)], todo.shape)


def _may_run_on(solver: Solver, options: dict[str, Any]) -> bool:
    """Is it allowed more iterations than usual? Its typical cost then says nothing of its worst."""
    usual = getattr(type(solver), "max_iter", None)
    return isinstance(usual, int) and max(listed(options.get("max_iter", usual))) > usual


class Backlog:
    """The cells that wait for a worker. Batches are cut as they are needed, at the latest scale."""

    def __init__(self, plan: Plan, todo: Array | None = None) -> None:
        """`todo` is a mask. Without it, the backlog starts empty."""
        self._plan = plan
        self._blocks = iter(()) if todo is None else plan.blocks(todo)
        self._cost = 0.0 if todo is None else plan.cost_of_mask(todo)
        self._most = min(max(_MOST_VALUES // max(plan.study.traces, 1), 1), _MOST_CELLS)
        self._fresh = np.empty(0, int)
        self._returned: collections.deque[Array] = collections.deque()
        self._refill()

    def __bool__(self) -> bool:
        return bool(self._returned or self._fresh.size)

    def put_back(self, cells: Array) -> None:
        """They go before all others, and share a batch with no others."""
        if cells.size:
            self._returned.appendleft(cells)
            self._cost += self._plan.cost(cells)

    def take(self, workers: int) -> Array:
        """The next batch's flat cells."""
        if self._returned:
            batch, rest = self._cut(self._returned.popleft(), workers)
            if rest.size:
                self._returned.appendleft(rest)
        else:
            batch, self._fresh = self._cut(self._fresh, workers)
            self._refill()
        return batch

    def _refill(self) -> None:
        while self._fresh.size < self._most and (block := next(self._blocks, None)) is not None:
            self._fresh = np.concatenate([self._fresh, block])

    def _cut(self, cells: Array, workers: int) -> tuple[Array, Array]:
        plan, head = self._plan, cells[: self._most]
        # Toward the end, batches shrink so that all workers finish together.
        share = self._cost * plan.scale / (2 * workers)
        # Until a batch has been timed, cells that look tiny may be anything.
        least = np.clip(share, _TINY, _SHORT) if plan.measured else min(share, _FIRST)
        most = np.clip(2 * share, _SHORT, _LONG)
        spent, draws = np.cumsum(plan.costs(head)) * plan.scale, plan.draws(head)
        ends_a_draw = draws[:-1] != draws[1:]
        large = plan.is_large(draws)
        may_end = ends_a_draw & ((spent[:-1] >= least) | large[:-1] | large[1:])
        size = 1 + int(np.argmax(np.append(may_end | (spent[:-1] >= most), True)))
        self._cost -= spent[size - 1] / plan.scale
        return cells[:size].copy(), cells[size:]  # a view in flight would keep its whole block
