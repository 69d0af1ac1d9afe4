"""Save a table of results as CSV, NetCDF or Zarr."""

import warnings
from pathlib import Path
from typing import Any

import xarray as xr

from ampsolvers.component import require


def to_frame(table: xr.Dataset) -> Any:
    """One row for each entry, without the parameters that are the same in all."""
    table = table.reset_coords(drop=True)
    if not table.dims:
        return table.expand_dims("row").to_dataframe().reset_index(drop=True)
    return table.to_dataframe(list(table[next(iter(table))].dims)).reset_index()


def save(table: xr.Dataset, path: Path) -> None:
    """Replaces a file, but never a folder other than an earlier table."""
    suffix = path.suffix.lower()
    require(suffix in (".csv", ".nc", ".zarr"), f"{path} must end in .csv, .nc or .zarr")
    if path.is_dir():
        root = path / "zarr.json"
        ours = root.is_file() and b'"ampsweep_table"' in root.read_bytes()
        require(ours, f"{path} exists and is not a table; choose another path")
    path.parent.mkdir(parents=True, exist_ok=True)
    table = table.drop_encoding().assign_attrs(ampsweep_table=1)
    if suffix == ".csv":
        # The byte-order mark tells spreadsheets that ℓ and γ are UTF-8.
        to_frame(table).map(_as_text).to_csv(path, index=False, encoding="utf-8-sig")
    elif suffix == ".nc":
        table.to_netcdf(path, engine="h5netcdf")
    else:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Consolidated metadata is currently not part")
            table.to_zarr(path, mode="w", zarr_format=3, consolidated=True)


def _as_text(value: object) -> object:
    """A spreadsheet would run a label that starts like a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@")) else value
