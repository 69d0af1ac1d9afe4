"""Fit the success rate on many lines at once: ceiling × expit(sign × (x − centre)/scale).

A logistic curve is fitted through a Gaussian window around the crossing, and may level off below
100%, so that a slow tail cannot pull it. Firth's penalty keeps the fit finite on nearly separated
data. The cells of one trial share a matrix, so the interval comes from the spread of whole trials'
influences: a jackknife over trials, to first order.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, stdtrit, xlogy

from ampsolvers.component import Array

Z95 = 1.959964
#: From 25% to 75% success, in units of the logistic's scale.
_QUARTILES = 2 * np.log(3)
#: The window's standard deviation, in the same units.
_WINDOW = 2.5
#: A search that chose its points from fewer trials can be misled about its own interval.
LEAST_SEARCH_TRIALS = 30
#: How much a ceiling must add to the log-likelihood. Noise alone can suggest one.
_EVIDENCE = 4


class _Curve(NamedTuple):
    centre: Array
    scale: Array
    ceiling: Array
    #: Each success's share in the ceiling, and each point's weight in the fit.
    lift: Array
    window: Array
    log_likelihood: Array


def reach(influence: Array, trials: Array) -> Array:
    """Half of the 95% interval of an estimate, from each trial's influence on it."""
    spare = np.maximum(trials - 1, 1)
    return np.asarray(stdtrit(spare, 0.975) * np.sqrt(np.sum(influence**2, 1) * trials / spare))


def fit(
    x: Array, won: Array, seen: Array, sign: Array, before: Array, after: Array
) -> tuple[Array, Array]:
    """The five numbers of a `Transition`, and its influences. The crossing is near `before`."""
    k, n = won.sum(2), seen.sum(2)
    start = ((before + after) / 2)[:, None], (after - before)[:, None]
    plain, capped = (_curve(x, k, n, sign, *start, levels_off=it) for it in (False, True))
    better = capped.log_likelihood > plain.log_likelihood + _EVIDENCE
    centre, scale, ceiling, lift, window, _ = (
        np.where(better, *pair) for pair in zip(capped, plain, strict=True)
    )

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


def _curve(
    x: Array, k: Array, n: Array, sign: Array, centre: Array, gap: Array, *, levels_off: bool
) -> _Curve:
    early = (sign * (x - centre) < 0) * k / np.maximum(n, 1)
    scale = np.maximum(np.vecdot(early, _spans(x, n > 0))[:, None] / np.log(2), gap / 2)
    for _ in range(5):
        u = sign * (x - centre) / scale
        ceiling, lift = _ceiling(u, k, n) if levels_off else (np.ones_like(gap), 0 * u)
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
    p = np.clip(ceiling * expit(sign * (x - centre) / scale), 1e-6, 1 - 1e-6)
    log_likelihood = np.sum(xlogy(k, p) + xlogy(n - k, 1 - p), 1, keepdims=True)
    return _Curve(centre, scale, ceiling, lift, window, log_likelihood)


def _spans(x: Array, ran: Array) -> Array:
    """The stretch of the axis that each point stands for, among those that have run."""
    left = np.maximum.accumulate(np.where(ran, x, x[0]), axis=1)
    right = np.minimum.accumulate(np.where(ran, x, x[-1])[:, ::-1], axis=1)[:, ::-1]
    return np.asarray((np.c_[right[:, 1:], right[:, -1]] - np.c_[left[:, 0], left[:, :-1]]) / 2)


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
