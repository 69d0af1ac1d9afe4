"""Compile kernels on first use, into a disk cache that many processes can share.

Numba's cache has no lock: two processes that compile one function for different types or CPUs
can swap its entries. It also misses edits to a callee in another file. So each signature and CPU
gets a folder of its own, named after all the kernels' source. Racing writers then write the same.

The cache only saves time: an entry that is damaged, or cannot be saved, is compiled again.
"""

import contextlib
import functools
import hashlib
import re
import shutil
import threading
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar, cast

import llvmlite.binding
import numba
import platformdirs

F = TypeVar("F", bound=Callable[..., Any])

# No "nnan" or "ninf": a diverging run must keep its NaN.
OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract", "reassoc", "nsz"}}
CPU_FEATURES: str = numba.config.CPU_FEATURES or llvmlite.binding.get_host_cpu_features().flatten()

#: The first attempt may find a damaged entry, and the second then writes a sound one.
_CACHED_ATTEMPTS = 2
_compiling = threading.RLock()


@functools.cache
def _fingerprint() -> bytes:
    sources = b"".join(file.read_bytes() for file in sorted(Path(__file__).parent.glob("*.py")))
    machine = f"{numba.__version__}{llvmlite.binding.get_host_cpu_name()}{CPU_FEATURES}"
    return hashlib.sha256(sources + machine.encode()).digest()


def compile_cached(
    compiler: Callable[..., Any], function: Any, signature: Any, source: bytes = b"", **more: Any
) -> Any:
    """`compiler(signature)(function)`, through the cache where the cache works.

    `source` stands for any code outside this package that is compiled into the function.
    """
    key = hashlib.sha256(_fingerprint() + source + f"{function.__qualname__}{signature}".encode())
    build = functools.partial(compiler, signature, **(OPTIONS | more))
    with _compiling:
        base = numba.config.CACHE_DIR or platformdirs.user_cache_dir("ampsweep")
        folder = Path(base, key.hexdigest()[:24])
        for _ in range(_CACHED_ATTEMPTS):
            try:
                with _caching_in(folder):
                    return build(cache=True)(function)
            except Exception as error:  # unpickling a damaged file can raise anything
                shutil.rmtree(folder, ignore_errors=True)
                if isinstance(error, OSError):  # a full or read-only disk would fail again
                    break
        return build(cache=False)(function)


@contextlib.contextmanager
def _caching_in(folder: Path) -> Iterator[None]:
    """Numba runs damaged machine code as it finds it, so each file has a checksum beside it."""
    folder.mkdir(parents=True, exist_ok=True)
    for file, record, checksum in _checksums(folder):
        if record.exists() and record.read_bytes() != checksum:
            record.unlink()
            file.unlink()
    settings = numba.config.CACHE_DIR, numba.config.CACHE_LOCATOR_CLASSES
    numba.config.CACHE_DIR = str(folder)
    # Numba's other locators would fall back on a folder that all signatures share.
    numba.config.CACHE_LOCATOR_CLASSES = "UserProvidedCacheLocator"
    try:
        yield
    finally:
        numba.config.CACHE_DIR, numba.config.CACHE_LOCATOR_CLASSES = settings
    for _, record, checksum in _checksums(folder):
        if not record.exists() or record.read_bytes() != checksum:
            # By rename, since a process that read half a record would discard a sound file.
            draft = record.with_suffix(f".{uuid.uuid4().hex}")
            draft.write_bytes(checksum)
            draft.replace(record)


def _checksums(folder: Path) -> Iterator[tuple[Path, Path, bytes]]:
    """Each of Numba's index and data files, where its checksum is kept, and what that is now."""
    for file in folder.glob("*/*.nb[ic]"):
        record = file.with_name(f"{file.name}.sha256")
        yield file, record, hashlib.sha256(file.read_bytes()).digest()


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
