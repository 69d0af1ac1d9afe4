"""Turn SIGINT, SIGTERM and SIGHUP into `Interrupted`, at a moment when the run can save."""

import contextlib
import signal
import threading
import time
from collections.abc import Iterator

from ampsweep.errors import Interrupted

#: Seconds that saving gets before another Ctrl-C cuts it short. Impatient fingers press twice.
_GRACE = 3.0


class Signals:
    def __init__(self) -> None:
        #: The first signal's number, and when it came.
        self._number: int | None = None
        self._since = 0.0
        self._at_once = False

    @property
    def received(self) -> bool:
        return self._number is not None

    def check(self) -> None:
        """This is a safe moment."""
        if self._number is not None:
            raise Interrupted(self._number)

    @contextlib.contextmanager
    def deferred(self) -> Iterator[None]:
        """Signals wait for `check`, or for the end. Only the main thread can catch any."""
        numbers = [signal.SIGINT, signal.SIGTERM]
        if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # as under nohup
            numbers.append(signal.SIGHUP)
        with contextlib.ExitStack() as restore:
            if threading.current_thread() is threading.main_thread():
                for number in numbers:
                    # None stands for a handler that was not set from Python.
                    previous = signal.signal(number, self._note) or signal.SIG_DFL
                    restore.callback(signal.signal, number, previous)
            yield
        self.check()

    @contextlib.contextmanager
    def at_once(self) -> Iterator[None]:
        """For a long wait in which every moment is safe."""
        self._at_once = True
        try:
            self.check()
            yield
        finally:
            self._at_once = False

    def _note(self, number: int, _: object) -> None:
        if self._number is None:
            self._number, self._since = number, time.monotonic()
            if self._at_once:
                self.check()
        # A closing terminal sends SIGHUP twice and `timeout` SIGTERM, so those never insist.
        elif number == signal.SIGINT and time.monotonic() - self._since > _GRACE:
            raise KeyboardInterrupt  # not `Interrupted`, which says that all is saved
