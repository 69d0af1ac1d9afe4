"""One writer at a time.

`flock` may not hold across nodes and does not exist on S3. So a writer creates a file whose name
says who it is, then looks for other live ones, and withdraws if it sees any. Of two that come at
once, at least one sees the other. No name is used twice, so clearing a dead writer's file can never
remove a live one's. On its own machine a writer is dead the moment its process is; seen from
elsewhere, once its file has not been renewed for `LAPSE` seconds.
"""

import contextlib
import hashlib
import os
import random
import re
import socket
import threading
import time
import uuid
from pathlib import Path
from typing import NamedTuple, Self

import psutil

from ampsolvers import InputError
from ampsweep.errors import RunError
from ampsweep.store.location import OURS, Location

LAPSE = 90
#: Two writers that come at once may both withdraw, so each tries again after a random pause.
_ATTEMPTS, _LONGEST_PAUSE = 4, 0.1


class Holder(NamedTuple):
    host: str
    #: Containers can share a host name without sharing their process ids.
    namespace: str
    pid: str
    #: When the process started, in seconds from boot, which setting the clock does not change.
    born: str
    #: Stands for the store's path, so that a copy of a store is not held by the original's run.
    place: str
    token: str

    @classmethod
    def this_process(cls, path: str) -> Self:
        namespace = Path("/proc/self/ns/pid")
        return cls(
            host=re.sub(r"[^\w.-]", "-", socket.gethostname()),
            namespace=str(namespace.stat().st_ino if namespace.exists() else 0),
            pid=str(os.getpid()),
            born=str(round(_birth(psutil.Process()))),
            place=hashlib.sha256(os.fsencode(path)).hexdigest()[:8],
            token=uuid.uuid4().hex[:12],
        )

    @property
    def entry(self) -> str:
        return f"{OURS}/" + "+".join(["lease", *self])

    def is_running(self) -> bool:
        try:
            process = psutil.Process(int(self.pid))
            same = abs(_birth(process) - int(self.born)) < 2
            return bool(same and process.status() != psutil.STATUS_ZOMBIE)
        except psutil.NoSuchProcess:
            return False


def _birth(process: psutil.Process) -> float:
    return process.create_time() - psutil.boot_time() * psutil.LINUX


class Lease:
    def __init__(self, location: Location) -> None:
        self._location, self._me = location, Holder.this_process(location.path)
        self._done, self._renewing = threading.Event(), threading.Lock()
        self._renewer = threading.Thread(target=self._keep_renewing, daemon=True)
        self._renewed, self._lost, self._made_store = time.time(), False, False

    def __enter__(self) -> Self:
        location = self._location
        self._made_store = not location.fs.exists(location.path)
        for attempt in range(_ATTEMPTS):
            time.sleep(random.uniform(0, _LONGEST_PAUSE) * bool(attempt))
            try:
                self._announce()
            except (
                PermissionError,
                FileNotFoundError,
                NotADirectoryError,
                FileExistsError,
            ) as error:
                raise InputError(
                    f"cannot write {location.name}: {error.strerror or error}"
                ) from None
            if (rival := self._live_rival()) is None:
                self._renewer.start()
                return self
            location.remove(self._me.entry)
        assert rival
        raise InputError(
            f"{location.name} is in use by another run (process {rival.pid} on {rival.host}). Wait "
            f"for it or use another store; if it died on another machine, the store is free after "
            f"{LAPSE} s"
        )

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._renewer.join()
        with contextlib.suppress(Exception):  # a file left behind lapses
            self._location.remove(self._me.entry)
            self._location.remove_if_empty(OURS)
            if self._made_store:
                self._location.remove_if_empty("")

    def check(self) -> None:
        """Is the store still where it was, and still this writer's?"""
        self._renew()
        if self._lost:
            raise RunError(
                f"{self._location.name} was moved, removed or taken over by another run, so this "
                "one stops. What was saved until then is in it; run again where it is now"
            )

    def _announce(self) -> None:
        """A writer that is leaving removes the folder if it is empty, perhaps just now."""
        for attempts_left in reversed(range(_ATTEMPTS)):
            try:
                self._location.make_folder(OURS)
                return self._location.touch(self._me.entry)
            except FileNotFoundError:
                if not attempts_left:
                    raise

    def _renew(self) -> None:
        location = self._location
        with self._renewing:
            self._lost = self._lost or not location.fs.exists(location.at(self._me.entry))
            if not self._lost and time.time() - self._renewed > LAPSE / 6:
                location.touch(self._me.entry)
                # After so long, another writer may have come between that look and that touch.
                self._lost = time.time() - self._renewed > LAPSE / 2 and bool(self._live_rival())
                self._renewed = time.time()

    def _keep_renewing(self) -> None:
        while not self._done.wait(LAPSE / 5):
            with contextlib.suppress(Exception):  # the writer's next `check` meets the fault too
                self._renew()

    def _live_rival(self) -> Holder | None:
        """Dead ones are cleared away."""
        for name in self._location.children(OURS):
            kind, *fields = name.split("+")
            if kind == "lease" and len(fields) == len(Holder._fields) and fields != list(self._me):
                if self._is_alive(other := Holder(*fields)):
                    return other
                self._location.remove(other.entry)
        return None

    def _is_alive(self, other: Holder) -> bool:
        location, me = self._location, self._me
        if (other.host, other.namespace) == (me.host, me.namespace):
            return other.place == me.place and other.is_running()
        try:  # both times are by the storage's own clock
            now, then = (location.fs.modified(location.at(it.entry)) for it in (me, other))
        except FileNotFoundError:
            return False
        return bool((now - then).total_seconds() < LAPSE)
