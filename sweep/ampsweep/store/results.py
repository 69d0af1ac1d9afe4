"""A study's results in memory: the arrays that a store holds."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ampsolvers import InputError, Status
from ampsolvers.component import Array
from ampsweep.spec.study import Study

if TYPE_CHECKING:
    import xarray

MEASURES = {
    "mse": "mean squared error per component",
    "nmse": "MSE over the signal's mean square; between unit vectors on a scale-blind channel",
    "support_error": "share of entries wrongly in or out of the support",
    "iterations": "iterations run",
    "seconds": "share of the solver's time, on one core",
}
TRACES = {
    "mse_trace": "mse after each iteration; NaN after the last",
    "support_error_trace": "support_error after each iteration; NaN after the last",
}
FLAGS = {"flag_values": list(range(len(Status))), "flag_meanings": " ".join(Status)}


def is_finished(status: Any) -> Any:
    """Has the solver run to an end, whatever end that was?"""
    pending, error, skipped = Status.PENDING.code, Status.ERROR.code, Status.SKIPPED.code
    return (status > pending) & (status != error) & (status != skipped)


def succeeded(variables: Any, exact: bool, threshold: float) -> Any:
    """Which cells of a dataset, or of a store's arrays, recovered their signal."""
    won = variables["support_error"] == 0 if exact else variables["nmse"] < threshold
    return won & (variables["status"] != Status.DIVERGED.code) if "status" in variables else won


def blank(shape: tuple[int, ...], traces: int) -> dict[str, Array]:
    """Pending cells. `status` comes last, which is the order in which to write them."""
    arrays = {name: np.full(shape, np.nan) for name in MEASURES}
    if traces:
        arrays |= {name: np.full((*shape, traces), np.nan, np.float32) for name in TRACES}
    message = np.zeros(shape, np.dtypes.StringDType())
    return arrays | {"message": message, "status": np.zeros(shape, np.uint8)}


def coordinates(study: Study) -> dict[str, Array]:
    """The axes, then the fixed parameters as scalars."""
    fixed = {key: value for key, value in study.problem.items() if value is not None}
    values = {**fixed, **study.axes, "trial": np.arange(study.trials)}
    if study.traces:
        values["iteration"] = np.arange(1, study.traces + 1)
    arrays = {key: np.asarray(value) for key, value in values.items()}
    text = np.dtypes.StringDType()  # Zarr has no standard for fixed-width strings
    return {key: a.astype(text) if a.dtype.kind == "U" else a for key, a in arrays.items()}


def describe(name: str, study: Study) -> tuple[tuple[str, ...], dict[str, Any]]:
    """A variable's dimensions and attributes."""
    dims = (*study.dims, "iteration") if name in TRACES else study.dims
    return dims, FLAGS if name == "status" else {"long_name": (MEASURES | TRACES).get(name, name)}


@dataclass
class Results:
    study: Study
    arrays: dict[str, Array]
    #: The store's attributes besides the spec.
    attrs: dict[str, Any]

    @staticmethod
    def empty(study: Study, attrs: dict[str, Any]) -> "Results":
        return Results(study, blank(study.shape, study.traces), attrs)

    @property
    def status(self) -> Array:
        return self.arrays["status"]

    def succeeded(self) -> Array:
        """Which cells recovered their signal, by the study's own rule."""
        return np.asarray(succeeded(self.arrays, self.study.discrete, self.study.success))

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
                if isinstance((self.study.problem | self.study.solvers[label]).get(key), list):
                    values = other.values(label, key) or []
                    here.append(np.searchsorted(axis, values).tolist())
                    there.append(list(range(len(values))))
                else:  # another solver's option: this one's results repeat along it
                    here.append(list(range(len(axis))))
                    there.append([0] * len(axis))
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
            for name, array in self.arrays.items():
                block = array[here]
                block[better] = other.arrays[name][there][better]
                array[here] = block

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

    def to_dataset(self) -> "xarray.Dataset":
        """What `xarray.open_zarr` gives, loaded."""
        import xarray  # slow to import, and not needed until a run ends

        variables = {}
        for name in self.arrays.keys() - {"message"}:
            dims, attrs = describe(name, self.study)
            variables[name] = (dims, self.arrays[name], attrs)
        coords = {
            key: array.astype(object) if array.dtype.kind == "T" else array
            for key, array in coordinates(self.study).items()
        }
        attrs = self.attrs | {"spec": self.study.to_json()}
        return xarray.Dataset(dict(sorted(variables.items())), coords, attrs)
