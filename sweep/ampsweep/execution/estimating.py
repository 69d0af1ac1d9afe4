"""Estimate a sweep's CPU time from a short pilot in this process."""

import time
from dataclasses import replace

import numpy as np

from ampsolvers.component import Array
from ampsweep.execution.batching import Plan
from ampsweep.execution.evaluating import Work, evaluate
from ampsweep.spec.models import Models
from ampsweep.spec.study import Study

_PILOT_SECONDS = 3.0
_LARGEST_N = 2000


def cpu_seconds(study: Study, models: Models, todo: Array) -> float:
    """The plan's costs, scaled for each solver by some of its cells, at a modest N if need be."""
    plan, small = Plan(study, models), study
    if models.matrix is None and np.max(study.problem["n"]) > _LARGEST_N:
        sizes = np.minimum(study.problem["n"], _LARGEST_N).tolist()
        small = replace(study, problem=study.problem | {"n": sizes})
    pilot, work, rng, total = (
        Plan(small, models),
        Work(small, models),
        np.random.default_rng(0),
        0.0,
    )
    for solver, mask in enumerate(todo):
        if not (cells := solver * mask.size + np.flatnonzero(mask)).size:
            continue
        evaluate(work, cells[:1])  # compiles the kernels
        took, cost, end = 0.0, 0.0, time.monotonic() + _PILOT_SECONDS / len(todo)
        # Cells that share a matrix are solved together, so sample whole matrices.
        matrices = plan.group[cells // study.trials] * study.trials + cells % study.trials
        for matrix in rng.permutation(np.unique(matrices)):
            batch = rng.permutation(cells[matrices == matrix])[:16]
            took, cost = took + evaluate(work, batch)[1], cost + pilot.cost(batch)
            if time.monotonic() > end:
                break
        total += plan.cost(cells) * took / cost
    return total
