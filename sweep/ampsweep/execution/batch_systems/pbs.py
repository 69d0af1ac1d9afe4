"""PBS Professional and OpenPBS, after their qsub, qstat, qselect and qdel."""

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

_GONE = "Unknown Job Id|Job has finished"
#: Finished, or as Torque says, completed.
_ENDED = re.compile(r"job_state = [FC]\b")


class PBS(BatchSystem):
    prefix = "#PBS"
    # An id is sequence_number.server, and only the whole of it finds a job on another server.
    id_patterns = (r"^(?P<number>\d+\.[\w.-]+)$", BARE_NUMBER)
    preamble = ('cd "$PBS_O_WORKDIR"',)  # the other systems start a job where it was submitted

    def options(self, name: str) -> dict[str, str | None]:
        settings = self.settings
        chunk = f"ncpus={settings.cores}:mem={self.mebibytes}mb"
        return {
            "-N": f"-N {JOB_NAME}",
            "-q": settings.queue and f"-q {settings.queue}",
            "-A": settings.account and f"-A {settings.account}",
            # PBS refuses a chunk beside the older ways to ask for cores and memory.
            r"(-l)?(select|nodes|ncpus|mem)=": f"-l select=1:{chunk}",
            "(-l)?walltime=": f"-l walltime={self.walltime}",
            "-S": "-S /bin/bash",
            "-V": "-V",
            "-j|-e": "-j oe",
            "-o": "-o /dev/null",
            "-m": "-m n",  # by default, each cancelled job sends a mail
        }

    def submit(self, script: Path) -> JobId:
        return self.read_id(self.commands.run(["qsub", str(script)]))

    def ended(self, ids: Collection[JobId]) -> dict[JobId, Ending]:
        printed = self.commands.run(["qstat", "-f", *numbers(ids)], harmless=_GONE)
        present = {
            job.sequence for job, text in _records(printed).items() if not _ENDED.search(text)
        }
        return {job: Ending() for job in ids if job.sequence not in present}

    def listing(self) -> dict[JobId, str]:
        selected = self.commands.run(["qselect", "-u", user()])
        if not (ids := re.findall(r"^\d\S*$", selected, re.MULTILINE)):
            return {}
        return _records(self.commands.run(["qstat", "-f", *ids], harmless=_GONE))

    def cancel(self, ids: Collection[JobId]) -> None:
        self.commands.run(["qdel", *numbers(ids)], harmless=f"{_GONE}|invalid for state of job")


def _records(printed: str) -> dict[JobId, str]:
    """Split what `qstat -f` prints. It folds long values, the script's path among them."""
    records = printed.replace("\n\t", "").split("Job Id: ")[1:]
    return {JobId(record.split()[0]): record for record in records}
