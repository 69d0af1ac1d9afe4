"""Worker processes on this machine.

They are started as `python -m` of this module. Dask's own would import the user's script again,
and hang or fail if it has no main guard.
"""

import asyncio
import contextlib
import json
import logging
import os
import subprocess
import sys
import threading
import warnings
from collections.abc import Callable
from typing import Any

import dask
import distributed

from ampsweep.errors import RunError
from ampsweep.execution import solver_process

LOOPBACK = "127.0.0.1"
WORKER: dict[str, Any] = {
    "host": LOOPBACK,
    "protocol": "tls",
    "nthreads": 1,
    "memory_limit": 0,
    "dashboard_address": f"{LOOPBACK}:0",
}


class LocalWorkers:
    def __init__(self, count: int, config: dict[str, Any]) -> None:
        self._config, self._orders, self._failures = config, b"", 0
        # They import their libraries while the scheduler starts.
        self._processes = [self._spawn() for _ in range(count)]

    @staticmethod
    def _spawn() -> subprocess.Popen[bytes]:
        # -P: the user's files must not shadow libraries. New session: Ctrl-C is ours to handle.
        command = [sys.executable, "-P", "-m", __name__]
        environment = os.environ | solver_process.ONE_THREAD
        return subprocess.Popen(
            command, stdin=subprocess.PIPE, bufsize=0, env=environment, start_new_session=True
        )

    def connect(self, client: Any, security: Any, say: Callable[[str], None]) -> None:
        keys = {"tls_worker_key": security.tls_worker_key, "tls_ca_file": security.tls_ca_file}
        keys["tls_worker_cert"] = security.tls_worker_cert
        self._orders = json.dumps([client.scheduler.address, keys, self._config]).encode() + b"\n"
        for process in self._processes:
            self._send(process)

    def _send(self, process: subprocess.Popen[bytes]) -> None:
        """Through a pipe, so that the key is never on disk or in a process list."""
        assert process.stdin
        with contextlib.suppress(BrokenPipeError):
            process.stdin.write(self._orders)

    def supervise(self) -> None:
        for at, process in enumerate(self._processes):
            if process.poll() is not None:
                self._failures += process.returncode == _CANNOT_START
                if self._failures > 2 * len(self._processes):
                    raise RunError("worker processes fail as they start; their errors are above")
                process.communicate()
                self._processes[at] = self._spawn()
                self._send(self._processes[at])

    def discard(self, worker_name: str) -> None:
        """Kill a worker that is of no use. `supervise` then replaces it."""
        for process in self._processes:
            if _name(process.pid) == worker_name:
                process.kill()

    def close(self) -> None:
        for process in self._processes:
            process.kill()  # a worker holds nothing worth saving
        while self._processes:
            self._processes.pop().communicate()


_CANNOT_START = 1  # what Python exits with on an exception


def _name(pid: int) -> str:
    return f"process {pid}"


async def _serve(address: str, keys: dict[str, str]) -> None:
    security = distributed.Security(require_encryption=True, **keys)
    worker = distributed.Worker(
        address, name=_name(os.getpid()), security=security, silence_logs=logging.CRITICAL, **WORKER
    )
    async with worker:
        await worker.finished()


def _main() -> None:
    solver_process.start_spare()  # now, while the scheduler starts
    if not (orders := sys.stdin.readline()):
        return
    # The pipe closes when the run ends, even by kill -9.
    threading.Thread(target=lambda: (os.read(0, 1), os._exit(0)), daemon=True).start()
    address, keys, config = json.loads(orders)
    dask.config.set(config)
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    # Many workers that start at once wait for one lock, and these write nothing there anyway.
    warnings.filterwarnings("ignore", "Creating scratch directories")
    asyncio.run(_serve(address, keys))


if __name__ == "__main__":
    _main()
