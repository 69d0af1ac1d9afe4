"""Slurm, after sbatch(1), squeue(1) and scancel(1)."""

import contextlib
import os
import re
from collections.abc import Collection
from pathlib import Path

from ampsweep.execution.batch_systems.base import (
    JOB_NAME,
    BatchSystem,
    Ending,
    JobId,
    numbers,
    user,
)
from ampsweep.execution.batch_systems.commands import CommandError
from ampsweep.spec.model import Cluster

_ENDED = re.compile(
    "BOOT_FAIL|CANCELLED|COMPLETED|DEADLINE|FAILED|NODE_FAIL|OUT_OF_MEMORY|PREEMPTED|TIMEOUT"
)
#: One death may be chance. After this many on a node, jobs keep away from it.
_DEATHS_OF_A_BAD_NODE = 2


class Slurm(BatchSystem):
    prefix = "#SBATCH"
    id_patterns = (
        r"Submitted batch job (?P<number>\d+)(?: on cluster (?P<cluster>\S+))?",
        r"^(?P<number>\d+)(?:;(?P<cluster>\S+))?$",  # --parsable
    )

    def __init__(self, settings: Cluster) -> None:
        super().__init__(settings)
        self._other_clusters: set[str] = set()

    def options(self, name: str) -> dict[str, str | None]:
        settings = self.settings
        bad = [node for node, count in self.deaths.items() if count >= _DEATHS_OF_A_BAD_NODE]
        return {
            "-J|--job-name": f"--job-name={JOB_NAME}",
            "-p|--partition": settings.queue and f"--partition={settings.queue}",
            "-A|--account": settings.account and f"--account={settings.account}",
            r"-n|--ntasks[\s=]": "--ntasks=1",
            "-c|--cpus-per-task": f"--cpus-per-task={settings.cores}",
            r"--mem[\s=]|--mem-per-": f"--mem={self.mebibytes}M",
            r"-t|--time[\s=]": f"--time={self.walltime}",
            "-o|--output": "--output=/dev/null",
            "-x|--exclude|-w|--nodelist": f"--exclude={','.join(bad)}" if bad else None,
        }

    def submit(self, script: Path) -> JobId:
        job = self.read_id(self.commands.run(["sbatch", str(script)]))
        if job.cluster is None:
            return job
        # Naming a cluster needs the accounting database, so do without it where the job is in view.
        with contextlib.suppress(CommandError):
            if script.stem in self._squeue(None, "%o", f"--jobs={job.number}").get(job.number, ""):
                return JobId(job.number)
        self._other_clusters.add(job.cluster)
        return job

    def ended(self, ids: Collection[JobId]) -> dict[JobId, Ending]:
        endings = {}
        for cluster, group in _by_cluster(ids).items():
            rows = self._squeue(cluster, "%T %N", f"--jobs={','.join(numbers(group))}")
            for job in group:
                state, _, node = rows.get(job.number, "").partition(" ")
                if not state or _ENDED.fullmatch(state):
                    endings[job] = Ending(state=state or None, node=node.strip() or None)
        return endings

    def listing(self) -> dict[JobId, str]:
        return {
            JobId(number, cluster): row
            for cluster in (None, *self._other_clusters)
            for number, row in self._squeue(cluster, "%T %o", f"--user={user()}").items()
            if not _ENDED.match(row)
        }

    def cancel(self, ids: Collection[JobId]) -> None:
        for cluster, group in _by_cluster(ids).items():
            self._run("scancel", cluster, *numbers(group))

    def _squeue(self, cluster: str | None, fields: str, selection: str) -> dict[str, str]:
        """The fields of each selected job, by its number."""
        options = ["--noheader", "--all", "--states=all", f"--format=%i {fields}", selection]
        printed = self._run("squeue", cluster, *options)
        return dict(re.findall(r"^ *(\d+) (.*)$", printed, re.MULTILINE))

    def _run(self, program: str, cluster: str | None, *arguments: str) -> str:
        # A user's defaults, such as SQUEUE_PARTITION, would hide jobs.
        defaults = f"{program.upper()}_"
        environment = {key: os.environ[key] for key in os.environ if not key.startswith(defaults)}
        where = [f"--clusters={cluster}"] if cluster else []
        return self.commands.run(
            [program, *where, *arguments],
            environment=environment,
            harmless="Invalid job id specified|already completing or completed",
        )


def _by_cluster(ids: Collection[JobId]) -> dict[str | None, list[JobId]]:
    groups: dict[str | None, list[JobId]] = {}
    for job in ids:
        groups.setdefault(job.cluster, []).append(job)
    return groups
