"""The files that a run shares with its jobs: its key, and each job's script and log."""

import hashlib
import os
import shlex
import shutil
import sys
from pathlib import Path
from typing import Any

import platformdirs
from dask.utils import parse_bytes

from ampsolvers.component import require
from ampsweep.execution import handshake, network
from ampsweep.execution.batch_systems.base import BatchSystem
from ampsweep.execution.local_workers import LOOPBACK
from ampsweep.spec.model import Cluster

#: Seconds after which a worker that cannot reach the run gives its node back.
_CONNECT_TIMEOUT = 60
#: Enough of a log for an error and what led to it.
_LOG_LINES = 5


class JobFolder:
    def __init__(self, settings: Cluster, store: str) -> None:
        self._settings = settings
        # One folder for each store, so the next run clears the key that a killed one left.
        base = settings.folder or platformdirs.user_cache_path("ampsweep")
        digest = hashlib.sha256(store.encode()).hexdigest()[:12]
        self.path = Path(os.path.expanduser(base)).resolve() / f"ampsweep-jobs-{digest}"
        # Quotes do not hide a line from Grid Engine, which seeks directives in the whole script.
        require("\n" not in str(self.path), "cluster.folder cannot have a line break in its name")
        self._key, self._certificate = self.path / "key.pem", self.path / "cert.pem"
        shutil.rmtree(self.path, ignore_errors=True)
        self.path.mkdir(mode=0o700, parents=True)

    def write_key(self, security: Any) -> None:
        files = {self._key: security.tls_worker_key, self._certificate: security.tls_worker_cert}
        for file, text in files.items():
            file.touch(mode=0o600)
            file.write_text(text)

    def remove_key(self) -> None:
        self._key.unlink(missing_ok=True)
        self._certificate.unlink(missing_ok=True)

    def write_script(self, name: str, *, system: BatchSystem, host: str, address: str) -> Path:
        """The script of a job whose workers join the scheduler at `address`, on `host`."""
        script = self.path / f"{name}.sh"
        python = [sys.executable, "-P", "-m"]
        greeting = shlex.join([*python, handshake.__name__, handshake.identity()])
        worker = [*python, "distributed.cli.dask_worker", address]
        refuse = f"touch {_quoted(self._refusal(name))}"
        lines = [
            "#!/bin/bash",
            *system.header(name),
            "",
            "# A job that has outlived its run gives its node back at once.",
            f"[ -e {_quoted(self._key)} ] && [ -e {_quoted(script)} ] || exit 1",
            f"exec >>{_quoted(self._log(name))} 2>&1",
            *system.preamble,
            *self._settings.prologue,
            "export DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION=True",
            "export DASK_DISTRIBUTED__WORKER__HTTP__ROUTES='[]'",
            f"{greeting} || {{ [ $? = {handshake.MISMATCH} ] && {refuse}; exit 1; }}",
            f"exec {shlex.join(worker + self._worker_options(name, host))}",
        ]
        script.write_text("\n".join(lines) + "\n", encoding="utf-8", errors="surrogateescape")
        return script

    def _worker_options(self, name: str, host: str) -> list[str]:
        settings = self._settings
        options = {
            "--name": name,
            "--nworkers": settings.cores,
            "--nthreads": 1,
            "--memory-limit": parse_bytes(settings.memory) // settings.cores,
            "--death-timeout": _CONNECT_TIMEOUT,
            "--protocol": "tls",
            "--tls-ca-file": self._certificate,
            "--tls-cert": self._certificate,
            "--tls-key": self._key,
            "--dashboard-address": f"{LOOPBACK}:0",  # Dask serves HTTP even without a dashboard
        }
        if settings.interface:
            options["--interface"] = settings.interface
        elif network.is_loopback(host):
            options["--host"] = LOOPBACK
        return ["--no-dashboard", *(str(word) for option in options.items() for word in option)]

    def has_other_version(self, name: str) -> bool:
        """Did this job find another version of the code on its node?"""
        return self._refusal(name).exists()

    def last_words(self, name: str) -> str:
        try:
            lines = self._log(name).read_text(errors="replace").splitlines()
        except OSError:
            return f"it wrote no log; if its node cannot see {self.path}, set cluster.folder"
        return "\n".join(lines[-_LOG_LINES:]) or "its log is empty"

    def _log(self, name: str) -> Path:
        return self.path / f"{name}.log"

    def _refusal(self, name: str) -> Path:
        return self.path / f"{name}.refused"


def _quoted(path: Path) -> str:
    return shlex.quote(str(path))
