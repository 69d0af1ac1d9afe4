"""Fit the success rate near its 50% point, on many lines at once.

    rate = ceiling × expit(u₀ + u + c₂ u v + c₃ u v² + c₄ u v³)
    u = sign × (x − centre)/scale,    v = 5 tanh(u/5),    u₀ = −log(2 × ceiling − 1)

The rate is 50% at the centre. Near it v ≈ u, so the exponent is a quartic and follows any smooth
crossing; far from it the exponent grows only linearly. The likelihood is weighted by a Gaussian
window that narrows as trials grow, so the centre tends to the true 50% point. Firth's penalty keeps
the fit finite on nearly separated data. A prior holds the shape (c₂, c₃, c₄) near zero where the
data cannot tell it, as between the points of a coarse grid, and the fit says what error that risks.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from ampsolvers.component import Array

Z95 = 1.959964
#: From 25% to 75% of the ceiling, in scales.
_QUARTILES = 2 * np.log(3)

#: Standard deviations of c₂, c₃ and c₄. A Gumbel curve has c₂ = −0.11, and AMP at N = 100
#: −0.14; a Gaussian curve has c₃ = 0.02.
_SHAPE_PRIOR = np.array([0.12, 0.03, 0.008])
_SHAPE_POWERS = np.array([2, 3, 4])
SHAPE_TERMS = _SHAPE_POWERS.size
#: The prior widens with the shape found, like Student's with these degrees of freedom, so that it
#: yields to a curve that is plainly more lopsided.
_SHAPE_FREEDOM = 4
#: Where v levels off, in scales. Further out a polynomial would turn the curve back.
_POLYNOMIAL_RANGE = 5.0

#: The window's standard deviation with few trials, in scales. It spans the rise, where
#: the outcomes say most about the centre, and leaves out the far tails.
_WINDOW = 2.5
#: It narrows once the information Σ n p (1 − p) passes this, as on a fine grid at 20 trials...
_NARROWING_FROM = 30
#: ...with this power. It is fast enough for the quartic's bias to fall faster than its noise.
_NARROWING_POWER = 1 / 7

#: The ceiling is read from the points past this many scales, where a logistic is above 95%...
_PLATEAU_FROM = 3.0
#: ...and points count for less beyond this many, since the rate may creep up further.
_PLATEAU_TO = 6.0
#: Failures there count once they exceed the logistic's own by this many standard deviations.
_PLATEAU_EVIDENCE = 1.5
#: Nearer to 50%, a ceiling would leave no slope at the crossing.
_LEAST_CEILING = 0.55

#: The shape is held at zero for the first iterations. It would otherwise make up for a centre,
#: scale and ceiling that are still wrong, and can bend the tail down to no success at all.
_PLAIN_ITERATIONS = 4
#: A line is done when its step is this share of the longest, and its ceiling moves this little.
_TOLERANCE = 1e-3
_MOST_ITERATIONS = 60
#: A line that still moves after this many is circling its solution, so its steps then shrink.
_FULL_STEPS = 12
#: One iteration's largest change of the exponent's constant, slope and shape. Undamped Newton
#: steps overshoot on nearly separated data.
_LONGEST_STEP = np.array([1.0, 0.4, *_SHAPE_PRIOR])
#: In lengths of the axis. The cap leaves a flat line with a huge interval, and no overflow.
_LARGEST_SCALE = 100
#: Keeps the rate off 0 and 1 in floating point.
_LARGEST_EXPONENT = 30
#: Keeps the information invertible where a single point holds all of it.
_RIDGE = 1e-9


class Counts(NamedTuple):
    """The outcomes at each point. All are (lines, points), and `x` rises along a line."""

    x: Array
    successes: Array
    cells: Array


class Sensitivity(NamedTuple):
    """How an estimate depends on the data and on the prior, to first order."""

    #: (lines, points): its change for one more success at a point.
    gain: Array
    #: (lines, 3): its error if c₂, c₃ or c₄ is truly one standard deviation of the prior.
    shape_error: Array


class Fit(NamedTuple):
    centre: Array
    width: Array
    #: (lines, points): the fitted success rate.
    rate: Array
    of_centre: Sensitivity
    of_log_width: Sensitivity


class _Curve(NamedTuple):
    """`shape` is (lines, 3), and the others are (lines, 1)."""

    sign: Array
    centre: Array
    scale: Array
    ceiling: Array
    shape: Array

    def standardize(self, x: Array) -> Array:
        """u of the formula."""
        return np.asarray(self.sign * (x - self.centre) / self.scale)


class _Linearized(NamedTuple):
    """The likelihood around a curve, in five coefficients: constant, slope, c₂, c₃ and c₄."""

    rate: Array
    window: Array
    #: (lines, 5, points): the derivatives of logit(rate).
    terms: Array
    #: (lines, 5): the prior's precision.
    penalty: Array
    #: (lines, 5, 5): the inverse of the windowed information plus the penalty.
    covariance: Array
    #: (lines, points): the diagonal of the hat matrix.
    leverage: Array


def fit(counts: Counts, *, sign: Array, start: Array, gap: Array) -> Fit:
    """Fit by Fisher scoring. `sign` is +1 where success rises with x, and −1 where it falls.

    The crossing is near `start`, between two points that are `gap` apart.
    """
    gap = gap[:, None]
    curve = _first_guess(counts, sign=sign[:, None], centre=start[:, None], gap=gap)
    curve = _settle(curve, counts, gap)
    local = _linearize(curve, counts, gap)

    def sensitivity(coefficient: int, factor: Array | float) -> Sensitivity:
        row = factor * local.covariance[:, coefficient]
        return Sensitivity(
            gain=np.einsum("lc,lcx->lx", row, local.terms) * local.window,
            shape_error=(row * np.sqrt(local.penalty))[:, 2:],
        )

    return Fit(
        centre=curve.centre[:, 0],
        width=_QUARTILES * curve.scale[:, 0],
        rate=local.rate,
        of_centre=sensitivity(0, factor=-curve.sign * curve.scale),
        of_log_width=sensitivity(1, factor=-1.0),
    )


def _settle(curve: _Curve, counts: Counts, gap: Array) -> _Curve:
    """Iterate each line until it rests, so that no line's result depends on the others."""
    curve = _Curve(*(field.copy() for field in curve))
    moving = np.arange(len(gap))
    for iteration in range(_MOST_ITERATIONS):
        plain = iteration < _PLAIN_ITERATIONS
        old = _Curve(*(field[moving] for field in curve))
        data = Counts(*(field[moving] for field in counts))
        damping = min(_FULL_STEPS / (iteration + 1), 1)
        # Half a step, since the ceiling and the scale would otherwise chase each other.
        new = old._replace(ceiling=old.ceiling + damping * (_plateau(old, data) - old.ceiling) / 2)
        local = _linearize(new, data, gap[moving], plain=plain)
        new, size = _improve(new, local, data, damping=damping)
        for field, values in zip(curve, new, strict=True):
            field[moving] = values
        if not plain:
            moving = moving[np.maximum(size, np.abs(new.ceiling - old.ceiling))[:, 0] > _TOLERANCE]
        if moving.size == 0:
            break
    return curve


def _first_guess(counts: Counts, *, sign: Array, centre: Array, gap: Array) -> _Curve:
    """The area under a logistic up to its centre is scale × log 2. A ceiling hardly changes it."""
    failing_side = sign * (counts.x - centre) < 0
    rate = counts.successes / np.maximum(counts.cells, 1)
    area = np.asarray(np.trapezoid(failing_side * rate, counts.x, axis=1))[:, None]
    return _Curve(
        sign=sign,
        centre=centre,
        scale=np.maximum(area / np.log(2), gap / 2),
        ceiling=np.ones_like(centre),
        shape=np.zeros((len(centre), SHAPE_TERMS)),
    )


def _half_way(ceiling: Array) -> Array:
    """u₀ of the formula."""
    return np.asarray(-np.log(2 * ceiling - 1))


def _plateau(curve: _Curve, counts: Counts) -> Array:
    """The rate just past the transition. It may be rough: the shape makes up for its error."""
    u = curve.standardize(counts.x) + _half_way(curve.ceiling)
    weight = expit(2 * (u - _PLATEAU_FROM)) / (1 + (u / _PLATEAU_TO) ** 2)
    share = expit(u)
    expected = np.vecdot(weight, counts.cells * share)
    missing = expected - np.vecdot(weight, counts.successes)
    noise = np.sqrt(np.vecdot(weight**2, counts.cells * share * (1 - share)))
    # Counts are whole numbers, so half a cell is no evidence.
    doubt = _PLATEAU_EVIDENCE * noise + 0.5 * weight.max(axis=1) + _RIDGE
    missing *= 1 - (doubt / np.maximum(missing, doubt)) ** 2
    return np.asarray(np.maximum(1 - missing / (expected + 0.5), _LEAST_CEILING)[:, None])


def _window(u: Array, cells: Array, gap: Array) -> Array:
    """Each point's weight. It never narrows below the `gap`, so it always holds several points."""
    share = expit(u)
    information = np.vecdot(cells, share * (1 - share))[:, None]
    spread = _WINDOW * (1 + information / _NARROWING_FROM) ** -_NARROWING_POWER
    return np.asarray(np.exp(-0.5 * (u / np.maximum(spread, gap)) ** 2))


def _linearize(curve: _Curve, counts: Counts, gap: Array, *, plain: bool = False) -> _Linearized:
    """`plain` leaves the shape out."""
    u = curve.standardize(counts.x)
    v = _POLYNOMIAL_RANGE * np.tanh(u / _POLYNOMIAL_RANGE)
    terms = np.stack([np.ones_like(u), u, u * v, u * v * v, u * v * v * v], axis=1)
    exponent = _half_way(curve.ceiling) + u + np.einsum("lc,lcx->lx", curve.shape, terms[:, 2:])
    share = expit(np.clip(exponent, -_LARGEST_EXPONENT, _LARGEST_EXPONENT))
    rate = curve.ceiling * share
    terms *= ((1 - share) / (1 - rate))[:, None]
    if plain:
        terms[:, 2:] = 0

    unusualness = np.sum((curve.shape / _SHAPE_PRIOR) ** 2, axis=1, keepdims=True)
    penalty = np.full(terms.shape[:2], _RIDGE)
    penalty[:, 2:] = _SHAPE_PRIOR**-2 / (1 + unusualness / _SHAPE_FREEDOM)

    window = _window(u, counts.cells, gap / curve.scale)
    weighted = terms * (window * counts.cells * rate * (1 - rate))[:, None]
    covariance = np.linalg.inv(weighted @ terms.mT + penalty[:, None] * np.eye(terms.shape[1]))
    return _Linearized(
        rate=rate,
        window=window,
        terms=terms,
        penalty=penalty,
        covariance=covariance,
        leverage=np.einsum("lcx,lcx->lx", covariance @ terms, weighted),
    )


def _improve(
    curve: _Curve, local: _Linearized, counts: Counts, *, damping: float
) -> tuple[_Curve, Array]:
    """One step, with its constant and slope folded into the centre and the scale, and its size."""
    residual = local.window * (counts.successes - counts.cells * local.rate)
    firth = local.leverage * (0.5 - local.rate)
    score = np.einsum("lcx,lx->lc", local.terms, residual + firth)
    score[:, 2:] -= local.penalty[:, 2:] * curve.shape
    step = np.einsum("lcd,ld->lc", local.covariance, score)
    size = np.abs(step / _LONGEST_STEP).max(axis=1, keepdims=True)
    step *= damping / np.maximum(size, 1)

    constant, slope = step[:, :1], 1 + step[:, 1:2]
    length = counts.x[:, -1:] - counts.x[:, :1]
    scale = np.minimum(curve.scale / slope, _LARGEST_SCALE * length)
    improved = curve._replace(
        centre=curve.centre - curve.sign * constant * scale,
        scale=scale,
        shape=(curve.shape + step[:, 2:]) / slope**_SHAPE_POWERS,
    )
    return improved, size
