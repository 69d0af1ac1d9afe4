"""Figures of one quantity against one axis, with a line for each solver."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ampsolvers import Status
from ampsolvers.component import require
from ampsweep.analysis import boundaries, outcomes
from ampsweep.figures import panels
from ampsweep.figures.overlays import Overlay
from ampsweep.figures.panels import Panels, pick
from ampsweep.spec.model import Figure as Request

_AVERAGES = {
    "median": "Median over trials, with quartiles.",
    "mean": "Mean over trials, with its 95% interval.",
    "db": "Mean of each trial's dB value, with its 95% interval.",
}


def success(ds: xr.Dataset, request: Request) -> Figure:
    x = boundaries.choose_axis(ds, request.x or request.y)
    rates, grid, overlay = outcomes.success_rate(ds), Panels(ds, [x, "solver"]), Overlay(ds)
    for ax, at in grid:
        for line, style in panels.series(ds):
            ran = pick(rates, at | line).dropna(x, subset=["success"])
            panels.band(ax, ran[x], ran, "success", **style)
        for value, style in overlay.lines(overlay.boundaries(x), at, x):
            if ds[x].min() <= value <= ds[x].max():
                ax.axvline(value.item(), **style)
        panels.set_axis(ax, "x", ds[x])
        ax.set(ylabel="success rate", ylim=(-0.03, 1.03))
    return grid.finish("Bands: 95% intervals.", overlay.note())


def error(ds: xr.Dataset, request: Request) -> Figure:
    averages, tuned = outcomes.average(ds, request.variable, request.average), ""
    if request.best_over:
        option = boundaries.choose_axis(ds, request.best_over)
        best = averages["average"].fillna(np.inf).argmin([option])
        averages = averages.isel(best).drop_vars(option)
        ds = ds.isel({option: 0}, drop=True)
        tuned = f"At each point, {option} is the value that does best against the true signal."
    x = boundaries.choose_axis(ds, request.x)
    theory = [f"{kind}_{request.variable}" for kind in ("amp", "bayes", "coupled", "vamp")]
    return _against(ds, averages, x, request, theory, tuned)


def time(ds: xr.Dataset, request: Request) -> Figure:
    """Time to solution, where most trials have one."""
    won = outcomes.success(ds)
    counted = (won == 1) & (won.mean("trial") >= 0.5)
    solved = ds.assign(status=ds["status"].where(counted, Status.PENDING.code))
    request = request.model_copy(update={"variable": "seconds"})
    averages = outcomes.average(solved, "seconds", request.average)
    note = "Successful trials only, where at least half succeed."
    return _against(ds, averages, boundaries.choose_axis(ds, request.x), request, [], note)


def traces(ds: xr.Dataset, request: Request) -> Figure:
    variable = f"{request.variable}_trace"
    require(variable in ds, f"the store has no {variable}; run with traces = true")
    length = max(int(ds[variable].count("iteration").max()), 2)
    ds = ds.isel(iteration=slice(length))
    averages = outcomes.average(ds, variable, request.average)
    note = "A trial that has stopped keeps its last value."
    return _against(ds, averages, "iteration", request, [variable], note)


def _against(
    ds: xr.Dataset, averages: xr.Dataset, x: str, request: Request, theory: list[str], note: str
) -> Figure:
    grid, overlay, in_db = Panels(ds, [x, "solver"]), Overlay(ds, x), request.average == "db"
    for ax, at in grid:
        for line, style in panels.series(ds):
            data = pick(averages, at | line)
            if np.isin(ds["status"], Status.SKIPPED.code).any():
                data = data.dropna(x, subset=["average"])
            panels.band(ax, data[x], data, "average", markevery=1 + data[x].size // 25, **style)
        for values, style in overlay.lines(theory, at):
            _draw_theory(
                ax, 10 * xr.ufuncs.log10(values.clip(1e-32)) if in_db else values, x, style
            )
        panels.set_axis(ax, "x", ds[x])
        ax.set_ylabel(panels.name(request.variable) + " (dB)" * in_db)
    if request.variable == "support_error" and not in_db:  # zero is the value that matters most
        grid.axes[0].set_yscale("symlog", linthresh=1 / float(ds["n"].max()), linscale=0.5)
        grid.axes[0].set_ylim(-0.2 / float(ds["n"].max()), 1)
    else:
        _limit(grid.axes[0], averages["average"].values, in_db, request.variable.endswith("mse"))
    return grid.finish(f"{_AVERAGES[request.average]} {note}", overlay.note())


def _draw_theory(ax: Axes, values: xr.DataArray, x: str, style: dict[str, Any]) -> None:
    if x in values.dims:
        ax.plot(values[x].values, values.values, **style)
    else:
        ax.axhline(values.item(), **style)


def _limit(ax: Axes, values: Any, in_db: bool, can_diverge: bool) -> None:
    """Follow the data, but let a run that blows up leave the frame."""
    shown = values[np.isfinite(values) & (in_db | (values > 0))]
    if not shown.size:
        return
    levels = shown / 10 if in_db else np.log10(shown)
    low, high = levels.min(), levels.max()
    high = min(high, max(low, np.median(levels), 0) + 2) if can_diverge else high
    limits = np.array([low, high]) + np.array([-1, 1]) * (0.06 * (high - low) + 0.05)
    ax.set(ylim=10 * limits) if in_db else ax.set(yscale="log", ylim=10**limits)
