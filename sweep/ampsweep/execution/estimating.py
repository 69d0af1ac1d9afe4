"""Estimate a sweep's CPU time from a short pilot on this machine."""

import contextlib
import functools
import math
import pickle
import time
import uuid
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ampsolvers.component import Array
from ampsweep.execution import handshake, solver_process, tasks
from ampsweep.execution.batching import Plan
from ampsweep.execution.evaluating import Work
from ampsweep.spec.models import Models
from ampsweep.spec.study import Study

_PILOT_SECONDS = 3.0
_LARGEST_N = 2000
#: The pilot takes at most this many of the cells on one matrix, and about this many matrices.
_CELLS_PER_MATRIX, _MATRICES = 16, 2000


def cpu_seconds(study: Study, models: Models, todo: Array) -> float:
    """The plan's costs, scaled for each solver by some of its cells, at a modest N if need be."""
    plan, small = Plan(study, models), study
    if models.matrix is None and np.max(study.problem["n"]) > _LARGEST_N:
        sizes = np.minimum(study.problem["n"], _LARGEST_N).tolist()
        small = replace(study, problem=study.problem | {"n": sizes})
    pilot, rng, total = Plan(small, models), np.random.default_rng(0), 0.0
    with _solving(Work(small, models)) as steps:
        for solver in range(len(todo)):
            own = np.zeros_like(todo)
            own[solver] = todo[solver]
            if not (batches := _sample(plan, own, rng)):
                continue
            tasks.attempt(steps, batches[0][:1])  # compiles the kernels
            took, cost, end = 0.0, 0.0, time.monotonic() + _PILOT_SECONDS / len(todo)
            for batch in batches:
                for solved in tasks.attempt(steps, batch).solved:
                    took, cost = took + solved.seconds, cost + pilot.cost(solved.cells)
                if time.monotonic() > end:
                    break
            if cost:  # unless every cell crashed
                total += plan.cost_of_mask(own) * took / cost
    return total


def _sample(plan: Plan, mask: Array, rng: np.random.Generator) -> list[Array]:
    """Cells that share a matrix are solved together, so each batch is from one matrix."""
    batches, share = [], _MATRICES / max(int(np.count_nonzero(mask)), 1)
    for cells in plan.blocks(mask):
        draws = plan.draws(cells)
        for draw in rng.permutation(np.unique(draws))[: math.ceil(share * cells.size)]:
            batches.append(rng.permutation(cells[draws == draw])[:_CELLS_PER_MATRIX].copy())
    return [batches[at] for at in rng.permutation(len(batches))]


@contextlib.contextmanager
def _solving(work: Work) -> Iterator[tasks.Steps]:
    """In a solver process, as in a run, so that a crash in a user's code does not end this one."""
    parcel = solver_process.Parcel(
        run=uuid.uuid4().hex,
        identity=handshake.identity(),
        pieces=1,
        piece=lambda _: pickle.dumps(work, pickle.HIGHEST_PROTOCOL),
    )
    try:
        yield functools.partial(solver_process.steps, parcel)
    finally:
        solver_process.close(parcel.run)
