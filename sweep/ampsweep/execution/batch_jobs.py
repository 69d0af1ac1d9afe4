"""Keep a number of Slurm, PBS, SGE or LSF jobs full of workers, replacing those that end."""

import contextlib
import functools
import itertools
import secrets
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from ampsweep.errors import RunError
from ampsweep.execution import network
from ampsweep.execution.batch_systems import SYSTEMS
from ampsweep.execution.job_folder import JobFolder
from ampsweep.execution.job_queue import Job, JobQueue, pause_after
from ampsweep.spec.model import Cluster

#: Seconds between reviews of the jobs, of which there may be thousands.
_REVIEW_INTERVAL = 0.5
#: Seconds that a job has to get a worker back. Dask restarts one sooner, even from a slow disk.
_GRACE = 30.0
#: When this many jobs in a row have died in every slot, no one node is to blame.
_MOST_DEATHS = 8
#: The longest pause before such a job is replaced. The pauses then add up to 71 s.
_LONGEST_PAUSE = 20.0


@dataclass
class _Slot:
    """One of the `jobs` places, and the job that fills it now."""

    job: Job
    #: How many jobs in a row ended here before a worker connected.
    deaths: int = 0
    #: The addresses of workers that are still connected but of no use.
    useless: set[str] = field(default_factory=set)


class BatchJobs:
    def __init__(self, settings: Cluster, store: str) -> None:
        self._settings = settings
        self.host = network.reachable_host(settings)
        self._folder = JobFolder(settings, store)
        run = secrets.token_hex(4)
        self._names = (f"job{number}_{run}" for number in itertools.count())
        self._slots: list[_Slot] = []
        self._queue: JobQueue | None = None
        self._reviewed = 0.0

    def connect(self, client: Any, security: Any, say: Callable[[str], None]) -> None:
        """Start submitting jobs whose workers join this client's scheduler."""
        self._scheduler, self._say = client.cluster.scheduler, say
        address, count = client.scheduler.address, self._settings.jobs
        self._folder.write_key(security)
        system = SYSTEMS[self._settings.kind](self._settings)
        write_script = functools.partial(
            self._folder.write_script, system=system, host=self.host, address=address
        )
        self._queue = JobQueue(system, write_script)
        self._slots = [_Slot(self._order(pause=0)) for _ in range(count)]
        self._queue.start()
        jobs = "1 job" if count == 1 else f"{count} jobs"
        say(f"Submitting {jobs} for {address}; logs: {self._folder.path}")

    def supervise(self) -> None:
        """Call often. It never waits for the batch system, and raises if the run cannot go on."""
        if not self._queue or time.monotonic() - self._reviewed < _REVIEW_INTERVAL:
            return
        self._reviewed = time.monotonic()
        for text in self._queue.news():
            self._say(text)
        if self._queue.error:
            raise self._queue.error
        workers = self._workers()
        for slot in self._slots:
            self._review(slot, has_workers=bool(workers[slot.job.name] - slot.useless))

    def discard(self, worker_name: str) -> None:
        """Give up on a worker, connected or not. Its job is replaced if it has no other."""
        name = _job_of(worker_name)
        for slot in self._slots:
            if slot.job.name != name:
                continue
            if address := self._scheduler.aliases.get(worker_name):
                slot.useless.add(address)
            if not self._workers()[name] - slot.useless:
                self._replace(slot, "has no worker that answers")

    def close(self) -> None:
        """Remove the key and cancel every job. It may be called again, or before `connect`."""
        try:
            self._folder.remove_key()
        finally:
            if self._queue:
                self._queue.close()
                with contextlib.suppress(OSError):  # the terminal may have hung up
                    for text in self._queue.news():
                        self._say(text)

    def _workers(self) -> defaultdict[str, set[str]]:
        """The addresses of the connected workers, by their job's name."""
        workers = defaultdict(set)
        for name, address in self._scheduler.aliases.copy().items():
            workers[_job_of(name)].add(address)
        return workers

    def _review(self, slot: _Slot, *, has_workers: bool) -> None:
        job, now = slot.job, time.monotonic()
        if has_workers:
            job.served, job.idle_since, slot.deaths = True, None, 0
        elif job.ending and job.served:
            self._replace(slot, f"has ended{_circumstances(job)}")
        elif job.ending:
            self._replace_stillborn(slot)
        elif job.idle_since is None:
            job.idle_since = now if job.id or job.served else None
        elif job.served and now - job.idle_since > _GRACE:
            self._replace(slot, "has lost its workers")

    def _replace_stillborn(self, slot: _Slot) -> None:
        name = slot.job.name
        log = self._folder.last_words(name)
        # Another version on a node is no passing fault, so it uses up all of this slot's tries.
        slot.deaths += _MOST_DEATHS if self._folder.has_other_version(name) else 1
        if all(each.deaths >= _MOST_DEATHS for each in self._slots):
            raise RunError(f"jobs end before their workers connect: {log}")
        last_line = log.splitlines()[-1]
        what = f"ended before a worker connected{_circumstances(slot.job)}: {last_line}"
        self._replace(slot, what)

    def _replace(self, slot: _Slot, what_happened: str) -> None:
        old, pause = slot.job, pause_after(slot.deaths, _LONGEST_PAUSE)
        old.withdrawn = True
        slot.job, slot.useless = self._order(pause=pause), set()
        when = f" in {pause:.0f} s" if pause else ""
        label = old.id.number if old.id else old.name
        self._say(f"Job {label} {what_happened}; submitting another{when}")

    def _order(self, *, pause: float) -> Job:
        assert self._queue
        job = Job(name=next(self._names), due=time.monotonic() + pause)
        self._queue.add(job)
        return job


def _job_of(worker_name: object) -> str:
    """Dask names a job's workers NAME, or NAME-0, NAME-1 and so on."""
    return str(worker_name).partition("-")[0]


def _circumstances(job: Job) -> str:
    """Like " (TIMEOUT on node7)", where the system says so much."""
    known = [part for part in job.ending or () if part]
    return f" ({' on '.join(known)})" if known else ""
