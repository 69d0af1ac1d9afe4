"""Turn a prior's `posterior` method into vectorized machine code that cached kernels can call.

The code works on a `desk` of shape (4 + fields, SEATS). Each seat, a column, is one evaluation:
the caller fills in R, S and the prior's fields, and reads MEAN and VARIANCE. Kernels take the
code's address and not the function, because Numba recompiles a kernel that takes a function in
every process. It has no fast-math flags, so a seat's result never depends on the other seats.
"""

import collections
import ctypes
import dataclasses
import functools
import marshal
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any, TypeAlias

import numba
import numpy as np
from llvmlite import ir
from numba import extending, types

from ampsolvers.component import Array, InputError
from ampsolvers.kernels import elementary
from ampsolvers.kernels.compiling import compile_cached, helper, kernel
from ampsolvers.kernels.simd import intrinsic
from ampsolvers.priors.base import Prior

MEAN, VARIANCE, R, S, FIELDS = range(5)
SEATS = 64
Denoiser: TypeAlias = Callable[[Array, Array], tuple[Array, Array]]
_SIGNATURE = types.void(types.CPointer(types.float64), types.intp)


def address(prior: Prior) -> int:
    return int(_compiled(type(prior)).address)


def check(prior: Prior) -> None:
    """Refuse a user's prior that does not compile."""
    if not _is_built_in(type(prior)):
        address(prior)


def _is_built_in(prior: type[Prior]) -> bool:
    return prior.posterior.__module__.startswith("ampsolvers.")


def fields(stacked: Prior, cells: int) -> Array:
    """(cells, fields), with a spare column for a prior that has none."""
    return np.concatenate([*vars(stacked).values(), np.zeros((cells, 1))], axis=1)


def new_desk(table: Array) -> Array:
    return np.zeros((FIELDS + table.shape[1], SEATS))


@helper
def seat(desk: Array, first: int, last: int, values: Array) -> None:
    """Give one cell's fields to a range of seats."""
    for field in range(values.size):
        for at in range(first, last):
            desk[FIELDS + field, at] = values[field]


@intrinsic
def serve(_: Any, code: Any, desk: Any, count: Any) -> Any:
    """In a kernel: run the code at an `address` on the first `count` seats."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        arguments = [context.make_array(desk)(context, builder, values[1]).data, values[2]]
        signature = ir.FunctionType(ir.VoidType(), [a.type for a in arguments])
        builder.call(builder.inttoptr(values[0], signature.as_pointer()), arguments)

    return types.void(types.intp, desk, types.intp), emit


def denoiser(stacked: Prior, cells: int) -> Denoiser:
    """`stacked.posterior`, several times faster for a built-in prior. Its r is (cells, N)."""
    if not _is_built_in(type(stacked)):
        return stacked.posterior
    code, table = address(stacked), fields(stacked, cells)
    desk = new_desk(table)

    def posterior(r: Array, s: Array) -> tuple[Array, Array]:
        out = np.empty((2, *r.shape))
        _map(np.ascontiguousarray(r), np.ascontiguousarray(s), code, table, desk, out)
        return out[MEAN], out[VARIANCE]

    return posterior


@kernel("void(f8[:, ::1], f8[:, ::1], intp, f8[:, ::1], f8[:, ::1], f8[:, :, ::1])")
def _map(r: Array, s: Array, code: int, table: Array, desk: Array, out: Array) -> None:
    for k in range(len(r)):
        seat(desk, 0, SEATS, table[k])
        desk[S] = s[k, 0]
        for first in range(0, r.shape[1], SEATS):
            count = min(SEATS, r.shape[1] - first)
            copy(r[k, first:], desk[R], count)
            if s.shape[1] > 1:
                copy(s[k, first:], desk[S], count)
            serve(code, desk, count)
            copy(desk[MEAN], out[MEAN, k, first:], count)
            copy(desk[VARIANCE], out[VARIANCE, k, first:], count)


@helper
def copy(source: Array, target: Array, count: int) -> None:
    for at in range(count):
        target[at] = source[at]


_fields_at: Any = None
_posterior: Any = None


def _loop(desk: Any, count: int) -> None:
    """`_compiled` binds the two names above; a closure over them could not be cached.

    `desk` stays a bare pointer, because an array's reference counts would stop the vectorizer.
    """
    for at in range(count):
        r, s = desk[R * SEATS + at], desk[S * SEATS + at]
        mean, variance = _posterior(_fields_at(desk, at), r, s)
        desk[MEAN * SEATS + at], desk[VARIANCE * SEATS + at] = mean, variance


def _field_reader(names: list[str]) -> Any:
    """Reads a seat's fields into a named tuple, which stands in for `self`."""
    record = collections.namedtuple("record", names)  # type: ignore[misc]
    kind = types.NamedUniTuple(types.float64, len(names), record)

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        desk, at = values
        places = [builder.add(at, at.type((FIELDS + row) * SEATS)) for row in range(len(names))]
        loaded = [builder.load(builder.gep(desk, [place], inbounds=True)) for place in places]
        return context.make_tuple(builder, kind, loaded)

    return intrinsic(lambda _, desk, at: (kind(desk, types.intp), emit))


def _rebound(function: Any, names: dict[str, Any]) -> Any:
    scope = function.__globals__ | names
    return FunctionType(function.__code__, scope, None, function.__defaults__, function.__closure__)


@functools.cache
def _jitted(function: Any) -> Any:
    """`function` for Numba, with the plain functions that it calls, and a vectorizable NumPy."""
    numpy, names = ModuleType("numpy"), {}
    plain = {name: getattr(elementary, name) for name in ("exp", "sqrt", "minimum", "maximum")}
    vars(numpy).update(vars(np), **plain)
    for name in function.__code__.co_names:
        value = function.__globals__.get(name)
        if value is np:
            names[name] = numpy
        elif isinstance(value, FunctionType):
            names[name] = _jitted(value)
        elif not function.__module__.startswith("ampsolvers."):
            _teach_special_function(value.__name__ if isinstance(value, np.ufunc) else name)
    return numba.njit(_rebound(function, names), forceinline=True, error_model="numpy")


@functools.cache
def _compiled(prior: type[Prior]) -> Any:
    names, method = (
        [field.name for field in dataclasses.fields(prior)] or ["unused"],
        prior.posterior,
    )
    loop = _rebound(_loop, {"_fields_at": _field_reader(names), "_posterior": _jitted(method)})
    if _is_built_in(prior):
        source = repr(names).encode() + marshal.dumps(method.__code__, 2)
        return compile_cached(numba.cfunc, loop, _SIGNATURE, source, fastmath=False)
    try:
        return numba.cfunc(_SIGNATURE, error_model="numpy")(loop)
    except numba.core.errors.NumbaError as error:
        raise InputError(
            f"Numba cannot compile {prior.__name__}.posterior, which sequential solvers need. Use "
            "only fields, arithmetic, NumPy ufuncs (np.maximum, not np.where), one-argument "
            f"functions of scipy.special, and plain functions made of those.\n{error}"
        ) from None


@functools.cache
def _teach_special_function(name: str) -> None:
    """Let Numba call `scipy.special.<name>` on a real number, if there is such a function."""
    from scipy import special
    from scipy.special import cython_special

    for symbol, capsule in cython_special.__pyx_capi__.items():
        plain = symbol.removeprefix("__pyx_fuse_").lstrip("0123456789")
        if plain == name and '"double (double, int ' in repr(capsule):
            location = extending.get_cython_function_address(cython_special.__name__, symbol)
            call = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double, ctypes.c_int)(location)
            break
    else:
        return
    extending.overload(getattr(special, name))(lambda x: lambda x: call(x, 0))
