"""Success and typical errors over trials."""

from typing import Literal

import numpy as np
import xarray as xr
from scipy.special import stdtrit

from ampsolvers import Status
from ampsolvers.component import require
from ampsweep.analysis.logistic import Z95
from ampsweep.spec.study import Study
from ampsweep.store.results import is_finished, succeeded

Average = Literal["mean", "median", "db"]


def study_of(ds: xr.Dataset) -> Study | None:
    return Study.from_attrs(ds.attrs) if "ampsweep_format" in ds.attrs else None


def checked(ds: xr.Dataset) -> xr.Dataset:
    """`ds` with a `trial` dimension, which a selection may have removed."""
    usable = isinstance(ds, xr.Dataset) and "nmse" in ds
    require(usable, "this needs a dataset that holds nmse, such as from ampsweep.open_store(path)")
    require(ds["nmse"].size, "the dataset is empty; select some values of each axis")
    return ds if "trial" in ds.dims else ds.expand_dims("trial", -1)


def finished(ds: xr.Dataset) -> xr.DataArray:
    return is_finished(ds["status"]) if "status" in ds else ds["nmse"].notnull()


def success(ds: xr.Dataset, threshold: float | None = None) -> xr.DataArray:
    """1 for each trial that recovered its signal, 0 for a failure, NaN where none has finished.

    Success is `nmse < threshold`. By default the spec decides: its `success`, or exact recovery
    for a discrete prior. A diverged trial is a failure.
    """
    require(threshold is None or threshold > 0, f"success must be positive, not {threshold}")
    ds = checked(ds)
    study = study_of(ds)
    exact = threshold is None and study is not None and study.discrete
    won = succeeded(ds, exact, threshold or (study.success if study else 1e-4))
    return xr.DataArray(won.where(finished(ds))).compute().rename("success").drop_attrs(deep=False)


def success_rate(ds: xr.Dataset, threshold: float | None = None) -> xr.Dataset:
    """`success`, its Wilson 95% interval (`lower`, `upper`), `trials` run and `pending`."""
    won = success(ds, threshold)
    trials = won.count("trial")
    n = trials.where(trials > 0)
    rate = won.sum("trial") / n
    shrink = Z95**2 / n
    centre = (rate + shrink / 2) / (1 + shrink)
    half = np.sqrt(shrink * (rate * (1 - rate) + shrink / 4)) / (1 + shrink)
    lower, upper = (centre - half).clip(0, rate), (centre + half).clip(rate, 1)
    counts = {"trials": trials, "pending": pending(ds).sum("trial")}
    return xr.Dataset({"success": rate, "lower": lower, "upper": upper} | counts)


def pending(ds: xr.Dataset) -> xr.DataArray:
    """The cells that the next run will solve: not yet run, or ended in an error."""
    left = ~finished(ds := checked(ds))
    return (left & (ds["status"] != Status.SKIPPED.code) if "status" in ds else left).compute()


def average(ds: xr.Dataset, variable: str = "mse", how: Average = "median") -> xr.Dataset:
    """The `average` over the finished trials, with a band (`lower`, `upper`).

    "median" has the quartiles for its band. "mean" has its 95% interval, and so has "db", the
    mean of each trial's 10 log₁₀. In a trace, a trial that has stopped keeps its last value.
    """
    require(how in ("mean", "median", "db"), f"average must be mean, median or db, not {how!r}")
    ds = checked(ds)
    require(variable in ds, f"the dataset has no {variable}; it has {', '.join(map(str, ds))}")
    values = ds[variable].compute().astype(float)
    if "iteration" in values.dims:
        last = values.isel(iteration=(values.count("iteration") - 1).clip(0), drop=True)
        values = values.fillna(last.drop_vars("iteration", errors="ignore"))
    values = values.where(finished(ds).compute()).clip(max=1e100)
    if how == "median":
        bands = values.fillna(np.inf).transpose(..., "trial")
        ordered, last = bands.copy(data=np.sort(bands.values)), values.count("trial") - 1
        lower, value, upper = (_at(ordered, share * last) for share in (0.25, 0.5, 0.75))
    else:
        values = values if how == "mean" else 10 * xr.ufuncs.log10(values.clip(1e-32))
        n = values.count("trial")
        value = values.sum("trial") / n.where(n > 0)
        spare = (n - 1).where(n > 1)
        half = stdtrit(spare, 0.975) * np.sqrt(((values - value) ** 2).sum("trial") / spare / n)
        lower, upper = value - half, value + half
    return xr.Dataset({"average": value, "lower": lower, "upper": upper})


def _at(ordered: xr.DataArray, place: xr.DataArray) -> xr.DataArray:
    """Interpolate sorted trials. NumPy's `nanquantile` loops over the grid in Python."""
    below = place.clip(0).astype(int)
    low, high = (ordered.isel(trial=at, drop=True) for at in (below, below + (place > below)))
    low, high = (each.drop_vars("trial", errors="ignore").where(place >= 0) for each in (low, high))
    return xr.DataArray(low + (place - below) * (high - low))
