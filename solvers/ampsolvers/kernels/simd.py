"""A Numba type for one vector register, with arithmetic, loads and stores.

Written out this way, a loop uses the full register width, has no scalar remainder, can prefetch,
and sums in an order that does not depend on the compiler. Arrays must be C-contiguous, with rows
padded to whole registers: `zeros` makes such arrays.
"""

import ctypes
import math
import operator
from collections.abc import Callable
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from ampsolvers.component import Array
from ampsolvers.kernels.compiling import CPU_FEATURES

#: Bytes in a register.
BYTES = 64 if "+avx512f" in CPU_FEATURES else 32
_I32 = ir.IntType(32)


def zeros(*shape: int, dtype: Any) -> Array:
    """Zeros that start on a cache line, with the last axis rounded up to whole lines."""
    line = 64 // np.dtype(dtype).itemsize
    shape = (*shape[:-1], -(-shape[-1] // line) * line)
    size = math.prod(shape)
    spare = np.zeros(size + line, dtype)
    start = -ctypes.addressof(ctypes.c_char.from_buffer(spare.data)) % 64 // spare.itemsize
    return spare[start : start + size].reshape(shape)


class Register(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        element = ir.FloatType() if dtype.bitwidth == 32 else ir.DoubleType()
        self.vector = ir.VectorType(element, 8 * BYTES // dtype.bitwidth)
        self.suffix = f"v{self.vector.count}f{dtype.bitwidth}"
        super().__init__(f"Register({dtype})")


@extending.register_model(Register)
class _Model(extending.models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, register: Register) -> None:
        super().__init__(manager, register, register.vector)


def intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    return cast(Callable[..., Any], extending.intrinsic(definition))


def _address(context: Any, builder: Any, array: Any, value: Any, index: Any) -> Any:
    return builder.gep(context.make_array(array)(context, builder, value).data, [index])


def _call(builder: Any, name: str, returns: Any, arguments: list[Any], **options: Any) -> Any:
    signature = ir.FunctionType(returns, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, signature, name)
    return builder.call(function, arguments, **options)


def _load(array: Any, register: Register) -> Any:
    stored = ir.VectorType(Register(array.dtype).vector.element, register.vector.count)

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        address = builder.bitcast(_address(context, builder, array, *values), stored.as_pointer())
        return builder.fpext(builder.load(address, align=4), register.vector)

    return register(array, types.intp), emit


@intrinsic
def lanes(_: Any, array: Any) -> Any:
    """Entries in a register. Unlike `array.itemsize` it is a constant, so loops address better."""
    count = Register(array.dtype).vector.count
    return types.intp(array), lambda context, *_: context.get_constant(types.intp, count)


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    return _load(array, Register(array.dtype))


@intrinsic
def widen(_: Any, array: Any, index: Any) -> Any:
    """Load as many entries as fill a register once they are float64."""
    return _load(array, Register(types.float64))


@intrinsic
def store(_: Any, array: Any, index: Any, register: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        address = _address(context, builder, array, *values[:2])
        builder.store(values[2], builder.bitcast(address, register.vector.as_pointer()), align=4)

    return types.void(array, types.intp, Register(array.dtype)), emit


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start fetching the cache line at a flat index, which may lie outside the array."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        address = builder.bitcast(_address(context, builder, array, *values), cgutils.voidptr_t)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), [address, _I32(0), _I32(2), _I32(1)])

    return types.void(array, types.intp), emit


@intrinsic
def splat(_: Any, like: Any, value: Any) -> Any:
    """`value` in every lane, in the dtype of the array `like`."""
    register = Register(like.dtype)

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        first = builder.insert_element(register.vector(None), values[1], _I32(0))
        return builder.shuffle_vector(
            first, first, ir.VectorType(_I32, register.vector.count)(None)
        )

    return register(like, like.dtype), emit


@intrinsic
def total(_: Any, register: Any) -> Any:
    """The sum of the lanes, by halving."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        value = values[0]
        while half := value.type.count // 2:
            masks = [ir.VectorType(_I32, half)(list(range(at, at + half))) for at in (0, half)]
            value = builder.fadd(*(builder.shuffle_vector(value, value, mask) for mask in masks))
        return builder.extract_element(value, _I32(0))

    return register.dtype(register), emit


@intrinsic
def magnitude(_: Any, register: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return _call(builder, f"llvm.fabs.{register.suffix}", register.vector, list(values))

    return register(register), emit


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a × b + c. The operators never fuse, so that every copy of a loop rounds alike."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return _call(builder, f"llvm.fmuladd.{a.suffix}", a.vector, list(values))

    return a(a, a, a), emit


def _define(operation: Any, instruction: str) -> None:
    @intrinsic
    def apply(_: Any, a: Any, b: Any) -> Any:
        return a(a, a), lambda _, builder, __, values: getattr(builder, instruction)(*values)

    extending.overload(operation)(
        lambda a, b: (lambda a, b: apply(a, b)) if isinstance(a, Register) and a == b else None
    )


_define(operator.add, "fadd")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
