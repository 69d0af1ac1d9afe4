"""A study's results in memory: the arrays that a store holds."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ampsolvers import InputError, Status
from ampsolvers.component import Array
from ampsweep.spec.study import EXACT, Study
from ampsweep.store import derived

if TYPE_CHECKING:
    import xarray

MEASURES = {
    "mse": "mean squared error per component",
    "nmse": "MSE over the signal's mean square; between unit vectors on a scale-blind channel",
    "support_error": "share of entries wrongly in or out of the support",
    "iterations": "iterations run",
    "seconds": "share of its batch's time in the solver, by iterations; no time to solution",
}
TIMES = {"time_to_solution": "seconds to solve this cell alone on one core, set-up included"}
TRACES = {
    "mse_trace": "mse after each iteration; NaN after the last",
    "support_error_trace": "support_error after each iteration; NaN after the last",
}
FLAGS = {"flag_values": list(range(len(Status))), "flag_meanings": " ".join(Status)}


def is_finished(status: Any) -> Any:
    """Has the solver run to an end, whatever end that was?"""
    pending, error, skipped = Status.PENDING.code, Status.ERROR.code, Status.SKIPPED.code
    return (status > pending) & (status != error) & (status != skipped)


def succeeded(variables: Any, level: Any) -> Any:
    """Which cells of a dataset, or of a store's arrays, recovered their signal."""
    won = variables["nmse"] < level
    if np.any(exact := level == EXACT):
        won = won | exact & (variables["support_error"] == 0)
    return won & (variables["status"] != Status.DIVERGED.code) if "status" in variables else won


def blank(shape: tuple[int, ...], study: Study) -> dict[str, Array]:
    """Pending cells. `status` comes last, which is the order in which to write them."""
    names = MEASURES | TIMES if study.timing else MEASURES
    arrays = {name: np.full(shape, np.nan) for name in names}
    if study.traces:
        arrays |= {name: np.full((*shape, study.traces), np.nan, np.float32) for name in TRACES}
    message = np.zeros(shape, np.dtypes.StringDType())
    return arrays | {"message": message, "status": np.zeros(shape, np.uint8)}


def coordinates(study: Study) -> dict[str, Array]:
    """The axes, then the fixed parameters as scalars."""
    fixed = {key: value for key, value in study.problem.items() if value is not None}
    axes = {key: [np.nan if it is None else it for it in axis] for key, axis in study.axes.items()}
    values = {**fixed, **axes, "trial": np.arange(study.trials)}
    if study.traces:
        values["iteration"] = np.arange(1, study.traces + 1)
    arrays = {key: np.asarray(value) for key, value in values.items()}
    text = np.dtypes.StringDType()  # Zarr has no standard for fixed-width strings
    return {key: a.astype(text) if a.dtype.kind == "U" else a for key, a in arrays.items()}


def describe(name: str, study: Study) -> tuple[tuple[str, ...], dict[str, Any]]:
    """A variable's dimensions and attributes."""
    dims = (*study.dims, "iteration") if name in TRACES else study.dims
    meaning = (MEASURES | TIMES | TRACES | derived.MEANINGS).get(name, name)
    return dims, FLAGS if name == "status" else {"long_name": meaning}


@dataclass
class Results:
    study: Study
    arrays: dict[str, Array]
    #: The store's attributes besides the spec.
    attrs: dict[str, Any]

    @staticmethod
    def empty(study: Study, attrs: dict[str, Any]) -> "Results":
        results = Results(study, blank(study.shape, study), attrs)
        results.status[results.unused()] = Status.SKIPPED.code
        return results

    @property
    def status(self) -> Array:
        return self.arrays["status"]

    def succeeded(self) -> Array:
        """Which cells recovered their signal, by the study's own rule."""
        return np.asarray(succeeded(self.arrays, self.success_levels()))

    def success_levels(self) -> Array:
        """It broadcasts against the cells, and is NaN where there is no transition."""
        return derived.success_levels(self.study)[..., None]

    def unused(self) -> Array:
        """The cells at a value of an option at which their solver does not run."""
        study, mask = self.study, np.zeros(self.study.shape, bool)
        for cells, label in zip(mask, study.solvers, strict=True):
            for dimension, key in enumerate(study.dims[1:-1]):
                others = np.delete(np.arange(len(study.axes[key])), study.places(label, key))
                np.moveaxis(cells, dimension, 0)[others] = True
        return mask

    def lacking(self, *, timing: bool) -> Array:
        """The cells that have no result, or no time to solution where one is wanted."""
        unsolved: Array = ~is_finished(self.status)
        return unsolved | np.isnan(self.arrays["time_to_solution"]) if timing else unsolved

    def record(self, cells: Array, values: Mapping[str, Array]) -> None:
        """`cells` are flat indices."""
        where = np.unravel_index(cells, self.study.shape)
        for name, value in values.items():
            self.arrays[name][where] = value

    def _pairs(self, other: Study) -> list[tuple[tuple[Array, ...], tuple[Array, ...]]]:
        """For each solver of `other`, whose grid lies in this one: its cells here, and there."""
        pairs = []
        for at, label in enumerate(other.solvers):
            here, there = [[self.study.axes["solver"].index(label)]], [[at]]
            for key, axis in list(self.study.axes.items())[1:]:
                if values := other.values(label, key):
                    place = {value: at for at, value in enumerate(axis)}
                    here.append([place[value] for value in values])
                    there.append(other.places(label, key) if key in other.axes else [0])
                else:  # its results repeat along this axis there, so the first will do
                    here.append(self.study.places(label, key))
                    there.append([0] * len(here[-1]))
            trials = list(range(other.trials))
            mesh = np.ix_(*there, trials)
            kept = [
                index for dim, index in zip(self.study.dims, mesh, strict=True) if dim in other.dims
            ]
            pairs.append(
                (np.ix_(*here, trials), tuple(np.broadcast_arrays(*kept, *mesh)[: len(kept)]))
            )
        return pairs

    def cells_of(self, other: Study, among: Array | None = None) -> Array:
        """A mask of the cells of `other`'s grid, or of those that the mask `among` picks there."""
        mask = np.zeros(self.study.shape, bool)
        for here, there in self._pairs(other):
            mask[here] = True if among is None else among[there]
        return mask

    def absorb(self, other: "Results") -> None:
        """Take in the cells of a smaller or equal grid. Refuses two answers for one cell."""
        for here, there in self._pairs(other.study):
            mine, theirs = self.status[here], other.status[there]
            if (both := is_finished(mine) & is_finished(theirs)).any():
                self._check_agreement(
                    self.arrays["nmse"][here][both], other.arrays["nmse"][there][both]
                )
            better = ~is_finished(mine) & (is_finished(theirs) | (mine == Status.PENDING.code))
            if other.study.timing:
                untimed = np.isnan(self.arrays["time_to_solution"][here])
                better |= untimed & ~np.isnan(other.arrays["time_to_solution"][there])
            for name, array in other.arrays.items():
                block = self.arrays[name][here]
                block[better] = array[there][better]
                self.arrays[name][here] = block

    @staticmethod
    def _check_agreement(mine: Array, theirs: Array) -> None:
        # Another CPU rounds differently, and that moves the few runs that never settle.
        differ = ~np.isclose(mine, theirs, rtol=0.01, atol=1e-9)
        if differ.any() and (
            differ.mean() > 0.5 or (differ & (np.fmax(mine, theirs) < 1e-4)).any()
        ):
            raise InputError(
                f"the stores give different results for {differ.sum():,} of the {differ.size:,} "
                "cells that they share; keep one of them"
            )

    def to_dataset(self, source: str | os.PathLike[str] | None = None) -> "xarray.Dataset":
        """What `xarray.open_zarr(source)` gives, loaded."""
        import xarray  # slow to import, and not needed until a run ends

        in_format_1 = self.attrs.get("ampsweep_format") == 1
        arrays = self.arrays if in_format_1 else self.arrays | derived.variables(self.study)
        variables = {}
        for name in arrays.keys() - {"message"}:
            dims, attrs = describe(name, self.study)
            variables[name] = (dims, arrays[name], attrs)
        coords = {
            key: array.astype(object) if array.dtype.kind == "T" else array
            for key, array in sorted(coordinates(self.study).items())
        }
        attrs = self.attrs | {"spec": self.study.to_json()}
        ds = xarray.Dataset(dict(sorted(variables.items())), coords, attrs)
        if source is not None:
            ds.encoding["source"] = os.fspath(source)
        return ds
