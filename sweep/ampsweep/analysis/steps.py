"""What the outcomes say without a curve: the best step, and the points that bracket it."""

from typing import NamedTuple

import numpy as np

from ampsolvers.component import Array
from ampsweep.analysis.logistic import Z95, Counts

#: So many trials all fall on one given side of the 50% point only once in 32 times.
DECISIVE_TRIALS = 5
#: For fewer trials: half of the 95% interval of a Gaussian's centre, over the range of so many
#: samples. One sample has no range, and bounds nothing.
_RANGE_FACTORS = {2: 6.36, 3: 1.31, 4: 0.72}


class Step(NamedTuple):
    """The step from one outcome to the other that gets the fewest cells wrong."""

    #: +1 where success rises with x, and −1 where it falls.
    sign: Array
    #: The nearest points that have run on each side; −1 and the number of points if there is none.
    before: Array
    after: Array
    #: (lines, points): is the point past the step?
    past: Array
    #: (lines, points): the cells with the outcome that prevails past the step.
    switched: Array


class Bracket(NamedTuple):
    critical: Array
    lower: Array
    upper: Array


def first(mask: Array) -> Array:
    """The index of each line's first true entry, or the line's length."""
    return np.asarray(np.where(mask.any(axis=1), mask.argmax(axis=1), mask.shape[1]))


def last(mask: Array) -> Array:
    """The index of each line's last true entry, or −1."""
    return np.asarray(mask.shape[1] - 1 - first(mask[:, ::-1]))


def at(values: Array, index: Array) -> Array:
    """One entry of each line. An index beyond an end gives that end."""
    return np.asarray(values[np.arange(len(values)), np.clip(index, 0, values.shape[1] - 1)])


def extent(counts: Counts) -> tuple[Array, Array]:
    """The least and the greatest x that have run."""
    ran = counts.cells > 0
    return at(counts.x, first(ran)), at(counts.x, last(ran))


def best_step(counts: Counts) -> Step:
    sums = _running_sums(counts.successes - counts.cells / 2)
    sign = np.where(sums[:, -1] >= sums.max(axis=1) + sums.min(axis=1), 1, -1)
    split = np.argmin(sums * sign[:, None], axis=1)
    past, ran = np.arange(counts.x.shape[1]) >= split[:, None], counts.cells > 0
    return Step(
        sign=sign,
        before=last(~past & ran),
        after=first(past & ran),
        past=past,
        switched=np.where(sign[:, None] > 0, counts.successes, counts.cells - counts.successes),
    )


def contradiction(counts: Counts, step: Step) -> Array:
    """The z-score of the stretch of points that speaks most against the step."""
    excess = step.switched - counts.cells / 2
    sums, cells = _running_sums(np.where(step.past, -excess, excess)), _running_sums(counts.cells)
    least = np.minimum.accumulate(sums, axis=1)
    start = np.maximum.accumulate(np.where(sums == least, np.arange(sums.shape[1]), 0), axis=1)
    size = cells - np.take_along_axis(cells, start, axis=1)
    return np.asarray(np.max(2 * (sums - least) / np.sqrt(np.maximum(size, 1)), axis=1))


def overlap(counts: Counts, step: Step) -> tuple[Array, Array]:
    """The first point where a cell has switched, and the last where one has not."""
    return first(step.switched > 0), last(step.switched < counts.cells)


def bracket(counts: Counts, step: Step, trials: Array) -> Bracket:
    """The nearest points that are clearly on each side, or else the ends of the line."""
    x, cells, switched = counts.x, counts.cells, step.switched
    ran = cells > 0
    early, late = ran & ~step.past, ran & step.past
    below = early & _outvoted(switched[:, ::-1], cells[:, ::-1], early[:, ::-1], trials)[:, ::-1]
    above = late & _outvoted(cells - switched, cells, late, trials)

    lower = at(x, np.maximum(last(below), first(ran)))
    upper = at(x, np.minimum(first(above), last(ran)))
    few = trials < DECISIVE_TRIALS
    wide_lower, wide_upper = _few_trials_interval(counts, step, trials)

    rate = switched / np.maximum(cells, 1)
    low, high = at(rate, step.before), at(rate, step.after)
    share = np.divide(0.5 - low, high - low, out=np.full(len(x), 0.5), where=high > low)
    return Bracket(
        critical=at(x, step.before) + share * (at(x, step.after) - at(x, step.before)),
        lower=np.where(few, wide_lower, lower),
        upper=np.where(few, wide_upper, upper),
    )


def _outvoted(dissent: Array, cells: Array, side: Array, trials: Array) -> Array:
    """Is the rate of `dissent` clearly under 50% at a point? Points go outwards from the step.

    A search leaves few cells at each point, so those nearer the step may vote too: the rate there
    can only be higher. Cells of one trial may agree, so there are no more votes than trials.
    """

    def clear(dissent: Array, cells: Array) -> Array:
        votes = np.minimum(cells, trials[:, None])
        z = (1 - 2 * dissent / np.maximum(cells, 1)) * np.sqrt(votes)
        return np.asarray((votes >= DECISIVE_TRIALS) & (z > Z95))

    pooled = clear(np.cumsum(dissent * side, axis=1), np.cumsum(cells * side, axis=1))
    return np.asarray(clear(dissent, cells) | pooled)


def _few_trials_interval(counts: Counts, step: Step, trials: Array) -> tuple[Array, Array]:
    """An interval from fewer than `DECISIVE_TRIALS`, which may all be lucky or all unlucky.

    At worst the cells of a trial switch together, and each trial is one sample of the transition's
    place. All samples lie between the last point where no cell has switched yet and the first from
    which all have. That range is widened, as far as the ends of the line.
    """
    start, end = extent(counts)
    earliest, latest = overlap(counts, step)
    index, ran = np.arange(counts.x.shape[1]), counts.cells > 0
    low = np.maximum(at(counts.x, last(ran & (index < earliest[:, None]))), start)
    high = np.minimum(at(counts.x, first(ran & (index > latest[:, None]))), end)
    half = np.full(len(trials), np.inf)
    # In a search the trials ran at different points, so none of them shows its own switch.
    complete = np.all(~ran | (counts.cells == trials[:, None]), axis=1)
    for count, factor in _RANGE_FACTORS.items():
        half = np.where(complete & (trials == count), factor * (high - low), half)
    middle = (low + high) / 2
    return np.maximum(middle - half, start), np.minimum(middle + half, end)


def _running_sums(values: Array) -> Array:
    return np.asarray(np.cumulative_sum(values, axis=1, include_initial=True))
