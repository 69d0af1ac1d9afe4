"""Tell the user how far a run is: a bar on a terminal, and plain lines anywhere else."""

import datetime
import sys
import time
from typing import IO, Self, cast

from rich.console import Console
from rich.progress import BarColumn, TaskProgressColumn, TextColumn
from rich.progress import Progress as Bar

from ampsweep.execution.streams import Forgiving


class Progress:
    def __init__(self, *, show: bool) -> None:
        stream = Forgiving(sys.stderr)
        self._show, self._console = show, Console(file=cast(IO[str], stream), highlight=False)
        columns = BarColumn(), TaskProgressColumn(), TextColumn("{task.description}")
        self._live = show and (stream.isatty() or self._console.is_jupyter)
        self._bar = Bar(*columns, console=self._console, disable=not self._live)
        self._task = self._bar.add_task("waiting for workers", total=1)
        self._cells = self._all_cells = 0
        self._cost = self._all_cost = 0.0
        self._printed = self._started = time.monotonic()
        #: The time and cost at the first result, so that waiting in a queue does not count.
        self._first: tuple[float, float] | None = None

    def __enter__(self) -> Self:
        if self._live:
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._live:
            self._bar.stop()
        elif self._cells:
            self.say(self._describe())

    def say(self, text: str) -> None:
        if self._show:
            self._console.print(text, markup=False, emoji=False, soft_wrap=True)

    def expect(self, cells: int, cost: float) -> None:
        self._all_cells, self._all_cost = self._all_cells + cells, self._all_cost + cost

    def advance(self, cells: int, cost: float) -> None:
        self._cells, self._cost = self._cells + cells, self._cost + cost
        self._first = self._first or (time.monotonic(), self._cost)
        share = self._cost / self._all_cost
        self._bar.update(self._task, completed=share, description=self._describe())

    def tick(self) -> None:
        now = time.monotonic()
        # Lines thin out, so that a week's log stays short.
        due = now - self._printed > min(5 + (now - self._started) / 10, 600)
        if due and self._all_cells and not self._live:
            self._printed = now
            self.say(self._describe())

    def _describe(self) -> str:
        now, text = time.monotonic(), f"{self._cells:,} of {self._all_cells:,} cells"
        text += f" in {_clock(now - self._started)}"
        if self._first and self._first[1] < self._cost and self._cells < self._all_cells:
            pace = (now - self._first[0]) / (self._cost - self._first[1])
            text += f", {_clock(pace * (self._all_cost - self._cost))} left"
        return text


def _clock(seconds: float) -> str:
    return str(datetime.timedelta(seconds=round(seconds)))
