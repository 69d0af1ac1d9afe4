"""A study's results in memory: the arrays that a store holds."""

import os
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ampsolvers import InputError, Status
from ampsolvers.component import Array
from ampsweep.spec.cells import shared_points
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
#: Messages sit in a subgroup, which keeps text out of the dataset that users average.
MESSAGES = "errors/message"


class Cells(NamedTuple):
    """Some cells of a grid. A point is a flat index over all dimensions but `trial`."""

    points: Array
    trials: Array
    values: dict[str, Array]


def path_of(name: str) -> str:
    return MESSAGES if name == "message" else name


def array_names(study: Study, store_format: int) -> list[str]:
    """The paths of a store's arrays."""
    names = [*coordinates(study), *map(path_of, blank((0,), study))]
    return names + list(derived.MEANINGS) * (store_format > 1)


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


def labels_of(coordinate: Array) -> list[Any]:
    """Its values, in a form that compares: NaN is None."""
    return [None if value != value else value for value in coordinate.ravel().tolist()]


def describe(name: str, study: Study) -> tuple[tuple[str, ...], dict[str, Any]]:
    """A variable's dimensions and attributes."""
    dims = (*study.dims, "iteration") if name in TRACES else study.dims
    meaning = (MEASURES | TIMES | TRACES | derived.MEANINGS).get(name, name)
    return dims, FLAGS if name == "status" else {"long_name": meaning}


@dataclass
class Results:
    study: Study
    arrays: dict[str, Array]
    #: The store's attributes. The spec among them may be out of date.
    attrs: dict[str, Any]
    #: Each distinct message with its number, which is all that `arrays` holds of it. None is 0.
    messages: dict[str, int] = field(default_factory=dict)

    @staticmethod
    def empty(study: Study, attrs: dict[str, Any]) -> "Results":
        results = Results(study, blank(study.shape, study), attrs)
        results.arrays["message"] = np.zeros(study.shape, np.uint32)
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

    def lacking(self, asked: Study) -> Array:
        """The cells that have no result, or lack a time or a trace that `asked` wants."""
        lacking: Array = ~is_finished(self.status)
        if asked.timing:
            lacking |= np.isnan(self.arrays["time_to_solution"])
        if asked.traces:
            for trace in map(self.arrays.__getitem__, TRACES):
                lacking |= np.isnan(trace[..., 0])
                for length in (it for it in self.study.shorter_traces if it < asked.traces):
                    ends = ~np.isnan(trace[..., length - 1]) & np.isnan(trace[..., length])
                    lacking |= ends & (self.arrays["iterations"] > length)
        return lacking

    def record(self, cells: Array, values: Mapping[str, Array]) -> None:
        """`cells` are flat indices."""
        for name, value in values.items():
            flat = self._flat(name)
            if name in TRACES:  # it may come from a store whose traces are shorter
                flat[cells] = np.nan
                flat = flat[:, : value.shape[-1]]
            flat[cells] = self._numbered(value) if name == "message" else value

    def _flat(self, name: str) -> Array:
        return self.arrays[name].reshape(-1, *self.arrays[name].shape[self.status.ndim :])

    def _numbered(self, messages: Array) -> Array:
        numbers = np.zeros(len(messages), np.uint32)
        for at in np.flatnonzero(messages != ""):
            numbers[at] = self.messages.setdefault(str(messages[at]), len(self.messages) + 1)
        return numbers

    def stored(self, name: str, region: Any) -> Array:
        """A part of an array, as a store holds it."""
        values: Array = self.arrays[name][region]
        if name != "message":
            return values
        return np.array(["", *self.messages], np.dtypes.StringDType())[values]

    def cells_of(
        self, other: Study, among: Array | None = None, without: Collection[str] = ()
    ) -> Array:
        """A mask of the cells of `other`'s grid, or of those that the mask `among` picks there."""
        here, there = shared_points(self.study, other, without)
        mask = np.zeros(self.study.shape, bool)
        picked = True if among is None else among.reshape(-1, other.trials)[there]
        mask.reshape(-1, self.study.trials)[here, : other.trials] = picked
        return mask

    def absorb(self, other: Study, blocks: Iterable[Cells], without: Collection[str] = ()) -> None:
        """Take in cells of another grid, but for some solvers. Refuses two answers for one cell."""
        same_grid = not without and (other.axes, other.solvers) == (
            self.study.axes,
            self.study.solvers,
        )
        same_grid &= not other.fixed_options_repeat
        pairs = None if same_grid else shared_points(self.study, other, without)
        twice = [np.empty((2, 0))]
        for points, trials, values in blocks:
            if pairs:
                rows, points = _matches(points, *pairs)
                trials, values = trials[rows], {name: it[rows] for name, it in values.items()}
            cells = points * self.study.trials + trials
            mine, theirs = self._flat("status")[cells], values["status"]
            both = is_finished(mine) & is_finished(theirs)
            twice.append(np.array([self._flat("nmse")[cells[both]], values["nmse"][both]]))
            better = ~is_finished(mine) & (is_finished(theirs) | (mine == Status.PENDING.code))
            self.record(cells[better], {name: it[better] for name, it in values.items()})
            for name in values.keys() & (TIMES | TRACES).keys() if both.any() else ():
                more = both & (_count(values[name]) > _count(self._flat(name)[cells]))
                self.record(cells[more], {name: values[name][more]})
        self._check_agreement(*np.hstack(twice))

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


def _count(values: Array) -> Array:
    """Of the numbers in each row."""
    return np.asarray(np.count_nonzero(~np.isnan(values).reshape(len(values), -1), axis=1))


def _matches(points: Array, here: Array, there: Array) -> tuple[Array, Array]:
    """Each index into `points` with each of its points here. `there` is sorted."""
    first, end = (np.searchsorted(there, points, side) for side in ("left", "right"))
    rows = np.repeat(np.arange(points.size), end - first)
    within = np.arange(rows.size) - np.repeat(np.cumsum(end - first) - (end - first), end - first)
    return rows, here[first[rows] + within]
