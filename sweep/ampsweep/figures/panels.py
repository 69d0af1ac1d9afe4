"""The look that all figures share: a grid of panels, its labels and its legend."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from ampsolvers.component import require
from ampsweep.analysis import outcomes, transition
from ampsweep.analysis.reference import REFERENCE
from ampsweep.figures import legends
from ampsweep.spec.values import coordinate_text

MOST_PANELS = 60
#: Okabe and Ito's colours, which stay apart for colour-blind readers. Markers differ too.
COLOURS = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#555555"
MARKERS = "osD^vP<>*"
#: The `gid` of a line that is no prediction for the solvers shown.
REFERENCE_ID = "reference"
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
_LINE_INCHES = 0.17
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
_NAMES |= {"time_to_solution": "time to solution (s)"}


def text(label: object) -> str:
    """Matplotlib reads what is between dollar signs as mathematics."""
    return str(label).replace("$", r"\$")


def name(key: str) -> str:
    return _NAMES.get(key, key.replace("_", " "))


def symbol(key: str) -> str:
    return _SYMBOLS.get(key, key)


def title(at: Mapping[str, Any]) -> str:
    parts = (
        value if isinstance(value, str) else f"{symbol(key)} = {coordinate_text(value)}"
        for key, value in at.items()
    )
    return text(", ".join(parts))


def pick(data: Any, at: Mapping[str, Any]) -> Any:
    """Select along those dimensions that `data` has."""
    return data.sel({key: value for key, value in at.items() if key in data.dims})


def each(ds: xr.Dataset, dims: Sequence[str]) -> list[dict[str, Any]]:
    points = itertools.product(*(ds[dim].values.tolist() for dim in dims))
    return [dict(zip(dims, point, strict=True)) for point in points]


def series(
    ds: xr.Dataset, dim: str = "solver", at: Mapping[str, Any] | None = None
) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    """For each line of a panel, its place along `dim` and its style.

    Given the panel's place `at`, only the lines that have cells there.
    """
    looks = zip(itertools.cycle(COLOURS), itertools.cycle(MARKERS))
    for line, (colour, marker) in zip(each(ds, [dim]), looks, strict=False):
        if at is not None:
            elsewhere = at.get(dim, line[dim]) != line[dim]
            if elsewhere or not outcomes.is_asked(pick(ds, dict(at) | line)).any():
                continue
        yield line, {"color": colour, "marker": marker, "label": title(line)}


def success_note(ds: xr.Dataset) -> str:
    """What counts as success."""
    levels = outcomes.success_level(ds)
    partly = levels.notnull().any() and outcomes.lacks_transition(ds).any()
    rest = " Where the noise leaves no transition, there is no success rate." * bool(partly)
    return f"Success: {outcomes.level_text(levels)}.{rest}"


def set_axis(ax: Axes, which: str, values: xr.DataArray) -> None:
    values = values[values.notnull()]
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
        asked = outcomes.is_asked(ds)
        asked = asked.any([dim for dim in asked.dims if dim not in dims]).transpose(*dims)
        self.places = list(itertools.compress(each(ds, dims), asked.values.flat))
        require(self.places, "no cells were run at these values; choose others")
        count = len(self.places) * parts
        require(
            count <= MOST_PANELS,
            f"the figure would have {count} panels, over {', '.join(dims)}; "
            "choose some values, such as with --where gamma=20",
        )
        sizes = [ds.sizes[dim] for dim in dims if ds.sizes[dim] > 1]
        is_table = len(sizes) > 1 and sizes[-1] <= 6 and asked.all()
        columns = sizes[-1] if is_table else math.ceil(count**0.5)
        columns = parts if parts > 1 else count if count <= 3 else columns
        rows, shared = math.ceil(count / columns), parts == 1
        size = max(3.1 * columns + 0.6, 5.2), 2.6 * rows + 0.4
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

    def mark_missing_transitions(self, ds: xr.Dataset) -> None:
        """Say so in each panel that is empty for that reason."""
        lacking, asked = outcomes.lacks_transition(ds), outcomes.is_asked(ds)
        for ax, at in self:
            if (pick(lacking, at) | ~pick(asked, at)).all():
                ax.text(0.5, 0.5, "no transition", ha="center", transform=ax.transAxes)

    def _make_room(self, lines: int) -> None:
        """For lines of text outside the panels, which would otherwise shrink."""
        self.figure.set_figheight(self.figure.get_figheight() + _LINE_INCHES * lines)

    def finish(self, *notes: str) -> Figure:
        """Add one legend for all panels, and `notes` on how the data were reduced."""
        entries = legends.entries(self.axes)
        if any(isinstance(it, Line2D) and it.get_gid() == REFERENCE_ID for it in entries.values()):
            notes += (f"A {REFERENCE} is no prediction for the solvers shown.",)
        for at, ax in enumerate(self.axes):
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
            self._make_room(math.ceil(len(entries) / columns))
        caption = "\n".join(filter(None, notes))
        self.figure.suptitle(caption, fontsize=8, wrap=True)
        self._make_room(len(caption.splitlines()))
        return self.figure
