"""Success and typical errors over trials."""

from typing import Literal

import numpy as np
import xarray as xr
from scipy.special import stdtrit

from ampsolvers import Status
from ampsolvers.component import require
from ampsolvers.theory.success import RECOVERED
from ampsweep.analysis import slabs
from ampsweep.analysis.logistic import Z95
from ampsweep.spec.study import EXACT, Study
from ampsweep.store import derived
from ampsweep.store.results import is_finished, succeeded

Average = Literal["mean", "median", "db"]
_LEVEL_LOST = "some cells have lost their success_level; keep that variable, or pass threshold="


def study_of(ds: xr.Dataset) -> Study | None:
    return Study.from_attrs(ds.attrs) if {"ampsweep_format", "spec"} <= set(ds.attrs) else None


def checked(ds: xr.Dataset) -> xr.Dataset:
    """`ds` with a `trial` dimension, which a selection may have removed."""
    usable = isinstance(ds, xr.Dataset) and "nmse" in ds
    require(usable, "this needs a dataset that holds nmse, such as from ampsweep.open_store(path)")
    require(ds["nmse"].size, "the dataset is empty; select some values of each axis")
    return ds if "trial" in ds.dims else ds.expand_dims("trial", -1)


def finished(ds: xr.Dataset) -> xr.DataArray:
    return is_finished(ds["status"]) if "status" in ds else ds["nmse"].notnull()


def success_level(ds: xr.Dataset, threshold: float | None = None) -> xr.DataArray:
    """The nmse below which a trial succeeds: 0 for exact recovery, NaN with no transition."""
    require(threshold is None or threshold > 0, f"success must be positive, not {threshold}")
    if threshold is not None:
        return xr.DataArray(float(threshold))
    if "success_level" not in ds:
        study = study_of(ds)
        levels = np.unique(derived.success_levels(study)) if study else [RECOVERED]
        require(len(levels) == 1, _LEVEL_LOST)
        return xr.DataArray(levels[0])
    level = ds["success_level"].compute()
    level.attrs = {}  # `drop_attrs` would copy the values, which may be a view that takes no memory
    if "fingerprint" in ds and (missing := level.isnull()).any():
        require(not (missing & ds["fingerprint"].isnull() & finished(ds)).any(), _LEVEL_LOST)
    return level


def level_text(levels: xr.DataArray) -> str:
    """What counts as success, in a few words."""
    if "trial" in levels.dims:
        levels = levels.reduce(np.fmax.reduce, "trial")
    known = np.unique(levels.values[levels.notnull().values])
    if not known.size:
        return "none, since the error falls smoothly with no transition"
    bounds = [f"{level:.3g}" for level in known if level != EXACT]
    parts = ["exact recovery"] if EXACT in known else []
    if len(set(bounds)) == 1:
        parts.append(f"nmse < {bounds[0]}")
    elif bounds:
        parts.append(f"nmse < {bounds[0]} to {bounds[-1]}")
    return ", or ".join(parts) + ", following the noise" * (known.size > 1)


def lacks_transition(ds: xr.Dataset, threshold: float | None = None) -> xr.DataArray:
    """True at the points with no success level, unless no run has come to them yet."""
    ds = checked(ds)
    reached = finished(ds)
    if "status" in ds:
        reached = reached | (ds["status"] == Status.SKIPPED.code)
    return (success_level(ds, threshold).isnull() & reached.compute()).any("trial")


def success(ds: xr.Dataset, threshold: float | None = None) -> xr.DataArray:
    """1 for each trial that recovered its signal, 0 for a failure, NaN where none has finished.

    Success is `nmse < threshold`, by default the dataset's `success_level`. Where that is NaN
    there is no transition, and the result is NaN too. A diverged trial is a failure.
    """
    ds = checked(ds)
    level = success_level(ds, threshold)
    won = succeeded(ds, level).where(finished(ds) & level.notnull())
    return xr.DataArray(won).compute().rename("success").drop_attrs(deep=False)


def success_rate(ds: xr.Dataset, threshold: float | None = None) -> xr.Dataset:
    """`success`, its Wilson 95% interval (`lower`, `upper`), and counts of cells.

    `trials` were judged, those `pending` have not been run, and `errors` raised an exception.
    """
    return slabs.mapped(lambda slab: _rates(slab, threshold), checked(ds), ["trial"])


def _rates(ds: xr.Dataset, threshold: float | None) -> xr.Dataset:
    won = success(ds, threshold)
    trials = won.count("trial")
    n = trials.where(trials > 0)
    rate = won.sum("trial") / n
    shrink = Z95**2 / n
    centre = (rate + shrink / 2) / (1 + shrink)
    half = np.sqrt(shrink * (rate * (1 - rate) + shrink / 4)) / (1 + shrink)
    lower, upper = (centre - half).clip(0, rate), (centre + half).clip(rate, 1)
    counts = {"trials": trials} | unfinished(ds, ["trial"])
    return xr.Dataset({"success": rate, "lower": lower, "upper": upper} | counts)


def ended_as(ds: xr.Dataset, status: Status) -> xr.DataArray:
    """Which cells have this status. In a dataset without statuses, a cell with no value pends."""
    if "status" not in ds:
        return (ds["nmse"].isnull() & (status == Status.PENDING)).compute()
    codes = ds["status"]
    if codes.dtype.kind == "f":  # joining different grids leaves NaN where neither had a cell
        codes = codes.fillna(Status.SKIPPED.code)
    return (codes == status.code).compute().drop_attrs(deep=False)


def unfinished(ds: xr.Dataset, over: list[str]) -> dict[str, xr.DataArray]:
    """How many cells the next run will solve: those `pending`, and the `errors`."""
    return {
        "pending": ended_as(checked(ds), Status.PENDING).sum(over),
        "errors": ended_as(checked(ds), Status.ERROR).sum(over),
    }


def is_asked(ds: xr.Dataset) -> xr.DataArray:
    """False where no trial was wanted, as at an option's value that a solver does not take."""
    return ~ended_as(checked(ds), Status.SKIPPED).all("trial")


def average(ds: xr.Dataset, variable: str = "mse", how: Average = "median") -> xr.Dataset:
    """The `average` over the finished trials, with a band (`lower`, `upper`).

    "median" has the quartiles for its band. "mean" has its 95% interval, and so has "db", the
    mean of each trial's 10 log₁₀. A trace ends once more than half of its trials have stopped.
    Until then those that have stopped count with their last value, so that the slow ones do not
    take over the average.
    """
    require(how in ("mean", "median", "db"), f"average must be mean, median or db, not {how!r}")
    ds = checked(ds)
    require(variable in ds, f"the dataset has no {variable}; it has {', '.join(map(str, ds))}")
    values = ds[variable].compute().astype(float)
    if "iteration" in values.dims:
        last = values.isel(iteration=(values.count("iteration") - 1).clip(0), drop=True)
        goes_on = 2 * values.count("trial") >= finished(ds).sum("trial").compute()
        values = values.fillna(last.drop_vars("iteration", errors="ignore")).where(goes_on)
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
