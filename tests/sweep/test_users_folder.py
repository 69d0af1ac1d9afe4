"""The store's folder is the user's: what they put there survives every command."""

import os
import shutil
import stat
import subprocess
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
import zarr

import ampsweep
from ampsweep import InputError
from helpers import AMPSWEEP, SPEC, cells_solved, command, run, same_values, spec, write

pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata", "ignore:Object at")


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_files_groups_and_the_folder_itself_survive():
    run(spec(1))
    run(spec(1, ["amp"]), "study.zarr/pilot.zarr")
    assert command("boundary", "study.zarr", "-o", "study.zarr/table.zarr").returncode == 0
    Path("study.zarr/odd").mkdir()
    for name in ("draft.partial", "odd/zarr.json", "mse/notes.txt", "errors/log.txt"):
        Path("study.zarr", name).write_text("{mine")
    theirs = {
        path: data
        for path, data in contents("study.zarr").items()
        if path.parts[1].endswith(".zarr") or data == b"{mine"
    }
    Path("study.zarr").chmod(0o2770)
    before = Path("study.zarr").stat()
    run(spec(2), "other.zarr")
    for change in (
        lambda: run(spec(2, alpha=[0.3, 0.5])),
        lambda: run(spec(2), redo="amp"),
        lambda: ampsweep.merge(["other.zarr"], "study.zarr"),
        lambda: ampsweep.drop("study.zarr", "swamp"),
    ):
        change()
        assert theirs.items() <= contents("study.zarr").items()
        after = Path("study.zarr").stat()
        assert (after.st_ino, after.st_mode) == (before.st_ino, before.st_mode)
        assert "critical" in xr.open_zarr("study.zarr", group="table.zarr")
    assert sorted(path.name for path in Path().iterdir()) == ["other.zarr", "study.zarr"]


def test_added_variables_and_attributes_survive_and_follow_the_grid():
    ds = run(spec(2, alpha=[0.5, 0.8], rho=0.1))
    mine = xr.Dataset(
        {
            "db": 10 * np.log10(ds["mse"]),
            "won": ds["nmse"] < 1e-4,
            "steps": ds["iterations"].astype("int16"),
            "note": ("alpha", np.array(["mid", "high"], object)),
            "when": ("trial", np.array(["2020-01-01", "2020-01-02"], "M8[ns]")),
            "elsewhere": ("x", [1.0, 2.0, 3.0]),
        },
        attrs={"author": "me"},
    )
    mine.to_zarr("study.zarr", mode="a")
    zarr.open_array("study.zarr/mse").attrs["units"] = "V²"
    assert "spec" not in xr.open_zarr("study.zarr").attrs
    assert ampsweep.boundary(ampsweep.open_store("study.zarr"))["theory"].notnull().all()

    returned = run(spec(3))
    for after in (returned, ampsweep.open_store("study.zarr"), xr.open_zarr("study.zarr").load()):
        assert (after.attrs["author"], "spec" in after.attrs) == ("me", True)
        old = after.sel(alpha=[0.5, 0.8], rho=0.1, trial=[0, 1])
        for name in mine:
            np.testing.assert_array_equal(old[name], mine[name])
        for name in ("db", "won", "steps"):
            assert (after[name].dims, after[name].count()) == (after["mse"].dims, 8)
        assert after["when"].isnull().values.tolist() == [False, False, True]
        assert after["note"].values.tolist() == ["", "mid", "high"]
    assert after["mse"].attrs["units"] == "V²"
    same_values(after.drop_vars(list(mine)), run(spec(3), "fresh.zarr"))
    assert ampsweep.drop("study.zarr", "amp")["db"].equals(after["db"].sel(solver=["swamp"]))


def test_writing_the_whole_dataset_back_or_to_a_copy_leaves_a_store():
    run(spec(1))
    ds = xr.open_zarr("study.zarr").load()
    ds.assign(extra=ds["mse"] * 2).to_zarr("study.zarr", mode="a")
    ds.to_zarr("copy.zarr")
    assert [cells_solved(spec(2), store) for store in ("study.zarr", "copy.zarr")] == [12, 12]
    ds.isel(trial=[0], alpha=[0]).drop_encoding().to_zarr("part.zarr")
    with pytest.raises(InputError, match="reshaped"):
        run(spec(2), "part.zarr")


def test_a_name_that_the_user_has_taken_is_not_overwritten():
    xr.Dataset({"mse_trace": ("x", [1.0])}).to_zarr(run(spec(1)).encoding["source"], mode="a")
    before = contents("study.zarr")
    with pytest.raises(InputError, match="your own mse_trace"):
        run(spec(1, top={"traces": 3}))
    assert contents("study.zarr") == before


@pytest.mark.parametrize("folder", ["", "mse"])
def test_a_write_protected_store_is_refused_untouched_and_still_opens(folder):
    ds, before = run(spec(1)), contents("study.zarr")
    Path("study.zarr", folder).chmod(0o555)
    for change in (lambda: run(spec(2)), lambda: ampsweep.drop("study.zarr", "amp")):
        with pytest.raises(InputError, match="write-protected"):
            change()
    assert contents("study.zarr") == before
    xr.testing.assert_equal(ampsweep.open_store("study.zarr"), ds)
    Path("study.zarr", folder).chmod(0o755)
    assert cells_solved(spec(2)) == 12


def test_the_current_folder_can_be_the_store_on_a_disk_without_hard_links(monkeypatch):
    monkeypatch.delattr(os, "link")
    Path("here").mkdir(mode=0o700)
    monkeypatch.chdir("here")
    Path("lost+found").mkdir()
    write(SPEC)
    assert [cells_solved(spec(trials), ".") for trials in (1, 2)] == [12, 12]
    assert (stat.S_IMODE(Path().stat().st_mode), Path.cwd().name) == (0o700, "here")
    assert xr.open_zarr(".")["mse"].count() == 24


@pytest.mark.slow
def test_a_mount_point_can_be_the_store():
    Path("disk").mkdir()
    script = 'mount -t tmpfs tmpfs disk || exit 77; "$@" && "$@" --set trials=4 && cp -r disk kept'
    sweep = *AMPSWEEP, "run", write(SPEC), "-o", "disk", "--workers", "1"
    if not shutil.which("unshare"):
        pytest.skip("needs unshare, to mount a disk")
    done = subprocess.run(
        ["unshare", "-rm", "bash", "-c", script, "-", *sweep], capture_output=True
    )
    if done.returncode == 77 or b"unshare" in done.stderr:
        pytest.skip("cannot mount a disk here")
    assert (done.returncode, ampsweep.open_store("kept")["mse"].count()) == (0, 48)


@pytest.mark.parametrize("dim", ["solver", "rho"])
def test_a_variable_appended_in_another_order_keeps_its_labels(dim):
    ds = run(spec(1))
    mine = ds["mse"].mean(["alpha", "trial"]).reset_coords(drop=True).rename("mine")
    mine.sortby(dim, ascending=False).to_zarr("study.zarr", mode="a")
    for found in (ampsweep.open_store("study.zarr"), run(spec(1)), xr.open_zarr("study.zarr")):
        xr.testing.assert_equal(found["mine"].reset_coords(drop=True), mine)
        np.testing.assert_array_equal(found["mse"], ds["mse"])


def test_variables_appended_in_two_orders_are_refused_untouched():
    ds = run(spec(1))
    xr.Dataset({"first": ("rho", [1.0, 3.0])}).to_zarr("study.zarr", mode="a")
    xr.Dataset({"second": ("rho", [3.0, 1.0])}, {"rho": [0.3, 0.1]}).to_zarr("study.zarr", mode="a")
    before = contents("study.zarr")
    with pytest.raises(InputError, match="your first, second are in doubt"):
        run(spec(2))
    assert contents("study.zarr") == before
    for name in ("first", "second"):
        shutil.move(f"study.zarr/{name}", name)
    xr.testing.assert_equal(run(spec(1)), ds)


@pytest.mark.parametrize("target", ["copy.zarr", "study.zarr"])
@pytest.mark.parametrize("dim", ["solver", "rho", "trial"])
def test_a_sorted_copy_is_never_read_by_position(dim, target):
    run(spec(2))
    xr.open_zarr("study.zarr").load().sortby(dim, ascending=False).to_zarr(target, mode="a")
    for use in (
        lambda: ampsweep.open_store(target),
        lambda: run(spec(3), target),
        lambda: ampsweep.merge([target], "merged.zarr"),
    ):
        with pytest.raises(InputError, match=f"labels of {dim} .* not in their order"):
            use()


def test_a_transposed_copy_is_never_read_by_position():
    run(spec(2)).transpose("trial", "alpha", "rho", "solver").to_zarr("copy.zarr")
    with pytest.raises(InputError, match=r"axes .* not in their order"):
        ampsweep.open_store("copy.zarr")


def test_a_variable_along_an_option_outlives_its_solver():
    def damped(*theta):
        return spec(1, ["amp", {"method": "damped-amp", "theta": list(theta)}])

    run(damped(0.2, 0.5))
    xr.Dataset({"mine": ("theta", [11.0, 22.0])}).to_zarr("study.zarr", mode="a")
    with pytest.raises(InputError, match=r"your mine .* would lose values of theta"):
        run(damped(0.5, 0.7), redo="damped-amp")
    ampsweep.drop("study.zarr", "damped-amp")
    np.testing.assert_array_equal(run(damped(0.1, 0.2, 0.5))["mine"], [np.nan, 11, 22])


def test_a_write_protected_variable_is_refused_untouched():
    run(spec(1))
    xr.Dataset({"mine": ("trial", [1.0])}).to_zarr("study.zarr", mode="a")
    Path("study.zarr/mine").chmod(0o555)
    before = contents("study.zarr")
    with pytest.raises(InputError, match="mine is write-protected"):
        run(spec(2))
    assert contents("study.zarr") == before


def test_a_name_may_begin_with_a_tilde():
    run(spec(1), "~old.zarr")
    assert command("status", "~old.zarr").returncode == 0
