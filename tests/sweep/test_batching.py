"""How cells are cut into batches, and what that costs the client."""

import tracemalloc

import numpy as np
import pytest

from ampsweep.execution.batching import Backlog, Plan
from ampsweep.spec.resolving import resolve
from helpers import spec


def batches(backlog, workers=3):
    while backlog:
        yield backlog.take(workers)


def test_batches_hold_each_cell_once_by_trial_and_then_by_matrix():
    plan = Plan(*resolve(spec(3000, n=[50, 100], gamma=[0, 1, 2])))
    todo = np.random.default_rng(0).random(plan.study.shape) < 0.7
    backlog = Backlog(plan, todo)
    backlog.put_back(backlog.take(3))
    cells = np.concatenate(list(batches(backlog)))
    np.testing.assert_array_equal(np.sort(cells), np.flatnonzero(todo))
    at = dict(zip(plan.study.dims, np.unravel_index(cells, todo.shape), strict=True))
    order = np.lexsort([at[dim] for dim in ("alpha", "gamma", "n", "trial")])
    np.testing.assert_array_equal(order, np.arange(cells.size))
    assert plan.cost_of_mask(todo) == pytest.approx(plan.cost(cells))


def test_every_worker_gets_a_first_batch_however_cheap_the_cells_look():
    plan = Plan(*resolve(spec(8, ["amp"], n=10, alpha=0.5, rho=0.1)))
    assert len(list(batches(Backlog(plan, np.ones(plan.study.shape, bool)), workers=4))) >= 4


@pytest.mark.parametrize("trials", [1, 1000])
def test_planning_a_million_cells_takes_no_more_than_the_estimate(trials):
    def axis(steps):
        return {"from": 0.1, "to": 0.9, "steps": steps}

    grid = {"alpha": axis(10), "rho": axis(100)}
    if trials == 1:
        grid["delta"] = axis(1000)
    study, models = resolve(spec(trials, ["amp"], {"success": 0.1}, **grid))
    todo = np.ones(study.shape, bool)
    tracemalloc.start()
    try:
        plan = Plan(study, models)
        plan.shard(1, 7)
        count = sum(batch.size for batch in batches(Backlog(plan, todo)))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert count == 10**6
    assert peak < plan.client_memory < 8 * count
