"""Times are measured by ampsweep, and a share of a batch is never a time to solution."""

import shlex

import numpy as np
import pytest

import ampsweep
from ampsolvers import Status
from helpers import cells_solved, command, run, same_values, spec, write

SET_UP = 0.03
#: Basis pursuit that claims to take no time, and pays for loading once and for each new matrix.
SLOW_START = f"""
import os
import time
from dataclasses import dataclass, replace
from ampsolvers import BasisPursuit

loaded = []

@dataclass(frozen=True, kw_only=True)
class SlowStart(BasisPursuit):
    name = "slow-start"

    def run(self, problem):
        if os.path.exists("raise"):
            raise ValueError("no luck")
        if not loaded:
            loaded.append(time.sleep(1))
        if not hasattr(problem.matrix, "prepared"):
            problem.matrix.prepared = time.sleep({SET_UP})
        return [replace(result, seconds=0.0) for result in super().run(problem)]
"""


def slow(**top):
    top["plugins"] = [write(SLOW_START, "slow.py")]
    return spec(2, ["slow-start"], top, alpha=0.8, rho=[0.05, 0.1, 0.2])


def test_seconds_is_the_measured_time_of_a_batch_shared_by_iterations():
    ds = run(slow())
    assert "time_to_solution" not in ds
    assert (ds["seconds"].sum("rho") >= SET_UP).all()
    pace = (ds["seconds"] / ds["iterations"]).isel(trial=1).values.ravel()
    np.testing.assert_allclose(pace, pace[0])


@pytest.mark.parametrize("figure", ["time", {"kind": "error", "variable": "seconds"}])
def test_time_to_solution_includes_set_up_but_not_loading(figure):
    ds = run(slow(figures=[figure]), workers=2)
    assert SET_UP <= ds["time_to_solution"].min() <= ds["time_to_solution"].max() < 1
    np.testing.assert_array_equal(ds["seconds"], ds["time_to_solution"])


def test_timing_later_solves_only_the_untimed_cells_to_the_same_values():
    before = run(spec(top={"traces": 5}))
    assert cells_solved(spec(1, top={"traces": 5, "timing": True})) == 12
    assert cells_solved(spec(top={"traces": 5})) == 0
    run(spec(top={"traces": 5}), "untimed.zarr")
    merged = ampsweep.merge(["untimed.zarr", "study.zarr"], "merged.zarr")
    assert merged["time_to_solution"].count() == 12
    assert cells_solved(spec(top={"traces": 5, "timing": True})) == 24
    same_values(ampsweep.open_store("study.zarr"), before)


def test_a_failure_while_timing_loses_no_result(tmp_path):
    before = run(slow())
    (tmp_path / "raise").touch()
    with pytest.warns(UserWarning, match="6 cells raised"):
        after = run(slow(timing=True))
    same_values(after, before)
    assert not (after["status"] == Status.ERROR.code).any()


def test_a_figure_of_time_refuses_with_the_command_that_mends_it():
    ds = run(spec(top={"figures": []}, rho=0.1), "my study.zarr")
    for request in ({"kind": "error", "variable": "seconds"}, {"kind": "time"}):
        with pytest.raises(ampsweep.InputError, match="timing=true") as refusal:
            ampsweep.figure(ds, **request)
    mend = shlex.split(str(refusal.value).split("`")[1])
    assert command(*mend[1:], "--workers", "1").returncode == 0
    timed = ampsweep.open_store("my study.zarr")
    same_values(timed, ds)
    line = ampsweep.figure(timed, "time").axes[0].lines[0]
    assert line.get_ydata()[-1] == timed["time_to_solution"].sel(solver="amp", alpha=0.8).median()
