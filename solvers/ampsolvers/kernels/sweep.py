"""The inner loops of SwAMP: Algorithm 1 of Manoel, Krzakala, Tramel and Zdeborová (2015).

`rows[k]` is what cell k keeps for each measurement: V, the residual y − ω, the memory g and the
noise Δ. They are in units of a typical measurement, which float32 can hold at any scale;
`gain[k]` converts a signal entry into those units.
"""

from typing import Any

from ampsolvers.component import Array
from ampsolvers.kernels.compiling import helper, kernel
from ampsolvers.kernels.formula import posterior
from ampsolvers.kernels.simd import BYTES, fma, load, magnitude, prefetch, splat, store, total

V, RESIDUAL, G, DELTA = range(4)  # of `rows`
MEAN, VARIANCE, R, S = range(4)  # of `belief`, (4, cells, N)
NOISE, TARGET, MISFIT, WEAR, STALE, POWER = range(6)  # of `books`; POWER is the squared unit
#: The least noise, in these units. It keeps 1/(Δ + V) finite in float32.
LEAST_NOISE = 1e-24
#: The least precision of a coordinate. A column of zeros then returns its prior.
LEAST_PRECISION = 1e-30

_SHARED = "i8[::1], intp, f8[:, ::1], f8[::1], f8[:, :, ::1]"


@helper
def _denoise(prior: Any, gain: float, belief: Array, k: int, i: int, sums: Any) -> Any:
    """Update coordinate i of cell k; return the changes in its mean and variance."""
    s = 1 / (max(sums[0], LEAST_PRECISION) * (gain * gain))
    r = belief[MEAN, k, i] + sums[1] * gain * s
    mean, variance = posterior(prior[0], prior[1][k], r, s)
    da, dv = (mean - belief[MEAN, k, i]) * gain, (variance - belief[VARIANCE, k, i]) * gain * gain
    belief[MEAN, k, i], belief[VARIANCE, k, i] = mean, variance
    belief[R, k, i], belief[S, k, i] = r, s
    # Changes this small do nothing but make denormal products, which are slow.
    return 0.0 if abs(da) < 1e-20 else da, 0.0 if abs(dv) < 1e-30 else dv


@helper
def _fused_pass(last: Array, column: Array, coming: Array, rows: Array, change: Any) -> Any:
    """Apply the change of the `last` coordinate, and form both sums for the next `column`."""
    minus_da, dv = splat(rows, -change[0]), splat(rows, change[1])
    precision = field = splat(rows, 0)
    for mu in range(0, column.size, BYTES // column.itemsize):
        prefetch(coming, mu)
        p, q = load(last, mu), load(column, mu)
        dV = p * p * dv
        variance = load(rows[V], mu) + dV
        residual = fma(load(rows[G], mu), dV, fma(p, minus_da, load(rows[RESIDUAL], mu)))
        store(rows[V], mu, variance)
        store(rows[RESIDUAL], mu, residual)
        weighted = q / (load(rows[DELTA], mu) + magnitude(variance))  # rounding can make V < 0
        precision, field = fma(weighted, q, precision), fma(weighted, residual, field)
    return total(precision), total(field)


@kernel(f"void(T[:, ::1], T[:, :, ::1], {_SHARED}, f8[:, ::1])")
def dense(
    columns: Array,
    rows: Array,
    order: Array,
    code: int,
    fields: Array,
    gain: Array,
    belief: Array,
    scratch: Array,
) -> None:
    """Visit the coordinates in `order`, for every cell.

    A few cells go in lockstep: they share the column's trip from memory, and their denoisers,
    which are chains of slow instructions, overlap. `scratch` has two numbers for each cell.
    """
    size = rows[0].size * rows.itemsize
    together = 8 if size > 24_000 else max(2, min(4, 36_000 // size))  # what stays in the L1 cache
    for first in range(0, len(rows), together):
        cells = range(first, min(first + together, len(rows)))
        for k in cells:
            scratch[k, 0] = scratch[k, 1] = 0
        last = columns[order[0]]
        for at in range(order.size + 1):  # the extra pass applies the last change
            i = order[min(at, order.size - 1)]
            coming = columns[order[min(at + 1, order.size - 1)]]
            for k in cells:
                change = scratch[k, 0], scratch[k, 1]
                scratch[k, 0], scratch[k, 1] = _fused_pass(
                    last, columns[i], coming, rows[k], change
                )
            if at < order.size:
                for k in cells:
                    sums = scratch[k, 0], scratch[k, 1]
                    change = _denoise((code, fields), gain[k], belief, k, i, sums)
                    scratch[k, 0], scratch[k, 1] = change
            last = columns[i]


@kernel(f"void(f8[::1], u4[::1], i8[::1], f8[:, :, ::1], {_SHARED})")
def sparse(
    data: Array,
    indices: Array,
    starts: Array,
    rows: Array,
    order: Array,
    code: int,
    fields: Array,
    gain: Array,
    belief: Array,
) -> None:
    """The same sweep on a CSC matrix. Here `rows[k, mu]` is contiguous, one cache line's worth."""
    for k in range(len(rows)):
        for at, i in enumerate(order):
            prefetch(starts, order[min(at + 16, order.size - 1)])
            soon = order[min(at + 8, order.size - 1)]
            prefetch(data, starts[soon])
            prefetch(data, starts[soon + 1] - 1)
            prefetch(indices, starts[soon])
            for part in range(4):
                prefetch(belief[part, k], soon)
            precision = field = 0.0
            weights, places = data[starts[i] : starts[i + 1]], indices[starts[i] : starts[i + 1]]
            for edge in range(weights.size):
                row = rows[k, places[edge]]
                weighted = weights[edge] / (row[DELTA] + abs(row[V]))
                precision += weighted * weights[edge]
                field += weighted * row[RESIDUAL]
            da, dv = _denoise((code, fields), gain[k], belief, k, i, (precision, field))
            for edge in range(weights.size):
                row, dV = rows[k, places[edge]], weights[edge] ** 2 * dv
                row[V] += dV
                row[RESIDUAL] += row[G] * dV - weights[edge] * da


@kernel("boolean(T[:, :, :], f8[:, ::1], f8, f8)")
def renew(rows: Array, books: Array, guard: float, cooling: float) -> bool:
    """Between two sweeps: the new g, the Onsager shift of ω that goes with it, and the new Δ.

    Δ is multiplied by Σg²/Σh or by `cooling`, whichever is less, and stays above its target.
    Returns whether some V has fallen so far that it must be recomputed.
    """
    stale = False
    for k in range(len(rows)):
        scores = precisions = variances = squares = 0.0
        for mu in range(rows.shape[2]):
            variance, residual = abs(rows[k, V, mu]), rows[k, RESIDUAL, mu]
            h = 1.0 / (rows[k, DELTA, mu] + variance)
            g = residual * h
            rows[k, RESIDUAL, mu] += variance * (g - rows[k, G, mu])
            rows[k, G, mu] = g
            scores, precisions = scores + g * g, precisions + h * (variance > 0)
            variances, squares = variances + variance, squares + residual * residual
        noise = books[k, NOISE] * min(scores / precisions, cooling)
        books[k, NOISE] = noise if noise > books[k, TARGET] else books[k, TARGET]
        for mu in range(rows.shape[2]):
            rows[k, DELTA, mu] = books[k, NOISE] + guard * abs(rows[k, V, mu])
        books[k, MISFIT] = squares / rows.shape[2]
        level = books[k, NOISE] + variances / rows.shape[2]
        # Rounding errors add up like a random walk whose steps follow the level.
        books[k, WEAR] += level * level
        books[k, STALE] = books[k, WEAR] * guard**2 > (0.03 * level) ** 2
        stale |= books[k, STALE] > 0
    return stale
