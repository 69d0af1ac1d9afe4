"""Figures of one quantity against one axis, with a line for each solver."""

import shlex
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ampsolvers import InputError, Status
from ampsolvers.component import Array, require
from ampsweep.analysis import boundaries, outcomes
from ampsweep.figures import panels
from ampsweep.figures.overlays import Overlay
from ampsweep.figures.panels import Panels, pick
from ampsweep.figures.theory_lines import Curve
from ampsweep.spec.model import Figure as Request

_AVERAGES = {
    "median": "Median over trials, with quartiles.",
    "mean": "Mean over trials, with its 95% interval.",
    "db": "Mean of each trial's dB value, with its 95% interval.",
}
_MOST_MARKERS = 25
#: Where this share of the trials has diverged, an average says nothing.
_MOSTLY = 0.5
#: Each solver's crosses have a row of their own, in shares of the panel's height.
_TOP_ROW, _ROW_HEIGHT = 0.965, 0.045


def success(ds: xr.Dataset, request: Request) -> Figure:
    x = boundaries.choose_axis(ds, request.x or request.y)
    ds = boundaries.with_values(ds, x)
    rates, grid, overlay = outcomes.success_rate(ds), Panels(ds, [x, "solver"]), Overlay(ds)
    for ax, at in grid:
        for line, style in panels.series(ds, at=at):
            ran = pick(rates, at | line).dropna(x, subset=["success"])
            panels.band(ax, ran[x], ran, "success", **style)
        inside = [it for it in overlay.boundaries(at, x) if ds[x].min() <= it.y[0] <= ds[x].max()]
        overlay.draw(ax, inside, upright=True)
        ax.update_datalim([(end, 0) for end in ds[x].values[[0, -1]]])
        panels.set_axis(ax, "x", ds[x])
        ax.set(ylabel="success rate", ylim=(-0.03, 1.03))
    grid.mark_missing_transitions(ds)
    return grid.finish("Bands: 95% intervals.", panels.success_note(ds))


def error(ds: xr.Dataset, request: Request) -> Figure:
    if request.shows_time:
        _require_times(ds)
        request = request.model_copy(update={"variable": "time_to_solution"})
    averages, tuned = _averages(ds, request.variable, request), ""
    if request.best_over:
        option = boundaries.choose_axis(ds, request.best_over)
        usable = averages["average"].where(~(averages["diverged"] >= _MOSTLY), np.finfo(float).max)
        best = usable.fillna(np.inf).argmin([option])
        averages, ds = (each.isel(best).drop_vars(option) for each in (averages, ds))
        tuned = f"At each point, {option} is the value that does best against the true signal."
    x, overlay = boundaries.choose_axis(ds, request.x), Overlay(ds)
    return _against(
        ds, averages, x, request, tuned, overlay, lambda at: overlay.errors(at, x, request.variable)
    )


def time(ds: xr.Dataset, request: Request) -> Figure:
    """Time to solution, where most trials have one."""
    _require_times(ds)
    won = outcomes.success(ds)
    counted = (won == 1) & (won.mean("trial") >= 0.5)
    solved = ds.assign(status=ds["status"].where(counted, Status.PENDING.code))
    request = request.model_copy(update={"variable": "time_to_solution"})
    averages = _averages(solved, request.variable, request)
    note = f"Successful trials only, where at least half succeed.\n{panels.success_note(ds)}"
    x = boundaries.choose_axis(ds, request.x)
    return _against(ds, averages, x, request, note, Overlay(ds), lambda at: [])


def _require_times(ds: xr.Dataset) -> None:
    untimed = outcomes.finished(ds)
    if "time_to_solution" in ds:
        untimed = untimed & ds["time_to_solution"].isnull()
    if "time_to_solution" in ds and not untimed.any():
        return
    command = ["ampsweep run", shlex.quote(ds.encoding.get("source", "STORE")), "--set timing=true"]
    # A store keeps the hash of a user's file, and not where it is.
    study = outcomes.study_of(ds)
    files = " ".join(study.digests) if study else ""
    own_code = study is not None and "+" in "".join(study.revisions.values())
    command += ["--set plugins=FILE"] * ("plug-in" in files or own_code)
    command += ["--set path=FILE"] * ("matrix file" in files)
    raise InputError(
        f"{int(untimed.sum()):,} cells have no time to solution, only a share of their batch's "
        f"time; measure it with `{' '.join(command)}`"
    )


def traces(ds: xr.Dataset, request: Request) -> Figure:
    variable = f"{request.variable}_trace"
    require(variable in ds, f"the store has no {variable}; run with traces = true")
    averages = _averages(ds, variable, request)
    lengths = averages["average"].count("iteration")
    shown = {"iteration": slice(max(int(lengths.max()), 2))}
    ds, averages = ds.isel(shown), averages.isel(shown)
    is_last = averages["iteration"].copy(data=np.arange(ds.sizes["iteration"])) == lengths - 1
    averages["diverged"] = averages["diverged"].where(is_last, 0)
    note = "A curve ends once most trials have stopped; until then, those keep their last value."
    overlay = Overlay(ds)
    theory = overlay.traces if request.variable == "mse" else lambda at: []
    return _against(ds, averages, "iteration", request, note, overlay, theory)


def _averages(ds: xr.Dataset, variable: str, request: Request) -> xr.Dataset:
    """`outcomes.average`, with the share of the trials that `diverged`."""
    diverged = outcomes.ended_as(ds, Status.DIVERGED).where(outcomes.finished(ds)).mean("trial")
    return outcomes.average(ds, variable, request.average).assign(diverged=diverged)


def _against(
    ds: xr.Dataset,
    averages: xr.Dataset,
    x: str,
    request: Request,
    note: str,
    overlay: Overlay,
    theory: Callable[[dict[str, Any]], list[Curve]],
) -> Figure:
    grid, in_db = Panels(ds, [x, "solver"]), request.average == "db"
    # A trace that blows up is still the way there; a final error is only where it was stopped.
    mostly = averages["diverged"] >= _MOSTLY
    if x != "iteration":
        averages = averages.assign(averages[["average", "lower", "upper"]].where(~mostly))
    crossed = mostly.any([dim for dim in mostly.dims if dim != "solver"]).values
    _set_scale(grid.axes[0], ds, averages["average"].values, request, int(crossed.sum()))
    rows = dict(zip(ds["solver"].values.tolist(), np.cumsum(crossed) - 1, strict=True))
    asked = outcomes.is_asked(ds)
    for ax, at in grid:
        for line, style in panels.series(ds, at=at):
            data = pick(averages, at | line)
            if x in asked.dims:
                data = data.isel({x: pick(asked, at | line).values})
            _draw_average(ax, data, x, style)
            _mark_diverged(ax, data, x, style, rows[line["solver"]])
        curves = theory(at)
        if in_db:
            curves = [replace(it, y=10 * np.log10(it.y.clip(1e-32))) for it in curves]
        overlay.draw(ax, curves)
        ends = ds[x].dropna(x).values[[0, -1]]
        ax.update_datalim([(end, 0) for end in ends], updatey=False)
        panels.set_axis(ax, "x", ds[x])
        ax.set_ylabel(panels.name(request.variable) + " (dB)" * in_db)
    return grid.finish(_AVERAGES[request.average], note, overlay.note())


def _draw_average(ax: Axes, data: xr.Dataset, x: str, style: dict[str, Any]) -> None:
    if data[x].isnull().all():
        label = f"{style['label']} ({panels.symbol(x)} unset)"
        ax.axhline(data["average"].item(), color=style["color"], label=label)
        return
    every = 1 + data[x].size // _MOST_MARKERS
    marked = (np.arange(data[x].size) % every == 0) & ~(data["diverged"].values > 0)
    panels.band(ax, data[x], data, "average", markevery=marked.tolist(), **style)


def _mark_diverged(ax: Axes, data: xr.Dataset, x: str, style: dict[str, Any], row: int) -> None:
    """A cross at the top where most trials diverged, and an open marker where some did."""
    share = data["diverged"].values
    look: dict[str, Any] = {"color": style["color"], "linestyle": "", "markersize": 5}
    if (mostly := share >= _MOSTLY).any():
        height = np.full(mostly.sum(), _TOP_ROW - _ROW_HEIGHT * row)
        cross: dict[str, Any] = look | {"marker": "x", "transform": ax.get_xaxis_transform()}
        ax.plot(data[x].values[mostly], height, label=f"{style['label']}: diverged", **cross)
    if (some := (share > 0) & ~mostly).any():
        values = data["average"].values[some].clip(*ax.get_ylim())
        look |= {"marker": style["marker"], "markerfacecolor": "white", "clip_on": False}
        ax.plot(data[x].values[some], values, label=f"{style['label']}: some diverged", **look)


def _set_scale(ax: Axes, ds: xr.Dataset, values: Array, request: Request, crosses: int) -> None:
    """Follow the data, with room for rows of `crosses`. A run that blows up leaves the frame."""
    in_db = request.average == "db"
    shown = values[np.isfinite(values) & (in_db | (values > 0))]
    if request.variable == "support_error" and not in_db:  # zero is the value that matters most
        one_entry = 1 / float(ds["n"].max()) if "n" in ds.coords else shown.min(initial=1)
        ax.set_yscale("symlog", linthresh=one_entry, linscale=0.5)
        ax.set_ylim(-0.2 * one_entry, 1)
        return
    if not shown.size:
        return
    levels = shown / 10 if in_db else np.log10(shown)
    low, high = levels.min(), levels.max()
    if request.variable.endswith("mse"):
        high = min(high, max(low, np.median(levels), 0) + 2)
    limits = np.array([low, high]) + np.array([-1, 1]) * (0.06 * (high - low) + 0.05)
    limits[1] += np.ptp(limits) * _ROW_HEIGHT * crosses
    ax.set(ylim=10 * limits) if in_db else ax.set(yscale="log", ylim=10**limits)
