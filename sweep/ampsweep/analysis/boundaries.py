"""The 50% boundary along an axis, and the difference between two solvers' boundaries."""

from typing import Any

import numpy as np
import xarray as xr

from ampsolvers import catalog
from ampsolvers.component import Array, require
from ampsweep.analysis import logistic, outcomes, predictions, transition

_MEANINGS = {
    "critical": "where the success rate crosses 50%",
    "lower": "lower end of the 95% interval",
    "upper": "upper end of the 95% interval",
    "width": "distance from 25% to 75% success; at most this, if sharper than the grid",
    "width_error": "standard error of log(width)",
    "reason": "why there is no fitted curve; empty if there is one",
}


def axes_of(ds: xr.Dataset) -> list[str]:
    """The swept parameters that have more than one value."""
    others = "solver", "trial", "iteration"
    return [str(dim) for dim, size in ds.sizes.items() if dim not in others and size > 1]


def choose_axis(ds: xr.Dataset, along: str | None = None) -> str:
    """`along` as the dataset spells it. By default the searched axis, α, or the finest axis."""
    axes = axes_of(outcomes.checked(ds))
    require(axes, "nothing is swept here; give a parameter several values")
    if along is not None:
        return catalog.look_up(along, {axis: axis for axis in axes}, "swept axis")
    study = outcomes.study_of(ds)
    if study and study.search and study.search["along"] in axes:
        return str(study.search["along"])
    finest = max(axes, key=lambda axis: (axis != "n", ds.sizes[axis]))
    return "alpha" if "alpha" in axes and ds.sizes["alpha"] >= min(ds.sizes[finest], 4) else finest


class _Lines:
    """The transition on each line of the grid along one axis."""

    def __init__(self, ds: xr.Dataset, along: str, threshold: float | None) -> None:
        won = outcomes.success(ds, threshold)
        won = won if won.indexes[along].is_monotonic_increasing else won.sortby(along)
        won = won.transpose(..., along, "trial")
        x, values = won[along].values.astype(float), won.values.reshape(-1, *won.shape[-2:])
        self._template = won.isel({along: 0, "trial": 0}, drop=True)
        self.seen, log = ~np.isnan(values), transition.is_geometric(x)
        self.fit = fit = transition.locate(np.log(x) if log else x, values == 1, self.seen)
        if log:
            with np.errstate(over="ignore"):
                fit.critical, fit.lower, fit.upper = np.exp([fit.critical, fit.lower, fit.upper])
                fit.width = 2 * fit.critical * np.sinh(fit.width / 2)
            fit.influence *= fit.critical[:, None]
        fit.lower = np.maximum(fit.lower, 0) if x[0] >= 0 else fit.lower

    def label(self, values: Array, **attrs: Any) -> xr.DataArray:
        return self._template.copy(data=values.reshape(self._template.shape)).assign_attrs(attrs)


def boundary(
    ds: xr.Dataset, along: str | None = None, *, threshold: float | None = None, theory: bool = True
) -> xr.Dataset:
    """Where the success rate crosses 50% along an axis, for each value of the other axes.

    The result has `critical`, its 95% interval (`lower`, `upper`), the transition's `width`, the
    `cells` used and those `pending`. Without a crossing inside the grid they are NaN, and `reason`
    says why. For a store's dataset, `theory` is the boundary at N → ∞, named by `theory_kind`.
    `threshold` is as in `success`.
    """
    along = choose_axis(ds, along)
    lines = _Lines(ds, along, threshold)
    found = {key: lines.label(vars(lines.fit)[key], long_name=it) for key, it in _MEANINGS.items()}
    found["cells"] = lines.label(lines.seen.sum((1, 2)))
    found["pending"] = outcomes.pending(ds).sum([along, "trial"])
    study = outcomes.study_of(ds)
    if study and study.search and study.search["along"] == along:
        found["reason"] = lines.label(_search_caveats(lines, study.search["precision"]))
    if theory and study:
        predicted = predictions.boundary(ds, along, threshold)
        found |= {key: it.broadcast_like(found["cells"]) for key, it in predicted.items()}
    return xr.Dataset(found, attrs={"along": along}).transpose(*found["cells"].dims)


def _search_caveats(lines: _Lines, precision: float) -> Array:
    fit, trials = lines.fit, lines.seen.any(1).sum(1)
    reason = fit.reason.copy()
    reason[(reason == "") & (fit.upper - fit.lower > 2 * precision)] = "short of its precision"
    few = (trials < logistic.LEAST_SEARCH_TRIALS) & ~np.isnan(fit.critical)
    reason[few] = "too few trials for a search, so the interval may be too narrow"
    return reason


def compare(
    ds: xr.Dataset,
    first: str,
    second: str,
    along: str | None = None,
    *,
    threshold: float | None = None,
) -> xr.Dataset:
    """The `difference` of two solvers' boundaries, first − second, with a paired 95% interval.

    Both solved the same instances, so the luck of the draw cancels.
    """
    require(
        "solver" in outcomes.checked(ds).dims, "compare needs a dataset with both solvers in it"
    )
    along, labels = choose_axis(ds, along), {str(each): each for each in ds["solver"].values}
    names = [n if n in labels else catalog.look_up(n, labels, "solver") for n in (first, second)]
    one, other = (_Lines(ds.sel(solver=name, drop=True), along, threshold) for name in names)
    a, b = one.fit, other.fit
    difference, fitted = a.critical - b.critical, (a.reason == "") & (b.reason == "")
    half = logistic.reach(a.influence - b.influence, (one.seen | other.seen).any(1).sum(1))
    found = {
        "difference": difference,
        "lower": np.where(fitted, difference - half, a.lower - b.upper),
        "upper": np.where(fitted, difference + half, a.upper - b.lower),
        "reason": np.where(a.reason != "", f"{names[0]}: " + a.reason, f"{names[1]}: " + b.reason),
    }
    found["reason"][fitted] = ""
    attrs = {"along": along, "first": names[0], "second": names[1]}
    return xr.Dataset({key: one.label(value) for key, value in found.items()}, attrs=attrs)
