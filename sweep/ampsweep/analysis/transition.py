"""Find where a success rate crosses 50%, for many lines of a grid at once.

A logistic curve is fitted through a Gaussian window around the crossing, and may level off below
100%, so that a slow tail cannot pull it. Firth's penalty keeps the fit finite on nearly separated
data. The cells of one trial share a matrix, so the interval comes from the spread of whole trials'
influences: a jackknife over trials, to first order.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, stdtrit

from ampsolvers.component import Array

Z95 = 1.959964
#: From 25% to 75% success, in units of the logistic's scale.
_QUARTILES = 2 * np.log(3)
#: The window's standard deviation, in the same units.
_WINDOW = 2.5
SHARP = "sharper than the grid"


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
    if (sharp := lines[reason == SHARP]).size:
        out[:4, sharp] = _bracket(x, up[sharp], n[sharp], before[sharp], after[sharp])
    if (smooth := lines[reason == ""]).size:
        step = sign[smooth, None], x[before[smooth]], x[after[smooth]]
        out[:, smooth], influence[smooth] = _fit(x, won[smooth], seen[smooth], *step)
        inside = (x[_first(n[smooth] > 0)] <= out[0, smooth]) & (
            out[0, smooth] <= x[_last(n[smooth] > 0)]
        )
        out[:, smooth[~inside]], reason[smooth[~inside]] = np.nan, "no clear crossing in the grid"
    return Transition(out[0], out[1], out[2], out[3], out[4], reason, influence)


def reach(influence: Array, trials: Array) -> Array:
    """Half of the 95% interval of an estimate, from each trial's influence on it."""
    spare = np.maximum(trials - 1, 1)
    return np.asarray(stdtrit(spare, 0.975) * np.sqrt(np.sum(influence**2, 1) * trials / spare))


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
    """For lines with at most one mixed point: the nearest points that are clearly on each side."""
    lines, rate = np.arange(len(n)), up / np.maximum(n, 1)
    z = (2 * up - n) / np.sqrt(np.maximum(n, 1))
    low = _last((n > 0) & ((up == 0) | (z < -Z95)))
    high = _first((n > 0) & ((up == n) | (z > Z95)))
    low, high = x[np.maximum(low, 0)], x[np.minimum(high, x.size - 1)]
    a, b = rate[lines, before], rate[lines, after]
    critical = x[before] + (0.5 - a) / (b - a) * (x[after] - x[before])
    return np.array([critical, low, high, high - low])


def _fit(
    x: Array, won: Array, seen: Array, sign: Array, before: Array, after: Array
) -> tuple[Array, Array]:
    """The rate is ceiling × expit(u), with u = sign × (x − centre)/scale."""
    k, n = won.sum(2), seen.sum(2)
    centre, gap = ((before + after) / 2)[:, None], (after - before)[:, None]
    early = (sign * (x - centre) < 0) * k / np.maximum(n, 1)
    scale = np.maximum(early @ np.gradient(x)[:, None] / np.log(2), gap / 2)
    for _ in range(5):
        u = sign * (x - centre) / scale
        ceiling, lift = _ceiling(u, k, n)
        window = np.exp(-0.5 * (u / np.maximum(_WINDOW, 1.5 * gap / scale)) ** 2)
        window /= 1 + (1 - ceiling) * np.exp(np.minimum(u, 50))  # the likelihood's own weights
        a, b = np.zeros_like(centre), np.ones_like(centre)
        for _ in range(4):
            p = expit(a + b * u)
            weight = window * n * ceiling * p * (1 - p)
            aa, ab, bb = _inverse_information(weight, u)
            leverage = weight * (aa + u * (2 * ab + u * bb))
            residual = window * (k - n * ceiling * p) + leverage * (0.5 - p)
            sa, sb = residual.sum(1, keepdims=True), np.vecdot(residual, u)[:, None]
            a = a + np.clip(aa * sa + ab * sb, -1, 1)
            b = b + np.clip(ab * sa + bb * sb, -b / 2, b)
        # The cap leaves a flat line with a huge interval, and no overflow.
        centre, scale = centre - sign * a / b * scale, np.minimum(scale / b, 100 * np.ptp(x))

    u, half_way = sign * (x - centre) / scale, -np.log(2 * ceiling - 1)
    p = ceiling * expit(u)
    aa, ab, bb = _inverse_information(window * n * p * (1 - expit(u)), u)
    # How one more success at each point moves log(1/scale), and the u of the crossing.
    steeper = window * (ab + bb * u)
    later = -window * (aa + ab * u) - half_way * steeper
    later -= lift * (np.vecdot(later, n * expit(u))[:, None] + 1 / (ceiling - 0.5))
    trials, results = seen.any(1).sum(1), []
    for gain in (sign * scale * later, steeper):
        pull = np.einsum("lx,lxt->lt", gain, won) - np.einsum("lx,lxt->lt", gain * p, seen)
        pull -= seen.any(1) * (pull.sum(1) / trials)[:, None]
        # A few trials can agree by chance, so never claim more than independent cells would give.
        floor = Z95 * np.sqrt(np.sum(gain**2 * n * p * (1 - p), 1))
        results.append((np.maximum(reach(pull, trials), floor), pull))
    (half, influence), (spread, _) = results
    critical, width = (centre + sign * scale * half_way)[:, 0], _QUARTILES * scale[:, 0]
    return np.array([critical, critical - half, critical + half, width, spread / Z95]), influence


def _ceiling(u: Array, k: Array, n: Array) -> tuple[Array, Array]:
    """The rate just past the transition, if clearly below 1, and each success's share in it."""
    weight, expected = expit(2 * (u - 3)) / (1 + (u / 6) ** 2), n * expit(u)
    total = np.vecdot(weight, expected)[:, None] + 1e-300
    missing = total - np.vecdot(weight, k)[:, None]
    noise = np.sqrt(np.vecdot(weight**2, expected * expit(-u)))[:, None]
    low = missing > 2.5 * noise + 0.5 * weight.max(1, keepdims=True)
    return np.where(low, np.maximum(1 - missing / total, 0.6), 1), low * weight / total


def _inverse_information(weight: Array, u: Array) -> tuple[Array, Array, Array]:
    aa, ab, bb = (np.sum(weight * term, 1, keepdims=True) for term in (1, u, u * u))
    aa, bb = aa + 1e-9, bb + 1e-9
    determinant = aa * bb - ab * ab
    return bb / determinant, -ab / determinant, aa / determinant


def is_geometric(x: Array) -> bool:
    """Are the points of an axis spaced far more evenly on a log scale?"""
    if x.size < 3 or x[0] <= 0 or x[-1] < 10 * x[0]:
        return False
    linear, log = np.diff(x), np.diff(np.log(x))
    return bool(log.std() / log.mean() < 0.5 * linear.std() / linear.mean())
