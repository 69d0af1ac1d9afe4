"""Extending, merging and repairing stores, on disk and on S3."""

import json
import shutil
import socket
import subprocess
import sys
import zipfile
from pathlib import Path

import fsspec
import numpy as np
import pytest
import xarray as xr
import zarr

import ampsweep
from ampsweep import InputError
from ampsweep.execution import clusters
from ampsweep.execution.running import Sweep
from ampsweep.spec import study as study_module
from ampsweep.store import access, zarr_format
from ampsweep.store.lease import Lease
from ampsweep.store.location import Location
from helpers import ROOT, cells_solved, run, same_values, spec, wait_for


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


def test_other_numerics_and_later_formats_are_refused(monkeypatch):
    run(spec())
    monkeypatch.setattr(study_module, "NUMERICS", 0)
    study_module.numerics.cache_clear()
    with pytest.raises(InputError, match="numerics 0-"):
        run(spec(4))
    study_module.numerics.cache_clear()
    monkeypatch.setattr(zarr_format, "FORMAT", 0)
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


@pytest.mark.parametrize("variable", ["mse", "status", "errors/message"])
@pytest.mark.parametrize("keep", [0, 20, None])
def test_a_damaged_chunk_is_run_again(variable, keep):
    before = run(spec())
    chunk = Path("study.zarr", variable, "c/0/0/0/0")
    if keep is None:
        chunk.unlink(missing_ok=True)
    else:
        chunk.parent.mkdir(parents=True, exist_ok=True)
        chunk.write_bytes(Path("study.zarr/nmse/c/0/0/0/0").read_bytes()[:keep])
    run(spec())
    same_values(xr.open_zarr("study.zarr").load(), before)


@pytest.mark.parametrize("moment", ["building", "built", "old moved", "new moved"])
def test_a_crash_during_a_swap_loses_nothing(moment):
    run(spec(2))
    location = Location.of("study.zarr")
    new, old = Path(location.beside("new")), Path(location.beside("old"))
    zarr_format.create(new, access.preview("study.zarr", Sweep(spec()).study))
    if moment == "building":
        root = json.loads((new / "zarr.json").read_text())
        (new / "zarr.json").write_text(json.dumps(root | {"consolidated_metadata": None}))
    if moment.endswith("moved"):
        Path("study.zarr").rename(old)
    if moment == "new moved":
        new.rename("study.zarr")
    assert cells_solved(spec()) == 12
    assert [path.name for path in Path().iterdir()] == ["study.zarr"]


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


@pytest.fixture
def bucket(monkeypatch):
    with socket.socket() as spare:
        spare.bind(("127.0.0.1", 0))
        port = spare.getsockname()[1]
    for key, value in {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "no_proxy": "127.0.0.1",
    }.items():
        monkeypatch.setenv(key, value)

    def is_up():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    arguments = sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)
    with subprocess.Popen(
        arguments, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as server:
        try:
            wait_for(is_up)
            fsspec.filesystem("s3").mkdir("sweeps")
            yield "s3://sweeps"
        finally:
            server.kill()


def test_a_store_on_s3_is_created_extended_and_leased(bucket):
    store = f"{bucket}/my study.zarr"
    assert cells_solved(spec(2), store) == 24
    assert cells_solved(spec(3), store) == 12
    same_values(xr.open_zarr(store).load(), run(spec()))
    with Lease(Location.of(store)), pytest.raises(InputError, match="in use"):
        run(spec(4), store)
    assert fsspec.filesystem("s3").ls("sweeps", refresh=True) == ["sweeps/my study.zarr"]
