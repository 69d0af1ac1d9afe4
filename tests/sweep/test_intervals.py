"""Boundaries and their intervals, on data whose truth is known."""

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import ndtr, ndtri

import ampsweep
from ampsolvers import Status
from ampsweep.execution import searching
from ampsweep.execution.running import Sweep
from ampsweep.store.results import Results
from helpers import run, spec

ALPHA = np.linspace(0.1, 0.9, 33)


def dataset(won, **coords):
    return xr.Dataset({"nmse": ((*coords, "trial"), 1.0 - won)}, coords)


def simulate(centres, trials, correlation, seed=0, spread=0.04, ceiling=1.0):
    rng, shape = np.random.default_rng(seed), (len(centres), ALPHA.size, trials)
    luck = correlation**0.5 * rng.normal(size=(shape[0], 1, trials))
    luck = luck + (1 - correlation) ** 0.5 * rng.normal(size=shape)
    rate = ceiling * ndtr((ALPHA - centres[:, None]) / spread + ndtri(0.5 / ceiling))
    return dataset(ndtr(luck) < rate[..., None], line=range(len(centres)), alpha=ALPHA)


def coverage(edge, truth):
    return float(((edge["lower"] <= truth) & (truth <= edge["upper"])).mean())


@pytest.mark.parametrize("trials", [10, 20, 100])
@pytest.mark.parametrize("correlation", [0, 0.5, 1])
@pytest.mark.parametrize("ceiling", [1, 0.85])
def test_the_interval_covers_the_truth(trials, correlation, ceiling):
    centres = np.linspace(0.4, 0.6, 1000)
    edge = ampsweep.boundary(simulate(centres, trials, correlation, ceiling=ceiling), "alpha")
    assert 0.9 <= coverage(edge, centres) <= 0.98
    assert edge["width"].median() == pytest.approx(1.35 * 0.04, rel=0.15)


def line(rates, trials=20, x=None):
    won = np.arange(trials) < trials * np.array(rates)[:, None]
    ds = dataset(won, alpha=np.arange(len(rates)) if x is None else x)
    return {key: it.item() for key, it in ampsweep.boundary(ds, "alpha").items()}


@pytest.mark.parametrize(
    ("rates", "reason"),
    [
        ([0, 0, 0], "outside the grid: mostly fails"),
        ([0, 0.1, 0.4], "outside the grid: mostly fails"),
        ([0.7, 1, 1], "outside the grid: mostly succeeds"),
        ([0, 1, 1, 0, 0], "crosses 50% twice"),
    ],
)
def test_no_number_without_a_single_crossing(rates, reason):
    found = line(rates)
    assert found["reason"] == reason
    assert np.isnan([found["critical"], found["lower"], found["upper"]]).all()


def test_all_or_nothing_gives_the_bracket():
    for rates in ([0, 0, 1, 1], [1, 1, 0, 0]):
        assert [line(rates)[key] for key in ("lower", "critical", "upper")] == [1, 1.5, 2]
    assert line([1, 1, 0, 0], x=[1e-8, 1e-6, 1e-4, 1e-2])["critical"] == pytest.approx(1e-5)


@given(st.lists(st.floats(0, 1), min_size=2, max_size=9), st.integers(1, 30))
def test_any_rates_give_an_ordered_interval_inside_the_grid_or_a_reason(rates, trials):
    found, mirrored = line(rates, trials), line(rates[::-1], trials)
    if np.isnan(found["critical"]):
        assert found["reason"]
    else:
        assert found["lower"] <= found["critical"] <= found["upper"]
        assert 0 <= found["critical"] <= len(rates) - 1
    if rates == sorted(rates) and found["reason"] == mirrored["reason"] == "":
        assert mirrored["critical"] == pytest.approx(len(rates) - 1 - found["critical"], abs=0.05)


def test_a_paired_comparison_covers_the_truth_and_beats_two_intervals():
    centres = np.linspace(0.4, 0.6, 600)
    pair = [simulate(centres + shift, 40, 0.7) for shift in (0.01, 0)]
    ds = xr.concat(pair, xr.DataArray(["a", "b"], dims="solver"))
    found, single = ampsweep.compare(ds, "a", "b", "alpha"), ampsweep.boundary(pair[0], "alpha")
    assert 0.9 <= coverage(found, 0.01) <= 0.98
    assert (found["upper"] - found["lower"]).mean() < 0.5 * (
        single["upper"] - single["lower"]
    ).mean()


def test_extrapolation_covers_the_limit_and_the_exponent():
    sizes = [100, 200, 400, 800, 1600]
    parts = [simulate(np.full(200, 0.4 + n**-0.5), 100, 0.3, n, 0.9 * n**-0.5) for n in sizes]
    limit = ampsweep.extrapolate(xr.concat(parts, xr.DataArray(sizes, dims="n")), "alpha")
    assert 0.9 <= coverage(limit, 0.4) <= 0.995
    assert limit["width_exponent"].mean() == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize("falling", [False, True])
def test_a_search_reaches_its_precision_with_honest_intervals(falling):
    top, rho = {"search": {"precision": 0.004}}, np.linspace(0.3, 0.7, 200).tolist()
    study = Sweep(
        spec(300, ["amp"], top, alpha={"from": 0.2, "to": 0.8, "steps": 61}, rho=rho)
    ).study
    results, rng = Results.empty(study, {}), np.random.default_rng(0)
    luck = 0.02 * (0.6 * rng.normal(size=(200, 300)) + 0.8 * rng.normal(size=study.shape))
    fails = np.subtract.outer(study.axes["alpha"], rho)[..., None] < luck
    results.arrays["nmse"][:] = fails ^ falling
    for asked in searching.rounds(results, np.ones(study.shape, bool), "alpha", 0.004):
        results.status[asked] = Status.CONVERGED.code
    edge = ampsweep.boundary(results.to_dataset(), "alpha").squeeze()
    assert 0.9 <= coverage(edge, edge["rho"]) <= 0.98
    assert (edge["upper"] - edge["lower"] <= 0.008).mean() > 0.97
    assert edge["cells"].mean() < 400


def test_a_step_with_a_ceiling_and_few_trials_gets_a_bracket():
    found = line(np.array([0, 1, 6, 6, 5, 5, 5, 5]) / 6 - 0.01, trials=6)
    assert 0 <= found["lower"] < found["critical"] < found["upper"] <= 3


def test_a_search_that_runs_out_of_trials_says_so():
    top, alpha = {"search": {"precision": 0.002}}, {"from": 0.1, "to": 0.9}
    for trials, reason in ((8, "too few trials for a search"), (60, "short of its precision")):
        ds = run(spec(trials, ["swamp"], top, n=50, alpha=alpha, rho=0.2))
        assert ampsweep.boundary(ds)["reason"].item().startswith(reason)
