"""Turn a prior's `posterior` method into machine code that one cached kernel can call.

`self` becomes a record of the prior's fields. Kernels take the code's address and not the
function, because Numba recompiles a kernel that takes a function in every process.
"""

import ctypes
import dataclasses
import functools
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import extending, types

from ampsolvers.component import Array, InputError
from ampsolvers.kernels.compiling import OPTIONS, compile_cached
from ampsolvers.kernels.simd import intrinsic
from ampsolvers.priors.base import Prior

_PAIR = types.UniTuple(types.float64, 2)


def address(prior: Prior) -> int:
    return int(_compiled(type(prior)).address)


def check(prior: Prior) -> None:
    """Refuse a user's prior that does not compile."""
    if not _is_built_in(type(prior)):
        address(prior)


def _is_built_in(prior: type[Prior]) -> bool:
    return prior.posterior.__module__.startswith("ampsolvers.")


def fields(stacked: Prior, cells: int) -> Array:
    """(cells, fields), the records that `posterior` reads."""
    return np.concatenate([*vars(stacked).values(), np.zeros((cells, 1))], axis=1)


@intrinsic
def posterior(_: Any, code: Any, record: Any, r: Any, s: Any) -> Any:
    """In a kernel: call the code at an `address` on one row of `fields`."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        arguments = [context.make_array(record)(context, builder, values[1]).data, *values[2:]]
        signature = ir.FunctionType(context.get_value_type(_PAIR), [a.type for a in arguments])
        return builder.call(builder.inttoptr(values[0], signature.as_pointer()), arguments)

    return _PAIR(types.intp, record, types.float64, types.float64), emit


@functools.cache
def _compiled(prior: type[Prior]) -> Any:
    names = [field.name for field in dataclasses.fields(prior)] or ["unused"]
    record = numba.from_dtype(np.dtype([(name, float) for name in names]))
    signature = _PAIR(record, types.float64, types.float64)
    options: dict[str, Any] = {"fastmath": {"contract"}}
    if _is_built_in(prior):
        return compile_cached(numba.cfunc, prior.posterior, signature, **options)
    for name in prior.posterior.__code__.co_names:
        _teach_special_function(name)
    try:
        return numba.cfunc(signature, **(OPTIONS | options))(prior.posterior)
    except numba.core.errors.NumbaError as error:
        raise InputError(
            f"Numba cannot compile {prior.__name__}.posterior, which sequential solvers need. Use "
            "only fields, arithmetic, NumPy ufuncs (np.maximum, not np.where) and one-argument "
            f"functions of scipy.special.\n{error}"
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
