"""Find where a success rate crosses 50%, for many lines of a grid at once."""

from dataclasses import dataclass

import numpy as np

from ampsolvers.component import Array
from ampsweep.analysis import logistic
from ampsweep.analysis.logistic import Z95

SHARP, SLOPELESS = "sharper than the grid", "too few trials for a fit"


@dataclass
class Transition:
    """One entry for each line. `reason` is empty for a fit, and says why there is none."""

    critical: Array
    lower: Array
    upper: Array
    width: Array
    #: The standard error of log(width).
    width_error: Array
    reason: Array
    #: (lines, trials): how far each trial moves `critical`.
    influence: Array


def locate(x: Array, won: Array, seen: Array) -> Transition:
    """`x` is sorted. `won` and `seen` are boolean, (lines, x, trials)."""
    won, lines = won & seen, np.arange(len(won))
    k, n = won.sum(2), seen.sum(2)
    split, sign = _best_step(k - n / 2)
    past = np.arange(x.size) >= split[:, None]
    # From here on, "up" is the outcome that prevails past the step.
    up = np.where(sign[:, None] > 0, k, n - k)
    before, after = _last(~past & (n > 0)), _first(past & (n > 0))

    reason = np.full(len(won), "", object)
    outside = (before < 0) | (after == x.size)
    mostly = np.where(2 * k.sum(1) > n.sum(1), "mostly succeeds", "mostly fails")
    reason[outside] = np.char.add("outside the grid: ", mostly[outside])
    reason[_longest_run(np.where(past, n / 2 - up, up - n / 2), n) > 3.1] = "crosses 50% twice"
    reason[(n > 0).sum(1) < 2] = "fewer than two points have run"
    reason[(reason == "") & (_first(up > 0) >= _last(up < n))] = SHARP

    out = np.full((5, len(won)), np.nan)
    influence = np.zeros((len(won), won.shape[2]))
    if (smooth := lines[reason == ""]).size:
        step = sign[smooth, None], x[before[smooth]], x[after[smooth]]
        out[:, smooth], influence[smooth] = logistic.fit(x, won[smooth], seen[smooth], *step)
        inside = (x[_first(n[smooth] > 0)] <= out[0, smooth]) & (
            out[0, smooth] <= x[_last(n[smooth] > 0)]
        )
        out[:, smooth[~inside]], reason[smooth[~inside]] = np.nan, "no clear crossing in the grid"
        # Without a slope there is no interval, and the data can only bracket the crossing.
        reason[smooth[~(out[4, smooth] < 1) & inside]] = SLOPELESS
    if (rough := lines[(reason == SHARP) | (reason == SLOPELESS)]).size:
        out[:4, rough] = _bracket(x, up[rough], n[rough], before[rough], after[rough])
        out[4, rough] = np.nan
    return Transition(out[0], out[1], out[2], out[3], out[4], reason, influence)


def _first(mask: Array) -> Array:
    return np.asarray(np.where(mask.any(1), mask.argmax(1), mask.shape[1]))


def _last(mask: Array) -> Array:
    return np.asarray(mask.shape[1] - 1 - _first(mask[:, ::-1]))


def _sums(values: Array) -> Array:
    return np.asarray(np.cumulative_sum(values, axis=1, include_initial=True))


def _best_step(excess: Array) -> tuple[Array, Array]:
    """The step that gets the fewest trials wrong: its first index, and +1 if success rises."""
    sums = _sums(excess)
    sign = np.where(sums[:, -1] >= sums.max(1) + sums.min(1), 1, -1)
    return np.argmin(sums * sign[:, None], axis=1), sign


def _longest_run(against: Array, n: Array) -> Array:
    """The z-score of the stretch of points that speaks most against the step."""
    sums, counts = _sums(against), _sums(n)
    least = np.minimum.accumulate(sums, axis=1)
    start = np.maximum.accumulate(np.where(sums == least, np.arange(sums.shape[1]), 0), axis=1)
    size = counts - np.take_along_axis(counts, start, axis=1)
    return np.asarray(np.max(2 * (sums - least) / np.sqrt(np.maximum(size, 1)), axis=1))


def _bracket(x: Array, up: Array, n: Array, before: Array, after: Array) -> Array:
    """The nearest points that are clearly on each side."""
    lines, rate = np.arange(len(n)), up / np.maximum(n, 1)
    z, past = (2 * up - n) / np.sqrt(np.maximum(n, 1)), np.arange(x.size) >= after[:, None]
    below, above = ~past & ((up == 0) | (z < -Z95)), past & ((up == n) | (z > Z95))
    # A search leaves single trials beside the crossing. It takes several to settle a side.
    enough = np.where(np.any((n > 0) & (n < n.max(1, keepdims=True) / 2), 1), 5, 1)[:, None]
    low = _last((n > 0) & below & (np.cumsum((n * below)[:, ::-1], 1)[:, ::-1] >= enough))
    high = _first((n > 0) & above & (np.cumsum(n * above, 1) >= enough))
    low, high = x[np.maximum(low, _first(n > 0))], x[np.minimum(high, _last(n > 0))]
    a, b = rate[lines, before], rate[lines, after]
    critical = x[before] + (0.5 - a) / np.maximum(b - a, 1e-9) * (x[after] - x[before])
    return np.array([critical, low, high, high - low])


def is_geometric(x: Array) -> bool:
    """Are the points of an axis spaced far more evenly on a log scale?"""
    if x.size < 3 or x[0] <= 0 or x[-1] < 10 * x[0]:
        return False
    linear, log = np.diff(x), np.diff(np.log(x))
    return bool(log.std() / log.mean() < 0.5 * linear.std() / linear.mean())
