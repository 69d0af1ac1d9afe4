"""Decide, from what steps have really taken, how many cells to solve at once and when to report.

A cell's bits do not depend on its batch, so none of this changes a result.
"""

import contextlib
import math
import time
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from ampsweep.spec.cells import Cell

#: Seconds for which a worker keeps results to itself.
_HOLD = 4.0
#: Beyond this many entries a matrix is read from memory and not from cache, so that narrow calls
#: waste most of their time. The hold then grows with the matrix, up to the longest.
_CACHED_ENTRIES, _LONGEST_HOLD = 4e6, 60.0
#: A batch that ends within a matrix has it drawn again, so the hold is at least this many draws.
_DRAWS_PER_HOLD = 4
#: A call aims at this share of the hold, and is given up at this multiple of it.
_AIM, _OVERDUE = 0.5, 2.0
#: A solver's first call takes one cell, and none takes more than this many times its widest so far.
_GROWTH = 8


class _Speed(NamedTuple):
    seconds_per_cell: float
    widest: int


class Pace:
    """One process's experience of one run."""

    def __init__(self) -> None:
        self._speeds: dict[Hashable, _Speed] = {}
        #: The seconds of the latest draw, by ensemble and N.
        self._draws: dict[Hashable, float] = {}
        self._hold = _HOLD
        self.begin(holding=False)

    def begin(self, *, holding: bool) -> None:
        """A batch begins."""
        self._holding = holding
        self._began = self._lapped = time.perf_counter()

    def lap(self) -> float:
        """A result is ready. Returns the seconds since the last."""
        previous, self._lapped, self._holding = self._lapped, time.perf_counter(), True
        return self._lapped - previous

    def width(self, cell: Cell) -> int:
        """How many cells like this one a call should take."""
        if (speed := self._speeds.get((cell.solver, cell.n))) is None:
            return 1
        return max(min(int(_AIM * self._hold / speed.seconds_per_cell), _GROWTH * speed.widest), 1)

    def patience(self, width: int) -> float:
        """A step that keeps no other cell waiting may take as long as it needs."""
        return _OVERDUE * self._hold if self._holding or width > 1 else math.inf

    def admits_draw(self, cell: Cell) -> bool:
        """Is there time for this cell's matrix? The steps that follow are on that matrix."""
        scale = max(cell.ensemble.entries(cell.m, cell.n) / _CACHED_ENTRIES, 1)
        self._hold = min(_HOLD * scale, _LONGEST_HOLD)
        return self._admits(self._draws.get((cell.ensemble, cell.n), 0))

    def admits(self, cells: list[Cell]) -> bool:
        """Is there time for a call with these cells?"""
        speed = self._speeds.get((cells[0].solver, cells[0].n))
        return self._admits(speed.seconds_per_cell * len(cells) if speed else 0)

    def _admits(self, seconds: float) -> bool:
        return not self._holding or time.perf_counter() + seconds - self._began < self._hold

    @contextlib.contextmanager
    def drawing(self, cell: Cell) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self._draws[cell.ensemble, cell.n] = seconds = time.perf_counter() - start
        self._hold = max(self._hold, _DRAWS_PER_HOLD * seconds)

    @contextlib.contextmanager
    def solving(self, cells: list[Cell]) -> Iterator[None]:
        start, kind = time.perf_counter(), (cells[0].solver, cells[0].n)
        yield
        widest = self._speeds[kind].widest if kind in self._speeds else 0
        self._speeds[kind] = _Speed(
            seconds_per_cell=(time.perf_counter() - start) / len(cells),
            widest=max(widest, len(cells)),
        )
