from pathlib import Path

import numpy as np
import pytest

import ampsweep
from ampsolvers import Status
from helpers import run, spec

LABEL = '_a "$\\bad{$" =1'


@pytest.fixture(scope="module")
def ds(tmp_path_factory):
    solvers = [
        {"method": "amp", "max_iter": 60},
        {"name": LABEL, "method": "damped-amp", "theta": [0.5, 1], "max_iter": 60},
    ]
    grid = {"n": [40, 80, 160], "alpha": {"from": 0.15, "to": 0.9, "steps": 8}, "gamma": [0, 5]}
    store = tmp_path_factory.mktemp("ds") / "a.zarr"
    run(spec(6, solvers, {"traces": 20}, **grid), store)
    timed = grid | {"n": 160, "gamma": 0, "rho": 0.1}
    return run(spec(6, solvers, {"traces": 20, "timing": True}, **timed), store)


def test_the_phase_figure_shows_the_data_and_the_theory(ds):
    part = ds.sel(n=160, theta=1)
    figure = ampsweep.figure(part)
    panel, chosen = figure.axes[0], part.sel(solver="amp", gamma=0)
    assert panel.get_title() == "γ = 0, amp"
    np.testing.assert_array_equal(
        panel.collections[0].get_array(), ampsweep.success(chosen).mean("trial")
    )
    np.testing.assert_allclose(
        panel.containers[0][0].get_ydata().astype(float), ampsweep.boundary(chosen)["critical"]
    )
    line = next(line for line in panel.lines if line.get_label() == "AMP threshold")
    assert line.get_ydata()[[0, -1]] == pytest.approx([0.20756, 0.48021], abs=1e-4)
    assert "zero-mean i.i.d. reference" in figure.get_suptitle()


@pytest.mark.parametrize(
    ("options", "free", "note"),
    [
        ({"kind": "boundary"}, ["rho"], "95%"),
        ({"kind": "regions"}, ["rho"], "95%"),
        ({"kind": "success"}, [], "95%"),
        ({"kind": "error", "average": "db"}, [], "each trial's dB"),
        ({"kind": "error", "best_over": "theta"}, ["theta"], "against the true signal"),
        ({"kind": "time"}, [], "Successful"),
        ({"kind": "traces", "variable": "support_error"}, [], "Median"),
        ({"kind": "stability"}, ["gamma"], "95%"),
        ({"kind": "scaling"}, ["n"], "exponent"),
    ],
)
def test_every_kind_saves_with_the_label_as_text(ds, options, free, note):
    where = {
        k: v for k, v in {"n": 160, "theta": 1, "gamma": 0, "rho": 0.1}.items() if k not in free
    }
    ampsweep.plot(ds, "out", [options], formats=["svg"], where=where)
    picture = Path("out", options["kind"] + ".svg").read_text()
    assert LABEL in picture.replace("\\$", "$")
    assert note in ampsweep.figure(ds, **options, where=where).get_suptitle()


def test_an_empty_store_and_a_bad_request(ds):
    empty = ds.sel(n=40, theta=1).pipe(lambda part: part.assign(status=0 * part["status"]))
    assert "Grey: not run" in ampsweep.figure(empty).get_suptitle()
    with pytest.raises(ampsweep.InputError, match="gamma has no value 7"):
        ampsweep.figure(ds, where={"gamma": 7})
    with pytest.raises(ampsweep.InputError, match="192 panels"):
        ampsweep.figure(ds, "traces")


def legend_of(figure):
    return [text.get_text() for text in figure.legends[0].texts]


@pytest.fixture(scope="module")
def unstable(tmp_path_factory):
    """AMP diverges at γ = 20, and at γ = 0 stops long before damped AMP."""
    solvers = ["amp", {"method": "damped-amp", "theta": 0.2}, "swamp"]
    study = spec(3, solvers, {"traces": 200}, n=200, alpha=0.7, rho=0.1, gamma=[0, 20])
    return run(study, tmp_path_factory.mktemp("unstable") / "a.zarr")


def test_diverged_runs_are_marked_and_are_no_ordinary_points(unstable):
    ds = unstable.copy(deep=True)
    assert (ds["status"].sel(solver="amp", gamma=20) == Status.DIVERGED.code).all()
    ds["status"].loc["swamp", 20, 0] = Status.DIVERGED.code
    lines = {line.get_label(): line for line in ampsweep.figure(ds, "error").axes[0].lines}
    assert np.isfinite(lines["amp"].get_ydata()).tolist() == [True, False]
    assert lines["amp: diverged"].get_xdata().tolist() == [20]
    assert lines["swamp"].get_markevery() == [True, False]
    assert lines["swamp: some diverged"].get_xdata().tolist() == [20]


def test_a_trace_ends_where_it_stopped(unstable):
    figure = ampsweep.figure(unstable, "traces")
    for ax, gamma in zip(figure.axes, (0, 20), strict=True):
        drawn = next(line for line in ax.lines if line.get_label() == "amp").get_ydata()
        stops = unstable["mse_trace"].sel(solver="amp", gamma=gamma).count("iteration")
        assert np.isfinite(drawn).sum() == stops.median() < drawn.size
    assert "amp: diverged" in legend_of(figure)


def test_a_legend_lists_only_what_is_inside_the_frame(unstable, ds):
    lost = unstable.assign(status=unstable["status"].where(unstable["solver"] != "amp", 0))
    assert "amp" not in legend_of(ampsweep.figure(lost, "error"))
    part = ds.sel(n=160, theta=1, gamma=0, solver="amp")
    below = "information-theoretic threshold (reference)"
    assert below in legend_of(ampsweep.figure(part, "phase"))
    assert below not in legend_of(ampsweep.figure(part.sel(alpha=slice(0.45, 1)), "phase"))
