"""Submit, watch and cancel jobs from a thread, so that a slow batch system holds nothing up."""

import contextlib
import math
import queue
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from ampsweep.errors import RunError
from ampsweep.execution.batch_systems.base import BatchSystem, Ending, JobId, numbers
from ampsweep.execution.batch_systems.commands import CommandError

#: Seconds between looks for something to do.
_TICK = 0.1
#: Seconds before the first retry of anything. Each further failure doubles it.
FIRST_PAUSE = 1.0
_LONGEST_PAUSE = 60.0
#: Seconds between questions about a job without workers. Sites ask not to be polled often, but a
#: job that dies mostly does so at once, so the interval grows with the wait.
_SHORTEST_POLL, _LONGEST_POLL = 2.0, 30.0
#: A site's own refusal may be worded in any way. One that lasts this many tries, 15 s, is final.
_TRIES_IF_UNCLEAR = 5
#: Seconds for which a run with no job at all waits for the system to take one.
_LONGEST_OUTAGE = 3600.0
#: Seconds at the end: for the command under way, for each further one, and for all of them.
_LAST_CHANCE, _CLOSING_TIMEOUT, _CLOSING_SECONDS = 1.0, 4.0, 12.0


def pause_after(failures: int, longest: float = _LONGEST_PAUSE) -> float:
    doublings = min(failures - 1, math.log2(longest / FIRST_PAUSE))
    return FIRST_PAUSE * math.pow(2, doublings) if failures else 0.0


@dataclass(eq=False)
class Job:
    """The queue's thread sets `id` and `ending`. The job's owner sets the rest."""

    #: Unique among all runs. Its script and its workers are named after it.
    name: str
    #: The `time.monotonic()` before which it is not submitted.
    due: float = 0.0
    id: JobId | None = None
    ending: Ending | None = None
    #: Since when it has had no workers, if it has been submitted and has none.
    idle_since: float | None = None
    #: A worker of it has connected.
    served: bool = False
    #: It is to be cancelled and forgotten.
    withdrawn: bool = False


@dataclass
class _Retry:
    """The failures in a row of one kind of command."""

    #: Completes "Could not ...".
    action: str
    failures: int = 0
    first_failed: float = 0.0
    due: float = 0.0


class JobQueue:
    def __init__(self, system: BatchSystem, write_script: Callable[[str], Path]) -> None:
        self._system, self._write_script = system, write_script
        self._added: queue.SimpleQueue[Job] = queue.SimpleQueue()
        self._news: queue.SimpleQueue[str] = queue.SimpleQueue()
        #: What stopped the thread, and so must end the run.
        self.error: Exception | None = None
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._work, name="ampsweep-jobs", daemon=True)
        # The rest belongs to the thread.
        self._jobs: list[Job] = []
        self._unwanted: set[JobId] = set()
        #: The names of jobs whose submission failed, and may yet have made a job.
        self._doubtful: set[str] = set()
        self._accepted_one = False
        self._polled = self._searched = time.monotonic()
        self._submitting = _Retry("submit a job")
        self._asking = _Retry("ask after the jobs")
        self._cancelling = _Retry("cancel a job")
        self._searching = _Retry("list the jobs")

    def start(self) -> None:
        self._thread.start()

    def add(self, job: Job) -> None:
        self._added.put(job)

    def news(self) -> Iterator[str]:
        """What the user has not been told yet."""
        while not self._news.empty():
            yield self._news.get()

    def close(self) -> None:
        """Cancel every job. The thread does that, so a second Ctrl-C cannot cut it short."""
        if not self._closing.is_set():
            self._system.commands.deadline = time.monotonic() + _LAST_CHANCE
            self._closing.set()
        if self._thread.is_alive():
            self._thread.join()

    def _work(self) -> None:
        try:
            while not self._closing.wait(_TICK):
                self._take_orders()
                self._attempt(self._cancelling, self._cancel_unwanted)
                self._attempt(self._asking, self._poll)
                if self._doubtful and time.monotonic() - self._searched > _LONGEST_POLL:
                    self._attempt(self._searching, self._find_strays)
                self._attempt(self._submitting, self._submit_due)
        except Exception as error:
            self.error = error
            self._closing.wait()
        self._cancel_all()

    def _take_orders(self) -> None:
        while not self._added.empty():
            self._jobs.append(self._added.get())
        for job in [job for job in self._jobs if job.withdrawn]:
            self._jobs.remove(job)
            if job.id:
                self._unwanted.add(job.id)

    def _attempt(self, retry: _Retry, step: Callable[[], None]) -> None:
        """Take a step unless it is backing off. The step clears `retry` when a command succeeds."""
        if self._closing.is_set() or time.monotonic() < retry.due:
            return
        try:
            step()
        except CommandError as error:
            if not retry.failures:
                retry.first_failed = time.monotonic()
            retry.failures += 1
            pause = pause_after(retry.failures)
            retry.due = time.monotonic() + pause
            if not self._closing.is_set():
                self._news.put(f"Could not {retry.action}: {error}; trying again in {pause:.0f} s")

    def _submit_due(self) -> None:
        due = [job for job in self._jobs if job.due <= time.monotonic()]
        for job in due:
            if job.name in self._doubtful and not job.id and not job.served:
                with contextlib.suppress(CommandError):  # a later search will find any twin
                    self._find_strays()
            if not (job.id or job.served or self._closing.is_set()):
                self._submit(job)

    def _submit(self, job: Job) -> None:
        try:
            job.id = self._system.submit(self._write_script(job.name))
        except CommandError as error:
            if not error.permanent:
                self._doubtful.add(job.name)
            if self._system.deaths and not error.transient:
                self._system.deaths.clear()  # the nodes to avoid may be the only ones that fit
                return self._submit(job)
            if self._is_final(error):
                raise RunError(f"{self._system.settings.kind} refused a job: {error}") from None
            raise
        self._accepted_one, self._submitting.failures = True, 0

    def _is_final(self, error: CommandError) -> bool:
        retry = self._submitting
        if any(job.id or job.served for job in self._jobs):
            return False
        if error.permanent:
            return True
        if error.transient or self._accepted_one:
            return retry.failures > 0 and time.monotonic() - retry.first_failed > _LONGEST_OUTAGE
        return retry.failures + 1 >= _TRIES_IF_UNCLEAR

    def _poll(self) -> None:
        now = time.monotonic()
        waits = {job: now - since for job in self._jobs if (since := job.idle_since) is not None}
        idle = {job.id: job for job in waits if job.id and not job.ending}
        if not idle:
            return
        interval = min(max(min(waits.values()) / 2, _SHORTEST_POLL), _LONGEST_POLL)
        if now - self._polled < interval:
            return
        endings = self._system.ended(idle.keys())
        self._polled, self._asking.failures = time.monotonic(), 0
        for job_id, ending in endings.items():
            if ending.node and not idle[job_id].served:
                self._system.deaths[ending.node] += 1
            idle[job_id].ending = ending

    def _find_strays(self) -> None:
        """Adopt the jobs that failed submissions made, or cancel those that nobody needs."""
        jobs = {job.name: job for job in self._jobs}
        known = {job.id.sequence for job in self._jobs if job.id}
        for job_id, text in self._system.listing().items():
            name = next((name for name in self._doubtful if name in text), None)
            if name is None or job_id.sequence in known:
                continue
            if name in jobs and jobs[name].id is None:
                jobs[name].id, self._accepted_one = job_id, True
                self._news.put(f"Job {job_id.number} was submitted after all")
            else:
                self._unwanted.add(job_id)
        self._searched, self._searching.failures = time.monotonic(), 0

    def _cancel_unwanted(self) -> None:
        if self._unwanted:
            self._system.cancel(self._unwanted)
            self._unwanted.clear()
            self._cancelling.failures = 0

    def _cancel_all(self) -> None:
        commands = self._system.commands
        commands.deadline = time.monotonic() + _CLOSING_SECONDS
        self._unwanted |= {job.id for job in self._jobs if job.id}
        self._jobs.clear()
        while True:
            commands.timeout = _CLOSING_TIMEOUT
            try:
                self._cancel_unwanted()
                if self._doubtful:
                    self._find_strays()
                    self._cancel_unwanted()
                return
            except CommandError as error:
                if time.monotonic() + 2 * FIRST_PAUSE > commands.deadline:
                    which = " ".join(numbers(self._unwanted)) or "that failed submissions made"
                    self._news.put(
                        f"Could not cancel the jobs {which}: {error}. "
                        "They will end by themselves, at the latest when they start."
                    )
                    return
            time.sleep(FIRST_PAUSE)
