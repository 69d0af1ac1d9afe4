"""Cut the cells that are left into batches that share matrices."""

import math
from collections.abc import Iterator

import numpy as np
from dask.utils import format_bytes

from ampsolvers import InputError, SwAMP
from ampsolvers.component import Array
from ampsweep.execution.evaluating import WIDTH
from ampsweep.spec.cells import combinations, rows
from ampsweep.spec.models import Models
from ampsweep.spec.study import Study

#: A worker's memory before it has drawn anything.
BASE_MEMORY = 400e6
#: Larger matrices are drawn one to a batch, where the draw needs no second copy.
_SHARED_DRAW = 100e6
_SHORT, _LONG = 3.0, 60.0  # seconds


class Plan:
    """The estimated cost and memory of each point of the grid, and an order that groups them."""

    def __init__(self, study: Study, models: Models) -> None:
        self.study, shape = study, study.shape[:-1]
        # Slowest first: all the α of one ensemble follow one another, and can share a draw.
        matrix_axes = [key for key in ("n", *study.keys["matrix"], "alpha") if key in study.axes]
        place = [list(study.axes).index(key) for key in matrix_axes]
        sizes = [shape[at] for at in place]
        index = np.indices(shape, sparse=True)
        group = np.ravel_multi_index([index[at] for at in place], sizes) if place else 0
        #: For each point, which of a trial's matrices it uses.
        self.group = np.broadcast_to(group, shape).ravel()
        self.order = np.argsort(self.group, kind="stable")

        solvers = [
            models.build("solver", options["method"], next(combinations(options, [])))
            if options["method"] in models.classes["solver"]
            else SwAMP()  # an earlier run's plug-in, which this run will not be asked for
            for options in study.solvers.values()
        ]
        seconds, self.drawing = (
            np.empty((len(solvers), math.prod(sizes))),
            np.empty(math.prod(sizes)),
        )
        self.memory, self.largest = BASE_MEMORY, ""
        for g, at in enumerate(combinations(study.problem, matrix_axes)):
            n, m = at["n"], rows(at["alpha"], at["n"])
            ensemble = models.build("matrix", at["matrix"], at)
            entries = ensemble.entries(m, n)
            one_pass = entries * (5e-9 if ensemble.sparse else 1.5e-10) + (n + m) * 3e-8
            seconds[:, g] = [solver.passes(m, n) * one_pass + 1e-4 for solver in solvers]
            self.drawing[g] = drawing = ensemble.memory(m, n)
            needed = BASE_MEMORY + drawing + min(drawing, _SHARED_DRAW) + 400 * max(n, m, WIDTH)
            needed += max(solver.workspace(m, n) for solver in solvers)
            needed += drawing / 2 * study.timing  # each solve makes its own copy of the matrix
            if needed > self.memory:
                self.memory, self.largest = needed, f"n = {n}, alpha = {at['alpha']}"
        #: For each point, on a typical core. Runs correct the scale as they go.
        self.seconds = seconds[np.broadcast_to(index[0], shape).ravel(), self.group]
        self.scale = 8.0  # so that the first batches are short, however hard their cells are

    def check_memory(self, available: float) -> None:
        if self.memory > available:
            raise InputError(
                f"{self.largest} needs about {format_bytes(int(self.memory))} in each worker, and "
                f"a worker has {format_bytes(int(available))}; lower n, use fewer workers or ask "
                "for more memory"
            )

    def cost(self, cells: Array) -> float:
        return float(self.seconds[cells // self.study.trials].sum())

    def learn(self, cells: Array, seconds: float) -> None:
        """Move the scale toward what a batch really took."""
        self.scale *= (max(seconds, 1e-3) / (self.cost(cells) * self.scale)) ** 0.5

    def shard(self, index: int, count: int) -> Array:
        """A mask of one shard's cells. Whole trials if that divides well, else whole matrices."""
        trials = np.arange(self.study.trials)
        even = trials.size % count == 0 or trials.size >= 8 * count
        unit = trials * (1 if even else self.drawing.size) + self.group[:, None] * (not even)
        return np.asarray(unit % count == index % count).reshape(self.study.shape)

    def batches(self, todo: Array, workers: int) -> Iterator[Array]:
        """Flat cell indices, trial by trial, so that a partial store covers the whole grid."""
        trial, at = np.nonzero(todo.reshape(-1, self.study.trials)[self.order].T)
        points = self.order[at]
        cells, group = points * self.study.trials + trial, self.group[points]
        starts = np.flatnonzero(np.diff(trial * self.drawing.size + group, prepend=-1, append=-1))
        big = starts[:-1][self.drawing[group[starts[:-1]]] > _SHARED_DRAW]
        spent = np.concatenate([[0], np.cumsum(self.seconds[points])])
        del trial, at, points, group
        first = 0
        while first < cells.size:
            # Toward the end, batches shrink so that all workers finish together.
            share = (spent[-1] - spent[first]) * self.scale / (2 * workers)
            least, most = np.clip(share, 0.05, _SHORT), np.clip(2 * share, _SHORT, _LONG)
            short, long = np.searchsorted(
                spent, spent[first] + np.array([least, most]) / self.scale
            )
            end = starts[min(np.searchsorted(starts, short), starts.size - 1)]
            alone = big[np.searchsorted(big, first, side="right") :]
            if big.size and starts[np.searchsorted(starts, first, side="right") - 1] in big:
                alone = starts[np.searchsorted(starts, first, side="right") :]
            end = max(min(end, long, *alone[:1]), first + 1)
            yield cells[first:end]
            first = end
