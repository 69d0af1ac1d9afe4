"""The figure of finite-size scaling."""

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from ampsweep.analysis import boundaries, outcomes
from ampsweep.analysis.scaling import extrapolate
from ampsweep.figures import panels
from ampsweep.figures.overlays import Overlay
from ampsweep.figures.panels import Panels, pick
from ampsweep.spec.model import Figure as Request


def scaling(ds: xr.Dataset, request: Request) -> Figure:
    """On the left the boundary against N^−ν; on the right all sizes' success rates collapsed."""
    limits = extrapolate(ds, request.x or request.y)
    along = limits.attrs["along"]
    edges, rates = boundaries.boundary(ds, along, theory=False), outcomes.success_rate(ds)
    grid, overlay, x = Panels(ds, [along, "n"], parts=2), Overlay(ds), panels.symbol(along)
    for at, left, right in zip(grid.places, grid.axes[::2], grid.axes[1::2], strict=True):
        limit = pick(limits, at)
        critical, nu = limit["critical"].item(), limit["exponent"].item()
        if np.isnan(critical):
            right.set_title("too little data to extrapolate")
            critical, nu = pick(edges, at)["critical"].values[-1], 0.5
        else:
            spread = (limit["exponent_upper"] - limit["exponent"]).item()
            right.set_title(f"ν = {nu:.2f} ± {spread:.2f}")
            end = 1.05 * float(ds["n"].min()) ** -nu
            left.plot([0, end], [critical, critical + limit["amplitude"].item() * end], color="0.5")
            reach = (limit["upper"] - critical).item()
            left.errorbar(0, critical, reach, color="black", marker="*", capsize=2, label="N → ∞")
        extent = 0.0
        for size, style in panels.series(ds, "n"):
            edge, n = pick(edges, at | size), size["n"]
            reach = abs(np.array([[edge["lower"]], [edge["upper"]]]) - edge["critical"].item())
            left.errorbar(n**-nu, edge["critical"].item(), reach, capsize=2, linestyle="", **style)
            rate = pick(rates, at | size)
            rate = rate.isel({along: rate["trials"] >= max(rate["trials"].max() / 20, 1)})
            scaled = (rate[along].values - critical) * n**nu
            reach = abs(np.array([rate["lower"], rate["upper"]]) - rate["rate"].values)
            right.errorbar(scaled, rate["rate"], reach, linestyle="", elinewidth=0.4, **style)
            shift = abs(edge["critical"] - critical) + 2.5 * edge["width"]
            extent = np.fmax(extent, shift.item() * n**nu)
        for value, style in overlay.lines(overlay.boundaries(along)[:1], at, along):
            left.axhline(value.item(), **style)
        left.set(xlabel=r"$N^{-\nu}$", ylabel=f"{x} at 50% success")
        right.set(xlabel=f"({x} − {x}" r"$_\infty) \, N^\nu$", ylabel="success rate")
        right.set_xlim(-(extent or 1), extent or 1)
    return grid.finish("Bars: 95% intervals. ν is the exponent of the width.", overlay.note())
