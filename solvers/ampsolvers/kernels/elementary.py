"""exp and sqrt without calls. A loop that calls the C library's cannot be vectorized."""

import math
from typing import Any

import numba
import numpy as np
from llvmlite import ir

from ampsolvers.kernels.simd import intrinsic

_ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest integer in the low bits
_LOG2_HIGH, _LOG2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_TAYLOR = tuple(1 / math.factorial(k) for k in range(14))


@numba.njit(forceinline=True, _nrt=False)  # type: ignore[untyped-decorator]
def exp(x: float) -> float:
    """Within 2 ulp. 2^k e^r with |r| ≤ log(2)/2, by Estrin's scheme for a short chain."""
    shifted = x * (1 / math.log(2)) + _ROUNDER
    k = shifted - _ROUNDER
    r, c = x - k * _LOG2_HIGH - k * _LOG2_LOW, _TAYLOR
    r2 = r * r
    r4 = r2 * r2
    low = c[2] + c[3] * r + (c[4] + c[5] * r) * r2
    middle = c[6] + c[7] * r + (c[8] + c[9] * r) * r2
    high = c[10] + c[11] * r + (c[12] + c[13] * r) * r2
    series = 1 + (r + r2 * (low + middle * r4 + high * (r4 * r4)))
    power = np.int64((np.float64(shifted).view(np.int64) + 1023) << 52).view(np.float64)
    value: Any = series * power
    value = math.inf if x > 709 else value
    return 0.0 if x < -708 else float(value)


@intrinsic
def sqrt(_: Any, x: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return builder.call(
            builder.module.declare_intrinsic("llvm.sqrt", [values[0].type], signature), values
        )

    signature = ir.FunctionType(ir.DoubleType(), [ir.DoubleType()])
    return numba.float64(numba.float64), emit
