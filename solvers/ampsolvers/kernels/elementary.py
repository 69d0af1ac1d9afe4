"""NumPy's elementary functions in plain arithmetic, which a compiled loop can vectorize."""

import math
from typing import Any

import numba
import numpy as np
from llvmlite import ir

from ampsolvers.kernels.simd import intrinsic

_ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest integer in the low bits
_LOG2_HIGH, _LOG2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_TAYLOR = tuple(1 / math.factorial(k) for k in range(14))
_inline: Any = numba.njit(forceinline=True, _nrt=False)


def _instruction(name: str, arity: int) -> Any:
    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        signature = ir.FunctionType(ir.DoubleType(), [ir.DoubleType()] * arity)
        return builder.call(
            builder.module.declare_intrinsic(name, [ir.DoubleType()], signature), values
        )

    return numba.float64(*[numba.float64] * arity), emit


sqrt = intrinsic(lambda _, x: _instruction("llvm.sqrt", 1))
_fma = intrinsic(lambda _, a, b, c: _instruction("llvm.fmuladd", 3))
# A NaN on the left comes through, as in NumPy.
minimum = _inline(lambda a, b: b if b < a else a)
maximum = _inline(lambda a, b: b if b > a else a)


def _exp(x: float) -> float:
    """Within 2 ulp. 2^k e^r with |r| ≤ log(2)/2, by Estrin's scheme for a short chain."""
    shifted = _fma(x, 1 / math.log(2), _ROUNDER)
    k = shifted - _ROUNDER
    r, c = _fma(k, -_LOG2_LOW, _fma(k, -_LOG2_HIGH, x)), _TAYLOR
    r2 = r * r
    r4 = r2 * r2
    low = _fma(_fma(c[5], r, c[4]), r2, _fma(c[3], r, c[2]))
    middle = _fma(_fma(c[9], r, c[8]), r2, _fma(c[7], r, c[6]))
    high = _fma(_fma(c[13], r, c[12]), r2, _fma(c[11], r, c[10]))
    rest = _fma(_fma(high, r4 * r4, _fma(middle, r4, low)), r2, r)
    power: Any = np.int64((np.float64(shifted).view(np.int64) + 1023) << 52).view(np.float64)
    # Out of range, the factors are swapped for ones that give ∞ or 0. That is off the long chain.
    power = math.inf if x > 709 else 0.0 if x < -708 else power
    return float(_fma(1.0 if x > 709 or x < -708 else rest, power, power))


exp = _inline(_exp)
