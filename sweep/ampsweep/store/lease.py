"""One writer at a time.

`flock` may not hold across nodes and does not exist on S3, so the writer keeps a lease file beside
the store. On the writer's own machine the lease lapses the moment its process dies; elsewhere,
when it has not been renewed for `LAPSE` seconds. The writer checks its lease before each write.
"""

import contextlib
import json
import os
import socket
import threading
import time
import uuid
from pathlib import Path
from typing import Any, Self

import psutil

from ampsolvers import InputError
from ampsweep.errors import RunError
from ampsweep.store.location import Location

LAPSE = 90


def _machine() -> str:
    """Containers can share a host name without sharing their process ids."""
    namespace = Path("/proc/self/ns/pid")
    return f"{socket.gethostname()}:{namespace.stat().st_ino if namespace.exists() else 0}"


def _age(process: psutil.Process) -> float:
    """When it started, counted from boot, which setting the clock does not change."""
    return process.create_time() - psutil.boot_time() * psutil.LINUX


class Lease:
    def __init__(self, location: Location) -> None:
        self._fs, self._file, self._name = location.fs, location.beside("lease"), location.name
        self._mine = {"machine": _machine(), "pid": os.getpid(), "born": _age(psutil.Process())}
        self._mine["token"] = uuid.uuid4().hex
        self._local = type(location) is Location
        self._done = threading.Event()
        self._renewer = threading.Thread(target=self._renew, daemon=True)

    def __enter__(self) -> Self:
        try:
            if self._local:
                self._fs.makedirs(self._file.rpartition("/")[0], exist_ok=True)
            if not self._create():
                self._take_over()
        except (PermissionError, FileNotFoundError, NotADirectoryError, FileExistsError) as error:
            raise InputError(f"cannot write {self._name}: {error.strerror or error}") from None
        self._renewer.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._renewer.join()
        with contextlib.suppress(OSError):
            if self._holder() == self._mine:
                self._fs.rm_file(self._file)

    def check(self) -> None:
        if self._holder() != self._mine:
            raise RunError(f"another run has taken over {self._name}, so this one stops")

    def _create(self) -> bool:
        try:
            with self._fs.open(self._file, "xb") as file:
                file.write(json.dumps(self._mine).encode())
        except FileExistsError:
            return False
        return True

    def _holder(self) -> Any:
        try:
            return json.loads(self._fs.cat_file(self._file))
        except (FileNotFoundError, ValueError):
            return None

    def _take_over(self) -> None:
        if (holder := self._holder()) is None:
            time.sleep(0.5)  # it may be between creating the file and filling it
            holder = self._holder()
        if holder is None or not self._is_alive(holder):
            if self._holder() == holder:
                with contextlib.suppress(FileNotFoundError):
                    self._fs.rm_file(self._file)
            if self._create():
                return
        raise InputError(
            f"{self._name} is in use by another run (process {(holder or {}).get('pid')} on "
            f"{(holder or {}).get('machine', '').rpartition(':')[0]}). Wait for it or use another "
            f"store; if it died on another machine, the store is free after {LAPSE} s"
        )

    def _is_alive(self, holder: dict[str, Any]) -> bool:
        if holder["machine"] != self._mine["machine"]:
            return bool(time.time() - self._fs.modified(self._file).timestamp() < LAPSE)
        try:
            process = psutil.Process(holder["pid"])
            same = abs(_age(process) - holder["born"]) < 2
            return bool(same and process.status() != psutil.STATUS_ZOMBIE)
        except psutil.NoSuchProcess:
            return False

    def _renew(self) -> None:
        while not self._done.wait(LAPSE / 6):
            with contextlib.suppress(OSError):
                if self._holder() != self._mine:
                    return
                if self._local:
                    os.utime(self._file)
                else:
                    self._fs.pipe_file(self._file, json.dumps(self._mine).encode())
