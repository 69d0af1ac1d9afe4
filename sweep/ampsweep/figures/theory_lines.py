"""A line of theory, and how it is drawn: black for a solver's own, grey for a reference."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ampsolvers.component import Array
from ampsolvers.theory import Unknown
from ampsweep.analysis.solver_theory import Named
from ampsweep.figures import panels

_OWN_DASHES = "-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1))
_REFERENCE_DASHES = (0, (6, 2)), (0, (1, 1.5)), (0, (6, 2, 1, 2)), (0, (3, 3))
#: Two solvers share a curve if theirs differ by less than this share.
_ROUNDING = 1e-6


@dataclass
class Curve:
    name: str
    #: None for a value that holds all along the figure's x-axis.
    x: Array | None
    y: Array
    #: The labels of the solvers that it describes; none for a reference.
    solvers: list[str] = field(default_factory=list)

    def covers(self, other: "Curve", tolerance: float) -> bool:
        """Does it pass through every point of the other curve?"""
        y = self.y
        if self.x is not None and other.x is not None:
            placed = np.isfinite(self.x)
            y = np.interp(other.x, self.x[placed], self.y[placed])
        near = np.isclose(y, other.y, rtol=tolerance, atol=0)
        return bool(np.all(near | np.isnan(other.y)))

    def is_twin(self, other: "Curve") -> bool:
        alike = self.name == other.name and (self.x is None) == (other.x is None)
        return alike and self.covers(other, _ROUNDING) and other.covers(self, _ROUNDING)


def by_name(x: Array | None, results: list[Any]) -> list[Curve]:
    """One curve for each name among the results at the values of `x`, NaN where it has another."""
    values: dict[str, list[Any]] = {}
    for at, result in enumerate(results):
        if not isinstance(result, Unknown):
            for value, name in [result] if isinstance(result, Named) else result:
                values.setdefault(name, [np.nan] * len(results))[at] = value
    curves = [Curve(name, x, np.array(y, float).ravel()) for name, y in values.items()]
    return [curve for curve in curves if (curve.y > 0).any()]


class Pen:
    """Draws the curves of one figure."""

    def __init__(self) -> None:
        self._styles: dict[str, dict[str, Any]] = {}

    @property
    def is_used(self) -> bool:
        return bool(self._styles)

    def draw(self, ax: Axes, curves: list[Curve], *, upright: bool = False) -> None:
        """With `upright`, the values lie on the horizontal axis."""
        for curve in curves:
            style = self._style(curve)
            if curve.x is None:
                (ax.axvline if upright else ax.axhline)(curve.y.item(), **style)
                continue
            known = np.r_[False, np.isfinite(curve.y), False]
            if (isolated := known[1:-1] & ~known[:-2] & ~known[2:]).any():
                style = style | {"marker": "_", "markersize": 12, "markevery": isolated.tolist()}
            ax.plot(curve.x, curve.y, **style)

    def _style(self, curve: Curve) -> dict[str, Any]:
        """The same in all panels, which share one legend."""
        if curve.name not in self._styles:
            gid = "theory" if curve.solvers else panels.REFERENCE_ID
            earlier = sum(style["gid"] == gid for style in self._styles.values())
            dashes = _OWN_DASHES if curve.solvers else _REFERENCE_DASHES
            self._styles[curve.name] = {
                "label": curve.name,
                "gid": gid,
                "color": "black" if curve.solvers else "0.45",
                "linestyle": dashes[earlier % len(dashes)],
                "linewidth": 1,
                "zorder": 2.5 if curve.solvers else 1.9,
            }
        return self._styles[curve.name]
