"""The theory on a dataset's own coordinates."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from ampsolvers import Conditioned, InputError, SpatiallyCoupled, catalog, theory
from ampsolvers.component import Array
from ampsweep.analysis import outcomes, transition
from ampsweep.analysis.reference import THRESHOLDS, Reference, Values, normalized
from ampsweep.spec.cells import rows
from ampsweep.spec.models import Models

NOT_THIS_MATRIX = "zero-mean i.i.d. reference"
_L1_METHODS = "l1-amp", "basis-pursuit", "lasso"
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
    "describes_matrix": f"false where the other variables are only the {NOT_THIS_MATRIX}",
}


class Predictions:
    """Each quantity has only the dimensions on which it depends, and is computed when asked for."""

    def __init__(
        self, ds: xr.Dataset, plugins: Iterable[str | Path] = (), threshold: float | None = None
    ) -> None:
        if (study := outcomes.study_of(ds)) is None:
            raise InputError("the theory needs a store's dataset, with its attributes")
        if threshold not in (None, study.success):
            # Of the recorded thresholds, only the first depends on what counts as success.
            kept = {key: [None, *values[1:]] for key, values in study.thresholds.items()}
            study = replace(study, success=threshold or 0, thresholds=kept)
        self._ds, self.study, self.reference = ds, study, Reference(study, Models.of(plugins))

    def names(self) -> list[str]:
        problem, absent = self.study.problem, {"coupled_mse", "vamp_mse", "mse_trace"}
        if not self.reference.has_code:
            return [*THRESHOLDS, "describes_matrix"]
        absent -= {"mse_trace"} if "iteration" in self._ds.dims else set()
        absent -= {"coupled_mse"} if problem["matrix"] == SpatiallyCoupled.name else set()
        if (problem["matrix"], problem["channel"]) == (Conditioned.name, "awgn"):
            absent.remove("vamp_mse")
        return [name for name in _MEANINGS if name not in absent]

    def __getitem__(self, name: str) -> xr.DataArray:
        reference, matrix_keys = self.reference, self.study.keys["matrix"]
        keys = [*reference.keys, "alpha"]
        if name == "describes_matrix":
            return self.over(matrix_keys, reference.describes_matrix)
        if name in THRESHOLDS:
            return self.over(reference.keys, functools.partial(reference.threshold, name))
        if name.startswith("gamma"):
            return self.over(keys, lambda at: reference.critical_gammas(at)[name != "gamma_onset"])
        keys += {"coupled_mse": matrix_keys, "vamp_mse": ["n", *matrix_keys]}.get(name, [])
        extra = ["iteration"] * (name == "mse_trace")
        return self.over(keys, functools.partial(self._error, name), extra)

    def _error(self, name: str, at: Values) -> Any:
        alpha = at["alpha"]
        prior, channel = self.reference.model(at, alpha)
        if name == "mse_trace":
            steps = self._ds["iteration"].values
            errors = theory.state_evolution(prior, channel, alpha, steps=int(steps.max()))
            return errors[steps - 1]
        if prior.moments()[1] == 0:
            return 0.0
        if name in ("coupled_mse", "vamp_mse"):
            matrix = self.reference.models.build("matrix", at["matrix"], at)
            if name == "coupled_mse":
                return theory.coupled_state_evolution(prior, channel, alpha, matrix)[-1].mean()
            spectrum = matrix.spectrum(rows(alpha, at["n"]), at["n"])
            return theory.vamp_state_evolution(prior, channel, spectrum, at["n"])[-1]
        ending = theory.bayes_mmse if name.startswith("bayes") else theory.fixed_point
        mse = ending(prior, channel, alpha)
        return normalized(prior, channel, mse) if name.endswith("nmse") else mse

    def over(
        self, keys: Iterable[str], function: Callable[[Values], Any], extra: Iterable[str] = ()
    ) -> xr.DataArray:
        """`function` at each combination of `keys`. Its result has the `extra` dimensions."""
        ds, fixed = self._ds, dict(self.study.problem)
        dims = [key for key in keys if key in ds.dims]
        for key in set(keys) - set(dims):
            if key in ds.coords and isinstance(fixed.get(key), list):
                fixed[key] = ds[key].item()
            elif isinstance(fixed.get(key), list):
                raise InputError(f"the theory needs {key}; select it without drop=True")
        points = itertools.product(*(ds[dim].values.tolist() for dim in dims))
        values = np.array([function(fixed | dict(zip(dims, at, strict=True))) for at in points])
        coords = {dim: ds[dim].values for dim in [*dims, *extra]}
        return xr.DataArray(values.reshape([*map(len, coords.values())]), coords, list(coords))

    def crossing(self, name: str, along: str) -> xr.DataArray:
        """Where a threshold is met along an axis: NaN if it is not, or does not depend on it."""
        if along == "alpha":
            return self[name]
        if along not in self.reference.keys:
            return xr.DataArray(np.nan)
        x = np.sort(self._ds[along].values.astype(float))
        log = transition.is_geometric(x)
        if self.reference.has_code and isinstance(self.study.problem[along][0], float):
            x = (np.geomspace if log else np.linspace)(x[0], x[-1], 33)

        @functools.cache
        def curve(*at: tuple[str, Any]) -> Array:
            points = (self.study.problem | dict(at) | {along: value} for value in x.tolist())
            return np.array([self.reference.threshold(name, point) for point in points])

        def solve(at: Values) -> float:
            root = _root(np.log(x) if log else x, curve(*((k, at[k]) for k in keys)) - at["alpha"])
            return float(np.exp(root) if log else root)

        keys = [key for key in self.reference.keys if key != along]
        return self.over([*keys, "alpha"], solve)


def _root(x: Array, y: Array) -> float:
    from scipy.interpolate import PchipInterpolator  # slow to import

    if (known := np.isfinite(y)).sum() < 2:
        return np.nan
    roots = PchipInterpolator(x[known], y[known]).solve(0, extrapolate=False)
    return float(roots[0]) if roots.size else np.nan


def predict(
    ds: xr.Dataset, names: Iterable[str] | None = None, *, plugins: Iterable[str | Path] = ()
) -> xr.Dataset:
    """The theory at N → ∞ on the coordinates of `ds`; each variable's `long_name` describes it.

    `names` limits the work to some variables. For a plug-in prior or channel, the store holds the
    thresholds; the other variables need its file in `plugins`.
    """
    known = Predictions(ds, plugins)
    choices = {name: name for name in known.names()}
    names = [names] if isinstance(names, str) else names or choices
    wanted = [catalog.look_up(name, choices, "prediction") for name in names]
    return xr.Dataset(
        {name: known[name].assign_attrs(long_name=_MEANINGS[name]) for name in wanted}
    )


def boundary(ds: xr.Dataset, along: str, threshold: float | None) -> dict[str, xr.DataArray]:
    """`theory`, the prediction that suits each solver's boundary, and its name."""
    known = Predictions(ds, threshold=threshold)
    names = {label: _suited(options, along) for label, options in known.study.solvers.items()}
    line = functools.cache(functools.partial(_line, known, along))
    if "solver" in ds.dims:
        lines = zip(*(line(names.get(label)) for label in ds["solver"].values), strict=True)
        value, kind = (xr.concat(xr.broadcast(*parts), "solver") for parts in lines)
    elif "solver" in ds.coords:
        value, kind = line(names.get(ds["solver"].item()))
    else:  # dropped, so known only if all solvers share it
        value, kind = line(shared.pop() if len(shared := set(names.values())) == 1 else None)
    return {"theory": value, "theory_kind": kind}


def _suited(options: Values, along: str) -> str:
    undamped = options.get("theta", 1) == 1 and not options.get("adaptive")
    if along == "gamma" and options["method"] in ("amp", "gamp") and undamped:
        return "gamma_onset"
    if options["method"] in _L1_METHODS:
        return "l1_nonnegative_threshold" if options["nonnegative"] else "l1_threshold"
    return "recovery_threshold"


def _line(known: Predictions, along: str, name: str | None) -> tuple[xr.DataArray, xr.DataArray]:
    value, kind = xr.DataArray(np.nan), xr.DataArray("AMP threshold")
    with contextlib.suppress(InputError):  # a parameter was dropped
        if name == "gamma_onset":
            value, kind = known[name], xr.DataArray("onset of instability")
        elif name == "recovery_threshold":
            value = known.crossing(name, along)
            if along == "alpha":
                jump = known["amp_threshold"]
                value = value.fillna(jump)
                kind = xr.where(abs(jump - value) < 1e-3, kind, "state evolution, past the jump")
                kind = kind.where(jump.notnull(), "state evolution, which has no jump here")
        elif name:
            value, kind = known.crossing(name, along), xr.DataArray("noiseless ℓ1 line")
        if along not in known.study.keys["matrix"]:
            caveat = kind.astype(object) + f" ({NOT_THIS_MATRIX})"
            kind = xr.where(known["describes_matrix"], kind, caveat)
    return value, kind.astype(object).where(value.notnull(), "")
