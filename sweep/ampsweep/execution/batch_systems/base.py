"""What every batch system must be able to do."""

import abc
import math
import re
from collections import Counter
from collections.abc import Collection
from pathlib import Path
from typing import ClassVar, NamedTuple

import psutil
from dask.utils import parse_bytes

from ampsweep.execution.batch_systems.commands import CommandError, Commands
from ampsweep.spec.model import Cluster

JOB_NAME = "ampsweep"
#: What a submit command prints when a directive asks it to be terse.
BARE_NUMBER = r"^(?P<number>\d+)$"


class JobId(NamedTuple):
    number: str
    #: The cluster that holds the job, if it is not the one that commands go to by default.
    cluster: str | None = None

    @property
    def sequence(self) -> str:
        """Without the server's name, which PBS prints now shorter, now longer."""
        return self.number.partition(".")[0]


class Ending(NamedTuple):
    """How a job left the queue, as far as the system still knows."""

    state: str | None = None
    node: str | None = None


class BatchSystem(abc.ABC):
    """Every method that runs a command raises `CommandError` if that fails."""

    #: What begins a directive.
    prefix: ClassVar[str]
    #: Where the submit command prints the job's id. The first pattern that matches decides.
    id_patterns: ClassVar[tuple[str, ...]]
    #: Shell lines that every job runs first.
    preamble: ClassVar[tuple[str, ...]] = ()

    def __init__(self, settings: Cluster) -> None:
        self.settings = settings
        self.commands = Commands()
        #: How many jobs have died on each node, for a system that can keep away from one.
        self.deaths: Counter[str] = Counter()

    def header(self, name: str) -> list[str]:
        """The directives of a job's script. The user's replace ours, as systems differ on twins."""
        theirs = self.settings.directives
        ours = [
            option
            for rival, option in self.options(name).items()
            if option and not any(re.search(rf"(^|[\s,\"'])({rival})", each) for each in theirs)
        ]
        return [f"{self.prefix} {option}" for option in ours + theirs]

    @abc.abstractmethod
    def options(self, name: str) -> dict[str, str | None]:
        """A job's options, each under a pattern for the user's directives that replace it."""

    @abc.abstractmethod
    def submit(self, script: Path) -> JobId:
        """Submit a script whose stem is the job's name. A job may exist even if this fails."""

    @abc.abstractmethod
    def ended(self, ids: Collection[JobId]) -> dict[JobId, Ending]:
        """Those of the jobs that will not run any more."""

    @abc.abstractmethod
    def listing(self) -> dict[JobId, str]:
        """The user's jobs, each with a text that holds its script's stem if it is one of ours."""

    @abc.abstractmethod
    def cancel(self, ids: Collection[JobId]) -> None:
        """Cancel jobs, some of which may have ended."""

    def read_id(self, printed: str) -> JobId:
        for pattern in self.id_patterns:
            if matches := list(re.finditer(pattern, printed, re.MULTILINE)):
                return JobId(**matches[-1].groupdict())  # a site's banner comes first
        raise CommandError(f"the submit command printed no job id: {printed.strip()!r}")

    @property
    def mebibytes(self) -> int:
        """A job's memory in the unit that all these systems call MB."""
        return math.ceil(parse_bytes(self.settings.memory) / 2**20)

    @property
    def walltime(self) -> str:
        """As hours:minutes:seconds."""
        minutes, seconds = divmod(self.settings.walltime_seconds, 60)
        return f"{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"


def numbers(ids: Collection[JobId]) -> list[str]:
    return sorted(each.number for each in ids)


def user() -> str:
    """The owner of our jobs, whatever `$USER` says."""
    return psutil.Process().username()
