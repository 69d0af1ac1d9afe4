"""The two times that a cell can have. Both are measured here, whatever a solver reports."""

import time
from collections.abc import Callable, Hashable, Sequence
from typing import TypeVar

import numpy as np
from numba.core import event

from ampsolvers.component import Array

T = TypeVar("T")

#: The kinds of solve that this process has run before.
_warm: set[Hashable] = set()
#: One attempt may load code and the next is then clean, unless a solver compiles on every call.
_MOST_ATTEMPTS = 2


def shares(seconds: float, iterations: Sequence[int]) -> Array:
    """A batch's time, split so that a cell's place in the batch does not matter."""
    weights = np.maximum(iterations, 1)
    return np.asarray(seconds * weights / weights.sum())


def alone(solve: Callable[[], T], kind: Hashable) -> tuple[T, float]:
    """The result of `solve` and its seconds, without what a process pays only once.

    The first solve of a `kind` imports modules and loads kernels, so it is repeated. So is a later
    one that reaches a new kernel, as when `auto` falls back on another solver.
    """
    for _ in range(_MOST_ATTEMPTS):
        with event.install_recorder("numba:compiler_lock") as loading:
            start = time.perf_counter()
            result = solve()
            seconds = time.perf_counter() - start
        if kind in _warm and not loading.buffer:
            break
        _warm.add(kind)
    return result, seconds
