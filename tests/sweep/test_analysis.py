"""Success, averages, and the theory on a store's grid."""

import numpy as np
import pytest
import xarray as xr
from scipy import stats

import ampsweep
from ampsolvers import AWGN, GaussBernoulli, Status, theory
from helpers import run, spec


def test_diverged_fails_and_pending_cells_and_errors_are_counted_apart():
    codes = [Status.CONVERGED, Status.DIVERGED, Status.PENDING, Status.ERROR, Status.SKIPPED]
    ds = xr.Dataset({"nmse": ("trial", [0.0] * 5), "status": ("trial", [it.code for it in codes])})
    found = ampsweep.success_rate(ds)
    assert [found[key].item() for key in ("success", "trials", "pending")] == [0.5, 2, 1]
    assert found["errors"] == 1
    wilson = stats.binomtest(1, 2).proportion_ci(method="wilson")
    assert (found["lower"], found["upper"]) == pytest.approx(wilson, abs=1e-6)


def test_averages_match_numpy_and_scipy():
    values = np.random.default_rng(0).lognormal(size=(2, 9))
    values[0, 3], values[1] = np.nan, np.nan
    ds, ran = xr.Dataset({"nmse": (("x", "trial"), values)}), np.delete(values[0], 3)
    db = 10 * np.log10(ran)
    for how, expected in (
        ("median", np.quantile(ran, [0.5, 0.25, 0.75])),
        ("mean", [ran.mean(), *stats.t.interval(0.95, 7, ran.mean(), stats.sem(ran))]),
        ("db", [db.mean(), *stats.t.interval(0.95, 7, db.mean(), stats.sem(db))]),
    ):
        found = ampsweep.average(ds, "nmse", how).to_dataarray().values
        np.testing.assert_allclose(found, np.c_[expected, [np.nan] * 3])


def test_theory_on_a_stores_coordinates():
    ds = run(spec(2, ["amp", "basis-pursuit"], gamma=[0, 2], alpha=[0.3, 0.51113], delta=0))
    found = ampsweep.predict(ds)
    assert found["amp_threshold"].values == pytest.approx([0.20756, 0.48021], abs=1e-4)
    assert (ds["mse"] - found["bayes_mse"]).shape == ds["mse"].shape
    assert found["describes_matrix"].values.tolist() == [True, False]
    edge = ampsweep.boundary(ds, "alpha").sel(rho=0.1)
    assert edge["theory"].sel(gamma=0).values == pytest.approx([0.20756, 0.32879], abs=1e-4)
    assert edge["theory"].sel(gamma=2, solver="amp").isnull()
    assert edge["reference"].sel(gamma=2, solver="amp") == pytest.approx(0.20756, abs=1e-4)
    assert ["reference" in kind for kind in edge["reference_kind"].values[0]] == [False, True]
    across = ampsweep.boundary(ds.sel(solver="basis-pursuit", gamma=0), "rho")["theory"]
    assert across.values == pytest.approx([np.nan, 0.2], abs=1e-4, nan_ok=True)


def test_variance_1_over_m_rescales_the_noise_and_noise_removes_the_jump():
    ds = run(spec(1, ["amp"], variance="1/m", delta=0.05, rho=0.1))
    expected = theory.fixed_point(GaussBernoulli(0.1), AWGN(0.025), 0.5)
    assert ampsweep.predict(ds, "amp_mse")["amp_mse"].sel(alpha=0.5) == pytest.approx(expected)
    assert "no jump" in ampsweep.boundary(ds, threshold=0.2)["theory_kind"].item()


def test_selections_keep_working():
    ds = run(spec(2, ["amp"]))
    one = ds.isel(trial=0)
    np.testing.assert_array_equal(ampsweep.average(one)["average"], one["mse"])
    with pytest.raises(ampsweep.InputError, match="empty"):
        ampsweep.boundary(ds.sel(alpha=slice(2, 3)))


def test_the_average_of_traces_ends_when_most_trials_have_stopped():
    nan = np.nan
    traces = [[8, 4, nan, nan, nan], [9, 6, 2, nan, nan], [7, 5, 3, 1, 0.5]]
    ds = xr.Dataset({"nmse": ("trial", [4, 2, 0.5]), "mse_trace": (("trial", "iteration"), traces)})
    found = ampsweep.average(ds, "mse_trace", "mean")["average"]
    np.testing.assert_array_equal(found, [8, 5, 3, nan, nan])
