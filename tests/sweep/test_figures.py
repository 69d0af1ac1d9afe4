from pathlib import Path

import numpy as np
import pytest

import ampsweep
from helpers import run, spec

LABEL = '_a "$\\bad{$" =1'


@pytest.fixture(scope="module")
def ds(tmp_path_factory):
    solvers = [
        {"method": "amp", "max_iter": 60},
        {"name": LABEL, "method": "damped-amp", "theta": [0.5, 1], "max_iter": 60},
    ]
    grid = {"n": [40, 80, 160], "alpha": {"from": 0.15, "to": 0.9, "steps": 8}, "gamma": [0, 5]}
    return run(spec(6, solvers, {"traces": 20}, **grid), tmp_path_factory.mktemp("ds") / "a.zarr")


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
