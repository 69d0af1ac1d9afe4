"""The transitions on all lines of a grid along one axis, and the difference of two such sets."""

from typing import Any

import numpy as np
import xarray as xr

from ampsolvers.component import Array
from ampsweep.analysis import transition, uncertainty

#: A search does not stop sooner, since it would then favour runs that look precise by chance.
LEAST_SEARCH_TRIALS = 30


class Lines:
    """The transition on each line of the grid along one axis."""

    def __init__(self, won: xr.DataArray, along: str) -> None:
        """`won` is 1, 0 or NaN for each trial."""
        won = won if won.indexes[along].is_monotonic_increasing else won.sortby(along)
        won = won.transpose(..., along, "trial")
        axis, outcomes = won[along].values.astype(float), won.values.reshape(-1, *won.shape[-2:])
        self._template = won.isel({along: 0, "trial": 0}, drop=True)
        self.seen = ~np.isnan(outcomes)

        x = np.broadcast_to(axis, outcomes.shape[:2])
        # Only a store's dataset names its prior. Other data need not round M and K as we do.
        if "n" in self._template.coords and "prior" in won.coords:
            sizes = self._template["n"].broadcast_like(self._template)
            x = transition.realized(along, axis, sizes.values.ravel())
        if transition.is_geometric(axis):
            self.fit = transition.locate(np.log(x), outcomes == 1, self.seen).exponentiated()
        else:
            self.fit = transition.locate(x, outcomes == 1, self.seen)
        if axis[0] >= 0:
            self.fit.lower = np.maximum(self.fit.lower, 0)

    def label(self, values: Array, **attrs: Any) -> xr.DataArray:
        return self._template.copy(data=values.reshape(self._template.shape)).assign_attrs(attrs)


def search_caveats(lines: Lines, precision: float) -> Array:
    """Each line's `reason`, which also says where a search ran out of trials."""
    fit, trials = lines.fit, lines.seen.any(axis=1).sum(axis=1)
    reason = fit.reason.copy()
    reason[(reason == "") & (fit.upper - fit.lower > 2 * precision)] = "short of its precision"
    reason[(trials < LEAST_SEARCH_TRIALS) & ~np.isnan(fit.critical)] = "too few trials for a search"
    return reason


def paired(one: Lines, other: Lines, names: list[str]) -> dict[str, Array]:
    """The `difference` of two solvers' boundaries, its interval and a `reason`."""
    a, b = one.fit, other.fit
    difference, fitted = a.critical - b.critical, (a.reason == "") & (b.reason == "")
    half = uncertainty.half_paired_interval(a.errors, b.errors)
    reason = np.where(a.reason != "", f"{names[0]}: " + a.reason, f"{names[1]}: " + b.reason)
    reason[fitted] = ""
    return {
        "difference": difference,
        "lower": np.where(fitted, difference - half, a.lower - b.upper),
        "upper": np.where(fitted, difference + half, a.upper - b.lower),
        "reason": reason,
    }
