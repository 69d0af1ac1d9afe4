"""Sweeps on real Dask workers and stores."""

import subprocess
import sys
import warnings

import distributed
import numpy as np
import pytest
import xarray as xr

import ampsweep
from ampsolvers import Status
from ampsweep.execution.progress import Progress
from ampsweep.execution.running import Sweep
from helpers import SPEC, command, run, same_values, spec, write

TROUBLE = """
import os
from dataclasses import dataclass
from ampsolvers import AMP

@dataclass(frozen=True, kw_only=True)
class Fragile(AMP):
    name = "fragile"

    def start(self, problem):
        if problem.matrix.m == 50 and (problem.prior.rho == 0.3).any():
            if os.path.exists("crash"):
                os._exit(9)
            if os.path.exists("raise"):
                raise ValueError("no luck")
        return super().start(problem)
"""


def test_the_store_is_plain_xarray_and_the_same_with_any_workers():
    one = run(spec())
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        ds = xr.open_zarr("study.zarr").load()
    assert ds["mse"].dims == ("solver", "alpha", "rho", "trial")
    assert ds["status"].attrs["flag_meanings"].split()[:2] == ["pending", "converged"]
    assert ds["n"].item() == 100
    assert (ds["nmse"].sel(alpha=0.8, rho=0.1) < 1e-6).all()
    assert (ds["nmse"].sel(alpha=0.2, rho=0.3) > 0.1).all()
    same_values(ds, one)
    same_values(one, run(spec(), "two.zarr", workers=2))


def test_a_cell_does_not_depend_on_the_rest_of_the_grid():
    whole = run(spec(gamma=[0, 3], n=[60, 100]))
    alone = run(spec(2, ["swamp"], alpha=0.5, rho=0.3, gamma=3), "alone.zarr")
    cell = whole.sel(solver=["swamp"], alpha=0.5, rho=0.3, gamma=3, n=100, trial=[0, 1])
    same_values(cell, alone)
    assert not run(spec(top={"seed": 1}), "other.zarr")["mse"].isin(whole["mse"]).any()


def test_the_numbers_are_those_of_these_revisions():
    """If this fails, stores would mix numbers: raise the solver's `revision`, and renew these."""
    solvers = [{"method": name, "max_iter": 4} for name in ("amp", "gamp", "swamp", "vamp")]
    ds = run(spec(1, [*solvers, "lasso"], alpha=0.5, rho=0.3, gamma=1))
    assert ds["mse"].values.ravel() == pytest.approx(
        [0.102579, 0.0827685, 0.11148, 0.0271869, 0.0433431], rel=1e-4
    )


def test_a_users_own_client_is_used_and_left_running():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp://"}
    with distributed.Client(
        processes=False, n_workers=1, threads_per_worker=2, **options
    ) as client:
        # Before any task: Dask cannot write this file while workers report task metrics.
        client.write_scheduler_file("scheduler.json")
        mine = ampsweep.run(spec(), "client.zarr", client=client, progress=False)
        assert client.submit(abs, -1).result() == 1
        assert command("run", write(SPEC), "--scheduler", "scheduler.json").returncode == 0
    same_values(mine, ampsweep.open_store("study.zarr"))
    same_values(mine, run(spec(), "local.zarr"))


def test_a_script_without_a_main_guard_beside_shadowing_files():
    for name in ("sweep.py", "solvers.py"):
        write("raise SystemExit('shadowed')", name)
    write(
        f"import ampsweep\nampsweep.run({write(SPEC)!r}, 'a.zarr', workers=2)\nprint('once')",
        "script.py",
    )
    done = subprocess.run(
        [sys.executable, "script.py"], capture_output=True, text=True, timeout=100
    )
    assert (done.returncode, done.stdout) == (0, "once\n")


def test_traces_end_at_the_final_error():
    ds = run(spec(top={"traces": 400}, alpha=0.8, rho=0.1))
    last = ds["mse_trace"].sel(iteration=ds["iterations"].astype(int))
    np.testing.assert_allclose(last, ds["mse"], rtol=1e-6)
    np.testing.assert_array_equal(ds["support_error_trace"].count("iteration"), ds["iterations"])


def test_a_solver_can_be_told_the_wrong_model_or_learn_it():
    wrong = {"name": "wrong", "method": "swamp", "assumed_rho": 0.9, "assumed_delta": 0.1}
    solvers = ["swamp", wrong, wrong | {"name": "learns", "learn": True}]
    error = (
        run(spec(3, solvers, n=300, alpha=0.6, rho=0.15, delta=1e-4))["mse"].mean("trial").values
    )
    assert error[2] < 1.3 * error[0] < 0.01 * error[1]


def test_a_cell_that_raises_is_recorded_and_retried(tmp_path):
    write(TROUBLE, "trouble.py")
    write('plugins = ["trouble.py"]\n' + SPEC.replace('"swamp"', '"fragile"'))
    (tmp_path / "raise").touch()
    done = command("run", "study.toml", "--workers", "1")
    assert (done.returncode, "3 raised an error" in done.stdout) == (1, True)
    assert "3 cells, such as solver = fragile, alpha = 0.5, rho = 0.3" in (
        shown := command("status", "study.zarr").stdout
    )
    assert "ValueError: no luck" in shown
    edge = ampsweep.boundary(ampsweep.open_store("study.zarr")).sel(solver="fragile", rho=0.3)
    assert (edge["errors"], edge["pending"]) == (3, 0)
    (tmp_path / "raise").unlink()
    assert (
        Sweep(ampsweep.Spec.load("study.toml", ["cluster.workers=1"]))
        .run("study.zarr", Progress(show=False))
        .solved
        == 3
    )
    ds = ampsweep.open_store("study.zarr")
    results = ds.drop_vars("fingerprint")  # which tells the two solvers apart
    same_values(results.sel(solver="amp", drop=True), results.sel(solver="fragile", drop=True))


@pytest.mark.slow
def test_only_the_cell_that_kills_its_worker_is_blamed(tmp_path):
    (tmp_path / "crash").touch()
    with pytest.warns(UserWarning, match="1 cells raised"):
        ds = run(spec(1, ["fragile"], {"plugins": [write(TROUBLE, "trouble.py")]}), workers=2)
    assert ds["status"].sel(alpha=0.5, rho=0.3).item() == Status.ERROR.code
    assert ds["mse"].count() == 5


def test_a_search_is_reproducible_resumes_and_agrees_with_a_grid():
    def search(precision, store, **options):
        top = {"search": {"precision": precision}}
        alpha = {"from": 0.1, "to": 0.9, "steps": 81}
        return run(spec(500, ["swamp"], top, n=200, alpha=alpha, rho=0.2), store, **options)

    found = search(0.008, "one.zarr")
    search(0.02, "two.zarr", workers=2)
    same_values(found, search(0.008, "two.zarr", workers=2))
    assert (found["status"] == Status.SKIPPED.code).mean() > 0.98
    edge = ampsweep.boundary(found).squeeze()
    assert edge["pending"] == 0
    assert edge["upper"] - edge["lower"] <= 2 * 0.008
    grid = run(spec(60, ["swamp"], n=200, alpha={"from": 0.3, "to": 0.45, "steps": 11}, rho=0.2))
    other = ampsweep.boundary(grid).squeeze()
    assert other["lower"] < edge["upper"]
    assert edge["lower"] < other["upper"]
