"""Notice workers that are frozen or out of reach, and a run that has none.

Cells are solved outside the workers' own processes, so a busy worker still sends its heartbeats.
"""

import asyncio
import concurrent.futures
import time
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple, TypeVar

import distributed

from ampsweep.errors import RunError
from ampsweep.execution.clusters import Pool
from ampsweep.execution.tasks import describe

T = TypeVar("T")

#: Seconds without a heartbeat, or without handing over a finished result. Heartbeats come every
#: five seconds among a thousand workers.
PATIENCE = 25.0
#: Seconds between surveys. No more than two of these are counted for one, so that a pause of this
#: process (Ctrl-Z, a slow store) is not held against the workers.
_SURVEY = 2.0
#: Seconds without a worker before the user is told. Local ones start sooner.
_LONELY = 10.0
#: Workers beyond the pool's size that may prove unreachable before any result has come.
_SPARE_TRIES = 2


def in_background(
    client: distributed.Client, call: Callable[..., Awaitable[T]], *arguments: Any, **keywords: Any
) -> concurrent.futures.Future[T]:
    """Make a call on the client's event loop, so that no silent peer can hold up the caller."""

    async def calling() -> T:
        return await call(*arguments, **keywords)

    loop: Any = client.loop
    return asyncio.run_coroutine_threadsafe(calling(), loop.asyncio_loop)


def scheduler_of(client: distributed.Client) -> Any:
    """Its methods are coroutines that call the scheduler's handlers of the same names."""
    if client.scheduler is None:
        raise distributed.client.ClosedClientError("the client is closed")
    return client.scheduler


class _Survey(NamedTuple):
    #: By address, as in `Client.scheduler_info`.
    workers: dict[str, dict[str, Any]]
    #: For each finished task that was asked about, the workers that hold its result.
    holders: dict[str, list[str]]
    #: The tasks of each worker that is shunned.
    processing: dict[str, list[str]]


class Watch:
    def __init__(self, pool: Pool, say: Callable[[str], None]) -> None:
        self._pool, self._say = pool, say
        self._asking: concurrent.futures.Future[_Survey] | None = None
        self._surveyed = time.monotonic()
        self._workers: dict[str, dict[str, Any]] = {}
        #: Seconds so far: by address, and by key and address.
        self._silent: dict[str, float] = {}
        self._unfetched: dict[tuple[str, str], float] = {}
        self._frozen: set[str] = set()
        self._unreachable: set[str] = set()
        self._lonely, self._fetched_any = 0.0, False

    @property
    def _shunned(self) -> set[str]:
        return self._frozen | self._unreachable

    @property
    def usable(self) -> list[str]:
        return [address for address in self._workers if address not in self._shunned]

    @property
    def restriction(self) -> list[str] | None:
        """The workers that may get a task, or None for any."""
        return self.usable if self._workers.keys() & self._shunned else None

    def fetched(self) -> None:
        self._fetched_any = True

    def look(self, finished: list[str]) -> set[str]:
        """Takes the keys of results not yet fetched, and returns the keys of tasks to recall."""
        client, elapsed = self._pool.client, time.monotonic() - self._surveyed
        if self._asking is None and elapsed > _SURVEY:
            self._asking = in_background(client, self._survey, finished, self._shunned)
        if self._asking is None or not self._asking.done():
            return set()
        asked, self._asking, self._surveyed = self._asking, None, time.monotonic()
        if isinstance(asked.exception(), OSError):  # a scheduler that is lost cancels the tasks
            return set()
        return self._judge(asked.result(), seconds=min(elapsed, 2 * _SURVEY))

    async def _survey(self, finished: list[str], shunned: set[str]) -> _Survey:
        scheduler = scheduler_of(self._pool.client)
        processing = await scheduler.processing() if shunned else {}
        return _Survey(
            workers=(await scheduler.identity())["workers"],
            holders=await scheduler.who_has(keys=finished),
            processing={address: processing.get(address, []) for address in shunned},
        )

    def _judge(self, survey: _Survey, seconds: float) -> set[str]:
        # Only changes in `last_seen` count, since the scheduler's clock is not ours.
        before, self._workers = self._workers, survey.workers
        self._silent = {
            address: self._silent.get(address, 0) + seconds
            for address, worker in self._workers.items()
            if address in before and worker["last_seen"] == before[address]["last_seen"]
        }
        self._unfetched = {
            (key, address): self._unfetched.get((key, address), -seconds) + seconds
            for key, addresses in survey.holders.items()
            for address in addresses
        }
        self._frozen &= self._silent.keys()  # one that has thawed is welcome again
        for address, silence in self._silent.items():
            if silence > PATIENCE:
                self._shun(address, self._frozen, f"has been silent for {PATIENCE:.0f} s")
        for (_, address), wait in self._unfetched.items():
            # One that is falling silent will be named for that.
            if wait > PATIENCE and self._silent.get(address, 0) < PATIENCE / 2:
                self._shun(address, self._unreachable, "cannot be reached for its results")
        self._check_the_rest(seconds)
        held = {key for key, address in self._unfetched if address in self._shunned}
        return held.union(*(survey.processing.get(address, []) for address in self._shunned))

    def _shun(self, address: str, among: set[str], trouble: str) -> None:
        if address in self._shunned or address not in self._workers or self._pool.in_process:
            return
        among.add(address)
        name = self._workers[address]["name"]
        self._say(f"Worker {describe(name, address)} {trouble}; its cells go to other workers")
        if self._pool.discard:
            self._pool.discard(str(name))  # while the scheduler still knows the name
            client = self._pool.client
            remove = scheduler_of(client).remove_worker
            in_background(client, remove, address=address, expected=True, stimulus_id="ampsweep")

    def _check_the_rest(self, seconds: float) -> None:
        hopeless = len(self._unreachable) >= self._pool.size + _SPARE_TRIES
        if hopeless and self._pool.discard and not self._fetched_any:
            raise RunError(
                "no worker can be reached for its results; allow connections from this machine "
                "to the workers' ports, or set cluster.interface"
            )
        before, self._lonely = self._lonely, 0 if self.usable else self._lonely + seconds
        if before <= _LONELY < self._lonely:
            self._say("Waiting for workers: the run has none that it can use")
        if not self._pool.trusted:  # someone else's cluster may grow
            self._pool.size = max(sum(self._workers[it]["nthreads"] for it in self.usable), 1)
