"""Which solver, options and model each point of a dataset came from.

A dataset may have been selected, renamed or joined to others, and its attributes then describe only
the first store. So its points are looked up in that study by their fingerprints, not their labels.
"""

import math
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import xarray as xr

from ampsolvers.component import Array, is_number
from ampsolvers.theory import Unknown
from ampsweep.analysis import outcomes
from ampsweep.spec.cells import listed, values_at
from ampsweep.spec.study import MOST_CELLS, Study
from ampsweep.store import derived

#: One value of each of the problem's keys and of the solver's options.
Values: TypeAlias = dict[str, Any]

# A point is a flat index into the study's grid, or one of these. No fingerprint is negative.
_ABSENT, _FOREIGN, _MIXED, _UNTRACED = -1, -2, -3, -4
_REASONS = {
    _ABSENT: "no cells were run here",
    _FOREIGN: "these cells are not of the study in the dataset's attributes",
    _MIXED: "these cells do not differ in one parameter of one study alone",
    _UNTRACED: "without a fingerprint, the dataset must keep its store's axes and labels",
}


class Line(NamedTuple):
    """The points along one axis: `values`, with `key` going over `span`."""

    values: Values
    key: str
    span: Array


class Origins:
    def __init__(self, ds: xr.Dataset, study: Study) -> None:
        ds = outcomes.checked(ds)
        self._ds, self.study = ds, _widened(study, ds)
        bare = ds.reset_coords(drop=True)
        stored = (bare["fingerprint"] if "fingerprint" in ds else _by_labels(ds, study)).compute()
        if np.isnan(stored.values).any():  # results without one came from a dataset that had none
            stored = stored.where(stored.notnull() | ~outcomes.finished(bare).compute(), _UNTRACED)
        stored = stored.broadcast_like(bare["nmse"]) if stored.dims != ds["nmse"].dims else stored
        self._fingerprints = _agreed(stored, "trial").round().drop_attrs(deep=False)
        found = _look_up(self._fingerprints.values, derived.fingerprints(self.study).ravel())
        #: For each place in the dataset, its point.
        self.points = self._fingerprints.copy(data=found)

    def values(self, point: int) -> Values | Unknown:
        if point < 0:
            return Unknown(_REASONS[point])
        return values_at(
            self.study, tuple(map(int, np.unravel_index(point, self.study.shape[:-1])))
        )

    def lines(self, dim: str) -> xr.DataArray:
        """For each line of the dataset along `dim`, a `Line` or an `Unknown`."""
        span, ordered = self._ds[dim].values, self.points.transpose(..., dim)
        key, steady = self._key_of(dim, self._fingerprints.transpose(..., dim).values, span)
        points = ordered.values
        # Any known point will do, since the others were found to differ from it in `key` alone.
        known = points.max(-1)
        why_not = np.minimum(points.min(-1), _ABSENT)
        chosen = np.where(known < 0, why_not, np.where(steady, known, _MIXED))

        def line(point: int) -> Line | Unknown:
            values = self.values(point)
            return values if isinstance(values, Unknown) else Line(values, key, np.sort(span))

        return _each(line, ordered.isel({dim: 0}, drop=True).copy(data=chosen))

    def _key_of(self, dim: str, fingerprints: Array, span: Array) -> tuple[str, Array]:
        """The key that `dim` sweeps, under any name, and the lines on which only it changes."""
        several = np.count_nonzero(~np.isnan(fingerprints), axis=-1) > 1
        repeated = several & (_common(fingerprints, -1) >= 0)  # the solver has no such key
        swept = list(self.study.axes)[1:]
        for key in sorted(swept, key=lambda key: key != dim):
            rest = (fingerprints - derived.terms(key, span.tolist())) % derived.MODULUS
            if (steady := several & (_common(rest, -1) >= 0)).any():
                return key, steady | repeated
        return dim, repeated & (dim in swept)

    def over(
        self, keys: Collection[str], function: Callable[[Values], Any], unknown: Any = np.nan
    ) -> xr.DataArray:
        """A function of some keys at each point, with only the dimensions that change them.

        The key `solver` stands for the solver's options. The results are Python objects.
        """
        shape = self.study.shape[:-1]
        index = np.unravel_index(self.points.values.clip(0), shape)
        needed = {*keys, *(self.study.axes.keys() - self.study.problem if "solver" in keys else ())}
        index = tuple(at * (key in needed) for key, at in zip(self.study.axes, index, strict=True))
        points = self.points.where(self.points < 0, np.ravel_multi_index(index, shape))
        points = points.where(points != _ABSENT)
        for dim in points.dims:
            stays = dim in keys and (dim == "solver" or points.sizes[dim] == 1)
            if not stays and ((merged := _agreed(points, str(dim))) != _MIXED).all():
                points = merged

        def value(point: int) -> Any:
            values = self.values(point)
            return unknown if isinstance(values, Unknown) else function(values)

        points = points.transpose(*keys, ..., missing_dims="ignore")
        return _each(value, points.fillna(_ABSENT).astype(int))


def _each(function: Callable[[int], Any], points: xr.DataArray) -> xr.DataArray:
    distinct, inverse = np.unique(points.values, return_inverse=True)
    results = np.fromiter(map(function, distinct.tolist()), object, distinct.size)
    return points.copy(data=results[inverse.ravel()].reshape(points.shape))


def _agreed(array: xr.DataArray, dim: str) -> xr.DataArray:
    return array.reduce(_common, dim)


def _common(values: Array, axis: Any = None, **_: Any) -> Array:
    """The one value along an axis besides NaN, or `_MIXED`."""
    low, high = np.fmin.reduce(values, axis), np.fmax.reduce(values, axis)
    return np.where(low < high, _MIXED, low)


def _look_up(wanted: Array, table: Array) -> Array:
    order = np.argsort(table, kind="stable")
    nearest = order[np.searchsorted(table[order], wanted).clip(max=table.size - 1)]
    points = np.where(table[nearest] == wanted, nearest, _FOREIGN)
    return np.where(np.isnan(wanted), _ABSENT, np.where(wanted < 0, wanted, points)).astype(int)


def _widened(study: Study, ds: xr.Dataset) -> Study:
    """With the dataset's own values of the problem's keys, which may come from other stores."""
    problem = dict(study.problem)
    for key, value in study.problem.items():
        known = listed(value)
        if key in ds.coords and is_number(known[0]):
            seen = filter(is_number, ds[key].values.ravel().tolist())
            if more := set(map(type(known[0]), seen)) - set(known):
                problem[key] = sorted({*known, *more})
    wider = replace(study, problem=problem)
    return wider if math.prod(wider.shape[:-1]) <= MOST_CELLS else study


def _by_labels(ds: xr.Dataset, study: Study) -> xr.DataArray:
    """Fingerprints for a dataset that has none, as in format 1, if it is a part of its store."""
    axes = {**study.axes, "trial": range(study.trials)}
    untraced = xr.full_like(ds["nmse"].reset_coords(drop=True), _UNTRACED, float)
    if not set(ds["nmse"].dims) <= set(axes) or not all(it.is_unique for it in ds.indexes.values()):
        return untraced
    index, inside = {}, xr.DataArray(True)
    for key, axis in axes.items():
        if key in ds.coords:
            index[key] = _places(ds[key], axis)
            inside = inside & (index[key] >= 0)
        elif key != "trial" and len(axis) > 1:
            return untraced
    for key, value in study.problem.items():
        if key in ds.coords and key not in axes:
            inside = inside & (ds[key] == value)
    table = xr.DataArray(derived.fingerprints(study), dims=list(study.axes))
    found = table.isel({key: index.get(key, 0) for key in study.axes})
    return found.where(inside.reset_coords(drop=True), _UNTRACED)


def _places(coordinate: xr.DataArray, axis: Iterable[Any]) -> xr.DataArray:
    """Where each value of a coordinate is on an axis; −1 if it is not there."""
    place = {value: at for at, value in enumerate(axis)}
    values = [None if it != it else it for it in coordinate.values.ravel().tolist()]
    found = np.reshape([place.get(value, -1) for value in values], coordinate.shape)
    return xr.DataArray(found, dims=coordinate.dims).assign_coords(
        {dim: coordinate[dim].values for dim in coordinate.dims}
    )
