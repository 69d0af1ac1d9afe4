"""Ways to give a batch system a bad day, and to watch its jobs without a sweep."""

import contextlib
import os
import shlex
import shutil
import time

import distributed
import pytest

from ampsweep.execution.batch_jobs import BatchJobs
from ampsweep.spec.model import Cluster
from helpers import wait_for


@pytest.fixture
def wrap(tmp_path, monkeypatch):
    """`wrap(name, *turns, then=...)` puts a command on PATH that runs one shell text a call.

    In those texts, `real` runs the command that it hides, if there is one. Returns a function that
    counts the calls.
    """
    folder = tmp_path / "bin"
    folder.mkdir()
    path = os.environ["PATH"]
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{path}")

    def wrap(name, *turns, then="real"):
        calls = folder / f"{name}.calls"
        calls.write_text("")
        quoted = shlex.quote(str(calls))
        lines = [
            "#!/bin/bash",
            'arguments=("$@")',
            f'real() {{ {shutil.which(name, path=path)} "${{arguments[@]}}"; }}',
            'fail() { echo "$1" >&2; exit 1; }',
            f"echo >>{quoted}",
            f"case $(wc -l <{quoted}) in",
            *(f"{number}) {turn} ;;" for number, turn in enumerate(turns, start=1)),
            f"*) {then} ;;",
            "esac",
        ]
        (folder / name).write_text("\n".join(lines))
        (folder / name).chmod(0o755)
        return lambda: len(calls.read_text())

    return wrap


class Watched:
    """Batch jobs with a scheduler to join, and all that they have said."""

    def __init__(self, jobs, client):
        self.jobs, self.client = jobs, client
        self.said = ""
        self.longest_call = 0.0

    def say(self, text):
        self.said += f"{text}\n"

    def until(self, condition, seconds=90):
        def supervised():
            started = time.monotonic()
            self.jobs.supervise()
            self.longest_call = max(self.longest_call, time.monotonic() - started)
            return condition()

        return wait_for(supervised, seconds)

    def workers(self):
        workers = self.client.scheduler_info(n_workers=-1)["workers"]
        return sorted(worker["name"] for worker in workers.values())


@pytest.fixture
def batch():
    """`batch(**settings)` starts jobs, and returns them `Watched`."""
    with contextlib.ExitStack() as stack:

        def batch(**settings):
            defaults = {"host": "127.0.0.1", "folder": "jobs", "memory": "1GB"}
            jobs = BatchJobs(Cluster(**defaults | settings), "study.zarr")
            security = distributed.Security.temporary()
            options = {"host": jobs.host, "port": 0, "protocol": "tls", "security": security}
            options |= {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
            cluster = distributed.SpecCluster(
                scheduler={"cls": distributed.Scheduler, "options": options}, security=security
            )
            stack.enter_context(cluster)
            client = stack.enter_context(distributed.Client(cluster, set_as_default=False))
            watched = Watched(jobs, client)
            stack.callback(jobs.close)
            jobs.connect(client, security, watched.say)
            return watched

        yield batch
