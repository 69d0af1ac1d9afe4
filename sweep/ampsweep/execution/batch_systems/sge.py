"""Grid Engine, after qsub(1), qstat(1), qdel(1) and sge_complex(5)."""

import math
import re
from collections.abc import Collection
from pathlib import Path

from ampsweep.execution.batch_systems.base import (
    BARE_NUMBER,
    JOB_NAME,
    BatchSystem,
    Ending,
    JobId,
    numbers,
    user,
)

_GONE = "do(es)? not exist"
#: A row of qstat: the id, the priority, the name, the user and the state.
_ROW = re.compile(r"^ *(\d+) +[\d.]+ +\S+ +\S+ +(\w+) ", re.MULTILINE)


class GridEngine(BatchSystem):
    prefix = "#$"
    id_patterns = (r"Your job (?P<number>\d+) \(", BARE_NUMBER)

    def options(self, name: str) -> dict[str, str | None]:
        settings = self.settings
        per_slot = math.ceil(self.mebibytes / settings.cores)
        return {
            "-N": f"-N {JOB_NAME}",
            "-q": settings.queue and f"-q {settings.queue}",
            "-P": settings.account and f"-P {settings.account}",
            # Each site names its parallel environments. This is the usual one for a single node.
            "-pe": f"-pe smp {settings.cores}" if settings.cores > 1 else None,
            # Not h_vmem: it caps address space, of which BLAS and LLVM reserve more than they use.
            "mem_free=|mf=": f"-l mem_free={per_slot}M",
            "h_rt=": f"-l h_rt={self.walltime}",
            "-S": "-S /bin/bash",
            "-V": "-V",
            "-cwd|-wd": "-cwd",
            r"-j\s|-e\s": "-j y",
            r"-o\s": "-o /dev/null",
        }

    def submit(self, script: Path) -> JobId:
        return self.read_id(self.commands.run(["qsub", str(script)]))

    def ended(self, ids: Collection[JobId]) -> dict[JobId, Ending]:
        states = self._states()
        # A job in the error state stays in the queue until someone clears it.
        return {
            job: Ending(state=states.get(job))
            for job in ids
            if job not in states or "E" in states[job]
        }

    def listing(self) -> dict[JobId, str]:
        if not (states := self._states()):
            return {}
        printed = self.commands.run(["qstat", "-j", ",".join(numbers(states))], harmless=_GONE)
        records = re.split(r"^job_number:", printed, flags=re.MULTILINE)[1:]
        return {JobId(record.split()[0]): record for record in records}

    def cancel(self, ids: Collection[JobId]) -> None:
        self.commands.run(["qdel", *numbers(ids)], harmless=f"{_GONE}|already in deletion")

    def _states(self) -> dict[JobId, str]:
        """qstat selects by id only with -j, which does not show the state."""
        printed = self.commands.run(["qstat", "-u", user(), "-s", "prs"])
        return {JobId(number): state for number, state in _ROW.findall(printed)}
