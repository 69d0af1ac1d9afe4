"""Theory lines, labelled for what they are."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from ampsweep.analysis import outcomes, transition
from ampsweep.analysis.predictions import NOT_THIS_MATRIX, Predictions
from ampsweep.figures.panels import pick

_LINES = {
    "recovery_threshold": ("AMP threshold", "-"),
    "it_threshold": ("information-theoretic threshold", ":"),
    "l1_threshold": ("ℓ1 line", "--"),
    "l1_nonnegative_threshold": ("non-negative ℓ1 line", "--"),
    "gamma_onset": ("AMP unstable somewhere", "--"),
    "gamma_unstable": ("AMP unstable everywhere", "-"),
    "amp_mse": ("state evolution", "-"),
    "amp_nmse": ("state evolution", "-"),
    "mse_trace": ("state evolution", "--"),
    "bayes_mse": ("Bayes-optimal error", ":"),
    "bayes_nmse": ("Bayes-optimal error", ":"),
    "coupled_mse": ("state evolution, coupled", "--"),
    "vamp_mse": ("VAMP's state evolution", "--"),
}
_OF_THIS_MATRIX = "coupled_mse", "vamp_mse", "gamma_onset", "gamma_unstable"


class Overlay:
    """The theory for one figure. Along `smooth` it is computed on a finer grid than the data's."""

    def __init__(self, ds: xr.Dataset, smooth: str | None = None) -> None:
        self._ds, self._smooth = ds, smooth
        self._cache: dict[tuple[str, str | None], xr.DataArray] = {}

    @cached_property
    def _known(self) -> Predictions | None:
        if not outcomes.study_of(self._ds):
            return None
        known, x = Predictions(self._ds), self._smooth
        if x in ("alpha", "rho", "delta") and known.reference.has_code:
            values = self._ds[x].values
            spread = np.geomspace if transition.is_geometric(values) else np.linspace
            fine = spread(values[0], values[-1], 161 if x == "alpha" else 13)
            if values.size < fine.size:
                grid = xr.Dataset(coords=self._ds.coords, attrs=self._ds.attrs).drop_vars(x)
                known = Predictions(grid.assign_coords({x: fine}))
        return known

    def boundaries(self, along: str) -> list[str]:
        """The lines that a boundary along this axis is set against."""
        if self._known is None:
            return []
        if along == "gamma":
            return ["gamma_onset", "gamma_unstable"]
        study = self._known.study
        positive = any(options.get("nonnegative") for options in study.solvers.values())
        positive |= study.problem["prior"] == "bernoulli"
        l1 = "l1_nonnegative_threshold" if positive else "l1_threshold"
        return ["recovery_threshold", l1, "it_threshold"]

    def values(self, name: str, at: Mapping[str, Any], along: str | None = None) -> xr.DataArray:
        """A prediction in one panel; with `along`, where it lies on that axis."""
        if (known := self._known) is None or name not in known.names():
            return xr.DataArray(np.nan)
        if name in ("coupled_mse", "vamp_mse"):  # each point is a long iteration
            known = Predictions(self._ds)
        if (name, along) not in self._cache:
            crossing = along and name.endswith("threshold")
            self._cache[name, along] = (
                known.crossing(name, along or "") if crossing else known[name]
            )
        return xr.DataArray(pick(self._cache[name, along], at))

    def lines(
        self, names: list[str], at: Mapping[str, Any], along: str | None = None
    ) -> Iterator[tuple[xr.DataArray, dict[str, Any]]]:
        """Those of the named lines that exist, with their styles."""
        for name in names:
            values = self.values(name, at, along)
            if values.notnull().any() and values.max() > 0:
                label, dashes = _LINES[name]
                if name == "recovery_threshold" and self.values("amp_threshold", at).isnull().any():
                    label = "state evolution's success line (noise removes the jump)"
                yield (
                    values,
                    {"color": "black", "linestyle": dashes, "label": label, "linewidth": 1},
                )

    def note(self) -> str:
        """Says so if some line drawn does not describe the matrix."""
        drawn = any(
            n not in _OF_THIS_MATRIX and v.notnull().any() for (n, _), v in self._cache.items()
        )
        if not drawn or (describes := self.values("describes_matrix", {})).all():
            return ""
        where = " where γ ≠ 0" * bool(describes.any() and describes.dims == ("gamma",))
        return f"Theory lines are the {NOT_THIS_MATRIX}{where}."
