"""Save a table of results as CSV, NetCDF or Zarr."""

import json
import os
import shutil
import tempfile
import warnings
from pathlib import Path
from typing import Any

import xarray as xr

from ampsolvers.component import InputError, require


def to_frame(table: xr.Dataset) -> Any:
    """One row for each entry, without the parameters that are the same in all."""
    table = table.reset_coords(drop=True)
    if not table.dims:
        return table.expand_dims("row").to_dataframe().reset_index(drop=True)
    return table.to_dataframe(list(table[next(iter(table))].dims)).reset_index()


def save(table: xr.Dataset, path: Path) -> None:
    """Once the table is whole, it replaces a file or an earlier table, but no other folder."""
    suffix = path.suffix.lower()
    require(suffix in (".csv", ".nc", ".zarr"), f"{path} must end in .csv, .nc or .zarr")
    try:
        target = Path(os.path.realpath(path))  # a link stays a link
        if target.exists():
            replaceable = _is_zarr_table(target) if suffix == ".zarr" else target.is_file()
            require(replaceable, f"{path} exists and is not a table; choose another path")
            require(os.access(target, os.W_OK), f"{path} is write-protected; choose another path")
        for parent in target.parents:
            in_the_way = parent.exists() and not parent.is_dir()
            require(not in_the_way, f"cannot write {path}: {parent} is not a folder")
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".ampsweep-table-", dir=target.parent) as scratch:
            draft = Path(scratch, f"draft{suffix}")
            _write(table.drop_encoding().assign_attrs(ampsweep_table=1), draft)
            _put_in_place(draft, target)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from None


def _is_zarr_table(path: Path) -> bool:
    root = path / "zarr.json"
    # Not a search of the text: a store's consolidated metadata may quote a table inside it.
    try:
        return root.is_file() and "ampsweep_table" in json.loads(root.read_bytes())["attributes"]
    except (ValueError, KeyError):
        return False


def _write(table: xr.Dataset, path: Path) -> None:
    if path.suffix == ".csv":
        # The byte-order mark tells spreadsheets that ℓ and γ are UTF-8.
        to_frame(table).map(_as_text).to_csv(path, index=False, encoding="utf-8-sig")
    elif path.suffix == ".nc":
        # xarray 2025.9 cannot write NumPy's StringDType to NetCDF.
        labels = {
            key: it.astype(object) for key, it in table.variables.items() if it.dtype.kind == "T"
        }
        # Through memory, so that a full disk is an OSError and not a failure inside HDF5.
        path.write_bytes(table.assign(labels).to_netcdf(engine="h5netcdf"))
    else:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Consolidated metadata is currently not part")
            table.to_zarr(path, mode="w", zarr_format=3, consolidated=True)


def _put_in_place(draft: Path, target: Path) -> None:
    if target.exists():
        shutil.copymode(target, draft)
    if not target.is_dir():
        draft.replace(target)
        return
    # No rename replaces a folder that has files in it.
    earlier = draft.with_name("earlier")
    try:
        target.rename(earlier)
        draft.rename(target)
    finally:
        if not target.exists():
            earlier.rename(target)


def _as_text(value: object) -> object:
    """A spreadsheet would run a label that starts like a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@")) else value
