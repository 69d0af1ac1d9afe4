"""The 50% boundary along an axis, and the difference between two solvers' boundaries."""

import numpy as np
import xarray as xr

from ampsolvers import catalog
from ampsolvers.component import require
from ampsweep.analysis import crossings, outcomes, slabs
from ampsweep.analysis.lines import Lines, paired, search_caveats
from ampsweep.analysis.solver_theory import NO_TRANSITION
from ampsweep.store import derived

NOT_RUN = "not run at these values"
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
    dims = [str(dim) for dim, size in ds.sizes.items() if size > 1 and dim in ds.coords]
    others = "solver", "trial", "iteration"
    return [dim for dim in dims if dim not in others and ds[dim].dtype.kind in "iuf"]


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


def with_values(ds: xr.Dataset, axis: str) -> xr.Dataset:
    """Without the place on an option's axis of the solvers that leave it unset."""
    unset = ds[axis].isnull().values
    return ds.isel({axis: ~unset}) if unset.any() else ds


def boundary(
    ds: xr.Dataset, along: str | None = None, *, threshold: float | None = None, theory: bool = True
) -> xr.Dataset:
    """Where the success rate crosses 50% along an axis, for each value of the other axes.

    The result has `critical`, its 95% interval (`lower`, `upper`), the transition's `width`, the
    `success_level`, and counts of the `cells` used, those `pending` and the `errors`. Without a
    crossing inside the grid they are NaN, and `reason` says why. `threshold` is as in `success`.

    For a store's dataset, `theory` is that solver's boundary on that model at N → ∞, named by
    `theory_kind`. Where none is known it is NaN, `theory_note` says why, and there may be a
    `reference` to compare with, named by `reference_kind`.
    """
    along = choose_axis(ds, along)
    ds, study = outcomes.checked(with_values(ds, along)), outcomes.study_of(ds)
    found = slabs.mapped(lambda slab: _measured(slab, along, threshold), ds, [along, "trial"])
    if theory and study:
        predicted = crossings.table(ds, study, along, threshold)
        found = found.assign({k: it.broadcast_like(found["cells"]) for k, it in predicted.items()})
    return found.assign_attrs(along=along).transpose(*found["cells"].dims)


def _measured(labelled: xr.Dataset, along: str, threshold: float | None) -> xr.Dataset:
    # xarray compares every scalar coordinate in every operation, which would take most of the time.
    ds = labelled.reset_coords(drop=True)
    won = outcomes.success(ds, threshold)
    fixed = {key: it.variable for key, it in labelled.coords.items() if key not in won.dims}
    fixed = {key: it for key, it in fixed.items() if set(it.dims) <= set(won.dims)}
    lines = Lines(won.assign_coords(fixed), along)
    found = {key: lines.label(vars(lines.fit)[key], long_name=it) for key, it in _MEANINGS.items()}
    found["cells"] = lines.label(lines.seen.sum((1, 2)))
    found |= outcomes.unfinished(ds, [along, "trial"])
    study = outcomes.study_of(ds)
    if study and study.search and study.search["along"] == along:
        found["reason"] = lines.label(search_caveats(lines, study.search["precision"]))
    found["reason"] = _with_gaps(found["reason"], found["critical"], [ds], along, threshold)
    found["success_level"] = _level_at(found["critical"], ds, along, threshold)
    return xr.Dataset(found)


def compare(
    ds: xr.Dataset,
    first: str,
    second: str,
    along: str | None = None,
    *,
    threshold: float | None = None,
) -> xr.Dataset:
    """The `difference` of two solvers' boundaries, first − second, with a paired 95% interval.

    Both solved the same instances, so the luck of the draw cancels. A solver whose option is fixed
    is compared, as it ran, with the other at each value that the other sweeps.
    """
    require(
        "solver" in outcomes.checked(ds).dims, "compare needs a dataset with both solvers in it"
    )
    along, labels = choose_axis(ds, along), {str(each): each for each in ds["solver"].values}
    names = [n if n in labels else catalog.look_up(n, labels, "solver") for n in (first, second)]
    ds = with_values(ds, along)
    sides = [_as_it_ran(ds.sel(solver=name, drop=True), along) for name in names]
    won = xr.broadcast(*(outcomes.success(side, threshold) for side in sides))
    one, other = (Lines(each, along) for each in won)
    found = {key: one.label(value) for key, value in paired(one, other, names).items()}
    found["reason"] = _with_gaps(found["reason"], found["difference"], sides, along, threshold)
    found["success_level"] = _level_at(one.label(one.fit.critical), sides[0], along, threshold)
    attrs = {"along": along, "first": names[0], "second": names[1]}
    return xr.Dataset(found, attrs=attrs).transpose(*found["difference"].dims)


def _with_gaps(
    reason: xr.DataArray,
    value: xr.DataArray,
    sides: list[xr.Dataset],
    along: str,
    threshold: float | None,
) -> xr.DataArray:
    """The fit's `reason`, but on lines where it had nothing to fit, the cause of that."""
    for ds in sides:
        if outcomes.success_level(ds, threshold).isnull().any():
            lacking = outcomes.lacks_transition(ds, threshold)
            judged = (outcomes.finished(ds).any("trial").compute() & ~lacking).any(along)
            partly = reason + "; no transition on a part of the axis"
            reason = reason.where(~(lacking.any(along) & value.isnull()), partly)
            reason = reason.where(judged | ~lacking.any(along), NO_TRANSITION)
        reason = reason.where(outcomes.is_asked(ds).any(along), NOT_RUN)
    return reason


def _level_at(
    critical: xr.DataArray, ds: xr.Dataset, along: str, threshold: float | None
) -> xr.DataArray:
    """The success level nearest to each boundary, or else the first on its line."""
    level = outcomes.success_level(outcomes.checked(ds), threshold)
    if "trial" in level.dims:
        level = level.reduce(np.fmax.reduce, "trial")
    if along in level.dims:
        distance = abs(ds[along] - critical).fillna(0).where(level.notnull(), np.inf)
        level = level.isel({along: distance.argmin(along)}).drop_vars(along)
    level = level.reset_coords(drop=True).broadcast_like(critical)
    return level.assign_attrs(long_name=derived.MEANINGS["success_level"])


def _as_it_ran(ds: xr.Dataset, along: str) -> xr.Dataset:
    """One solver's results, without the axes on which it has a single place among several."""
    asked = outcomes.is_asked(ds)
    for dim in asked.dims:
        places = asked.any([other for other in asked.dims if other != dim]).values
        if dim != along and places.size > 1 and places.sum() == 1:
            ds = ds.isel({dim: places.argmax()}, drop=True)
    return ds
