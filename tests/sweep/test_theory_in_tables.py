"""Each solver gets its own theory or none, whatever was done to the dataset."""

from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import ampsweep
from ampsolvers import AWGN, GaussBernoulli, theory
from helpers import run, spec, write

#: Published thresholds at ρ = 0.1 and 0.3: Bayes-AMP's and Donoho and Tanner's.
AMP, L1 = [0.20756, 0.48021], [0.32879, 0.64557]
PLUG_INS = """
from dataclasses import dataclass
from ampsolvers import AMP, Description, Theory

@dataclass(frozen=True, kw_only=True)
class Silent(AMP):
    name = "silent"

@dataclass(frozen=True, kw_only=True)
class Declared(AMP):
    name = "declared"

    def theory(self):
        return Description(theory=Theory.AMP)
"""


def near(values):
    return pytest.approx(np.array(values), abs=1e-4, nan_ok=True)


def lines_of(figure):
    return {line.get_label(): line for line in figure.axes[0].lines}


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    folder = tmp_path_factory.mktemp("theory")
    studies = {
        "plain": spec(2, ["amp", "l1-amp"]),
        "binary": spec(2, ["amp", "l1-amp"], prior="bernoulli"),
        "swapped": spec(2, [{"name": "amp", "method": "basis-pursuit"}]),
        "denser": spec(2, ["amp", "l1-amp"], rho=[0.2], alpha=[0.2, 0.5, 0.9]),
    }
    return {name: run(study, folder / f"{name}.zarr") for name, study in studies.items()}


def test_selecting_and_renaming_keep_the_theory(stores):
    ds = stores["plain"]
    assert ampsweep.boundary(ds)["theory"].values == near([AMP, L1])
    assert ampsweep.boundary(ds.sel(solver="l1-amp", drop=True))["theory"].values == near(L1)
    assert ampsweep.boundary(ds.sel(rho=0.3, drop=True))["theory"].values == near([AMP[1], L1[1]])
    relabelled = ds.assign_coords(solver=["l1-amp", "amp"]).rename(alpha="rho", rho="alpha")
    assert ampsweep.boundary(relabelled, "rho")["theory"].values == near([AMP, L1])
    assert ampsweep.predict(relabelled)["amp_threshold"].dims == ("alpha",)
    assert ampsweep.predict(relabelled)["solver_threshold"].values == near([AMP, L1])
    rescaled = ampsweep.boundary(ds.assign_coords(alpha=100 * ds["alpha"]))
    assert rescaled["theory"].isnull().all()
    assert (rescaled["theory_note"] != "").all()
    averaged = ds.isel(trial=[0, 1] * 150).mean("trial")
    assert ampsweep.predict(averaged)["solver_threshold"].values == near([AMP, L1])


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("announced", [False, True])
@pytest.mark.parametrize("dim", ["study", "solver", "trial"])
@pytest.mark.parametrize("other", ["binary", "swapped"])
def test_joined_stores_never_get_the_first_ones_theory(stores, other, dim, announced):
    first, second = stores["plain"].sel(solver=["amp"]), stores[other].sel(solver=["amp"])
    second = second.assign_coords(solver=["second"]) if dim == "solver" else second
    with xr.set_options(use_new_combine_kwarg_defaults=announced):
        joined = xr.concat([first, second], dim)
    edge = ampsweep.boundary(joined, "alpha")
    if dim != "trial":
        assert edge["theory"].isel({dim: 0}).values.ravel() == near(AMP)
        edge = edge.isel({dim: 1})
    assert edge["theory"].isnull().all()
    assert edge["reference"].isnull().all()
    assert (edge["theory_note"] != "").all()
    last_panel = ampsweep.figure(joined, "phase").axes[-2]
    assert not any("threshold" in line.get_label() for line in last_panel.lines)


def test_a_wider_grid_of_the_same_study_gets_the_right_theory(stores):
    joined = xr.concat([stores["plain"], stores["denser"]], "rho", join="outer", data_vars="all")
    edge = ampsweep.boundary(joined, "alpha")
    assert edge["theory"].values == near([[*AMP, 0.35541], [*L1, 0.51113]])
    assert (edge["pending"] == 0).all()


def test_table_and_figure_agree_on_the_l1_line_of_a_binary_signal(stores):
    ds = stores["binary"].sel(solver=["l1-amp"])
    assert ampsweep.boundary(ds)["theory"].values == near([L1])
    lines = lines_of(ampsweep.figure(ds, "phase"))
    assert [label for label in lines if "ℓ1" in label] == ["ℓ1 line"]
    assert lines["ℓ1 line"].get_ydata()[[0, -1]] == near(L1)
    assert "AMP threshold (reference)" in lines


def test_a_wrong_prior_and_the_lasso_have_their_own_curves():
    wrong = {"name": "wrong", "method": "amp", "assumed_rho": 0.05}
    ds = run(spec(1, ["amp", wrong, {"method": "lasso", "penalty": 0.01}], rho=0.2))
    edge = ampsweep.boundary(ds)
    assert edge["theory"].values[:2] == pytest.approx([0.3554, 0.410], abs=1e-3)
    assert "wrong prior" in edge["theory_kind"].values[1]
    risk = theory.lasso_risk(GaussBernoulli(0.2), AWGN(1e-8), 0.8, penalty=0.01)
    assert ampsweep.predict(ds)["solver_mse"].sel(solver="lasso", alpha=0.8) == pytest.approx(risk)
    lines = lines_of(ampsweep.figure(ds, "error"))
    assert lines["LASSO risk (lasso)"].get_ydata()[-1] == pytest.approx(risk)
    alone = lines_of(ampsweep.figure(ds, "error", where={"solver": "lasso"}))
    assert {"LASSO risk", "state evolution (reference)"} <= alone.keys()
    assert "state evolution" not in alone


@pytest.mark.parametrize(("matrix", "column"), [({}, "theory"), ({"eta": 1}, "reference")])
def test_the_onset_along_gamma_is_theory_only_on_independent_entries(matrix, column):
    kind = {"matrix": "low-rank", **matrix} if matrix else {}
    ds = run(spec(1, ["amp"], alpha=0.3, rho=0.1, gamma=[0, 2, 4], **kind))
    edge = ampsweep.boundary(ds).squeeze()
    assert edge[column] == pytest.approx(2.195, abs=2e-3)
    assert edge[{"theory": "reference", "reference": "theory"}[column]].isnull()
    label = "onset of AMP's instability" + " (reference)" * (column == "reference")
    assert lines_of(ampsweep.figure(ds, "stability"))[label].get_xdata()[0] == edge[column]


def test_a_plug_in_solver_has_the_theory_that_it_declares_without_its_code():
    run(spec(1, ["silent", "declared"], {"plugins": [write(PLUG_INS, "mine.py")]}))
    Path("mine.py").unlink()
    edge = ampsweep.boundary(xr.open_zarr("study.zarr"))
    assert edge["theory"].values == near([[np.nan] * 2, AMP])
    assert edge["reference"].values == near([AMP, [np.nan] * 2])
    assert edge["theory_note"].values[0, 0] == "the solver declares no theory"
    assert edge["reference_kind"].values[0, 0] == "AMP threshold (zero-mean i.i.d. reference)"


def test_references_have_the_scale_of_the_matrix():
    ds = run(spec(1, ["swamp"], matrix="low-rank", eta=[0.5, 2], alpha=0.8, rho=0.1, delta=1e-4))
    expected = [theory.fixed_point(GaussBernoulli(0.1), AWGN(1e-4 / eta), 0.8) for eta in (0.5, 2)]
    assert ampsweep.predict(ds, "amp_mse")["amp_mse"].values == pytest.approx(expected)
    lines = ampsweep.figure(ds, "error").axes[0].lines
    (drawn,) = (line for line in lines if line.get_label() == "state evolution (reference)")
    assert drawn.get_ydata() == pytest.approx(expected, rel=1e-3)
