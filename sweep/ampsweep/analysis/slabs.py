"""Analyse a large dataset a part at a time, since each step takes many bytes for each cell."""

import math
from collections.abc import Callable, Collection

import xarray as xr

_CELLS_AT_ONCE = 2**19


def mapped(
    analyse: Callable[[xr.Dataset], xr.Dataset], ds: xr.Dataset, whole: Collection[str]
) -> xr.Dataset:
    """`analyse(ds)`, for a function that reduces only the dimensions `whole`."""
    sizes = {dim: size for dim, size in ds["nmse"].sizes.items() if dim not in whole and size > 1}
    parts = math.ceil(ds["nmse"].size / _CELLS_AT_ONCE)
    if parts == 1 or not sizes:
        return analyse(ds)
    dim = max(sizes, key=sizes.__getitem__)
    step = max(sizes[dim] // parts, 1)
    slabs = (ds.isel({dim: slice(at, at + step)}) for at in range(0, sizes[dim], step))
    found = [mapped(analyse, slab, {*whole, str(dim)}) for slab in slabs]
    return xr.concat(found, dim, data_vars="all", coords="minimal", compat="override", join="exact")
