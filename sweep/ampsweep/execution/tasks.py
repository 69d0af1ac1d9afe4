"""The Dask task: have a batch solved for a few seconds, and find the cell behind any crash.

This module imports no solver, so that a worker stays small and quick to answer.
"""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import distributed
import numpy as np
from distributed.utils import sync
from numpy.typing import NDArray

from ampsweep.errors import RunError
from ampsweep.execution import solver_process
from ampsweep.execution.solver_process import Cause, Died, Parcel
from ampsweep.execution.steps import Abandoned, Began, Request, Solved

#: Takes a request, and a test of whether it is still wanted.
Steps = Callable[[Request, Callable[[], bool]], Iterator[Began | Solved]]
#: By run: what stands in for a solver process where the worker is a thread of the client.
IN_THREAD: dict[str, Steps] = {}
#: Processes that may die in a row before they reach a cell. One may just have timed out as idle.
_MOST_FALSE_STARTS = 3


class Order(NamedTuple):
    """What each task says of its run. The work itself lies in pieces on the scheduler."""

    run: str
    identity: str
    pieces: int


@dataclass
class Outcome:
    """What became of a batch. The cells that it does not name are still to do."""

    solved: list[Solved] = field(default_factory=list)
    #: Cells that ended their process, and how.
    crashed: list[tuple[NDArray[Any], str]] = field(default_factory=list)
    #: For the user.
    remarks: list[str] = field(default_factory=list)


def solve(order: Order, cells: NDArray[Any]) -> Outcome:
    """The function that Dask runs."""
    worker = distributed.get_worker()
    task = worker.state.tasks[worker.get_current_task()]

    def wanted() -> bool:
        closing = worker.status in (distributed.Status.closing, distributed.Status.closed)
        return not closing and task.state not in ("cancelled", "released", "forgotten")

    def piece(number: int) -> bytes:
        keys = [order.run, str(number)]
        found = sync(worker.loop, worker.scheduler.get_metadata, keys=keys, default=None)
        if found is None:  # the run has ended
            raise Abandoned
        return bytes(found)

    parcel = Parcel(run=order.run, identity=order.identity, pieces=order.pieces, piece=piece)
    steps = IN_THREAD.get(order.run) or functools.partial(solver_process.steps, parcel)
    try:
        outcome = attempt(steps, cells, wanted)
    except Abandoned:
        return Outcome()
    label = describe(worker.name, worker.address)
    outcome.remarks = [f"Worker {label}: {remark}" for remark in outcome.remarks]
    return outcome


def describe(name: object, address: str) -> str:
    return address if name == address else f"{name} at {address}"


def attempt(
    steps: Steps, cells: NDArray[Any], wanted: Callable[[], bool] = lambda: True
) -> Outcome:
    """Settle at least one of the cells. After a death, its suspects are tried one at a time."""
    outcome, request, false_starts = Outcome(), Request(cells), 0
    # Cells whose process was killed from outside, which is no proof the first time.
    warned: set[int] = set()
    while True:
        current = None
        try:
            if not wanted():
                raise Abandoned
            for step in steps(request, wanted):
                if isinstance(step, Began):
                    current = step
                else:
                    current = None
                    outcome.solved.append(step)
            break
        except Died as death:
            if death.cause is Cause.FROZEN:
                outcome.remarks.append("its solver process was frozen, and has been replaced")
            if current is not None and current.alone and death.cause is not Cause.OVERDUE:
                if death.cause is Cause.CRASHED or current.cells[0] in warned:
                    outcome.crashed.append((current.cells, f"its process {death}"))
                    break
                warned.add(current.cells[0])
            if outcome.solved and (current is None or death.cause is Cause.OVERDUE):
                break
            if current is not None:
                request = Request(current.cells, alone=True, holding=bool(outcome.solved))
            elif (false_starts := false_starts + 1) == _MOST_FALSE_STARTS:
                raise RunError(f"a worker's solver process {death} before any cell") from None
    outcome.solved = _joined(outcome.solved)
    return outcome


def _joined(parts: list[Solved]) -> list[Solved]:
    """As one, since the client pays for each."""
    if not parts:
        return []
    values = {
        name: np.concatenate([part.values[name] for part in parts]) for name in parts[0].values
    }
    values["message"] = values["message"].astype(object)
    cells = np.concatenate([part.cells for part in parts])
    return [Solved(cells=cells, values=values, seconds=sum(part.seconds for part in parts))]
