"""Where the theory puts a boundary along any axis."""

from collections.abc import Callable
from typing import Any

import numpy as np
import xarray as xr

from ampsolvers.component import Array, InputError
from ampsolvers.theory import Unknown
from ampsweep.analysis import transition
from ampsweep.analysis.origins import Line, Origins, Values
from ampsweep.analysis.reference import REFERENCE
from ampsweep.analysis.solver_theory import Named, SolverTheory
from ampsweep.spec.study import Study

#: Thresholds to interpolate between along an axis. The first gives a crossing to about 1e-4.
_NODES, _COSTLY_NODES = 33, 9
_MEANINGS = {
    "theory": "the boundary of this solver on this model at N → ∞",
    "theory_kind": "what theory is",
    "theory_note": "why theory is NaN",
    "reference": "where there is no theory, a line to compare with; no prediction",
    "reference_kind": "what reference is",
}


class Crossings:
    def __init__(self, theory: SolverTheory) -> None:
        self._theory = theory
        self._nodes: dict[Any, tuple[Array, list[Named | Unknown]]] = {}

    def of_solver(self, line: Line, *, reference: bool = False) -> list[Named] | Unknown:
        """The solver's boundary. Along γ, the value beyond which it is never stable follows."""
        theory = self._theory
        if self.is_along_mean(line):
            return theory.critical_gammas(line.values, reference=reference)
        found = self._crossing(
            line, lambda values: theory.threshold(values, reference=reference), reference
        )
        return found if isinstance(found, Unknown) else [found]

    def of_reference(self, line: Line, threshold: str, name: str) -> Named | Unknown:
        """One of the model's `THRESHOLDS`, to be called `name`."""

        def alpha(values: Values) -> Named:
            return Named(self._theory.reference.threshold(threshold, values), name)

        return self._crossing(line, alpha, threshold)

    def is_along_mean(self, line: Line) -> bool:
        return line.key == "gamma" and "gamma" in self._theory.study.keys["matrix"]

    def _crossing(
        self, line: Line, threshold: Callable[[Values], Named | Unknown], which: object
    ) -> Named | Unknown:
        """Where `threshold`, a value of α, equals the line's α. `which` identifies the function."""
        if line.key == "alpha":
            return threshold(line.values)
        if line.key == "n" or line.key not in line.values:
            return Unknown(f"no prediction depends on {line.key}")
        others = [item for item in line.values.items() if item[0] not in ("n", "alpha", line.key)]
        if (key := (which, line.key, *others)) not in self._nodes:
            x = self._spread(line)
            self._nodes[key] = x, [_at(threshold, line, value) for value in x.tolist()]
        x, found = self._nodes[key]
        if all(isinstance(each, Unknown) for each in found):
            return found[0]
        alphas = np.array([each.value if isinstance(each, Named) else np.nan for each in found])
        log = transition.is_geometric(line.span)
        root = _root(np.log(x) if log else x, alphas - line.values["alpha"])
        if np.isnan(root):
            return Unknown("no crossing is predicted within this axis")
        root = float(np.exp(root)) if log else root
        nearest = found[np.argmin(np.where(np.isnan(alphas), np.inf, abs(x - root)))]
        assert isinstance(nearest, Named)
        return Named(root, nearest.name)

    def _spread(self, line: Line) -> Array:
        """The values at which to ask the theory. Recorded ones exist only on the grid."""
        if not (self._theory.has_code(line.values) and isinstance(line.values[line.key], float)):
            return np.unique(line.span)
        return spread(line.span, _COSTLY_NODES if self._theory.is_costly(line.values) else _NODES)


def _at(
    threshold: Callable[[Values], Named | Unknown], line: Line, value: float
) -> Named | Unknown:
    try:
        return threshold(line.values | {line.key: value})
    except InputError as refusal:  # an option's axis holds other solvers' values too
        return Unknown(str(refusal))


def spread(axis: Array, count: int) -> Array:
    """`count` values from one end of a sorted axis to the other, on its own scale."""
    space: Any = np.geomspace if transition.is_geometric(axis) else np.linspace
    return np.asarray(space(axis[0], axis[-1], count))


def _root(x: Array, y: Array) -> float:
    from scipy.interpolate import PchipInterpolator  # slow to import

    if (known := np.isfinite(y)).sum() < 2:
        return np.nan
    roots = PchipInterpolator(x[known], y[known]).solve(0, extrapolate=False)
    return float(roots[0]) if roots.size else np.nan


def table(
    ds: xr.Dataset, study: Study, along: str, threshold: float | None
) -> dict[str, xr.DataArray]:
    """The theory's variables in a table of boundaries."""
    origins = Origins(ds, study)
    crossings = Crossings(SolverTheory.of(origins.study, threshold=threshold))
    lines = origins.lines(along)
    rows = [_row(crossings, line) for line in lines.values.flat]
    columns = {}
    for key, meaning in _MEANINGS.items():
        is_number = key in ("theory", "reference")
        values = [row.get(key, np.nan if is_number else "") for row in rows]
        data = np.array(values, float if is_number else object).reshape(lines.shape)
        columns[key] = lines.copy(data=data).assign_attrs(long_name=meaning)
    return columns


def _row(crossings: Crossings, line: Line | Unknown) -> dict[str, Any]:
    if isinstance(line, Unknown):
        return {"theory_note": line.reason}
    if not isinstance(own := crossings.of_solver(line), Unknown):
        return {"theory": own[0].value, "theory_kind": own[0].name}
    row: dict[str, Any] = {"theory_note": own.reason}
    if not isinstance(other := crossings.of_solver(line, reference=True), Unknown):
        kind = "i.i.d. reference" if crossings.is_along_mean(line) else REFERENCE
        row |= {"reference": other[0].value, "reference_kind": f"{other[0].name} ({kind})"}
    return row
