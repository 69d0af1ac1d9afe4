"""Solve cells in a child process of the Dask worker.

Whatever a cell does there (crash, exit, hold the GIL, run for hours), the worker lives, answers
its scheduler, knows which cell it was, and can stop it. This module imports no solver.
"""

import contextlib
import enum
import itertools
import math
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import NamedTuple

import psutil

from ampsweep.execution.steps import Abandoned, Began, Request, Solved

ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")
#: Seconds between looks at a process. Time is counted in looks, so a suspended job loses none.
_LOOK = 0.2
#: Seconds for which a process may be stopped, as by SIGSTOP, before it counts as frozen.
_FROZEN = 15.0
#: Seconds after which an idle process ends. On someone else's cluster nothing else would end it.
_IDLE = 15.0
#: What a cell's own code can bring on itself. Any other signal is likely to come from outside.
_CRASHES = {signal.SIGSEGV, signal.SIGBUS, signal.SIGABRT, signal.SIGFPE, signal.SIGILL}


class Cause(enum.Enum):
    CRASHED = enum.auto()
    KILLED = enum.auto()
    FROZEN = enum.auto()
    OVERDUE = enum.auto()
    UNWANTED = enum.auto()


class Died(Exception):
    """A solver process has ended in the middle of a request. The text says how."""

    def __init__(self, cause: Cause, text: str) -> None:
        super().__init__(text)
        self.cause = cause


class Parcel(NamedTuple):
    """A run's pickled `Work`."""

    run: str
    #: Of the code that pickled it; see `handshake`.
    identity: str
    pieces: int
    #: Gets the piece of this number.
    piece: Callable[[int], bytes]


class SolverProcess:
    def __init__(self) -> None:
        #: The name of the run whose work it holds.
        self.run: str | None = None
        self._connection, theirs = multiprocessing.Pipe()
        with theirs:
            # -P: only this process's own path. -u: it ends by a kill, which flushes nothing.
            command = [sys.executable, "-Pu", "-m", f"{__package__}.solver_main"]
            self._process = subprocess.Popen(
                [*command, str(theirs.fileno())],
                stdin=subprocess.PIPE,
                pass_fds=[theirs.fileno()],
                env=os.environ | ONE_THREAD | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
                process_group=0,  # Ctrl-C is the client's to handle
            )
        self._wanted: Callable[[], bool] = lambda: True
        #: Seconds until the step in hand is overdue, or until an idle process ends.
        self._patience = math.inf
        #: Why it was killed, if it was.
        self._cause: Cause | None = None
        self._ending = threading.Event()
        self._guard = threading.Thread(target=self._watch, daemon=True)
        self._guard.start()
        _all.add(self)

    @property
    def alive(self) -> bool:
        return self._guard.is_alive()

    def steps(
        self, parcel: Parcel, request: Request, wanted: Callable[[], bool]
    ) -> Iterator[Began | Solved]:
        """Raises `Died`, or `Abandoned` soon after `wanted` turns false."""
        self._wanted, self._patience = wanted, math.inf
        if self.run is None:
            self._load(parcel)
        with self._talking():
            self._connection.send(request)
        while True:
            with self._talking():
                step = self._connection.recv()
            if step is None:
                break
            if isinstance(step, Exception):
                raise step
            self._patience = step.patience if isinstance(step, Began) else math.inf
            yield step
        self._wanted, self._patience = lambda: True, _IDLE

    def close(self) -> None:
        self._ending.set()
        self._guard.join()

    def _load(self, parcel: Parcel) -> None:
        """Piece by piece, so that the worker never holds a copy of the user's matrix."""
        self.run = parcel.run
        with self._talking():
            self._connection.send(parcel.identity)
        for piece in itertools.chain(map(parcel.piece, range(parcel.pieces)), [b""]):
            with self._talking():
                self._connection.send_bytes(piece)

    @contextlib.contextmanager
    def _talking(self) -> Iterator[None]:
        try:
            yield
        except (EOFError, OSError):
            self._guard.join()
            raise self._death() from None

    def _watch(self) -> None:
        """Kill the process when that is due, which also ends any wait for its answer."""
        process, stopped = psutil.Process(self._process.pid), 0.0
        while self._cause is None and self._process.poll() is None:
            if self._ending.wait(_LOOK) or not self._wanted():
                self._cause = Cause.UNWANTED
                break
            self._patience -= _LOOK
            stopped = stopped + _LOOK if process.status() == psutil.STATUS_STOPPED else 0
            if stopped > _FROZEN or self._patience < 0:
                self._cause = Cause.FROZEN if stopped else Cause.OVERDUE
        with contextlib.suppress(ProcessLookupError, PermissionError):  # its group is empty
            os.killpg(self._process.pid, signal.SIGKILL)  # with whatever a user's code started
        self._process.communicate()

    def _death(self) -> BaseException:
        status = self._process.returncode
        if self._cause is Cause.UNWANTED:
            return Abandoned()
        if self._cause is not None:
            return Died(self._cause, f"was {self._cause.name.lower()}")
        if status >= 0:
            return Died(Cause.CRASHED, f"exited with status {status}")
        text = f"ended by signal {-status} ({signal.strsignal(-status)})"
        if -status in _CRASHES:
            return Died(Cause.CRASHED, text)
        return Died(Cause.KILLED, f"{text}; it may need more memory")


#: This process's solver processes, and those of them that wait for a request.
_all: weakref.WeakSet[SolverProcess] = weakref.WeakSet()
_idle: list[SolverProcess] = []
_lock = threading.Lock()


def start_spare() -> None:
    """It imports its libraries while the caller does something else."""
    with _lock:
        _idle.append(SolverProcess())


def steps(parcel: Parcel, request: Request, wanted: Callable[[], bool]) -> Iterator[Began | Solved]:
    """Of a process that holds this run's work or none. It is kept only if all goes well."""
    with _lock:
        _idle[:] = [process for process in _idle if process.alive]
        usable = [process for process in _idle if process.run in (parcel.run, None)]
        process = _idle.pop(_idle.index(usable[0])) if usable else SolverProcess()
    try:
        yield from process.steps(parcel, request, wanted)
    except BaseException:
        process.close()
        raise
    with _lock:
        _idle.append(process)


def close(run: str) -> None:
    """End this run's processes, busy or not."""
    with _lock:
        ending = [process for process in _all if process.run == run]
    for process in ending:
        process.close()
