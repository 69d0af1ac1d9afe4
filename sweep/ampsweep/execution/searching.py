"""Adaptive search: spend trials on the two points that straddle each boundary.

Each round's cells follow from the results of the cells asked for so far, and from nothing else.
So the search is the same with any number of workers, and a resumed one replays its stored rounds.
"""

from collections.abc import Iterator

import numpy as np

from ampsolvers.component import Array
from ampsweep.analysis import transition
from ampsweep.analysis.logistic import LEAST_SEARCH_TRIALS
from ampsweep.store.results import Results, is_finished

_COARSE_POINTS = 9
#: Trials before giving up on finding a crossing, where all outcomes agree and where they do not.
_LOOKS, _MIXED_LOOKS = 3, 30
_WIDTH_ERROR = 0.15


def rounds(results: Results, wanted: Array, along: str, precision: float) -> Iterator[Array]:
    """Masks of cells, within `wanted`. Each must have been run before the next is asked for."""
    study = results.study
    axis = study.dims.index(along)

    def by_line(array: Array) -> Array:
        return np.moveaxis(array, axis, -2).reshape(-1, study.shape[axis], study.trials)

    allowed = by_line(wanted)
    points, trials = np.flatnonzero(allowed.any((0, 2))), np.count_nonzero(allowed.any((0, 1)))
    x = np.array(study.axes[along], dtype=float)[points]
    coarse = np.unique(np.linspace(0, x.size - 1, _COARSE_POINTS).round().astype(int))
    asked, used = np.zeros_like(allowed), np.zeros(len(allowed), int)
    requests = {int(line): (coarse, 1) for line in np.flatnonzero(allowed.any((1, 2)))}
    while requests:
        for line, (chosen, count) in requests.items():
            asked[line, points[chosen], used[line] : min(used[line] + count, trials)] = True
            used[line] += count
        moved = np.moveaxis(wanted, axis, -2).shape
        yield np.moveaxis(asked.reshape(moved), -2, axis).copy()

        lines = np.array(list(requests))
        part = np.ix_(lines, points, np.arange(min(used[lines].max(), trials)))
        seen = asked[part] & is_finished(by_line(results.status)[part])
        won = by_line(results.succeeded())[part]
        fit = transition.locate(x, won, seen)
        requests = {}
        for at, line in enumerate(lines.tolist()):
            mixed = 0 < won[at][seen[at]].mean() < 1 if seen[at].any() else False
            if used[line] < trials and (request := _next(x, fit, at, used[line], precision, mixed)):
                requests[line] = (coarse, 1) if request[0].size == 0 else request


def _next(
    x: Array, fit: transition.Transition, line: int, used: int, precision: float, mixed: bool
) -> tuple[Array, int] | None:
    """The points and the number of trials of a line's next round. No points means look afresh."""
    centre, reach = fit.critical[line], (fit.upper[line] - fit.lower[line]) / 2
    if np.isnan(centre):
        return (np.array([], int), 1) if used < (_MIXED_LOOKS if mixed else _LOOKS) else None
    # A slope that is steep by chance gives a narrow interval, so the slope must be known too.
    shortfall = np.fmax(reach / precision, fit.width_error[line] / _WIDTH_ERROR) ** 2
    if shortfall <= 1 and used >= LEAST_SEARCH_TRIALS:
        return None
    # At ±0.45 widths the success rates are 27% and 73%: 79% as telling about the boundary as 50%
    # is, and they give that slope.
    offset = (0.45 if fit.reason[line] == "" else 1 / 6) * fit.width[line]
    above = int(np.clip(np.searchsorted(x, centre), 1, x.size - 1))
    low = min(int(np.abs(x - (centre - offset)).argmin()), above - 1)
    high = max(int(np.abs(x - (centre + offset)).argmin()), above)
    if fit.reason[line] == transition.SHARP and high - low == 1 and used >= 3 * LEAST_SEARCH_TRIALS:
        return None  # the step is sharper than the axis; more trials cannot narrow it
    needed = used * (shortfall - 1) if used >= LEAST_SEARCH_TRIALS else np.inf
    return np.array([low, high]), int(np.clip(0.7 * needed, 1 + used // 25, 1 + used // 3))
