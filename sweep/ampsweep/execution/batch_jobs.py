"""Workers in Slurm, PBS, SGE or LSF jobs, through dask-jobqueue's job classes.

Its cluster classes are not used: they replace no job that ends, and they quote no paths.
"""

import contextlib
import hashlib
import itertools
import shlex
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import platformdirs
from dask_jobqueue import lsf, pbs, sge, slurm
from distributed.utils import get_ip_interface

from ampsweep.errors import RunError
from ampsweep.execution import handshake
from ampsweep.execution.local_workers import LOOPBACK
from ampsweep.spec.model import Cluster

_JOBS = {"slurm": slurm.SLURMJob, "pbs": pbs.PBSJob, "sge": sge.SGEJob, "lsf": lsf.LSFJob}
#: Seconds without a worker after which a job that had one counts as gone. Dask restarts faster.
_GRACE = 10


class BatchJobs:
    def __init__(self, settings: Cluster, store: str) -> None:
        self._settings, self._numbers = settings, itertools.count()
        self.host = settings.host or socket.gethostname()
        if settings.interface and not settings.host:
            self.host = get_ip_interface(settings.interface)
        # One folder for each store, so the next run clears the key that a killed one left.
        base = settings.folder or platformdirs.user_cache_path("ampsweep")
        digest = hashlib.sha256(store.encode()).hexdigest()[:12]
        self.folder = base.expanduser().resolve() / f"ampsweep-jobs-{digest}"
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir(mode=0o700, parents=True)
        self._jobs: dict[str, Any] = {}
        self._seen: dict[str, float] = {}
        self._checked = self._polled = time.monotonic()
        self._stillborn = 0

    def connect(self, client: Any, security: Any, say: Callable[[str], None]) -> None:
        self._client, self._say = client, say
        for name, text in (("key", security.tls_worker_key), ("cert", security.tls_worker_cert)):
            (self.folder / f"{name}.pem").touch(mode=0o600)
            (self.folder / f"{name}.pem").write_text(text)
        for _ in range(self._settings.jobs):
            self._submit()
        say(f"Submitted {len(self._jobs)} jobs for {client.scheduler.address}; logs: {self.folder}")

    def job(self, name: str, address: str) -> Any:
        settings, python = self._settings, f"{shlex.quote(sys.executable)} -P"
        key, cert, log, refusal = (
            shlex.quote(str(self.folder / file))
            for file in ("key.pem", "cert.pem", f"{name}.log", f"{name}.refused")
        )
        greeting = f"{python} -m {handshake.__name__} {shlex.quote(handshake.identity())}"
        arguments = ["--tls-ca-file", cert, "--tls-cert", cert, "--tls-key", key]
        arguments += ["--protocol", "tls", "--no-dashboard", "--dashboard-address", f"{LOOPBACK}:0"]
        arguments += ["--host", LOOPBACK] * (self.host == LOOPBACK and not settings.interface)
        quiet = ["-o /dev/null"] * (settings.kind == "slurm")  # the script keeps its own log
        account = {"account" if settings.kind in ("slurm", "pbs") else "project": settings.account}
        return _JOBS[settings.kind](
            address,
            name=name,
            job_name="ampsweep",
            cores=settings.cores,
            processes=settings.cores,
            memory=settings.memory,
            walltime=settings.walltime,
            queue=settings.queue,
            interface=settings.interface,
            python=python,
            worker_extra_args=arguments,
            job_extra_directives=quiet + settings.directives,
            job_script_prologue=[
                f"exec >>{log} 2>&1",
                *settings.prologue,
                "export DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION=True",
                "export DASK_DISTRIBUTED__WORKER__HTTP__ROUTES='[]'",
                f"{greeting} || {{ touch {refusal}; exit 1; }}",
            ],
            **account,
        )

    def _submit(self) -> None:
        name = f"job{next(self._numbers)}"
        job = self.job(name, self._client.scheduler.address)
        try:
            self._client.sync(job.start)
        except RuntimeError as error:
            raise RunError(f"{self._settings.kind} refused a job: {error}") from None
        self._jobs[name] = job

    def supervise(self) -> None:
        if (now := time.monotonic()) - self._checked < 1:
            return
        self._checked = now
        for refusal in self.folder.glob("*.refused"):
            raise RunError(f"a job cannot run this sweep: {self._log(refusal.stem)}")
        for worker in list(self._client.cluster.scheduler.workers.values()):
            self._seen[str(worker.name).partition("-")[0]] = now
        gone = {name for name in self._jobs if now - self._seen.get(name, now) > _GRACE}
        for name in gone | self._left_the_queue(now):
            self._stillborn = 0 if name in self._seen else self._stillborn + 1
            if self._stillborn > 2 * self._settings.jobs + 2:
                raise RunError(f"jobs end before their workers connect: {self._log(name)}")
            self._say(f"Job {self._jobs[name].job_id} has ended; submitting another")
            self._cancel(name)
            self._submit()

    def _left_the_queue(self, now: float) -> set[str]:
        """Jobs that ended before any worker connected. Only Slurm is asked."""
        waiting = self._jobs.keys() - self._seen.keys()
        if self._settings.kind != "slurm" or not waiting or now - self._polled < 2 * _GRACE:
            return set()
        self._polled = now
        command = ["squeue", "--noheader", "--all", "--name=ampsweep", "--format=%i"]
        queue = subprocess.run(command, capture_output=True, text=True, check=False)
        ended = {name for name in waiting if self._jobs[name].job_id not in queue.stdout.split()}
        return set() if queue.returncode else ended

    def _log(self, name: str) -> str:
        log = Path(self.folder, f"{name}.log")
        if not log.exists():
            return (
                f"it wrote no log; set cluster.folder to one that all nodes see, not {log.parent}"
            )
        return "\n".join(log.read_text(errors="replace").splitlines()[-5:])

    def _cancel(self, name: str) -> None:
        with contextlib.suppress(RuntimeError):  # it may have ended already
            self._client.sync(self._jobs.pop(name).close)

    def close(self) -> None:
        for name in list(self._jobs):
            self._cancel(name)
        for file in self.folder.glob("*.pem"):
            file.unlink()
