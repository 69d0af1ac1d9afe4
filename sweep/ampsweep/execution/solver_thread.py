"""Solve cells in the thread of a lone worker, which saves a small run the start of a process."""

import ctypes
import threading
from collections.abc import Callable, Iterator

from ampsweep.execution.batching import Plan
from ampsweep.execution.evaluating import Work, evaluate
from ampsweep.execution.pacing import Pace
from ampsweep.execution.steps import Abandoned, Began, Request, Solved

#: Seconds in a bad case. A thread cannot be stopped inside compiled code, which may be a whole
#: cell, nor can its call on the cells of one matrix be given up.
_LONGEST_CELL, _LONGEST_MATRIX = 0.5, 10.0
#: Seconds between exceptions thrown at the thread, since a callback from C may swallow one.
_INSIST = 0.5


def suffices(work: Work, plan: Plan) -> bool:
    """Does no user's code run, and is every step sure to be short?"""
    short = plan.worst_cell <= _LONGEST_CELL and plan.worst_matrix <= _LONGEST_MATRIX
    return short and not work.models.plugins


class SolverThread:
    def __init__(self, work: Work) -> None:
        self._work, self._pace = work, Pace()
        self._busy, self._closed = threading.Lock(), False
        #: The thread that is solving, if any.
        self._thread: int | None = None

    def steps(self, request: Request, wanted: Callable[[], bool]) -> Iterator[Began | Solved]:
        """All at the end, so that `close` interrupts only this method and not its caller."""
        with self._busy:
            if self._closed or not wanted():
                raise Abandoned
            try:
                self._thread = threading.get_ident()
                steps = list(evaluate(self._work, request, self._pace))
            finally:
                self._thread = None
        return iter(steps)

    def close(self) -> None:
        """Interrupt the solver as Ctrl-C would in the main thread, and wait until it has ended."""
        self._closed = True
        while True:
            if (thread := self._thread) is not None:
                throw = ctypes.pythonapi.PyThreadState_SetAsyncExc
                throw(ctypes.c_ulong(thread), ctypes.py_object(Abandoned))
            if self._busy.acquire(timeout=_INSIST):
                self._busy.release()
                return
