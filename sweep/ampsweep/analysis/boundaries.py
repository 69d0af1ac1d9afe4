"""The 50% boundary along an axis, and the difference between two solvers' boundaries."""

import xarray as xr

from ampsolvers import catalog
from ampsolvers.component import require
from ampsweep.analysis import outcomes, predictions
from ampsweep.analysis.lines import Lines, paired, search_caveats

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
    lines = Lines(outcomes.success(ds, threshold), along)
    found = {key: lines.label(vars(lines.fit)[key], long_name=it) for key, it in _MEANINGS.items()}
    found["cells"] = lines.label(lines.seen.sum((1, 2)))
    found["pending"] = outcomes.pending(ds).sum([along, "trial"])
    study = outcomes.study_of(ds)
    if study and study.search and study.search["along"] == along:
        found["reason"] = lines.label(search_caveats(lines, study.search["precision"]))
    if theory and study:
        predicted = predictions.boundary(ds, along, threshold)
        found |= {key: it.broadcast_like(found["cells"]) for key, it in predicted.items()}
    return xr.Dataset(found, attrs={"along": along}).transpose(*found["cells"].dims)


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
    one, other = (
        Lines(outcomes.success(ds, threshold).sel(solver=name, drop=True), along) for name in names
    )
    found = paired(one, other, names)
    attrs = {"along": along, "first": names[0], "second": names[1]}
    return xr.Dataset({key: one.label(value) for key, value in found.items()}, attrs=attrs)
