"""One batch, from its submission until its result is in the client's hands."""

import concurrent.futures
import threading
import time
from typing import Any

import distributed

from ampsolvers.component import Array
from ampsweep.execution import tasks
from ampsweep.execution.watching import in_background, scheduler_of

#: Seconds between fetches of one result. An earlier one may be waiting on a worker that has died.
_FETCH_AGAIN = 5.0


class Flight:
    def __init__(
        self,
        client: distributed.Client,
        order: tasks.Order,
        cells: Array,
        *,
        key: str,
        workers: list[str] | None,
        news: threading.Event,
    ) -> None:
        """Only `workers` may run it, if given. `news` is set when `outcome` is worth a call."""
        self.cells, self.key, self.workers = cells, key, workers
        self._client, self._news = client, news
        self._future = client.submit(tasks.solve, order, cells, key=key, workers=workers)
        self._future.add_done_callback(lambda _: news.set())
        self._fetches: list[concurrent.futures.Future[Any]] = []
        self._next_fetch = 0.0

    @property
    def finished(self) -> bool:
        """Does a worker hold the result?"""
        return bool(self._future.status == "finished")

    def outcome(self) -> tasks.Outcome | None:
        """It never waits for a worker. Raises what the task raised."""
        for fetch in [fetch for fetch in self._fetches if fetch.done()]:
            self._fetches.remove(fetch)
            if not isinstance(fetch.exception(), OSError) and "data" in fetch.result():
                outcome: tasks.Outcome = fetch.result()["data"][self.key]
                return outcome
        if self._future.status in ("error", "cancelled"):
            self._future.result()
        if self.finished and time.monotonic() > self._next_fetch:
            # `Client.gather` would join fetches, and one unreachable worker would block them all.
            fetch = in_background(self._client, scheduler_of(self._client).gather, keys=[self.key])
            fetch.add_done_callback(lambda _: self._news.set())
            self._fetches.append(fetch)
            self._next_fetch = time.monotonic() + _FETCH_AGAIN
        return None

    def end(self) -> None:
        """A worker that is still solving it stops."""
        for fetch in self._fetches:
            fetch.cancel()
        self._future.release()
