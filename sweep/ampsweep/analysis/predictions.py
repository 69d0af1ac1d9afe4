"""The theory on a dataset's own coordinates."""

import functools
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from ampsolvers import GAMP, VAMP, InputError, catalog, theory
from ampsweep.analysis import outcomes
from ampsweep.analysis.origins import Origins, Values
from ampsweep.analysis.reference import REFERENCE, THRESHOLDS
from ampsweep.analysis.solver_theory import Named, SolverTheory
from ampsweep.spec.cells import combinations

_MEANINGS = THRESHOLDS | {
    "amp_mse": "MSE at which state evolution ends",
    "amp_nmse": "the same, as nmse",
    "bayes_mse": "the least MSE of any algorithm",
    "bayes_nmse": "the same, as nmse",
    "mse_trace": "MSE of state evolution after each iteration",
    "gamma_onset": "γ above which parallel AMP is unstable somewhere on its way",
    "gamma_unstable": "γ above which it is unstable all the way",
    "coupled_mse": "MSE at which state evolution ends on this coupled matrix",
    "vamp_mse": "MSE at which VAMP's state evolution ends on this spectrum",
    "describes_matrix": f"false where the variables without a solver are only the {REFERENCE}",
    "solver_threshold": "α above which this solver succeeds; NaN where it has no theory",
    "solver_mse": "MSE at which this solver ends; NaN where it has no theory",
    "solver_nmse": "the same, as nmse",
    "solver_mse_trace": "MSE of this solver after each iteration; NaN where it has no theory",
}
#: The solver whose theory each variable is.
_OF_THE_MATRIX = {"coupled_mse": GAMP.name, "vamp_mse": VAMP.name}


class Predictions:
    """Each quantity has only the dimensions on which it depends, and is computed when asked for."""

    def __init__(self, ds: xr.Dataset, plugins: Iterable[str | Path] = ()) -> None:
        if (study := outcomes.study_of(ds)) is None:
            raise InputError("the theory needs a store's dataset, with its attributes")
        self._ds, self._origins = ds, Origins(ds, study)
        self._theory = SolverTheory.of(self._origins.study, plugins)

    def names(self) -> list[str]:
        reference = self._theory.reference
        if not reference.has_code:
            return [*THRESHOLDS, "describes_matrix", "solver_threshold"]
        values = next(combinations(reference.study.problem, []))
        matrix = reference.matrix(values)
        applies = {
            "coupled_mse": matrix.blocks is not None,
            "vamp_mse": matrix.spectrum is not None and reference.model(values)[1].linear,
            "mse_trace": "iteration" in self._ds.dims,
            "solver_mse_trace": "iteration" in self._ds.dims,
        }
        return [name for name in _MEANINGS if applies.get(name, True)]

    def __getitem__(self, name: str) -> xr.DataArray:
        reference, study = self._theory.reference, self._theory.study
        if name == "describes_matrix":
            found = self._origins.over(study.keys["matrix"], reference.describes_matrix, False)
            return found.astype(bool)
        keys = [*reference.keys, *(() if name.endswith("threshold") else ["alpha"])]
        of_the_matrix = name.startswith("solver") or name in _OF_THE_MATRIX
        keys += study.keys["matrix"] if of_the_matrix else reference.scale_keys()
        if name.startswith("solver"):
            keys.insert(0, "solver")
        if not name.endswith("trace"):
            return self._origins.over(keys, self._function(name)).astype(float)
        steps = self._ds["iteration"].values
        traces = self._origins.over(keys, self._function(name))
        data = np.array([np.broadcast_to(trace, steps.shape) for trace in traces.values.flat])
        return traces.expand_dims(iteration=steps, axis=-1).copy(
            data=data.reshape(*traces.shape, -1)
        )

    def _function(self, name: str) -> Callable[[Values], Any]:
        own, reference = self._theory, self._theory.reference
        if name in THRESHOLDS:
            return functools.partial(reference.threshold, name)
        if name in _OF_THE_MATRIX:
            return functools.partial(self._of_the_matrix, _OF_THE_MATRIX[name])
        functions: dict[str, Callable[[Values], Any]] = {
            "gamma_onset": lambda at: reference.critical_gammas(at)[0],
            "gamma_unstable": lambda at: reference.critical_gammas(at)[1],
            "mse_trace": self._state_evolution,
            "solver_threshold": lambda at: _value(own.threshold(at)),
            "solver_mse": lambda at: _value(own.error(at, "mse")),
            "solver_nmse": lambda at: _value(own.error(at, "nmse")),
            "solver_mse_trace": lambda at: _value(own.trace(at, self._ds["iteration"].values)),
        }
        return functions.get(name, functools.partial(reference.error, name))

    def _of_the_matrix(self, method: str, at: Values) -> Any:
        return _value(self._theory.error(self._theory.model_of(at) | {"method": method}, "mse"))

    def _state_evolution(self, at: Values) -> Any:
        steps, alpha = self._ds["iteration"].values, at["alpha"]
        prior, channel = self._theory.reference.model(at, alpha)
        return theory.state_evolution(prior, channel, alpha, steps=int(steps.max()))[steps - 1]


def _value(found: Named | theory.Unknown) -> Any:
    return found.value if isinstance(found, Named) else np.nan


def predict(
    ds: xr.Dataset, names: Iterable[str] | None = None, *, plugins: Iterable[str | Path] = ()
) -> xr.Dataset:
    """The theory at N → ∞ on the coordinates of `ds`; each variable's `long_name` describes it.

    Those that start with `solver_` are each solver's own theory. `names` limits the work to some
    variables. For a plug-in, the store holds the thresholds; the other variables need its file in
    `plugins`. Cells from another store than that of the dataset's attributes may get NaN.
    """
    known = Predictions(ds, plugins)
    choices = {name: name for name in known.names()}
    names = [names] if isinstance(names, str) else names or choices
    wanted = [catalog.look_up(name, choices, "prediction") for name in names]
    return xr.Dataset(
        {name: known[name].assign_attrs(long_name=_MEANINGS[name]) for name in wanted}
    )
