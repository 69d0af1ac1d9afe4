"""IBM Spectrum LSF 10, after its bsub, bjobs and bkill."""

import math
import re
from collections.abc import Collection
from pathlib import Path

from ampsweep.execution.batch_systems.base import JOB_NAME, BatchSystem, Ending, JobId, numbers

_ENDED = ("DONE", "EXIT", "ZOMBI")


class LSF(BatchSystem):
    prefix = "#BSUB"
    id_patterns = (r"Job <(?P<number>\d+)> is submitted",)

    def options(self, name: str) -> dict[str, str | None]:
        settings = self.settings
        hours, minutes = divmod(math.ceil(settings.walltime_seconds / 60), 60)
        # Without a unit, a size is in whichever one the site has chosen.
        memory = f"{self.mebibytes}MB"
        return {
            r"-J(?!d)": f"-J {JOB_NAME}",
            "-Jd": f"-Jd {name}",  # a script on standard input has no name to find its job by
            "-q": settings.queue and f"-q {settings.queue}",
            "-P": settings.account and f"-P {settings.account}",
            r"-n\s": f"-n {settings.cores}",
            r"span\[": '-R "span[hosts=1]"',
            r"rusage\[[^]]*mem=": f'-R "rusage[mem={memory}]"',
            "-M": f"-M {memory}",
            r"-W\s": f"-W {hours}:{minutes:02}",
            r"-oo?\s": "-o /dev/null",  # or else the output is mailed
        }

    def submit(self, script: Path) -> JobId:
        # bsub reads directives only from its standard input. It passes the environment on unasked.
        return self.read_id(self.commands.run(["bsub"], stdin=script))

    def ended(self, ids: Collection[JobId]) -> dict[JobId, Ending]:
        states = self._bjobs("stat", *numbers(ids))
        return {
            job: Ending(state=states.get(job))
            for job in ids
            if job not in states or states[job] in _ENDED
        }

    def listing(self) -> dict[JobId, str]:
        return self._bjobs("job_description")

    def cancel(self, ids: Collection[JobId]) -> None:
        gone = "already finished|No matching job|being terminated"
        self.commands.run(["bkill", *numbers(ids)], harmless=gone)

    def _bjobs(self, field: str, *selection: str) -> dict[JobId, str]:
        command = ["bjobs", "-noheader", "-o", f"jobid {field}", *selection]
        printed = self.commands.run(command, harmless="is not found|No unfinished job found")
        rows = re.findall(r"^(\d+) +(\S+)", printed, re.MULTILINE)
        return {JobId(number): value for number, value in rows}
