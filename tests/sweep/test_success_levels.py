"""Success follows the noise, unless the user says what it is."""

from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import ampsweep
from ampsolvers import AWGN, GaussBernoulli, theory
from helpers import cells_solved, command, run, spec, write

NOISY = """\
trials = 8
solvers = ["amp"]

[problem]
n = 600
alpha = { from = 0.25, to = 0.55, steps = 11 }
rho = 0.2
delta = [1e-8, 1e-4, 1e-2]
"""


def test_the_level_follows_the_noise_and_is_printed_stored_and_drawn(tmp_path):
    done = command("run", write(NOISY), "--workers", "1")
    ds = xr.open_zarr("study.zarr")
    edge = ampsweep.boundary(ds).squeeze("solver")
    quiet, noisy, smooth = edge["success_level"].values
    assert (quiet, np.isnan(smooth)) == (1e-4, True)
    low, high = (theory.fixed_point(GaussBernoulli(0.2), AWGN(1e-4), at) for at in (0.37, 0.35))
    assert low / 0.2 < noisy < high / 0.2
    assert edge["critical"].values[:2] == pytest.approx([0.36, 0.37], abs=0.03)
    assert edge["theory"].values[:2] == pytest.approx([0.356, 0.357], abs=0.002)
    assert np.isnan([edge[key][2] for key in ("critical", "theory", "reference")]).all()
    assert "no transition" in edge["reason"].values[2]
    assert f"{noisy:.3g}" in done.stdout
    assert "no transition" in done.stdout
    assert f"{noisy:.3g}" in ampsweep.figure(ds).get_suptitle()
    assert sorted(it.name for it in Path("study-figures").iterdir()) == ["error.png", "phase.png"]
    default = ampsweep.figure(ds.sel(delta=1e-2))
    assert "state evolution" in [text.get_text() for text in default.legends[0].texts]

    parts = [ds.sel(delta=at, drop=True).drop_attrs() for at in (1e-8, 1e-4)]
    with xr.set_options(use_new_combine_kwarg_defaults=True):
        joined = ampsweep.boundary(xr.concat(parts, "noise")).squeeze("solver")
    np.testing.assert_array_equal(joined["critical"], edge["critical"][:2])
    with pytest.raises(ampsweep.InputError, match="success_level"):
        ampsweep.boundary(ds[["nmse", "status"]])


def test_an_explicit_level_is_obeyed_for_a_discrete_prior_too():
    grid = {"prior": "bernoulli", "rho": 0.3, "alpha": [0.1, 0.2, 0.8]}
    exact = run(spec(3, ["amp"], **grid))
    assert (exact["success_level"] == 0).all()
    np.testing.assert_array_equal(ampsweep.success(exact), exact["support_error"] == 0)
    assert cells_solved(spec(3, ["amp"], {"success": 0.9}, **grid)) == 0
    lenient = ampsweep.success(ampsweep.open_store("study.zarr"))
    np.testing.assert_array_equal(lenient, exact["nmse"] < 0.9)
    np.testing.assert_array_equal(lenient, ampsweep.success(exact, threshold=0.9))
    assert lenient.sum() > ampsweep.success(exact).sum()


def test_a_search_uses_the_level_and_spends_little_where_there_is_none():
    grid = {"n": 300, "rho": 0.2, "alpha": {"from": 0.2, "to": 0.7}, "delta": [1e-4, 1e-2]}
    ds = run(spec(200, ["amp"], {"search": {"precision": 0.02}}, **grid))
    edge = ampsweep.boundary(ds).squeeze("solver")
    assert edge["critical"][0] == pytest.approx(0.38, abs=0.04)
    with_jump, without = ds["mse"].count(["solver", "alpha", "trial"]).values
    assert 0 < without < with_jump / 2


def test_a_search_along_the_noise_does_not_take_the_end_of_the_jump_for_a_boundary():
    delta = {"from": 1e-6, "to": 1e-1, "steps": 11, "scale": "log"}
    top = {"search": {"along": "delta", "precision": 1e-4}}
    ds = run(spec(40, ["amp"], top, n=200, rho=0.2, alpha=0.8, delta=delta))
    smooth = ds["success_level"].isnull()
    assert 0 < smooth.mean() < 1
    assert ds["mse"].where(smooth).count() == 0
    edge = ampsweep.boundary(ds).squeeze()
    assert np.isnan(edge["critical"])
    assert "no transition on a part of the axis" in edge["reason"].item()


@pytest.mark.parametrize("scale", [1, 1 / 200])
def test_the_level_and_the_reference_follow_the_scale_of_a_users_matrix(scale):
    np.save("phi.npy", scale * np.random.default_rng(0).normal(size=(200, 300)))
    delta, alpha = 1e-4 * 300 * scale**2, {"from": 0.3, "to": 0.6, "steps": 7}
    ds = run(
        spec(10, ["vamp"], matrix="file", path="phi.npy", n=None, alpha=alpha, rho=0.2, delta=delta)
    )
    edge = ampsweep.boundary(ds).squeeze()
    assert edge["success_level"] == pytest.approx(0.0122, rel=0.05)
    assert edge["reference"] == pytest.approx(0.357, abs=0.002)
    assert edge["critical"] == pytest.approx(0.37, abs=0.03)
