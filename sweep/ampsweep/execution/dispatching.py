"""Keep a bounded window of batches in flight, and hand each result over as it arrives."""

import concurrent.futures
import contextlib
import itertools
import pickle
import threading
import uuid
from collections.abc import Callable, Iterator

import distributed
import numpy as np
from distributed.comm.core import CommClosedError

from ampsolvers import InputError
from ampsolvers.component import Array
from ampsweep.errors import RunError
from ampsweep.execution import handshake, solver_process, solver_thread, tasks
from ampsweep.execution.batching import Backlog, Plan
from ampsweep.execution.clusters import Pool
from ampsweep.execution.evaluating import Work, failed
from ampsweep.execution.flights import Flight
from ampsweep.execution.watching import Watch, in_background

#: Batches in flight for each worker: one to solve, and one to start without waiting for the client.
_WINDOW = 2
#: Seconds between ticks while nothing happens.
_TICK = 0.2
#: Bytes. The scheduler holds a few copies of one piece for each worker that is fetching the work.
_PIECE = 2**18
#: A batch whose workers died is split into this many, to close in on any cell that is to blame.
_PARTS = 8
_MOST_DEATHS_IN_A_ROW = 5
#: Seconds that someone else's workers get to say what they run. Each task checks that again.
_ANSWER = 15.0
#: Seconds that someone else's scheduler gets to forget the run.
_FAREWELL = 1.0
# Sent as text, so that a worker without ampsweep can still answer.
_ASK_IDENTITY = "__import__('importlib').import_module('ampsweep.execution.handshake').identity()"
_LOST = concurrent.futures.CancelledError, CommClosedError, distributed.client.ClosedClientError


def check_workers(pool: Pool, plan: Plan) -> None:
    """Refuse workers that run other code or have too little memory."""
    client = pool.client
    workers = client.scheduler_info(n_workers=-1)["workers"]
    questions = [
        in_background(client, client.run, eval, _ASK_IDENTITY, {}, workers=[it], on_error="return")
        for it in workers
    ]
    answered, unanswered = concurrent.futures.wait(questions, timeout=_ANSWER)
    for question in unanswered:  # `Watch` will name these
        question.cancel()
    for address, answer in (item for it in answered for item in it.result().items()):
        if isinstance(answer, OSError):
            continue
        if isinstance(answer, Exception):
            raise InputError(
                f"worker {address} cannot import ampsweep ({answer}); install it there"
            )
        if answer != handshake.identity():
            raise InputError(handshake.complaint(answer, handshake.identity()))
    for worker in workers.values():
        plan.check_memory((worker["memory_limit"] or np.inf) / worker["nthreads"])


class Dispatcher:
    def __init__(
        self,
        pool: Pool,
        plan: Plan,
        *,
        deliver: Callable[[Array, dict[str, Array]], None],
        tick: Callable[[], None],
        say: Callable[[str], None],
    ) -> None:
        """`tick` is called a few times a second, and may raise to end the run."""
        self._pool, self._plan = pool, plan
        self._deliver, self._tick, self._say = deliver, tick, say
        self._order = tasks.Order(f"ampsweep-{uuid.uuid4().hex}", handshake.identity(), pieces=0)
        self._numbers, self._news = itertools.count(), threading.Event()
        self._watch = Watch(pool, say)

    @contextlib.contextmanager
    def serving(self, work: Work) -> Iterator[None]:
        """Make the work available to workers. At the end, nothing in this process still solves."""
        run = self._order.run
        with contextlib.ExitStack() as stack:
            if self._pool.in_process and solver_thread.suffices(work, self._plan):
                thread = stack.enter_context(contextlib.closing(solver_thread.SolverThread(work)))
                tasks.IN_THREAD[run] = thread.steps
                stack.callback(tasks.IN_THREAD.pop, run)
            else:
                stack.callback(solver_process.close, run)
                stack.callback(self._withdraw)
                self._publish(work)
            yield

    def _publish(self, work: Work) -> None:
        """Workers fetch it as they need it. A Dask plug-in would be copied for each of them."""
        client, pickled = self._pool.client, pickle.dumps(work, pickle.HIGHEST_PROTOCOL)
        starts = range(0, len(pickled), _PIECE)
        for number, start in enumerate(starts):
            client.set_metadata([self._order.run, str(number)], pickled[start : start + _PIECE])
            self._tick()
        self._order = self._order._replace(pieces=len(starts))

    def _withdraw(self) -> None:
        client = self._pool.client
        with contextlib.suppress(Exception):  # the scheduler may be why the run is ending
            in_background(client, client.set_metadata, self._order.run, {}).result(_FAREWELL)

    def compute(self, todo: Array) -> None:
        """Run the cells of a mask."""
        try:
            self._isolate(self._flow(Backlog(self._plan, todo)))
        except _LOST as error:
            raise RunError(f"lost the Dask scheduler ({error}); run again to resume") from error

    def _isolate(self, suspects: list[Array]) -> None:
        """A dying worker takes innocent batches with it, so blame only a cell that ran alone."""
        deaths = 0
        for cell in suspects:
            backlog = Backlog(self._plan)
            backlog.put_back(cell)
            if not self._flow(backlog):
                deaths = 0
                continue
            message = "its worker died each time; it may need more memory or time"
            self._deliver(cell, failed(self._plan.study, cell, message))
            if (deaths := deaths + 1) == _MOST_DEATHS_IN_A_ROW:
                raise RunError("workers die on every cell; give them more memory or time")

    def _flow(self, backlog: Backlog) -> list[Array]:
        """Returns the single cells whose workers died."""
        flying: list[Flight] = []
        suspects: list[Array] = []
        try:
            while True:
                self._launch(backlog, flying)
                if not flying and not backlog:
                    return suspects
                self._news.wait(_TICK)
                self._news.clear()
                recalled = self._watch.look([flight.key for flight in flying if flight.finished])
                for flight in list(flying):
                    try:
                        if (outcome := flight.outcome()) is not None:
                            self._land(flight.cells, outcome, backlog)
                        elif flight.key in recalled or self._is_stranded(flight):
                            backlog.put_back(flight.cells)
                        else:
                            continue
                    except distributed.KilledWorker:
                        if flight.cells.size == 1:
                            suspects.append(flight.cells)
                        else:
                            for part in np.array_split(flight.cells, _PARTS):
                                backlog.put_back(part)
                    flying.remove(flight)
                    flight.end()
                self._pool.supervise()
                self._tick()
        finally:
            for flight in flying:
                flight.end()

    def _launch(self, backlog: Backlog, flying: list[Flight]) -> None:
        pool, workers = self._pool, self._watch.restriction
        while backlog and len(flying) < _WINDOW * pool.size and workers != []:
            cells, key = backlog.take(pool.size), f"{self._order.run}-{next(self._numbers)}"
            flying.append(
                Flight(pool.client, self._order, cells, key=key, workers=workers, news=self._news)
            )

    def _is_stranded(self, flight: Flight) -> bool:
        """Have all the workers gone that may run it?"""
        return flight.workers is not None and set(flight.workers).isdisjoint(self._watch.usable)

    def _land(self, cells: Array, outcome: tasks.Outcome, backlog: Backlog) -> None:
        self._watch.fetched()
        for remark in outcome.remarks:
            self._say(remark)
        settled = [solved.cells for solved in outcome.solved] + [it for it, _ in outcome.crashed]
        left = cells[~np.isin(cells, np.concatenate([cells[:0], *settled]))]
        for solved in outcome.solved:
            self._plan.learn(solved.cells, solved.seconds, cut_short=left.size > 0)
            self._deliver(solved.cells, solved.values)
        for crashed, message in outcome.crashed:
            self._deliver(crashed, failed(self._plan.study, crashed, message))
        backlog.put_back(left)
