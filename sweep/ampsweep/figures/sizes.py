"""The figure of finite-size scaling."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ampsolvers.component import Array
from ampsweep.analysis import boundaries, outcomes
from ampsweep.analysis.scaling import extrapolate
from ampsweep.figures import panels
from ampsweep.figures.overlays import Overlay
from ampsweep.figures.panels import Panels, pick
from ampsweep.spec.model import Figure as Request


def scaling(ds: xr.Dataset, request: Request) -> Figure:
    """The boundary's approach to its limit, beside the collapse of the success rates."""
    limits = extrapolate(ds, request.x or request.y)
    along = limits.attrs["along"]
    edges, rates = boundaries.boundary(ds, along, theory=False), outcomes.success_rate(ds)
    grid, x = Panels(ds, [along, "n"], parts=2), panels.symbol(along)
    overlay, largest = Overlay(ds), {"n": ds["n"].values.max()}
    for at, left, right in zip(grid.places, grid.axes[::2], grid.axes[1::2], strict=True):
        _approach(left, pick(edges, at), pick(limits, at))
        overlay.draw(left, overlay.boundaries(at | largest, along, context=False))
        _collapse(right, pick(edges, at), pick(limits, at), pick(rates, at), along)
        left.set_ylabel(f"{x} at 50% success")
        right.set(xlabel=f"({x} − {x}" r"$_c(N)) \, N^\nu$", ylabel="success rate")
    return grid.finish(
        "Bars: 95% intervals. ν is the exponent of the width.", panels.success_note(ds)
    )


def _reach(data: xr.Dataset, value: str) -> Array:
    return np.abs([data["lower"] - data[value], data["upper"] - data[value]]).reshape(2, -1)


def _approach(ax: Axes, edges: xr.Dataset, limit: xr.Dataset) -> None:
    critical, power = limit["critical"].item(), limit["shift_exponent"].fillna(0.5).item()
    end = 1.05 * float(edges["n"].min()) ** -power
    ax.plot([0, end], [critical, critical + limit["shift"].item() * end], color="0.5")
    ax.errorbar(0, critical, _reach(limit, "critical"), color="black", marker="*", label="N → ∞")
    for size, style in panels.series(edges, "n"):
        edge = pick(edges, size)
        point = size["n"] ** -power, edge["critical"].item(), _reach(edge, "critical")
        ax.errorbar(*point, capsize=2, linestyle="", **style)
    ax.locator_params("x", nbins=4)
    ax.set_xlabel(f"$N^{{-{power:.2f}}}$")


def _collapse(ax: Axes, edges: xr.Dataset, limit: xr.Dataset, rates: xr.Dataset, x: str) -> None:
    nu, upper = limit["width_exponent"].item(), limit["width_exponent_upper"].item()
    ax.set_title(
        "too little data; ν = ½ assumed" if np.isnan(nu) else f"ν = {nu:.2f} ± {upper - nu:.2f}"
    )
    stretch = edges["n"] ** (0.5 if np.isnan(nu) else nu)
    for size, style in panels.series(edges, "n"):
        rate = pick(rates, size)
        rate = rate.isel({x: rate["trials"] >= max(rate["trials"].max().item() / 20, 1)})
        scaled = (rate[x] - pick(edges, size)["critical"]) * pick(stretch, size)
        bars = _reach(rate, "success")
        ax.errorbar(scaled, rate["success"], bars, linestyle="", elinewidth=0.4, **style)
    extent = 2 * (edges["width"] * stretch).fillna(0).max().item() or 1
    ax.set_xlim(-extent, extent)
