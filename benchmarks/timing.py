"""Time two things in turn, and print their ratio."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from typing import NamedTuple


class Row(NamedTuple):
    case: str
    against: str
    ours: float
    theirs: float
    note: str = ""

    def __str__(self) -> str:
        times = " | ".join(
            f"{1e3 * seconds:,.0f}" if seconds > 0.1 else f"{1e3 * seconds:.3g}"
            for seconds in self[2:4]
        )
        ratio = self.theirs / self.ours
        return f"| {self.case} | {self.against} | {times} | {ratio:.2f} | {self.note} |"


HEADER = (
    "| Case | Against | Ours, ms | Theirs, ms | Speed ratio | Note |\n|---|---|--:|--:|--:|---|"
)


def once(function: Callable[[], object]) -> float:
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def race(*functions: Callable[[], object], budget: float = 1.0) -> tuple[float, ...]:
    """The best time of each. Taking turns spreads any noise of the machine over all of them."""
    best, rounds, end = [float("inf")] * len(functions), 0, time.monotonic() + budget
    while rounds < 3 or time.monotonic() < end:  # the first round may compile
        for at, function in enumerate(functions):
            repeats = (
                5 if best[at] < 0.05 else 2 if best[at] < 2 else 1
            )  # a call is slowed by the one before it
            best[at] = min(best[at], *(once(function) for _ in range(repeats)))
        rounds += 1
    return tuple(best)


def python(*arguments: object, cores: int = 1) -> str:
    """Run Python in a new process, held to some cores where the system allows it."""

    def pin() -> None:
        if hasattr(os, "sched_setaffinity"):
            os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])

    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(
        command, check=True, capture_output=True, text=True, preexec_fn=pin
    ).stdout
