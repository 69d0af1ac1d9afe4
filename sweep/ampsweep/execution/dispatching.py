"""Keep a bounded window of batches in flight, and hand each result over as it arrives."""

import contextlib
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from typing import Any

import distributed
import numpy as np
from distributed.comm.core import CommClosedError

from ampsolvers import InputError, Status
from ampsolvers.component import Array
from ampsweep.errors import RunError
from ampsweep.execution import handshake
from ampsweep.execution.batching import Plan
from ampsweep.execution.clusters import Pool
from ampsweep.execution.evaluating import Work, evaluate
from ampsweep.store.results import blank

_MOST_DEATHS_IN_A_ROW = 5
# Sent as text, so that a worker without ampsweep can still answer.
_ASK_IDENTITY = "__import__('importlib').import_module('ampsweep.execution.handshake').identity()"


class _Delivery(distributed.WorkerPlugin):
    """Dask hands a plug-in to each worker once, including those that join later."""

    def __init__(self, work: Work) -> None:
        self.work, self.identity = work, handshake.identity()


def _task(name: str, cells: Array) -> tuple[dict[str, Array], float]:
    delivery = distributed.get_worker().plugins[name]
    assert isinstance(delivery, _Delivery)
    if delivery.identity != handshake.identity():
        raise RunError(handshake.complaint(handshake.identity(), delivery.identity))
    values, seconds = evaluate(delivery.work, cells)
    return values | {"message": values["message"].astype(object)}, seconds


def check_workers(pool: Pool, plan: Plan) -> None:
    """Refuse workers that run other code or have too little memory."""
    answers = pool.client.run(eval, _ASK_IDENTITY, {}, on_error="return")
    for address, answer in answers.items():
        if isinstance(answer, Exception):
            raise InputError(
                f"worker {address} cannot import ampsweep ({answer}); install it there"
            )
        if answer != handshake.identity():
            raise InputError(handshake.complaint(answer, handshake.identity()))
    for worker in pool.client.scheduler_info(n_workers=-1)["workers"].values():
        plan.check_memory((worker["memory_limit"] or np.inf) / worker["nthreads"])


class Dispatcher:
    def __init__(
        self,
        pool: Pool,
        plan: Plan,
        deliver: Callable[[Array, dict[str, Array]], None],
        tick: Callable[[], None],
    ) -> None:
        """`tick` is called a few times a second, and may raise to end the run."""
        self._pool, self._plan, self._deliver, self._tick = pool, plan, deliver, tick
        self._name, self._sent, self._counted = f"ampsweep-{uuid.uuid4().hex}", 0, time.monotonic()

    @contextlib.contextmanager
    def serving(self, work: Work) -> Iterator[None]:
        client = self._pool.client
        client.register_plugin(_Delivery(work), name=self._name)
        try:
            yield
        finally:
            if not self._pool.trusted:  # someone else's cluster lives on
                with contextlib.suppress(Exception):
                    client.unregister_worker_plugin(self._name)

    def compute(self, todo: Array) -> None:
        """Run the cells of a mask."""
        try:
            suspects = self._flow(self._plan.batches(todo, self._pool.size), alone=False)
            self._isolate(suspects)
        except (CancelledError, CommClosedError, distributed.client.ClosedClientError) as error:
            raise RunError(f"lost the Dask scheduler ({error}); run again to resume") from error

    def _isolate(self, suspects: list[Array]) -> None:
        """A dying worker takes innocent batches with it, so blame only a cell that ran alone."""
        deaths = 0
        while suspects:
            cells = suspects.pop()
            if not self._flow(iter([cells]), alone=True):
                deaths = 0
            elif cells.size > 1:
                suspects += np.array_split(cells, min(cells.size, 8))
            else:
                values = blank(cells.shape, self._plan.study)
                values["status"][:] = Status.ERROR.code
                values["message"][:] = "its worker died each time; it may need more memory"
                self._deliver(cells, values)
                if (deaths := deaths + 1) == _MOST_DEATHS_IN_A_ROW:
                    raise RunError("workers die on every cell; give them more memory or time")

    def _flow(self, batches: Iterator[Array], *, alone: bool) -> list[Array]:
        """Returns the batches whose workers died."""
        flying: dict[Any, Array] = {}
        suspects: list[Array] = []
        try:
            while True:
                while len(flying) < (1 if alone else 2 * self._workers()):
                    if (cells := next(batches, None)) is None:
                        break
                    self._sent += 1
                    key = f"{self._name}-{self._sent}"
                    flying[self._pool.client.submit(_task, self._name, cells, key=key)] = cells
                if not flying:
                    return suspects
                with contextlib.suppress(TimeoutError), self._pool.client.as_current():
                    distributed.wait(list(flying), timeout=0.2, return_when="FIRST_COMPLETED")
                for future in [future for future in flying if future.done()]:
                    try:
                        values, seconds = future.result(timeout=10)
                    except TimeoutError:  # its worker died with the result; Dask runs it again
                        continue
                    except distributed.KilledWorker:
                        suspects.append(flying[future])
                    else:
                        self._plan.learn(flying[future], seconds)
                        self._deliver(flying[future], values)
                    del flying[future]
                    future.release()
                self._pool.supervise()
                self._tick()
        finally:
            for future in flying:
                future.release()

    def _workers(self) -> int:
        """Someone else's cluster may grow."""
        if not self._pool.trusted and time.monotonic() - self._counted > 5:
            threads = sum(self._pool.client.nthreads().values())
            self._pool.size, self._counted = max(threads, 1), time.monotonic()
        return self._pool.size
