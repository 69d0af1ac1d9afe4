"""Theory lines: each solver's own, and the references, labelled for what they are."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import xarray as xr

from ampsolvers.component import Array, require
from ampsolvers.description import Theory
from ampsolvers.theory import Prediction, Unknown
from ampsweep.analysis import crossings, outcomes
from ampsweep.analysis.origins import Line, Origins, Values
from ampsweep.analysis.solver_theory import Named, SolverTheory
from ampsweep.figures import panels
from ampsweep.figures.theory_lines import Curve, Pen, by_name
from ampsweep.spec.study import record_key

#: The theory's numbers at one point of a figure's x-axis.
Function: TypeAlias = Callable[[Values], Iterable[Named] | Named | Unknown]

#: Points on a curve. Along α they share their integrals, and an error has a jump to resolve.
_POINTS, _POINTS_ALONG_ALPHA = 13, 161
#: A costly theory gets this many times fewer.
_COSTLY_THINNING = 4
#: A reference this near another line, as a share of its value, would be hidden by it.
_SAME = 0.01


class Overlay:
    """The theory for one figure. A panel's place `at` without a solver stands for them all."""

    def __init__(self, ds: xr.Dataset) -> None:
        self._ds, self._lines = ds, dict[str, xr.DataArray]()
        self._pen, self._reasons = Pen(), list[str]()
        self.draw = self._pen.draw
        study = outcomes.study_of(ds)
        self._origins = Origins(ds, study) if study else None
        if self._origins:
            self._theory = SolverTheory.of(self._origins.study)
            self._crossings = crossings.Crossings(self._theory)

    def boundaries(
        self, at: Mapping[str, Any], along: str, x: str | None = None, *, context: bool = True
    ) -> list[Curve]:
        """The boundaries along an axis, against `x`. `context` adds the model's thresholds."""
        if not self._origins:
            return []
        if along not in self._lines:
            self._lines[along] = self._origins.lines(along)
        lines = self._lines[along]
        if (some := next((it for it in lines.values.flat if isinstance(it, Line)), None)) is None:
            self._reasons.append(lines.values.flat[0].reason)
            return []

        def solver(*, reference: bool) -> Function:
            return lambda values: self._crossings.of_solver(
                some._replace(values=values), reference=reference
            )

        def model(threshold: str, name: str) -> Function:
            return lambda values: self._crossings.of_reference(
                some._replace(values=values), threshold, name
            )

        def origins(place: Mapping[str, Any]) -> list[Values | Unknown]:
            found = self._along(lines, place, x)
            return [it.values if isinstance(it, Line) else it for it in found]

        others = []
        if context and some.key in ("alpha", *self._theory.reference.keys):
            others = [model(*each) for each in self._context(some.values)]
        return self._curves(at, x, origins, solver(reference=False), solver(reference=True), others)

    def _context(self, values: Values) -> list[tuple[str, str]]:
        """The model's thresholds, with an ℓ1 line unless some solver brings its own."""
        assert self._origins
        found = self._origins.over(["solver"], self._follows_l1, False)
        l1 = [] if any(found.values.flat) else [("l1_threshold", "noiseless ℓ1 line")]
        if l1 and self._theory.reference.has_code:
            prior = self._theory.reference.model(values)[0]
            if prior.discrete and min(prior.atoms()) >= 0:
                l1 = [("l1_nonnegative_threshold", "noiseless non-negative ℓ1 line")]
        amp = ("amp_threshold", "AMP threshold")
        return [amp, *l1, ("it_threshold", "information-theoretic threshold")]

    def _follows_l1(self, values: Values) -> bool:
        found = self._theory.prediction(values, reference=True)
        l1 = Theory.L1_AMP, Theory.LASSO
        return isinstance(found, Prediction) and found.setting.solver.theory in l1

    def regions(self, at: Mapping[str, Any], along: str, x: str) -> tuple[Array, Array, Array]:
        """x, and the α above which recovery is easy and possible in the reference."""
        require(self._origins, "regions needs a store's dataset, with its attributes")
        assert self._origins
        place = dict(at) | next(panels.series(self._ds, at=at))[0]
        lines = self._along(self._origins.lines(along), place, x)
        grid, points = self._refined([it.values if isinstance(it, Line) else it for it in lines], x)
        reference = self._theory.reference
        models = {record_key(it, reference.keys) for it in points if isinstance(it, dict)}
        require(
            len(models) > 1, f"regions needs an x of the prior or channel, such as rho, not {x}"
        )
        assert grid is not None
        easy, possible = (
            np.array(
                [reference.threshold(name, it) if isinstance(it, dict) else np.nan for it in points]
            )
            for name in ("amp_threshold", "it_threshold")
        )
        return grid, easy, possible

    def errors(self, at: Mapping[str, Any], x: str, variable: str) -> list[Curve]:
        """The final error against `x`."""
        if not self._origins or variable not in ("mse", "nmse"):
            return []
        theory = self._theory

        def model(kind: str, name: str) -> Function:
            return lambda values: Named(theory.reference.error(f"{kind}_{variable}", values), name)

        others = [model("amp", "state evolution"), model("bayes", "Bayes-optimal error")]
        return self._curves(
            at,
            x,
            lambda place: self._points(place, x),
            lambda values: theory.error(values, variable),
            lambda values: theory.error(values, variable, reference=True),
            others if theory.reference.has_code else [],
        )

    def traces(self, at: Mapping[str, Any]) -> list[Curve]:
        """The MSE against the iteration."""
        if not self._origins:
            return []
        steps = self._ds["iteration"].values
        curves = self._curves(
            at,
            None,
            lambda place: self._points(place, None),
            lambda values: self._theory.trace(values, steps),
            lambda values: self._theory.trace(values, steps, reference=True),
        )
        return [Curve(it.name, steps, it.y, it.solvers) for it in curves]

    def _points(self, place: Mapping[str, Any], x: str | None) -> list[Values | Unknown]:
        assert self._origins
        return [self._origins.values(it) for it in self._along(self._origins.points, place, x)]

    def _along(self, data: xr.DataArray, place: Mapping[str, Any], x: str | None) -> list[Any]:
        """The entries of `data` at a place, one for each value of `x`."""
        entries = panels.pick(data, place).values
        return list(np.broadcast_to(entries, self._ds.sizes[x] if x else 1))

    def _curves(
        self,
        at: Mapping[str, Any],
        x: str | None,
        origins: Callable[[Mapping[str, Any]], list[Values | Unknown]],
        own: Function,
        stand_in: Function,
        others: Sequence[Function] = (),
    ) -> list[Curve]:
        """Each solver's `own` curve, or its `stand_in`, then the `others`, without repeats."""
        curves: list[Curve] = []
        references: list[Curve] = []
        solvers = list(panels.series(self._ds, at=at))
        for place, look in solvers:
            found = origins(dict(at) | place)
            grid, points = self._refined(found, x)
            results = _evaluated(own, points)
            self._reasons += [it.reason for it in results if isinstance(it, Unknown)][:1]
            for curve in by_name(grid, results):
                twin = next((it for it in curves if it.is_twin(curve)), None)
                curves += [] if twin else [curve]
                (twin or curve).solvers.append(look["label"])
            if any(isinstance(it, Unknown) for it in results):
                references += by_name(grid, _evaluated(stand_in, points))
            grid, models = self._refined([self._without_solver(it) for it in found], x)
            for function in others:
                references += by_name(grid, _evaluated(function, models))
        for curve in curves:
            if len(curve.solvers) < len(solvers):
                curve.name += f" ({', '.join(curve.solvers)})"
        for curve in references:
            curve.name += " (reference)"
            if not any(it.covers(curve, _SAME) for it in curves):
                curves.append(curve)
        return curves

    def _without_solver(self, point: Values | Unknown) -> Values | Unknown:
        return point if isinstance(point, Unknown) else self._theory.model_of(point)

    def _refined(
        self, points: list[Values | Unknown], x: str | None
    ) -> tuple[Array | None, list[Values | Unknown]]:
        """The x of a curve and the values there, on a finer grid if it moves one real key."""
        if x is None:
            return None, points
        grid = self._ds[x].values
        known = [(it, at) for it, at in zip(points, grid, strict=True) if isinstance(it, dict)]
        if len(known) < len(points):
            # A solver that leaves the option unset is drawn as a level, and so is its theory.
            is_level = len(known) == 1 and np.isnan(known[0][1])
            return (None, [known[0][0]]) if is_level else (grid, points)
        first = known[0][0]
        moving = {key for values, _ in known for key in first if values.get(key) != first[key]}
        if not moving:
            return None, points[:1]
        key = moving.pop()
        is_axis = not moving and all(values[key] == at for values, at in known)
        # Between the values of a matrix's key or an option, the theory often stops holding.
        is_smooth = key in ("alpha", *self._theory.reference.keys) and isinstance(first[key], float)
        if not (is_axis and is_smooth and self._theory.has_code(first)):
            return grid, points
        count = _POINTS_ALONG_ALPHA if key == "alpha" else _POINTS
        if self._theory.is_costly(first):
            count //= _COSTLY_THINNING
        if grid.size >= count:
            return grid, points
        grid = crossings.spread(np.sort(grid), count)
        return grid, [first | {key: value} for value in grid.tolist()]

    def note(self) -> str:
        """Why there is no line at all, if there is none."""
        return f"No theory: {self._reasons[0]}." if self._reasons and not self._pen.is_used else ""


def _evaluated(function: Function, points: list[Values | Unknown]) -> list[Any]:
    return [it if isinstance(it, Unknown) else function(it) for it in points]
