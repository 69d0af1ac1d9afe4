"""The exact path of the weighted LASSO (Osborne, Presnell and Turlach, 2000).

min ½‖y − Φx‖² + λ Σ wᵢ|xᵢ| is piecewise linear in λ. Each piece costs one update of the Cholesky
factor of the active columns' Gram matrix, and one product with their rows of ΦᵀΦ.
"""

import math

import numpy as np

from ampsolvers.component import Array
from ampsolvers.kernels.compiling import helper, kernel


@helper
def _solve_lower(factor: Array, b: Array, size: int) -> float:
    """b ← L⁻¹b; returns ‖b‖²."""
    norm = 0.0
    for i in range(size):
        row, rest = factor[i], 0.0
        for j in range(i):
            rest += row[j] * b[j]
        b[i] = (b[i] - rest) / row[i]
        norm += b[i] * b[i]
    return norm


@helper
def _solve_upper(factor: Array, b: Array, size: int) -> None:
    """b ← L⁻ᵀb."""
    for i in range(size - 1, -1, -1):
        row = factor[i]
        value = b[i] = b[i] / row[i]
        for j in range(i):
            b[j] -= row[j] * value


@helper
def _delete(factor: Array, at: int, size: int, cos: Array, sin: Array) -> None:
    """Take row `at` out of L, and make it triangular again by Givens rotations, row by row."""
    for i in range(at, size - 1):
        row, below = factor[i], factor[i + 1]
        for j in range(at):
            row[j] = below[j]
        carried = below[at]
        for j in range(at, i):
            row[j] = cos[j] * carried + sin[j] * below[j + 1]
            carried = cos[j] * below[j + 1] - sin[j] * carried
        row[i] = math.hypot(carried, below[i + 1])
        cos[i], sin[i] = carried / row[i], below[i + 1] / row[i]


@helper
def _next_entry(c: Array, slope: Array, w: Array, lam: float, signed: bool, out: Array) -> int:
    """Which inactive column's correlation c first meets ±λw as λ falls; `out` gets the falls."""
    for i in range(c.size):
        up = max(lam * w[i] - c[i], 0.0) / (w[i] - slope[i]) if w[i] > slope[i] else np.inf
        down = max(lam * w[i] + c[i], 0.0) / (w[i] + slope[i]) if w[i] > -slope[i] else np.inf
        out[i] += min(up, down) if signed else up
    best = 0
    for i in range(c.size):
        if out[i] < out[best]:
            best = i
    return best


_ARGUMENTS = "f8[:, ::1], f8[:, ::1], f8[::1], f8[::1], f8, f8, f8, f8, boolean, i8, f8[:, ::1]"


@kernel(f"Tuple((f8[::1], f8[:, ::1]))({_ARGUMENTS})", allocates=True)
def follow(
    columns: Array,
    gram: Array,
    c: Array,
    w: Array,
    misfit: float,
    least_lambda: float,
    rounding: float,
    least_misfit: float,
    signed: bool,
    max_steps: int,
    snapshots: Array,
) -> tuple[Array, Array]:
    """Lower λ until it reaches `least_lambda` or ‖y − Φx‖² reaches `least_misfit`.

    c is Φᵀy and `misfit` is ‖y‖². `gram` is ΦᵀΦ, or empty to compute its rows as needed.
    No column enters or leaves below λ = `rounding`. Returns x, and a row of λ, ‖y − Φx‖² and the
    number of active columns for the start and for each step. Each row of `snapshots` starts with
    a λ, in falling order, and the rest of it gets x there.
    """
    n, most = len(columns), min(columns.shape)
    x, c = np.zeros(n), c.copy()
    factor, rows = np.zeros((most + 1, most + 1)), np.empty((most + 1, n))
    # Active column k is `active[k]`; its Gram row is `rows[slot[k]]`, so no row moves far.
    active, slot = np.zeros(most + 1, np.int64), np.zeros(most + 1, np.int64)
    pull, direction, spread = np.zeros(most + 1), np.zeros(most + 1), np.zeros(most + 1)
    cos, sin = np.zeros(most + 1), np.zeros(most + 1)
    closed = np.zeros(n)  # infinite where a column may not enter
    lam, size, steps = max(((np.abs(c) if signed else c) / w).max(), 0.0), 0, 0
    end, knots, taken = max(least_lambda, rounding), [(lam, misfit, 0.0)], 0
    while lam > end and misfit > least_misfit and steps < max_steps:
        steps += 1
        direction[:size] = pull[:size]
        energy = _solve_lower(factor, direction, size)
        _solve_upper(factor, direction, size)
        for k in range(size):
            spread[slot[k]] = direction[k]
        slope = spread[:size] @ rows[:size] if size else np.zeros(n)
        falls = closed.copy()
        enters, leaves = _next_entry(c, slope, w, lam, signed, falls), -1
        fall = falls[enters] if size < most else np.inf
        for k in range(size):
            to_zero = abs(x[active[k]] / direction[k])
            if direction[k] * pull[k] < 0 and to_zero < fall:
                fall, leaves = to_zero, k
        # Along a piece, the misfit is a constant plus λ² × energy.
        stop = least_lambda
        if least_misfit > 0 and size:
            stop = max(stop, math.sqrt(max(lam**2 - (misfit - least_misfit) / energy, 0.0)))
        last = lam - fall <= max(stop, end)
        if last:
            fall = lam - min(stop, lam)
        while taken < len(snapshots) and snapshots[taken, 0] >= lam - fall:
            for k in range(size):
                part = max(lam - snapshots[taken, 0], 0.0)
                snapshots[taken, 1 + active[k]] = x[active[k]] + part * direction[k]
            taken += 1
        for k in range(size):
            x[active[k]] += fall * direction[k]
        c -= fall * slope
        misfit, lam = misfit - energy * fall * (2 * lam - fall), lam - fall
        knots.append((lam, misfit, float(size)))
        if last:
            break
        if leaves >= 0:
            x[active[leaves]] = 0
            _delete(factor, leaves, size, cos, sin)
            size -= 1
            rows[slot[leaves]] = rows[size]
            slot[np.argmax(slot[: size + 1])] = slot[leaves]
            for k in range(leaves, size):
                active[k], slot[k], pull[k] = active[k + 1], slot[k + 1], pull[k + 1]
            closed[:] = 0  # with a smaller span, dependent columns may be free again
            closed[active[:size]] = np.inf
            continue
        closed[enters] = np.inf
        rows[size] = gram[enters] if gram.size else columns @ columns[enters]
        for k in range(size):
            factor[size, k] = rows[size, active[k]]
        pivot = rows[size, enters] - _solve_lower(factor, factor[size], size)
        if pivot > 1e-12 * rows[size, enters]:  # else it lies in the span of the active columns
            factor[size, size], pull[size] = math.sqrt(pivot), math.copysign(w[enters], c[enters])
            active[size], slot[size] = enters, size
            size += 1
    return x, np.array(knots)
