"""The inner loops of SwAMP: Algorithm 1 of Manoel, Krzakala, Tramel and Zdeborová (2015).

`kernels.renewal` describes `rows`. `belief` is (4, cells, N), in the order of a desk's first rows.
`prior` is the denoiser's address, each cell's fields, each cell's gain, which converts a signal
entry into the units of `rows`, and a desk.
"""

from typing import Any

import numpy as np

from ampsolvers.component import Array
from ampsolvers.kernels import renewal, stopping
from ampsolvers.kernels.compiling import helper, kernel
from ampsolvers.kernels.formula import MEAN, VARIANCE, R, S, copy, seat, serve
from ampsolvers.kernels.renewal import DELTA, MISFIT, RESIDUAL, G, V
from ampsolvers.kernels.simd import (
    BYTES,
    fma,
    lanes,
    load,
    magnitude,
    prefetch,
    splat,
    store,
    total,
)

#: The least precision of a coordinate. A column of zeros then returns its prior.
LEAST_PRECISION = 1e-30
CLAIMS = 4096
#: How many cells, or independent coordinates, share one call of the denoiser.
_TOGETHER = 8


@helper
def _ask(desk: Array, at: int, gain: float, mean: float, sums: Any) -> None:
    """Σ² and R of Algorithm 1, from its two sums over the measurements."""
    desk[S, at] = s = 1 / (max(sums[0], LEAST_PRECISION) * (gain * gain))
    desk[R, at] = mean + sums[1] * gain * s


@helper
def _accept(desk: Array, at: int, gain: float, belief: Array, k: int, i: Any) -> Any:
    """Update coordinate i of cell k; return the changes in its mean and variance."""
    da = (desk[MEAN, at] - belief[MEAN, k, i]) * gain
    dv = (desk[VARIANCE, at] - belief[VARIANCE, k, i]) * (gain * gain)
    for part in range(4):
        belief[part, k, i] = desk[part, at]
    # Changes this small do nothing but make denormal products, which are slow.
    return 0.0 if abs(da) < 1e-20 else da, 0.0 if abs(dv) < 1e-30 else dv


@helper
def _register(last: Array, column: Array, rows: Array, mu: int, change: Any, sums: Any) -> Any:
    p, q = load(last, mu), load(column, mu)
    scaled = p * change[1]
    variance = fma(scaled, p, load(rows[V], mu))
    residual = fma(fma(load(rows[G], mu), scaled, change[0]), p, load(rows[RESIDUAL], mu))
    store(rows[V], mu, variance)
    store(rows[RESIDUAL], mu, residual)
    weighted = q / (load(rows[DELTA], mu) + magnitude(variance))  # rounding can make V < 0
    return fma(weighted, q, sums[0]), fma(weighted, residual, sums[1])


@helper
def _fused_pass(
    last: Array, column: Array, coming: Array, rows: Array, da: float, dv: float
) -> Any:
    """Apply the change of the `last` coordinate, and form both sums for the next `column`."""
    change, zero = (splat(rows, -da), splat(rows, dv)), splat(rows, 0)
    even = odd = zero, zero
    for mu in range(0, column.size, 64 // BYTES * lanes(column)):  # one cache line
        prefetch(coming, mu)
        even = _register(last, column, rows, mu, change, even)
        if BYTES < 64:
            odd = _register(last, column, rows, mu + lanes(column), change, odd)
    return total(even[0] + odd[0]), total(even[1] + odd[1])


@helper
def _dense_sweep(columns: Array, rows: Array, order: Array, prior: Any, belief: Array) -> None:
    """Cells go in lockstep: they share the column's trip from memory, and one vector denoiser."""
    code, fields, gain, desk = prior
    for first in range(0, len(rows), _TOGETHER):
        count = min(_TOGETHER, len(rows) - first)
        seats = 1 if count == 1 else -(-count // 4) * 4
        for at in range(count):  # between passes, a seat's MEAN and VARIANCE hold the changes
            seat(desk, at, at + 1, fields[first + at])
            desk[MEAN, at] = desk[VARIANCE, at] = 0
        last = columns[order[0]]
        for step in range(order.size + 1):  # the extra pass applies the last change
            i = order[min(step, order.size - 1)]
            coming = columns[order[min(step + 1, order.size - 1)]]
            for at, k in enumerate(range(first, first + count)):
                mean, da, dv = belief[MEAN, k, i], desk[MEAN, at], desk[VARIANCE, at]
                _ask(
                    desk, at, gain[k], mean, _fused_pass(last, columns[i], coming, rows[k], da, dv)
                )
            if step < order.size:
                serve(code, desk, seats)
                for at, k in enumerate(range(first, first + count)):
                    desk[MEAN, at], desk[VARIANCE, at] = _accept(desk, at, gain[k], belief, k, i)
            last = columns[i]


@helper
def _edges(starts: Array, i: Any) -> range:
    """Unsigned, which spares every lookup the test for a negative index."""
    return range(np.uint64(starts[i]), np.uint64(starts[i + 1]))


@helper
def _look_ahead(csc: Any, order: Array, step: int, belief: Array, k: int) -> None:
    """Prefetch in stages, since each address needs the one fetched before it."""
    (data, indices, starts, _), end = csc, order.size - 1
    prefetch(starts, order[min(step + 24, end)])
    soon = np.uint32(order[min(step + 12, end)])
    for edge in (starts[soon], starts[soon + 1] - 1):
        prefetch(data, edge)
        prefetch(indices, edge)
    for part in range(4):
        prefetch(belief[part, k], soon)


@helper
def _sparse_sweep(csc: Any, rows: Array, order: Array, prior: Any, belief: Array) -> None:
    """Here `rows[k, mu]` is contiguous, so that a measurement is one trip to memory.

    Successive coordinates that share no measurement cannot affect each other, so they are denoised
    together. `claims` marks the measurements of the current group, by the low bits of their index.
    """
    (data, indices, starts, claims), (code, fields, gain, desk) = csc, prior
    for k in range(len(rows)):
        seat(desk, 0, _TOGETHER, fields[k])
        claims[:] = first = 0
        while first < order.size:
            count = 0
            for step in range(first, min(first + _TOGETHER, order.size)):
                i, precision, field, clash = np.uint32(order[step]), 0.0, 0.0, False
                for edge in _edges(starts, i):
                    row, claim = rows[k, indices[edge]], indices[edge] & (CLAIMS - 1)
                    clash |= claims[claim] == first + 1
                    claims[claim] = first + 1
                    weighted = data[edge] / (row[DELTA] + abs(row[V]))
                    precision += weighted * data[edge]
                    field += weighted * row[RESIDUAL]
                if clash and count:
                    break
                if order.size > 2000:
                    _look_ahead(csc, order, step, belief, k)
                _ask(desk, count, gain[k], belief[MEAN, k, i], (precision, field))
                count += 1
                if (starts[i + 1] - starts[i]) ** 2 > rows.shape[
                    1
                ] // 4:  # the next one would probably clash
                    break
            serve(code, desk, count)
            for at in range(count):
                i = np.uint32(order[first + at])
                da, dv = _accept(desk, at, gain[k], belief, k, i)
                for edge in _edges(starts, i):
                    row, dV = rows[k, indices[edge]], data[edge] ** 2 * dv
                    row[V] += dV
                    row[RESIDUAL] += row[G] * dV - data[edge] * da
            first += count


@helper
def _remember(belief: Array, before: Array) -> None:
    for k in range(before.shape[1]):
        copy(belief[MEAN, k], before[MEAN, k], belief.shape[2])
        copy(belief[VARIANCE, k], before[VARIANCE, k], belief.shape[2])


@helper
def _must_stop(belief: Array, closing: Any) -> int:
    """Close a sweep: 1 if a cell has finished, plus 2 if one has worn sums."""
    before, rows, books, memory, guard, cooling = closing
    if not len(memory):
        return 0
    stale = renewal.renewed(rows, books, guard, cooling)
    for k in range(len(memory)):
        memory[k, stopping.IN_FLUX] = books[k, renewal.FALL] > renewal.RESTING
    done = stopping.verdicts(before[MEAN], belief[MEAN], belief[VARIANCE], books[:, MISFIT], memory)
    return done + 2 * stale


_PRIOR = "Tuple((intp, f8[:, ::1], f8[::1], f8[:, ::1]))"
_CLOSING = "Tuple((f8[:, :, ::1], T[:, :, :], f8[:, ::1], f8[:, ::1], f8, f8))"
_SHARED = f"i8[:, ::1], {_PRIOR}, f8[:, :, ::1], {_CLOSING}"


@kernel(f"UniTuple(i8, 2)(T[:, ::1], T[:, :, ::1], {_SHARED})")
def dense(
    columns: Array, rows: Array, orders: Array, prior: Any, belief: Array, closing: Any
) -> tuple[int, int]:
    """Sweep in each of `orders` until `_must_stop`; return the number of sweeps and its answer.

    `before` in `closing` gets the belief that the last sweep began with. With no cells in `before`
    and `memory`, sweeps are not closed.
    """
    for t in range(len(orders)):
        _remember(belief, closing[0])
        _dense_sweep(columns, rows, orders[t], prior, belief)
        answer = _must_stop(belief, closing)
        if answer:
            break
    return t + 1, answer


@kernel(f"UniTuple(i8, 2)(f8[::1], u4[::1], i8[::1], i4[::1], f8[:, :, ::1], {_SHARED})")
def sparse(
    data: Array,
    indices: Array,
    starts: Array,
    claims: Array,
    rows: Array,
    orders: Array,
    prior: Any,
    belief: Array,
    closing: Any,
) -> tuple[int, int]:
    """The same on a CSC matrix."""
    for t in range(len(orders)):
        _remember(belief, closing[0])
        _sparse_sweep((data, indices, starts, claims), rows, orders[t], prior, belief)
        answer = _must_stop(belief, closing)
        if answer:
            break
    return t + 1, answer
