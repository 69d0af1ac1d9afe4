"""Boundaries and their intervals, on data whose truth is known."""

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq
from scipy.special import ndtr, ndtri

import ampsweep
from ampsolvers import Status
from ampsweep.analysis import boundaries
from ampsweep.execution import searching
from ampsweep.spec.resolving import resolve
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


#: Success rates that rise over a few units of z, and approach 100% slowly or never.
LOPSIDED = {
    "gumbel": lambda z: np.exp(-np.exp(-np.maximum(z, -30))),
    "capped": lambda z: 0.8 * ndtr(z),
    "creeping": lambda z: ndtr(z) * (0.75 + 0.25 * ndtr(z / 3 - 1)),
}


def lopsided(shape, z):
    """The rate at `z` units past the 50% point. The width is about 1.5 units."""
    return LOPSIDED[shape](z + brentq(lambda at: LOPSIDED[shape](at) - 0.5, -3, 3))


def draw(shape, *, step, trials, lines, correlation=0.0):
    """Outcomes along z, and each line's true 50% point."""
    rng, z = np.random.default_rng(1), np.arange(-4, 7, step, dtype=float)
    truth = rng.uniform(-1, 1, lines)
    luck = correlation**0.5 * rng.normal(size=(lines, 1, trials))
    luck = luck + (1 - correlation) ** 0.5 * rng.normal(size=(lines, z.size, trials))
    won = luck < ndtri(lopsided(shape, z - truth[:, None]))[..., None]
    return dataset(won, line=range(lines), z=z), truth


@pytest.mark.parametrize("shape", LOPSIDED)
@pytest.mark.parametrize("step", [0.4, 1.2])
@pytest.mark.parametrize(("trials", "lines", "most"), [(20, 1500, 0.98), (400, 500, 0.99)])
def test_the_interval_covers_the_truth_on_a_lopsided_curve(shape, step, trials, lines, most):
    ds, truth = draw(shape, step=step, trials=trials, lines=lines)
    assert 0.92 <= coverage(ampsweep.boundary(ds, "z"), truth) <= most


@pytest.mark.parametrize("shape", LOPSIDED)
def test_a_coarse_grid_allows_for_the_curve_between_its_points(shape):
    ds, truth = draw(shape, step=2.5, trials=400, lines=500)
    assert coverage(ampsweep.boundary(ds, "z"), truth) >= 0.92


@pytest.mark.parametrize("shape", LOPSIDED)
def test_the_estimate_approaches_the_true_50_percent_point(shape):
    z, errors = np.arange(-4.13, 7, 0.4), []
    for trials in (1_000, 100_000):
        won = np.arange(trials) + 0.5 < trials * lopsided(shape, z)[:, None]  # rates without noise
        errors.append(abs(ampsweep.boundary(dataset(won, z=z), "z")["critical"].item()))
    assert errors[0] < 0.01
    assert errors[1] < 0.002


@pytest.mark.parametrize("trials", [1, 2, 3, 4, 5])
@pytest.mark.parametrize("correlation", [0, 1])
def test_a_few_trials_claim_no_more_than_they_know(trials, correlation):
    ds, truth = draw("gumbel", step=0.3, trials=trials, lines=600, correlation=correlation)
    edge = ampsweep.boundary(ds, "z").assign(truth=("line", truth)).dropna("line", subset=["lower"])
    assert edge.sizes["line"] > 550
    assert coverage(edge, edge["truth"]) >= 0.92
    if trials <= 2:
        assert (edge["reason"] == "too few trials for a fit").all()
    else:
        assert (edge["upper"] - edge["lower"]).median() < 6


def test_a_falling_curve_on_a_geometric_axis():
    ds, truth = draw("gumbel", step=0.8, trials=20, lines=1500, correlation=0.8)
    ds = ds.assign_coords(z=1e-4 * np.exp(-ds["z"])).rename(z="delta")
    assert 0.92 <= coverage(ampsweep.boundary(ds, "delta"), 1e-4 * np.exp(-truth)) <= 0.98


def test_a_line_does_not_depend_on_the_others():
    ds, _ = draw("capped", step=0.8, trials=10, lines=20)
    ds = ds.where(np.random.default_rng(0).random((20, ds.sizes["z"], 1)) < 0.7)
    together = ampsweep.boundary(ds, "z")
    for index in range(20):
        xr.testing.assert_allclose(
            ampsweep.boundary(ds.isel(line=index), "z")[["critical", "upper"]],
            together.isel(line=index)[["critical", "upper"]],
        )


def test_alpha_counts_as_the_whole_number_of_rows_that_it_gives():
    alpha = np.arange(0.304, 0.55, 0.02)  # each rounds down by 0.004
    rate = ndtr((np.round(100 * alpha) / 100 - 0.41) / 0.04)
    ds = dataset(np.arange(2000) + 0.5 < 2000 * rate[:, None], alpha=alpha)
    edge = ampsweep.boundary(ds.assign_coords(n=100, prior="gauss-bernoulli"))
    assert edge["critical"] == pytest.approx(0.41, abs=2e-4)


def test_real_runs_of_amp_agree_with_their_own_long_run_rates():
    rows = np.arange(33, 55, 3)
    ds = run(spec(250, ["amp"], {"seed": 31}, alpha=(rows / 100).tolist(), rho=0.2))
    won = ampsweep.success(ds).squeeze().values
    truth = np.interp(0.5, won.mean(axis=1), rows / 100)
    for trials, most in ((1, 1), (2, 1), (20, 0.98)):
        picks = np.random.default_rng(0).integers(250, size=(1000, trials))
        edge = ampsweep.boundary(
            dataset(won[:, picks], alpha=rows / 100, line=range(1000)), "alpha"
        )
        assert 0.92 <= coverage(edge.dropna("line", subset=["critical"]), truth) <= most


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


def test_many_trials_with_a_long_slow_tail():
    """Rates of AMP at N = 100. The shape terms must not run off before the ceiling is found."""
    rates = [
        0,
        0,
        0,
        0.0088,
        0.0935,
        0.2918,
        0.5208,
        0.7127,
        0.8237,
        0.8792,
        0.9113,
        0.9373,
        0.9475,
    ]
    alpha = np.linspace(0.24, 0.6, 13)
    found = line(rates, trials=4000, x=alpha)
    assert found["critical"] == pytest.approx(np.interp(0.5, rates, alpha), abs=8e-4)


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


def test_solvers_that_agree_so_far_still_get_an_interval():
    ds = simulate(np.array([0.5]), 20, 0)
    found = ampsweep.compare(xr.concat([ds, ds], xr.DataArray(["a", "b"], dims="solver")), "a", "b")
    assert found["lower"] < -0.001 < 0.001 < found["upper"]


def test_a_comparison_of_unlike_curves_covers_the_truth():
    pair = [draw(shape, step=0.8, trials=20, lines=1500)[0] for shape in ("capped", "gumbel")]
    ds = xr.concat(pair, xr.DataArray(["a", "b"], dims="solver"))
    assert 0.92 <= coverage(ampsweep.compare(ds, "a", "b", "z"), 0) <= 0.98


def test_extrapolation_carries_what_the_largest_size_says_of_the_limit(monkeypatch):
    sizes = xr.DataArray([100, 200, 400], dims="n")
    ds = xr.concat([simulate(np.array([0.5]), 20, 0, seed) for seed in range(3)], sizes)
    names = "theory", "theory_kind", "theory_note", "reference", "reference_kind", "success_level"
    edge = ampsweep.boundary(ds, "alpha").assign(dict.fromkeys(names, sizes))
    monkeypatch.setattr(boundaries, "boundary", lambda *_, **__: edge)
    limit = ampsweep.extrapolate(ds, "alpha")
    assert [limit[name].item() for name in names] == [400] * len(names)


def test_extrapolation_covers_the_limit_and_the_exponent():
    sizes = [100, 200, 400, 800, 1600]
    parts = [simulate(np.full(200, 0.4 + n**-0.5), 100, 0.3, n, 0.9 * n**-0.5) for n in sizes]
    limit = ampsweep.extrapolate(xr.concat(parts, xr.DataArray(sizes, dims="n")), "alpha")
    assert 0.9 <= coverage(limit, 0.4) <= 0.995
    assert limit["width_exponent"].mean() == pytest.approx(0.5, abs=0.02)


def replay(fails, *, trials, precision, lines, steps=61):
    """A search along α, whose true boundary is ρ. `fails` gets α − ρ and the cells' shape."""
    top, rho = {"search": {"precision": precision}}, np.linspace(0.3, 0.7, lines).tolist()
    alpha = {"from": 0.2, "to": 0.8, "steps": steps}
    study, _ = resolve(spec(trials, ["amp"], top, alpha=alpha, rho=rho))
    results = Results.empty(study, {})
    past = np.subtract.outer(study.axes["alpha"], rho)[..., None]
    results.arrays["nmse"][:] = fails(past, study.shape)
    for asked in searching.rounds(results, np.ones(study.shape, bool), "alpha", precision):
        results.status[asked] = Status.CONVERGED.code
    return results.to_dataset()


def lopsided_failures(shape):
    def fails(past, cells):
        return np.random.default_rng(0).random(cells) > lopsided(shape, past / 0.025)

    return fails


@pytest.mark.parametrize("falling", [False, True])
def test_a_search_reaches_its_precision_with_honest_intervals(falling):
    def fails(past, cells):
        rng = np.random.default_rng(0)
        luck = 0.02 * (0.6 * rng.normal(size=cells[-2:]) + 0.8 * rng.normal(size=cells))
        return (past < luck) ^ falling

    edge = ampsweep.boundary(replay(fails, trials=300, precision=0.004, lines=200)).squeeze()
    assert 0.9 <= coverage(edge, edge["rho"]) <= 0.98
    assert (edge["upper"] - edge["lower"] <= 0.008).mean() > 0.97
    assert edge["cells"].mean() < 400


@pytest.mark.parametrize(
    ("trials", "lines", "most"), [(1, 200, 1), (2, 200, 1), (20, 800, 0.98), (400, 150, 1)]
)
def test_a_search_covers_the_truth_on_a_lopsided_curve(trials, lines, most):
    ds = replay(lopsided_failures("gumbel"), trials=trials, precision=0.003, lines=lines)
    edge = ampsweep.boundary(ds, "alpha").squeeze().dropna("rho", subset=["critical"])
    assert edge.sizes["rho"] > 0.9 * lines
    assert 0.92 <= coverage(edge, edge["rho"]) <= most


def test_a_search_along_a_geometric_axis():
    top, delta = {"search": {"along": "delta", "precision": 2e-6}}, np.geomspace(1e-8, 1e-2, 61)
    study, _ = resolve(
        spec(200, ["amp"], top, alpha=0.5, rho=0.2, delta=delta.tolist(), gamma=list(range(300)))
    )
    results = Results.empty(study, {})
    assert study.dims[1:] == ("delta", "gamma", "trial")
    rate = lopsided("gumbel", 2 * np.log(2e-5 / delta))[:, None, None]
    results.arrays["nmse"][:] = np.random.default_rng(0).random(study.shape) > rate
    for asked in searching.rounds(results, np.ones(study.shape, bool), "delta", 2e-6):
        results.status[asked] = Status.CONVERGED.code
    edge = ampsweep.boundary(results.to_dataset(), "delta")
    assert 0.92 <= coverage(edge, 2e-5) <= 0.99
    assert (edge["reason"] == "").mean() > 0.95


def test_a_tighter_search_asks_for_every_cell_of_a_looser_one():
    loose, tight = (
        replay(lopsided_failures("capped"), trials=300, precision=precision, lines=20)["status"] > 0
        for precision in (0.008, 0.005)
    )
    assert (loose <= tight).all()
    assert loose.sum() < tight.sum()


def test_a_search_solves_no_instance_twice():
    ds = replay(lopsided_failures("gumbel"), trials=40, precision=0.003, lines=5, steps=241)
    rows = 100 * ds["alpha"][(ds["status"] > 0).any(["solver", "rho", "trial"])].values
    assert rows == pytest.approx(np.round(rows))


def test_a_search_stops_at_a_step_that_is_sharper_than_its_axis():
    edge = ampsweep.boundary(replay(lambda past, _: past < 0, trials=300, precision=1e-3, lines=8))
    assert (edge["reason"] == "sharper than the grid").all()
    assert (edge["upper"] - edge["lower"]).values == pytest.approx(0.01)
    assert edge["cells"].max() < 300


def test_a_step_with_a_ceiling_and_few_trials_gets_a_bracket():
    found = line(np.array([0, 1, 6, 6, 5, 5, 5, 5]) / 6 - 0.01, trials=6)
    assert 0 <= found["lower"] < found["critical"] < found["upper"] <= 3


def test_a_search_that_runs_out_of_trials_says_so():
    top, alpha = {"search": {"precision": 0.002}}, {"from": 0.1, "to": 0.9}
    for trials, reason in ((8, "too few trials for a search"), (60, "short of its precision")):
        ds = run(spec(trials, ["swamp"], top, n=50, alpha=alpha, rho=0.2))
        assert ampsweep.boundary(ds)["reason"].item().startswith(reason)
