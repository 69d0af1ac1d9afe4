"""The transitions on all lines of a grid along one axis, and the difference of two such sets."""

from typing import Any

import numpy as np
import xarray as xr

from ampsolvers.component import Array
from ampsweep.analysis import logistic, transition


class Lines:
    """The transition on each line of the grid along one axis."""

    def __init__(self, won: xr.DataArray, along: str) -> None:
        """`won` is 1, 0 or NaN for each trial."""
        won = won if won.indexes[along].is_monotonic_increasing else won.sortby(along)
        won = won.transpose(..., along, "trial")
        x, values = won[along].values.astype(float), won.values.reshape(-1, *won.shape[-2:])
        self._template = won.isel({along: 0, "trial": 0}, drop=True)
        self.seen, log = ~np.isnan(values), transition.is_geometric(x)
        self.fit = fit = transition.locate(np.log(x) if log else x, values == 1, self.seen)
        if log:
            with np.errstate(over="ignore"):
                fit.critical, fit.lower, fit.upper = np.exp([fit.critical, fit.lower, fit.upper])
                fit.width = 2 * fit.critical * np.sinh(fit.width / 2)
            fit.influence *= fit.critical[:, None]
        fit.lower = np.maximum(fit.lower, 0) if x[0] >= 0 else fit.lower

    def label(self, values: Array, **attrs: Any) -> xr.DataArray:
        return self._template.copy(data=values.reshape(self._template.shape)).assign_attrs(attrs)


def search_caveats(lines: Lines, precision: float) -> Array:
    fit, trials = lines.fit, lines.seen.any(1).sum(1)
    reason = fit.reason.copy()
    reason[(reason == "") & (fit.upper - fit.lower > 2 * precision)] = "short of its precision"
    few = (trials < logistic.LEAST_SEARCH_TRIALS) & ~np.isnan(fit.critical)
    reason[few] = "too few trials for a search, so the interval may be too narrow"
    return reason


def paired(one: Lines, other: Lines, names: list[str]) -> dict[str, Array]:
    """The `difference` of two solvers' boundaries, its interval and a `reason`."""
    a, b = one.fit, other.fit
    difference, fitted = a.critical - b.critical, (a.reason == "") & (b.reason == "")
    half = logistic.reach(a.influence - b.influence, (one.seen | other.seen).any(1).sum(1))
    found = {
        "difference": difference,
        "lower": np.where(fitted, difference - half, a.lower - b.upper),
        "upper": np.where(fitted, difference + half, a.upper - b.lower),
        "reason": np.where(a.reason != "", f"{names[0]}: " + a.reason, f"{names[1]}: " + b.reason),
    }
    found["reason"][fitted] = ""
    return found
