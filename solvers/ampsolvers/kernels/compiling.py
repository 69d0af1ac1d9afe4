"""Compile kernels on first use, into a disk cache that many processes can share.

Numba's cache has no lock: two processes that compile one function for different types or CPUs
can swap its entries. It also misses edits to a callee in another file. So each signature and CPU
gets a folder of its own, named after all the kernels' source. Racing writers then write the same.
"""

import contextlib
import functools
import hashlib
import os
import re
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import llvmlite.binding
import numba
import platformdirs

F = TypeVar("F", bound=Callable[..., Any])

# No "nnan" or "ninf": a diverging run must keep its NaN.
OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract", "reassoc", "nsz"}}
CPU_FEATURES: str = numba.config.CPU_FEATURES or llvmlite.binding.get_host_cpu_features().flatten()

_compiling = threading.RLock()


@functools.cache
def _fingerprint() -> bytes:
    sources = b"".join(file.read_bytes() for file in sorted(Path(__file__).parent.glob("*.py")))
    machine = f"{numba.__version__}{llvmlite.binding.get_host_cpu_name()}{CPU_FEATURES}"
    return hashlib.sha256(sources + machine.encode()).digest()


def compile_cached(
    compiler: Callable[..., Any], function: Any, signature: Any, source: bytes = b"", **more: Any
) -> Any:
    """`compiler(signature)(function)`, through the cache where the cache can be written.

    `source` stands for any code outside this package that is compiled into the function.
    """
    key = hashlib.sha256(_fingerprint() + source + f"{function.__qualname__}{signature}".encode())
    with _compiling:
        setting = numba.config.CACHE_DIR
        folder = Path(setting or platformdirs.user_cache_dir("ampsweep"), key.hexdigest()[:24])
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
        numba.config.CACHE_DIR = str(folder)
        try:
            cache = os.access(folder, os.W_OK)
            return compiler(signature, cache=cache, **(OPTIONS | more))(function)
        finally:
            numba.config.CACHE_DIR = setting


def kernel(signature: str, *, allocates: bool = False) -> Callable[[F], F]:
    """A function that Python calls. `T` in the signature is the dtype of its first argument.

    Unless it `allocates`, it runs without reference counts, which cost more than a short loop.
    """

    def decorate(function: F) -> F:
        @functools.cache
        def compiled(dtype: Any) -> Any:
            types = re.sub(r"\bT\b", dtype.name, signature)
            return compile_cached(numba.njit, function, types, nogil=True, _nrt=allocates)

        @functools.wraps(function)
        def call(*arguments: Any) -> Any:
            return compiled(arguments[0].dtype)(*arguments)

        return cast(F, call)

    return decorate


def helper(function: F) -> F:
    """A function that only kernels call. It does not allocate."""
    return cast(F, numba.njit(function, _nrt=False, forceinline=True, **OPTIONS))
