"""Products of a dense matrix with a batch of vectors.

BLAS rounds a vector's product differently according to how many others come with it, and a
failing solve amplifies the last bit. Here each vector's result is the same in any batch, so a
resumed or extended sweep gives the values of a fresh one. `columns[i]` is column i of Φ, padded
as by `simd.zeros`, and their number is a multiple of `BLOCK`.
"""

from typing import Any

from ampsolvers.component import Array
from ampsolvers.kernels.compiling import helper, kernel
from ampsolvers.kernels.simd import BYTES, fma, lanes, load, splat, store, total, widen

BLOCK = 8


@helper
def _square4(c: Any) -> Any:
    return c[0] * c[0], c[1] * c[1], c[2] * c[2], c[3] * c[3]


@helper
def _load4(columns: Array, i: int, mu: int, squared: bool) -> Any:
    a, b = load(columns[i], mu), load(columns[i + 1], mu)
    c = a, b, load(columns[i + 2], mu), load(columns[i + 3], mu)
    return _square4(c) if squared else c


@helper
def _widen4(columns: Array, i: int, mu: int) -> Any:
    a, b = widen(columns[i], mu), widen(columns[i + 1], mu)
    return a, b, widen(columns[i + 2], mu), widen(columns[i + 3], mu)


@helper
def _splat4(x: Array, i: int) -> Any:
    return splat(x, x[i]), splat(x, x[i + 1]), splat(x, x[i + 2]), splat(x, x[i + 3])


@helper
def _combine(c: Any, x: Any, start: Any) -> Any:
    return fma(c[3], x[3], fma(c[2], x[2], fma(c[1], x[1], fma(c[0], x[0], start))))


@helper
def _accumulate(c: Any, z: Any, sums: Any) -> Any:
    a, b = fma(c[0], z, sums[0]), fma(c[1], z, sums[1])
    return a, b, fma(c[2], z, sums[2]), fma(c[3], z, sums[3])


@helper
def _put4(out: Array, i: int, sums: Any) -> None:
    out[i], out[i + 1] = total(sums[0]), total(sums[1])
    out[i + 2], out[i + 3] = total(sums[2]), total(sums[3])


@helper
def _forward(columns: Array, x: Array, out: Array, squared: bool) -> None:
    """out[k] += Φ x[k], or with Φ's entries squared. Tiles are 4 columns by 3 vectors, or by 1."""
    whole = len(x) - len(x) % 3
    for i in range(0, len(columns), 4):
        for k in range(0, whole, 3):
            x0, x1, x2 = _splat4(x[k], i), _splat4(x[k + 1], i), _splat4(x[k + 2], i)
            out0, out1, out2 = out[k], out[k + 1], out[k + 2]
            for mu in range(0, columns.shape[1], lanes(columns)):
                c = _load4(columns, i, mu, squared)
                first, second = _combine(c, x0, load(out0, mu)), _combine(c, x1, load(out1, mu))
                store(out2, mu, _combine(c, x2, load(out2, mu)))
                store(out0, mu, first)
                store(out1, mu, second)
        for k in range(whole, len(x)):
            x0, out0 = _splat4(x[k], i), out[k]
            for mu in range(0, columns.shape[1], lanes(columns)):
                store(out0, mu, _combine(_load4(columns, i, mu, squared), x0, load(out0, mu)))


@helper
def _adjoint(columns: Array, z: Array, out: Array, squared: bool) -> None:
    """out[k] = Φᵀ z[k], or with Φ's entries squared. Tiles are 4 columns by 2 vectors, or by 1."""
    zero = splat(z, 0)
    for i in range(0, len(columns), 4):
        for k in range(0, len(z) - 1, 2):
            first = second = (zero, zero, zero, zero)
            for mu in range(0, columns.shape[1], lanes(columns)):
                c = _load4(columns, i, mu, squared)
                first = _accumulate(c, load(z[k], mu), first)
                second = _accumulate(c, load(z[k + 1], mu), second)
            _put4(out[k], i, first)
            _put4(out[k + 1], i, second)
        if len(z) % 2:
            first = (zero, zero, zero, zero)
            for mu in range(0, columns.shape[1], lanes(columns)):
                first = _accumulate(_load4(columns, i, mu, squared), load(z[-1], mu), first)
            _put4(out[-1], i, first)


@helper
def _pack(x: Array, padded: Array) -> float:
    """Copy x in units of its largest entry, which float32 can hold; return that unit."""
    a = b = c = d = 1e-300  # four chains, since a maximum is not vectorized
    for i in range(0, x.size, 4):
        a, b = max(a, abs(x[i])), max(b, abs(x[min(i + 1, x.size - 1)]))
        c, d = max(c, abs(x[min(i + 2, x.size - 1)])), max(d, abs(x[min(i + 3, x.size - 1)]))
    unit = max(a, b, c, d)
    inverse, least = 1 / unit, 1e-22 if padded.itemsize == 4 else 0.0  # denormals are slow
    for i in range(x.size):
        padded[i] = 0 if abs(x[i] * inverse) < least else x[i] * inverse
    padded[x.size :] = 0
    return float(unit)


@kernel("void(T[:, ::1], Array(f8, 2, 'C', True), T[:, :, ::1], f8[:, ::1], f8, boolean, boolean)")
def multiply(
    columns: Array, x: Array, scratch: Array, out: Array, scale: float, squared: bool, adjoint: bool
) -> None:
    """out[k] = Φx[k] or Φᵀx[k], for Φ = scale × columnsᵀ. `scratch` holds two padded batches."""
    padded, result = scratch[0, : len(x)], scratch[1, : len(x)]
    for k in range(len(x)):
        out[k, 0] = _pack(x[k], padded[k]) * (scale * scale if squared else scale)
        result[k] = 0
    # A copy of the loops for each case, since a branch inside them would cost a quarter.
    if adjoint and squared:
        _adjoint(columns, padded, result, True)
    elif adjoint:
        _adjoint(columns, padded, result, False)
    elif squared:
        _forward(columns, padded, result, True)
    else:
        _forward(columns, padded, result, False)
    for k in range(len(x)):
        unit = out[k, 0]
        for i in range(out.shape[1]):
            out[k, i] = result[k, i] * unit


@kernel("void(T[:, ::1], f8[:, ::1], f8[:, ::1], f8[:, ::1], f8[:, ::1])")
def project(columns: Array, a: Array, v: Array, mean: Array, variance: Array) -> None:
    """mean[k] += Φ a[k] and variance[k] += Φ² v[k], in float64 whatever the matrix's dtype.

    `v` may have no rows.
    """
    for i in range(0, len(columns), 8):
        for k in range(len(a)):
            a0, a1 = _splat4(a[k], i), _splat4(a[k], i + 4)
            for mu in range(0, columns.shape[1], BYTES // 8):
                c0, c1 = _widen4(columns, i, mu), _widen4(columns, i + 4, mu)
                store(mean[k], mu, _combine(c1, a1, _combine(c0, a0, load(mean[k], mu))))
        for k in range(len(v)):
            v0, v1 = _splat4(v[k], i), _splat4(v[k], i + 4)
            for mu in range(0, columns.shape[1], BYTES // 8):
                c0, c1 = _square4(_widen4(columns, i, mu)), _square4(_widen4(columns, i + 4, mu))
                store(variance[k], mu, _combine(c1, v1, _combine(c0, v0, load(variance[k], mu))))


@kernel("void(T[:, ::1], Array(T, 2, 'C', True))")
def transpose(columns: Array, rows: Array) -> None:
    """Fill `columns` from a row-major matrix, in tiles that use whole cache lines of both."""
    m, n = rows.shape
    for left in range(0, n, 512):
        for top in range(0, m, 16):
            for i in range(left, min(left + 512, n)):
                column = columns[i, top:]
                for mu in range(min(16, m - top)):
                    column[mu] = rows[top + mu, i]
