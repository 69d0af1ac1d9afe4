"""Figures in the plane of two parameters."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

from ampsolvers.component import Array, require
from ampsweep.analysis import boundaries, outcomes, transition
from ampsweep.figures import panels
from ampsweep.figures.overlays import Overlay
from ampsweep.figures.panels import Panels, pick
from ampsweep.spec.model import Figure as Request

#: Light enough for black lines to show on every shade. Cells that have not run stay grey.
_SHADES = LinearSegmentedColormap.from_list("success", ["#FFFFFF", "#6BAED6"])
_MEASURED = "Points: 50% success, with 95% intervals."


def plane(ds: xr.Dataset, request: Request) -> tuple[str, str]:
    """The x and y axes. Boundaries are found along y."""
    axes = boundaries.axes_of(ds)
    require(len(axes) > 1, f"a {request.kind} figure needs two swept parameters, not only {axes}")
    require(not request.x or request.x != request.y, "x and y must be different axes")
    rest = ds.isel({request.x: 0}) if request.x in axes else ds
    y = boundaries.choose_axis(rest, request.y)
    others = [axis for axis in axes if axis != y]
    default = max(others, key=lambda axis: (axis in ("rho", "alpha"), ds.sizes[axis]))
    return boundaries.choose_axis(ds, request.x or default), y


def _edges(centres: Array) -> Array:
    log = transition.is_geometric(centres)
    x = np.log(centres) if log else centres
    edges = np.r_[1.5 * x[0] - 0.5 * x[1], (x[1:] + x[:-1]) / 2, 1.5 * x[-1] - 0.5 * x[-2]]
    return np.asarray(np.exp(edges) if log else edges)


def _draw_boundary(ax: Axes, edge: xr.Dataset, x: str, **style: Any) -> None:
    if edge["critical"].notnull().any():
        reach = abs(np.array([edge["lower"], edge["upper"]]) - edge["critical"].values)
        ax.errorbar(edge[x].values, edge["critical"].values, reach, capsize=2, zorder=3, **style)


def _draw_theory(ax: Axes, overlay: Overlay, at: dict[str, Any], x: str, y: str) -> None:
    for values, style in overlay.lines(overlay.boundaries(y), at, y):
        if x in values.dims:
            ax.plot(values[x].values, values.values, **style)
        else:
            ax.axhline(values.item(), **style)


def phase(ds: xr.Dataset, request: Request) -> Figure:
    """The success rate as a map, with the measured boundary and the theory's."""
    x, y = plane(ds, request)
    rate, edge = outcomes.success(ds).mean("trial"), boundaries.boundary(ds, y, theory=False)
    grid, overlay = Panels(ds, [x, y]), Overlay(ds, x)
    xs, ys = _edges(ds[x].values), _edges(ds[y].values)
    for ax, at in grid:
        shades = pick(rate, at).transpose(y, x).values
        mesh = ax.pcolormesh(xs, ys, shades, cmap=_SHADES, vmin=0, vmax=1, rasterized=True)
        style = {"color": panels.COLOURS[1], "marker": "o", "linestyle": "", "label": "measured"}
        _draw_boundary(ax, pick(edge, at), x, **style)
        _draw_theory(ax, overlay, at, x, y)
        panels.set_axis(ax, "x", ds[x])
        panels.set_axis(ax, "y", ds[y])
        ax.set(xlim=xs[[0, -1]], ylim=ys[[0, -1]], facecolor="0.85")
    grid.figure.colorbar(mesh, ax=grid.axes, label="success rate", shrink=0.7, aspect=30)
    return grid.finish(_MEASURED + " Grey: not run." * bool(rate.isnull().any()), overlay.note())


def boundary(ds: xr.Dataset, request: Request) -> Figure:
    """Every solver's boundary in one panel."""
    x, y = plane(ds, request)
    edge = boundaries.boundary(ds, y, theory=False)
    grid, overlay = Panels(ds, [x, y, "solver"]), Overlay(ds, x)
    for ax, at in grid:
        for line, style in panels.series(ds):
            _draw_boundary(ax, pick(edge, at | line), x, **style)
        _draw_theory(ax, overlay, at, x, y)
        panels.set_axis(ax, "x", ds[x])
        panels.set_axis(ax, "y", ds[y])
    gaps = " None where it is outside the grid." * bool(edge["critical"].isnull().any())
    return grid.finish(_MEASURED + gaps, overlay.note())


def regions(ds: xr.Dataset, request: Request) -> Figure:
    """Where recovery is easy, hard and impossible in theory, under the measured boundaries."""
    x, y = plane(ds, request.model_copy(update={"y": "alpha"}))
    edge, top = boundaries.boundary(ds, y, theory=False), float(ds[y].max())
    grid, overlay, smoothed = Panels(ds, [x, y, "solver"]), Overlay(ds, x), False
    for ax, at in grid:
        easy, possible = (overlay.values(name, at) for name in ("amp_threshold", "it_threshold"))
        require(x in easy.dims, f"regions needs an x of the prior or channel, such as rho, not {x}")
        smoothed |= bool(easy.isnull().any())
        for label, low, high, colour, hatch in (
            ("easy", easy, np.maximum(easy, top), "#CFE5F3", ""),
            ("hard", possible, easy, "#FBE3B3", ".."),
            ("impossible", 0 * possible, possible, "#D9D9D9", "//"),
        ):
            style = {"facecolor": colour, "hatch": hatch, "edgecolor": "white", "label": label}
            ax.fill_between(easy[x].values, low, high, linewidth=0, **style)  # type: ignore[arg-type]
        _draw_theory(ax, overlay, at, x, y)
        for line, look in panels.series(ds):
            _draw_boundary(ax, pick(edge, at | line), x, linestyle="", **look)
        panels.set_axis(ax, "x", ds[x])
        ax.set(ylabel=panels.name(y), ylim=(0, top), xlim=ds[x].values[[0, -1]])
    blank = "White: noise has removed the transition." * smoothed
    return grid.finish(_MEASURED, blank, overlay.note())
