"""Find where a success rate crosses 50%, for many lines of a grid at once."""

from dataclasses import dataclass, replace

import numpy as np

from ampsolvers.component import Array
from ampsweep.analysis import logistic, steps, uncertainty
from ampsweep.analysis.logistic import Z95, Counts
from ampsweep.analysis.uncertainty import Errors

SHARP = "sharper than the grid"
SLOPELESS = "too few trials for a fit"
UNCLEAR = "no clear crossing in the grid"

#: A stretch of points that contradicts the step by this z-score is a second crossing. A given
#: stretch at 50% does so by chance once in a thousand times.
_SECOND_CROSSING = 3.1
#: At this standard error of log(width), the slope is no larger than its own error.
_UNKNOWN_WIDTH = 1.0
#: Points this many widths apart leave the rise between them unseen, whatever a plateau's outcomes.
_SHARPEST = 3
#: With fewer, the jackknife has at most one degree of freedom.
_LEAST_TRIALS_FOR_A_FIT = 3
#: An axis is geometric if it spans this ratio, and its steps in log x are this much more even.
_GEOMETRIC_SPAN, _GEOMETRIC_EVENNESS = 10, 2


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
    #: What moves `critical`. It has a meaning only where there is a fit.
    errors: Errors

    def exponentiated(self) -> "Transition":
        """The transition in x, if this is the one in log x."""
        with np.errstate(over="ignore", invalid="ignore"):
            critical = np.exp(self.critical)
            return replace(
                self,
                critical=critical,
                lower=np.exp(self.lower),
                upper=np.exp(self.upper),
                width=2 * critical * np.sinh(self.width / 2),
                errors=self.errors.scaled(critical),
            )


def locate(x: Array, won: Array, seen: Array) -> Transition:
    """`x` is (lines, points) and sorted. `won` and `seen` are boolean, (lines, points, trials)."""
    x, won, seen = _without_gaps(x, won & seen, seen)
    counts = Counts(x=x, successes=won.sum(axis=2), cells=seen.sum(axis=2))
    trials, step = seen.any(axis=1).sum(axis=1), steps.best_step(counts)
    reason = _why_no_fit(counts, step, trials)
    attempted = np.flatnonzero(reason == "")
    found = _fitted(counts, step, won, seen, lines=attempted)
    reason[attempted] = found.reason[attempted]

    rough = (reason == SHARP) | (reason == SLOPELESS)
    reason[rough & (trials < steps.DECISIVE_TRIALS)] = SLOPELESS
    bracket = steps.bracket(counts, step, trials)

    def choose(of_fit: Array, of_bracket: Array | float) -> Array:
        return np.select([reason == "", rough], [of_fit, of_bracket], default=np.nan)

    return Transition(
        critical=choose(found.critical, bracket.critical),
        lower=choose(found.lower, bracket.lower),
        upper=choose(found.upper, bracket.upper),
        width=choose(found.width, bracket.upper - bracket.lower),
        width_error=choose(found.width_error, np.nan),
        reason=reason,
        errors=found.errors,
    )


def _without_gaps(x: Array, won: Array, seen: Array) -> tuple[Array, Array, Array]:
    """Move the points that have run to the front of each line. A search leaves most unrun."""
    ran = np.asarray(seen.any(axis=2))
    if ran.all():
        return x, won, seen
    order = np.argsort(~ran, axis=1, kind="stable")[:, : max(ran.sum(axis=1).max(), 1)]
    kept = np.arange(len(x))[:, None], order
    # The padding behind them repeats the last x, so that a line stays sorted.
    padded = np.maximum.accumulate(np.where(ran[kept], x[kept], x[:, :1]), axis=1)
    return padded, won[kept], seen[kept]


def _why_no_fit(counts: Counts, step: steps.Step, trials: Array) -> Array:
    """Empty where a fit can be tried. A later reason overrules an earlier one."""
    reason = np.full(len(counts.x), "", object)
    reason[trials < _LEAST_TRIALS_FOR_A_FIT] = SLOPELESS
    earliest, latest = steps.overlap(counts, step)
    reason[earliest >= latest] = SHARP
    outside = (step.before < 0) | (step.after == counts.x.shape[1])
    succeeds = 2 * counts.successes.sum(axis=1) > counts.cells.sum(axis=1)
    reason[outside & succeeds] = "outside the grid: mostly succeeds"
    reason[outside & ~succeeds] = "outside the grid: mostly fails"
    reason[steps.contradiction(counts, step) > _SECOND_CROSSING] = "crosses 50% twice"
    start, end = steps.extent(counts)
    reason[((counts.cells > 0).sum(axis=1) < 2) | (start == end)] = "fewer than two points have run"
    return reason


def _fitted(counts: Counts, step: steps.Step, won: Array, seen: Array, lines: Array) -> Transition:
    """The fit on `lines`, with a `reason` where it cannot be trusted. The others are NaN."""
    total = len(counts.x)
    found = Transition(
        critical=np.full(total, np.nan),
        lower=np.full(total, np.nan),
        upper=np.full(total, np.nan),
        width=np.full(total, np.nan),
        width_error=np.full(total, np.nan),
        reason=np.full(total, "", object),
        errors=Errors.unknown(lines=total, trials=won.shape[2]),
    )
    if lines.size == 0:
        return found
    before, after = steps.at(counts.x, step.before)[lines], steps.at(counts.x, step.after)[lines]
    counts, won, seen = Counts(*(each[lines] for each in counts)), won[lines], seen[lines]
    # Two points may round to the same M or K, and then have no gap between them.
    spacing = np.diff(counts.x, axis=1)
    gap = np.maximum(after - before, spacing.min(axis=1, where=spacing > 0, initial=np.inf))
    fit = logistic.fit(counts, sign=step.sign[lines], start=(before + after) / 2, gap=gap)

    of_centre = uncertainty.errors(fit.of_centre, rate=fit.rate, won=won, seen=seen)
    of_width = uncertainty.errors(fit.of_log_width, rate=fit.rate, won=won, seen=seen)
    width_error = uncertainty.half_interval(of_width) / Z95
    of_centre = of_centre.scaled(uncertainty.adaptivity(counts, width_error))
    of_centre.interpolation = uncertainty.interpolation_error(fit, before=before, after=after)
    half = uncertainty.half_interval(of_centre)
    found.critical[lines] = fit.centre
    found.lower[lines] = fit.centre - half
    found.upper[lines] = fit.centre + half
    found.width[lines] = fit.width
    found.width_error[lines] = width_error
    found.errors.fill(lines, of_centre)

    start, end = steps.extent(counts)
    found.reason[lines[~(width_error < _UNKNOWN_WIDTH)]] = SLOPELESS
    found.reason[lines[~((start <= fit.centre) & (fit.centre <= end))]] = UNCLEAR
    found.reason[lines[gap > _SHARPEST * fit.width]] = SHARP
    return found


def is_geometric(x: Array) -> bool:
    """Are the points of an axis spaced far more evenly on a log scale?"""
    if x.size < 3 or x[0] <= 0 or x[-1] < _GEOMETRIC_SPAN * x[0]:
        return False
    linear, log = np.diff(x), np.diff(np.log(x))
    return bool(_GEOMETRIC_EVENNESS * log.std() / log.mean() < linear.std() / linear.mean())


def realized(along: str, values: Array, n: Array) -> Array:
    """The values that the instances truly have, (lines, points), for each line's size `n`.

    M = round(αN) and K = round(ρN), so the rate is a staircase in α and ρ, and smooth only in M/N
    and K/N. At N = 100 the difference can exceed the whole interval.
    """
    nominal = np.broadcast_to(values, (len(n), values.size))
    if along not in ("alpha", "rho"):
        return nominal
    size = n[:, None]
    rounded = np.round(nominal * size) / size
    return np.where((rounded > 0) & ~np.isclose(rounded, nominal, rtol=1e-9), rounded, nominal)
