import errno
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import ampsweep
from ampsweep import InputError
from ampsweep.analysis import slabs
from ampsweep.analysis.tables import save
from helpers import run, same_values, spec

TEXT = np.dtypes.StringDType()
TABLE = xr.Dataset(
    {"critical": ("solver", [0.25, 0.5]), "reason": ("solver", np.array(["", "few"], TEXT))},
    {"solver": np.array(["amp", "ℓ1"], TEXT), "prior": np.array("bernoulli", TEXT)},
)
LATER = TABLE.assign(critical=TABLE["critical"] + 1)
READERS = {"t.csv": pd.read_csv, "t.nc": xr.load_dataset, "t.zarr": xr.open_zarr}


def everything():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@pytest.mark.parametrize("name", READERS)
def test_a_table_replaces_the_earlier_one_and_keeps_its_mode_and_links(name):
    save(TABLE, Path("results", name))
    Path("results", name).chmod(0o700)
    Path(name).symlink_to(Path("results", name))
    save(LATER, Path(name))
    saved = READERS[name](Path("results", name))
    assert saved["critical"].to_numpy().tolist() == [1.25, 1.5]
    assert saved["solver"].to_numpy().tolist() == ["amp", "ℓ1"]
    assert Path(name).stat().st_mode & 0o777 == 0o700
    assert [path.name for path in Path("results").iterdir()] == [name]


@pytest.mark.parametrize("name", READERS)
@pytest.mark.parametrize(
    ("place", "message"),
    [
        ("file/{}", "file is not a folder"),
        ("file/below/{}", "file is not a folder"),
        ("folders/{}", "exists and is not a table"),
        ("x" * 300 + "{}", "too long"),
    ],
    ids=["in a file", "below a file", "a folder", "a long name"],
)
def test_an_impossible_place_is_refused(name, place, message):
    Path("file").write_text("mine")
    Path("folders", name).mkdir(parents=True)
    before = everything()
    with pytest.raises(InputError, match=message):
        save(TABLE, Path(place.format(name)))
    assert everything() == before


@pytest.mark.skipif(os.geteuid() == 0, reason="root may write anywhere")
@pytest.mark.parametrize("protected", ["results", "results/t.csv"])
def test_write_protection_is_respected(protected):
    save(TABLE, Path("results/t.csv"))
    Path(protected).chmod(0o555)
    with pytest.raises(InputError, match=r"Permission denied|write-protected"):
        save(LATER, Path("results/t.csv"))


@pytest.mark.parametrize(
    ("name", "owner", "method"),
    [
        ("t.csv", pd.DataFrame, "to_csv"),
        ("t.nc", Path, "write_bytes"),
        ("t.zarr", xr.Dataset, "to_zarr"),
    ],
)
def test_a_full_disk_leaves_the_earlier_table(name, owner, method, monkeypatch):
    save(TABLE, Path(name))
    before, write = everything(), getattr(owner, method)

    def write_and_fail(*arguments, **options):
        write(*arguments, **options)
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(owner, method, write_and_fail)
    with pytest.raises(InputError, match=f"cannot write {name}: No space left"):
        save(LATER, Path(name))
    assert everything() == before


def test_a_table_may_live_in_its_stores_folder():
    ds = run(spec(solvers=["amp"]))
    for table in (TABLE, LATER):
        save(table, Path("study.zarr/t.zarr"))
    assert xr.open_zarr("study.zarr/t.zarr")["critical"].values.tolist() == [1.25, 1.5]
    same_values(ampsweep.open_store("study.zarr"), ds)


def test_a_folder_that_holds_a_table_is_not_one():
    xr.Dataset().to_zarr("group.zarr", consolidated=False)
    with pytest.warns(UserWarning, match="Consolidated metadata"):
        TABLE.assign_attrs(ampsweep_table=1).to_zarr("group.zarr", group="t.zarr")
    with pytest.raises(InputError, match="is not a table"):
        save(TABLE, Path("group.zarr"))


def test_a_dataset_gives_the_same_tables_in_slabs(monkeypatch):
    ds = run(spec(6, alpha=[0.2, 0.3, 0.4, 0.5, 0.8], rho=[0.1, 0.2, 0.3], delta=[1e-8, 1e-1]))
    whole = ampsweep.boundary(ds), ampsweep.success_rate(ds)
    monkeypatch.setattr(slabs, "_CELLS_AT_ONCE", 40)
    for table, parts in zip(whole, (ampsweep.boundary(ds), ampsweep.success_rate(ds)), strict=True):
        xr.testing.assert_allclose(parts, table)
        assert [it.attrs for it in parts.values()] == [it.attrs for it in table.values()]
    assert ds["success_level"].attrs
