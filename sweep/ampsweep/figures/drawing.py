"""Choose figures, draw them and save them."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import matplotlib
import xarray as xr
from matplotlib.figure import Figure

from ampsolvers.component import InputError, require
from ampsweep.analysis import boundaries, outcomes
from ampsweep.figures import curves, maps, panels, sizes
from ampsweep.spec.model import Figure as Request
from ampsweep.spec.values import select

FORMATS = "png", "pdf", "svg"


def _stability(ds: xr.Dataset, request: Request) -> Figure:
    draw = maps.phase if len(boundaries.axes_of(ds)) > 1 else curves.success
    return draw(ds, request.model_copy(update={"y": "gamma"}))


_KINDS = {
    "phase": maps.phase,
    "boundary": maps.boundary,
    "regions": maps.regions,
    "success": curves.success,
    "error": curves.error,
    "time": curves.time,
    "traces": curves.traces,
    "scaling": sizes.scaling,
    "stability": _stability,
}


def subset(ds: xr.Dataset, where: Mapping[str, Any]) -> xr.Dataset:
    """Keep some values of some axes. The dimensions stay."""
    axes = {str(dim): ds[dim].values.tolist() for dim in ds["nmse"].dims}
    return ds.isel(select(where, axes))


def figure(ds: xr.Dataset, kind: str | None = None, **options: Any) -> Figure:
    """One figure of a dataset. `kind` and `options` are the keys of a spec's `figures`."""
    source, ds = ds.encoding, outcomes.checked(ds)
    if "solver" not in ds.dims:
        ds = ds.expand_dims("solver" if "solver" in ds.coords else {"solver": ["measured"]})
    options["kind"] = kind or _suited(subset(ds, options.get("where", {})))[0]
    request = Request(**options)
    ds = subset(ds, request.where).compute()
    ds.encoding = source  # where the store is, for the command that a refusal gives
    with matplotlib.rc_context(panels.STYLE):
        return _KINDS[request.kind](ds, request)


def _suited(ds: xr.Dataset) -> list[str]:
    axes, study = boundaries.axes_of(ds), outcomes.study_of(ds)
    require(axes or "iteration" in ds.dims, "nothing is swept and there are no traces to draw")
    kinds = ["traces"] * ("iteration" in ds.dims)
    if not axes:
        return kinds
    lacking = bool(outcomes.lacks_transition(ds).any())
    if lacking and outcomes.success_level(ds).isnull().all():
        return ["error", *kinds]
    if len(axes) == 1:
        return ["success", "error", *kinds]
    return ["boundary" if study and study.search else "phase", *["error"] * lacking, *kinds]


def plot(
    ds: xr.Dataset,
    folder: str | os.PathLike[str],
    figures: Iterable[Mapping[str, Any]] | None = None,
    *,
    formats: Iterable[str] = FORMATS,
    where: Mapping[str, Any] | None = None,
) -> list[Path]:
    """Save `figures` in `folder`: by default those of the spec, or those that suit the axes."""
    formats, study = [each.lower().lstrip(".") for each in formats], outcomes.study_of(ds)
    require(set(formats) <= set(FORMATS), f"formats must be among {FORMATS}, not {formats}")
    figures = figures or (study.figures if study else None)
    if not figures:
        figures = [{"kind": kind} for kind in _suited(subset(ds, where or {}))]
    drawn: dict[str, Figure] = {}
    refusals = []
    for options in figures:
        name = stem = Request(**options).name or options["kind"]
        if stem in drawn:
            name = f"{stem}-{len(drawn) + 1}"
        narrowed = {"where": {**options.get("where", {}), **(where or {})}}
        try:
            drawn[name] = figure(ds, **{**options, **narrowed})
        except InputError as error:  # the others are still worth having
            refusals.append(f"{name}: {error}")
    files = {Path(folder, f"{name}.{end}"): it for name, it in drawn.items() for end in formats}
    with matplotlib.rc_context(panels.STYLE):
        for file, picture in files.items():
            try:
                file.parent.mkdir(parents=True, exist_ok=True)
                picture.savefig(file)
            except OSError as error:
                raise InputError(f"cannot write {file}: {error.strerror}") from None
    require(not refusals, "; ".join(refusals) + f" (the rest is in {folder})" * bool(files))
    return list(files)
