"""Figures in the plane of two parameters."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

from ampsolvers import Status
from ampsolvers.component import Array, require
from ampsweep.analysis import boundaries, outcomes, transition
from ampsweep.analysis.reference import REFERENCE
from ampsweep.figures import panels
from ampsweep.figures.overlays import Overlay
from ampsweep.figures.panels import Panels, pick
from ampsweep.spec.model import Figure as Request

#: Light enough for black lines to show on every shade. Cells that have not run stay grey.
_SHADES = LinearSegmentedColormap.from_list("success", ["#FFFFFF", "#6BAED6"])
_MEASURED = "Points: 50% success, with 95% intervals."


def plane(ds: xr.Dataset, request: Request) -> tuple[xr.Dataset, str, str]:
    """The cells that have a place in the plane, and its x and y. Boundaries are found along y."""
    axes = boundaries.axes_of(ds)
    require(len(axes) > 1, f"a {request.kind} figure needs two swept parameters, not only {axes}")
    require(not request.x or request.x != request.y, "x and y must be different axes")
    rest = ds.isel({request.x: 0}) if request.x in axes else ds
    y = boundaries.choose_axis(rest, request.y)
    others = [axis for axis in axes if axis != y]
    default = max(others, key=lambda axis: (axis in ("rho", "alpha"), ds.sizes[axis]))
    x = boundaries.choose_axis(ds, request.x or default)
    return boundaries.with_values(boundaries.with_values(ds, x), y), x, y


def _edges(centres: Array) -> Array:
    log = transition.is_geometric(centres)
    x = np.log(centres) if log else centres
    edges = np.r_[1.5 * x[0] - 0.5 * x[1], (x[1:] + x[:-1]) / 2, 1.5 * x[-1] - 0.5 * x[-2]]
    return np.asarray(np.exp(edges) if log else edges)


def _draw_boundary(ax: Axes, edge: xr.Dataset, x: str, **style: Any) -> None:
    if edge["critical"].notnull().any():
        reach = abs(np.array([edge["lower"], edge["upper"]]) - edge["critical"].values)
        ax.errorbar(edge[x].values, edge["critical"].values, reach, capsize=2, zorder=3, **style)


def phase(ds: xr.Dataset, request: Request) -> Figure:
    """The success rate as a map, with the measured boundary and the theory's."""
    ds, x, y = plane(ds, request)
    rate, edge = outcomes.success_rate(ds)["success"], boundaries.boundary(ds, y, theory=False)
    grid, overlay = Panels(ds, [x, y]), Overlay(ds)
    xs, ys = _edges(ds[x].values), _edges(ds[y].values)
    for ax, at in grid:
        shades = pick(rate, at).transpose(y, x).values
        mesh = ax.pcolormesh(xs, ys, shades, cmap=_SHADES, vmin=0, vmax=1, rasterized=True)
        style = {"color": panels.COLOURS[1], "marker": "o", "linestyle": "", "label": "measured"}
        _draw_boundary(ax, pick(edge, at), x, **style)
        overlay.draw(ax, overlay.boundaries(at, y, x))
        panels.set_axis(ax, "x", ds[x])
        panels.set_axis(ax, "y", ds[y])
        ax.set(xlim=xs[[0, -1]], ylim=ys[[0, -1]], facecolor="0.85")
    grid.figure.colorbar(mesh, ax=grid.axes, label="success rate", shrink=0.7, aspect=30)
    grid.mark_missing_transitions(ds)
    return grid.finish(_MEASURED + _grey(ds, rate), panels.success_note(ds), overlay.note())


def _grey(ds: xr.Dataset, rate: xr.DataArray) -> str:
    """Why some cells of the panels have no shade."""
    lacking = outcomes.lacks_transition(ds)
    raised = rate.isnull() & outcomes.ended_as(ds, Status.ERROR).any("trial")
    causes = {
        "not run": rate.isnull() & ~lacking & ~raised,
        "raised an error": raised,
        "no transition": lacking,
    }
    found = [cause for cause, where in causes.items() if where.any()]
    return f" Grey: {', or '.join(found)}." if found else ""


def boundary(ds: xr.Dataset, request: Request) -> Figure:
    """Every solver's boundary in one panel."""
    ds, x, y = plane(ds, request)
    edge = boundaries.boundary(ds, y, theory=False)
    grid, overlay = Panels(ds, [x, y, "solver"]), Overlay(ds)
    for ax, at in grid:
        for line, style in panels.series(ds, at=at):
            _draw_boundary(ax, pick(edge, at | line), x, **style)
        overlay.draw(ax, overlay.boundaries(at, y, x))
        panels.set_axis(ax, "x", ds[x])
        panels.set_axis(ax, "y", ds[y])
    gaps = " None where the grid holds no crossing." * bool(edge["critical"].isnull().any())
    grid.mark_missing_transitions(ds)
    return grid.finish(_MEASURED + gaps, panels.success_note(ds), overlay.note())


def regions(ds: xr.Dataset, request: Request) -> Figure:
    """Where recovery is easy, hard and impossible in theory, under the measured boundaries."""
    ds, x, y = plane(ds, request.model_copy(update={"y": "alpha"}))
    edge, top = boundaries.boundary(ds, y, theory=False), float(ds[y].max())
    grid, overlay, smoothed = Panels(ds, [x, y, "solver"]), Overlay(ds), False
    for ax, at in grid:
        xs, easy, possible = overlay.regions(at, y, x)
        smoothed |= bool(np.isnan(easy).any())
        for label, low, high, colour, hatch in (
            ("easy", easy, np.maximum(easy, top), "#CFE5F3", ""),
            ("hard", possible, easy, "#FBE3B3", ".."),
            ("impossible", 0 * possible, possible, "#D9D9D9", "//"),
        ):
            style = {"facecolor": colour, "hatch": hatch, "edgecolor": "white", "label": label}
            ax.fill_between(xs, low, high, linewidth=0, **style)  # type: ignore[arg-type]
        overlay.draw(ax, overlay.boundaries(at, y, x))
        for line, look in panels.series(ds, at=at):
            _draw_boundary(ax, pick(edge, at | line), x, linestyle="", **look)
        panels.set_axis(ax, "x", ds[x])
        ax.set(ylabel=panels.name(y), ylim=(0, top), xlim=ds[x].values[[0, -1]])
    blank = "White: noise has removed the transition." * smoothed
    shaded = f"The regions are those of Bayes-optimal AMP, in the {REFERENCE}."
    return grid.finish(_MEASURED, panels.success_note(ds), shaded, blank)
