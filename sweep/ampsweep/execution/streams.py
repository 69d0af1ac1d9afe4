"""Standard output and error that are closed, or whose terminal or pipe has gone."""

import contextlib
import os
import sys
from typing import TextIO


class Forgiving:
    """A stream for remarks that no run should fail over. What cannot be written is dropped."""

    def __init__(self, stream: TextIO | None) -> None:
        self._stream = stream
        self.encoding = getattr(stream, "encoding", None)

    def write(self, text: str) -> int:
        if self._stream is not None:
            with contextlib.suppress(OSError, ValueError):  # the latter if it is closed
                self._stream.write(text)
                self._stream.flush()
        return len(text)

    def flush(self) -> None:
        """Each write has been flushed."""

    def isatty(self) -> bool:
        return self._stream is not None and self._stream.isatty()


def open_the_closed() -> None:
    """Else a store's file or a socket would take a stream's descriptor, and get what is printed."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            descriptor = os.open(os.devnull, os.O_RDWR)  # the lowest that is free
            os.set_inheritable(descriptor, True)
            setattr(sys, name, os.fdopen(descriptor, mode, errors="replace"))


def drop_the_unwritable() -> None:
    """Python replaces the exit status by 120 if it cannot flush a stream as it leaves."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
