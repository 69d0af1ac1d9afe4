"""Extending, merging and repairing stores, on disk and on S3."""

import os
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
import zarr

import ampsweep
from ampsweep import InputError
from ampsweep.execution import clusters
from helpers import ROOT, cells_solved, command, run, same_values, spec


def test_extending_runs_only_the_new_cells():
    assert cells_solved(spec(2, ["swamp"], alpha=[0.2, 0.8], rho=0.1)) == 4
    Path("study.zarr/notes.txt").write_text("mine")
    assert cells_solved(spec(3, ["swamp"], alpha=[0.2, 0.8], rho=0.1)) == 2
    assert cells_solved(spec(3, ["swamp"])) == 18 - 6
    assert cells_solved(spec()) == 18
    assert Path("study.zarr/notes.txt").read_text() == "mine"
    same_values(ampsweep.open_store("study.zarr"), run(spec(), "fresh.zarr"))


def test_a_solver_option_can_become_an_axis():
    run(spec(solvers=["amp", {"method": "damped-amp", "theta": 0.5}]))
    wider = spec(solvers=["amp", {"method": "damped-amp", "theta": [0.5, 0.2]}])
    assert cells_solved(wider) == 18
    same_values(ampsweep.open_store("study.zarr"), run(wider, "fresh.zarr"))


def test_a_finished_sweep_starts_no_cluster(monkeypatch):
    before = run(spec())
    monkeypatch.delattr(clusters, "start")
    xr.testing.assert_equal(run(spec()), before)
    xr.testing.assert_equal(run(spec(1, ["amp"], alpha=[0.5])), before)


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        (spec(top={"seed": 1}), "seed: 0 in the store, 1 now"),
        (spec(solvers=[{"method": "amp", "tol": 1e-3}]), r"amp\.tol: 1e-06 in the store"),
        (spec(prior="bernoulli"), r"problem\.prior"),
        (spec(delta=0.1), r"problem\.delta"),
    ],
)
def test_a_contradiction_is_refused(changed, message):
    before = run(spec())
    with pytest.raises(InputError, match=message):
        run(changed)
    xr.testing.assert_identical(ampsweep.open_store("study.zarr"), before)


def test_a_later_format_is_refused():
    run(spec())
    zarr.open_group("study.zarr", use_consolidated=False).attrs["ampsweep_format"] = 99
    with pytest.raises(InputError, match="upgrade ampsweep"):
        ampsweep.open_store("study.zarr")


def test_a_store_of_format_1_opens_whole():
    zipfile.ZipFile(ROOT / "tests/sweep/format-1.zarr.zip").extractall("old.zarr")
    ds = ampsweep.open_store("old.zarr")
    xr.testing.assert_equal(ds, xr.open_zarr("old.zarr"))
    assert dict(ds["mse_trace"].sizes) == {
        "solver": 2,
        "alpha": 3,
        "rho": 2,
        "trial": 3,
        "iteration": 5,
    }
    assert ds["mse"].count() == 36
    edge = ampsweep.boundary(ds)
    assert edge["critical"].notnull().all()
    assert edge["theory"].values == pytest.approx(np.array([[0.20756, 0.48021]] * 2), abs=1e-4)
    assert (edge["success_level"] == 1e-4).all()
    # It has no fingerprints, so nothing says which store a joined or renamed cell is from.
    for changed in (xr.concat([ds, ds], "copy", data_vars="all"), ds.rename(rho="density")):
        edge = ampsweep.boundary(changed)
        assert edge["theory"].isnull().all()
        assert "fingerprint" in edge["theory_note"].values.flat[0]
    merged = ampsweep.merge(["old.zarr"], "new.zarr")
    assert merged.attrs["ampsweep_format"] == 2
    xr.testing.assert_equal(merged[list(ds)], ds)


def test_a_path_that_holds_something_else_is_left_alone():
    Path("file").write_text("x")
    zarr.create_group("theirs.zarr")
    for path in ("file", "theirs.zarr", "."):
        with pytest.raises(InputError, match="not an ampsweep store"):
            run(spec(), path)
    assert sorted(path.name for path in Path().rglob("*")) == ["file", "theirs.zarr", "zarr.json"]


@pytest.mark.parametrize(
    "file",
    [
        "mse/c/0/0/0/0",
        "status/c/0/0/0/0",
        "mse_trace/c/0/0/0/0/0",
        "success_level/c/0/0/0/0",
        "alpha/c/0",
        "n/c",
        "nmse/zarr.json",
        "zarr.json",
    ],
)
@pytest.mark.parametrize("keep", [0, 9, None])
def test_a_damaged_or_deleted_file_is_made_again(file, keep, traced):
    shutil.copytree(traced, "study.zarr")
    path = Path("study.zarr", file)
    path.unlink() if keep is None else path.write_bytes(path.read_bytes()[:keep])
    solved = cells_solved(spec(top={"traces": 4}))
    assert solved == (36 if file.startswith(("mse", "status")) else 0)
    same_values(xr.open_zarr("study.zarr").load(), xr.open_zarr(traced).load())


@pytest.fixture(scope="module")
def traced(tmp_path_factory):
    store = tmp_path_factory.mktemp("traced") / "study.zarr"
    run(spec(top={"traces": 4}), store)
    return store


def test_status_does_not_read_the_traces(traced):
    shutil.copytree(traced, "study.zarr")
    chunk = Path("study.zarr/mse_trace/c/0/0/0/0/0")
    chunk.unlink()
    os.mkfifo(chunk)  # reading it would never end
    assert "36 of 36 cells done" in command("status", "study.zarr").stdout


@pytest.mark.parametrize("count", [3, 4])
def test_shards_merge_into_the_whole(count):
    parts = [run(spec(), f"{at}.zarr", shard=(at, count)) for at in range(1, count + 1)]
    assert sum(part["mse"].count() for part in parts) == 36
    merged = ampsweep.merge(sorted(Path().glob("?.zarr")), "merged.zarr")
    same_values(merged, run(spec()))


def test_merge_joins_grids_and_refuses_contradictions():
    run(spec(alpha=0.5), "a.zarr")
    run(spec(alpha=[0.2, 0.8]), "b.zarr")
    same_values(ampsweep.merge(["a.zarr", "b.zarr"], "ab.zarr"), run(spec()))
    run(spec(top={"seed": 5}), "seed.zarr")
    shutil.copytree("study.zarr", "edited.zarr")
    zarr.open_array("edited.zarr/nmse")[...] = 0.5
    for other, message in (("seed.zarr", "seed"), ("edited.zarr", "different results")):
        with pytest.raises(InputError, match=message):
            ampsweep.merge(["study.zarr", other], "refused.zarr")
    assert not Path("refused.zarr").exists()
