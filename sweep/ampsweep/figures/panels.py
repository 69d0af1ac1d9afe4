"""The look that all figures share: a grid of panels, its labels and its legend."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ampsolvers.component import require
from ampsweep.analysis import transition

MOST_PANELS = 60
#: Okabe and Ito's colours, which stay apart for colour-blind readers. Markers differ too.
COLOURS = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#555555"
MARKERS = "osD^vPX<>*"
STYLE: Any = {
    "font.size": 9,
    "axes.titlesize": 9,
    "legend.frameon": False,
    "lines.linewidth": 1.3,
    "lines.markersize": 3.5,
    "pdf.fonttype": 42,  # journals refuse Type 3 fonts
    "text.usetex": False,
    "text.parse_math": True,
    "savefig.dpi": 200,
}
_SYMBOLS = {
    "alpha": "α",
    "rho": "ρ",
    "gamma": "γ",
    "delta": "Δ",
    "eta": "η",
    "theta": "θ",
    "n": "N",
}
_NAMES = _SYMBOLS | {"alpha": "α = M/N", "rho": "ρ = K/N", "mse": "MSE", "nmse": "normalized MSE"}


def text(label: object) -> str:
    """Matplotlib reads what is between dollar signs as mathematics."""
    return str(label).replace("$", r"\$")


def name(key: str) -> str:
    return _NAMES.get(key, key.replace("_", " "))


def symbol(key: str) -> str:
    return _SYMBOLS.get(key, key)


def title(at: Mapping[str, Any]) -> str:
    return ", ".join(text(v) if k == "solver" else f"{symbol(k)} = {v:g}" for k, v in at.items())


def pick(data: Any, at: Mapping[str, Any]) -> Any:
    """Select along those dimensions that `data` has."""
    return data.sel({key: value for key, value in at.items() if key in data.dims})


def each(ds: xr.Dataset, dims: Sequence[str]) -> list[dict[str, Any]]:
    points = itertools.product(*(ds[dim].values.tolist() for dim in dims))
    return [dict(zip(dims, point, strict=True)) for point in points]


def series(ds: xr.Dataset, dim: str = "solver") -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    """For each line of a panel, its place along `dim` and its style."""
    looks = zip(itertools.cycle(COLOURS), itertools.cycle(MARKERS))
    for at, (colour, marker) in zip(each(ds, [dim]), looks, strict=False):
        yield at, {"color": colour, "marker": marker, "label": title(at)}


def set_axis(ax: Axes, which: str, values: xr.DataArray) -> None:
    log = transition.is_geometric(values.values)
    ax.set(**{f"{which}label": name(str(values.name))} | ({f"{which}scale": "log"} if log else {}))
    if values[0] == 0 and transition.is_geometric(values.values[1:]):
        getattr(ax, f"set_{which}scale")("symlog", linthresh=values.values[1], linscale=0.5)
    getattr(ax, f"{which}axis").set_minor_formatter("")  # on a short log axis they overlap


def band(ax: Axes, x: xr.DataArray, data: xr.Dataset, value: str, **style: Any) -> None:
    """A line of `data[value]`, and the band from its `lower` to its `upper`."""
    ax.plot(x.values, data[value].values, **style)
    limits = data["lower"].values, data["upper"].values
    ax.fill_between(x.values, *limits, color=style["color"], alpha=0.2, linewidth=0)


class Panels:
    """One panel for each combination of the dimensions of `ds` that are not `used` inside one."""

    def __init__(self, ds: xr.Dataset, used: Sequence[str], *, parts: int = 1) -> None:
        dims = [str(dim) for dim in ds["nmse"].dims if dim not in (*used, "trial")]
        dims.sort(key=lambda dim: dim == "solver")
        self.places = each(ds, dims)
        count = len(self.places) * parts
        require(
            count <= MOST_PANELS,
            f"the figure would have {count} panels, over {', '.join(dims)}; "
            "choose some values, such as with --where gamma=20",
        )
        sizes = [ds.sizes[dim] for dim in dims if ds.sizes[dim] > 1]
        columns = sizes[-1] if len(sizes) > 1 and sizes[-1] <= 6 else math.ceil(count**0.5)
        columns = parts if parts > 1 else count if count <= 3 else columns
        rows, shared = math.ceil(count / columns), parts == 1
        size = max(3.1 * columns + 0.6, 5.2), 2.6 * rows + 1
        self.figure = Figure(size, layout="constrained")
        grid = self.figure.subplots(rows, columns, sharex=shared, sharey=shared, squeeze=False)
        self.axes: list[Axes] = list(grid.flat[:count])
        for spare in range(count, grid.size):
            grid.flat[spare].remove()
        self._grid, self._shared = grid, shared
        for at, ax in zip(self.places, self.axes[::parts], strict=True):
            ax.set_title(title(at))

    def __iter__(self) -> Iterator[tuple[Axes, dict[str, Any]]]:
        return zip(self.axes, self.places, strict=True)

    def finish(self, *notes: str) -> Figure:
        """Add one legend for all panels, and `notes` on how the data were reduced."""
        entries: dict[str, Any] = {}
        for at, ax in enumerate(self.axes):
            artists: list[Any] = [*ax.lines, *ax.collections, *ax.containers]
            for artist in artists:
                label = str(artist.get_label())
                if not label.startswith(("_child", "_nolegend", "_container")):
                    entries.setdefault(label, artist)
            if self._shared:
                lowest = at + self._grid.shape[1] >= len(self.axes)
                ax.tick_params(labelbottom=lowest)
                ax.set(xlabel=ax.get_xlabel() * lowest)
                ax.set(ylabel=ax.get_ylabel() * (at % self._grid.shape[1] == 0))
        if entries:
            room = 15 * self.figure.get_figwidth() // (max(map(len, entries)) + 8)
            columns = int(np.clip(room, 1, len(entries)))
            handles, labels = list(entries.values()), list(entries)
            self.figure.legend(handles, labels, loc="outside lower center", ncols=columns)
        self.figure.suptitle("\n".join(filter(None, notes)), fontsize=8, wrap=True)
        return self.figure
