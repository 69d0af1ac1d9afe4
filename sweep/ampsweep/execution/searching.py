"""Adaptive search: spend trials on a few points that straddle each boundary.

Each round's cells follow from the results of the cells asked for so far, and from nothing else.
So the search is the same with any number of workers, and a resumed one replays its stored rounds.
The precision and the limit on trials decide only where it ends, so both can be tightened later.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ampsolvers.component import Array
from ampsweep.analysis import transition, uncertainty
from ampsweep.analysis.lines import LEAST_SEARCH_TRIALS
from ampsweep.spec.study import Study
from ampsweep.store.results import Results, is_finished

#: The first look cuts the axis into eighths, which saves three rounds of bisection.
_COARSE_POINTS = 9
#: Trials before giving up on finding a crossing, where all outcomes agree and where they do not.
_LOOKS, _MIXED_LOOKS = 3, 30
#: A slope that is steep by chance gives a narrow interval, so log(width) must be known this well.
_WIDTH_ERROR = 0.2
#: Until it is, two points lie this many widths from the boundary. The rates there are 27% and
#: 73%, which tell the slope, and still tell the boundary 79% as well as 50% does.
_SLOPE_OFFSET = 0.45
#: Without a fit, the points cut the bracket at these shares.
_BRACKET_CUTS = 0.2, 0.4, 0.6, 0.8
#: An early fit may be far too steep or too flat, and two points chosen by it would not show that.
#: So for the first trials there are four, at these distances in widths.
_EARLY_TRIALS = 20
_EARLY_OFFSETS = -0.8, -0.2, 0.2, 0.8
#: A step between neighbouring points that lasts this many trials is sharper than the axis.
_SHARP_TRIALS = 3 * LEAST_SEARCH_TRIALS
#: Past this share of the half-interval, the curve's shape between the points limits the precision.
_SHAPE_SHARE = 0.6
#: A round adds this share to a line's trials, so the last overshoots by half of it on average.
_GROWTH = 0.1


class _Line(NamedTuple):
    """The points that a line's search chooses from."""

    points: Array
    #: Their values, on the scale of the fit.
    x: Array

    def coarse(self) -> Array:
        spread = np.linspace(0, self.points.size - 1, _COARSE_POINTS)
        return np.asarray(self.points[np.unique(spread.round().astype(int))])


class _Request(NamedTuple):
    points: Array
    trials: int


def rounds(results: Results, wanted: Array, along: str, precision: float) -> Iterator[Array]:
    """Masks of cells, within `wanted`. Each must have been run before the next is asked for."""
    study = results.study
    axis = study.dims.index(along)

    def by_line(array: Array) -> Array:
        return np.moveaxis(array, axis, -2).reshape(-1, study.shape[axis], study.trials)

    allowed = by_line(wanted)
    points, limit = np.flatnonzero(allowed.any((0, 2))), np.count_nonzero(allowed.any((0, 1)))
    values = np.array(study.axes[along], dtype=float)[points]
    realized = transition.realized(along, values, _sizes(results.study, along))
    geometric = transition.is_geometric(values)
    x = np.log(realized) if geometric else realized
    lines = {}
    for index in np.flatnonzero(allowed.any((1, 2))).tolist():
        distinct = _distinct(realized[index], values)
        lines[index] = _Line(points=points[distinct], x=x[index, distinct])

    asked, used = np.zeros_like(allowed), np.zeros(len(allowed), int)
    requests = {index: _Request(line.coarse(), trials=1) for index, line in lines.items()}
    while requests:
        for index, request in requests.items():
            start, used[index] = used[index], min(used[index] + request.trials, limit)
            asked[index, request.points, start : used[index]] = True
        moved = np.moveaxis(wanted, axis, -2).shape
        yield np.moveaxis(asked.reshape(moved), -2, axis).copy()

        active = np.array(list(requests))
        part = np.ix_(active, points, np.arange(used[active].max()))
        seen = asked[part] & is_finished(by_line(results.status)[part])
        won = by_line(results.succeeded())[part] & seen
        fit = transition.locate(x[active], won, seen)
        reported = fit.exponentiated() if geometric else fit
        precise = reported.upper - reported.lower <= 2 * precision
        mixed = won.any((1, 2)) & (seen & ~won).any((1, 2))
        requests = {}
        for row, index in enumerate(active.tolist()):
            line, trials = lines[index], int(used[index])
            if trials == limit:
                continue
            if np.isnan(fit.critical[row]):
                if trials < (_MIXED_LOOKS if mixed[row] else _LOOKS):
                    requests[index] = _Request(line.coarse(), trials=1)
            elif not _is_settled(line, fit, row, trials=trials, precise=precise[row]):
                more = 1 + int(_GROWTH * trials)
                chosen = _next_points(line, fit, row, trials=trials)
                requests[index] = _Request(chosen, trials=more)


def _sizes(study: Study, along: str) -> Array:
    """Each line's N."""
    shape = [-1 if dim == "n" else 1 for dim in study.dims]
    sizes = np.broadcast_to(np.reshape(study.axes.get("n", study.problem["n"]), shape), study.shape)
    return np.ravel(np.take(sizes[..., 0], 0, axis=study.dims.index(along)))


def _distinct(realized: Array, values: Array) -> Array:
    """Of the points that round to one M or K, and so share their instances, the least rounded."""
    order = np.argsort(np.abs(realized - values), kind="stable")
    return np.asarray(order[np.unique(realized[order], return_index=True)[1]])


def _is_settled(
    line: _Line, fit: transition.Transition, row: int, *, trials: int, precise: bool
) -> bool:
    if fit.reason[row] == transition.SHARP and trials >= _SHARP_TRIALS:
        inside = (fit.lower[row] < line.x) & (line.x < fit.upper[row])
        if np.count_nonzero(inside) <= 1:
            return True  # more trials cannot narrow it
    slope_unknown = fit.width_error[row] > _WIDTH_ERROR
    return bool(precise and not slope_unknown and trials >= LEAST_SEARCH_TRIALS)


def _next_points(line: _Line, fit: transition.Transition, row: int, *, trials: int) -> Array:
    centre, width = fit.critical[row], fit.width[row]
    above = int(np.clip(np.searchsorted(line.x, centre), 1, line.x.size - 1))
    if fit.reason[row] != "":
        targets = fit.lower[row] + np.array(_BRACKET_CUTS) * (fit.upper[row] - fit.lower[row])
    elif trials < _EARLY_TRIALS:
        targets = centre + np.array(_EARLY_OFFSETS) * width
    elif fit.width_error[row] > _WIDTH_ERROR:
        targets = centre + np.array([-_SLOPE_OFFSET, _SLOPE_OFFSET]) * width
    else:
        # At the boundary itself a lopsided curve cannot bias the estimate.
        half = (fit.upper[row] - fit.lower[row]) / 2
        needs_shape = uncertainty.shape_allowance(fit.errors)[row] > _SHAPE_SHARE * half
        each_side = 2 if needs_shape else 1
        return line.points[max(above - each_side, 0) : above + each_side]
    nearest = np.abs(line.x - targets[:, None]).argmin(axis=1)
    # On a coarse axis all targets may fall on one point, which could not tell a slope.
    nearest[0], nearest[-1] = min(nearest[0], above - 1), max(nearest[-1], above)
    return np.asarray(line.points[np.unique(nearest)])
