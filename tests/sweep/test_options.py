"""No solver is shown at an option's value that it did not run."""

import numpy as np
import pytest
import xarray as xr

import ampsweep
from ampsolvers import Status
from helpers import cells_solved, run, same_values, spec

SWEEPING = {"method": "damped-amp", "theta": [0.2, 0.5]}
FIXED = {"method": "vamp", "theta": 0.85}


def study(*solvers):
    return spec(2, solvers, rho=0.1)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    path = tmp_path_factory.mktemp("options") / "a.zarr"
    run(study(SWEEPING, FIXED, "basis-pursuit"), path)
    return path


def test_a_fixed_option_has_its_own_place_and_a_missing_one_repeats(store):
    ds = xr.open_zarr(store).load()
    assert ds["theta"].values.tolist() == [0.2, 0.5, 0.85]
    ran = ds["mse"].notnull().all(["alpha", "trial"])
    assert ran.values.tolist() == [[True, True, False], [False, False, True], [True] * 3]
    assert (ds["status"].where(~ran, Status.SKIPPED.code) == Status.SKIPPED.code).all()
    same_values(ds.sel(solver=["vamp"], theta=0.85, drop=True), run(study(FIXED)))


def test_tables_and_figures_leave_out_what_was_not_run(store):
    ds = xr.open_zarr(store)
    edge = ampsweep.boundary(ds, "alpha")
    absent = edge.sel(solver="vamp", theta=0.2)
    assert (absent["reason"], absent["pending"]) == ("not run at these values", 0)
    assert np.isnan([absent["critical"], absent["theory"], absent["reference"]]).all()
    lead = ampsweep.compare(ds, "damped-amp", "vamp", "alpha")["difference"]
    own = edge["critical"].sel(solver="vamp", theta=0.85, drop=True)
    np.testing.assert_allclose(lead, edge["critical"].sel(solver="damped-amp") - own)
    assert lead.count() == 2
    panels = ampsweep.figure(ds, "success", x="alpha").axes
    shown = [any(line.get_label() == "vamp" for line in ax.lines) for ax in panels]
    assert shown == [False, False, True]


def test_extending_and_merging_keep_each_result_at_its_own_value():
    assert cells_solved(study(FIXED)) == 6
    assert cells_solved(study(SWEEPING, FIXED)) == 12
    wider = study(SWEEPING, FIXED | {"theta": [0.5, 0.85]})
    assert cells_solved(wider) == 6
    fresh = run(wider, "fresh.zarr")
    same_values(ampsweep.open_store("study.zarr"), fresh)
    for at, solver in enumerate([SWEEPING, FIXED, FIXED | {"theta": [0.5]}]):
        run(study(solver), f"{at}.zarr")
    same_values(ampsweep.merge(["0.zarr", "1.zarr", "2.zarr"], "merged.zarr"), fresh)


@pytest.mark.parametrize(("key", "values"), [("patience", [2, 5]), ("assumed_rho", [0.02, 0.6])])
def test_an_option_left_unset_is_at_nan(key, values):
    ds = run(study("amp", {"name": "swept", "method": "amp", key: values}))
    np.testing.assert_array_equal(ds[key], [*values, np.nan])
    assert ds["mse"].sel({"solver": "amp", key: values}).isnull().all()
    unset = ds.sel({"solver": ["amp"], key: np.nan}, drop=True)
    same_values(unset, run(study("amp"), "alone.zarr"))
    assert ampsweep.boundary(ds, key)["cells"].sel(solver="swept").values.tolist() == [4] * 3
    panel = ampsweep.figure(ds, "error", x=key, where={"alpha": 0.8}).axes[0]
    level = next(line for line in panel.lines if line.get_label().startswith("amp"))
    assert "unset" in level.get_label()
    assert level.get_ydata()[0] == pytest.approx(unset["mse"].sel(alpha=0.8).median())
