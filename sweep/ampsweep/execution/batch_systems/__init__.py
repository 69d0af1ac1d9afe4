"""The batch systems: each one's directives and commands, and how to read what they print."""

from ampsweep.execution.batch_systems.base import BatchSystem
from ampsweep.execution.batch_systems.lsf import LSF
from ampsweep.execution.batch_systems.pbs import PBS
from ampsweep.execution.batch_systems.sge import GridEngine
from ampsweep.execution.batch_systems.slurm import Slurm

SYSTEMS: dict[str, type[BatchSystem]] = {"slurm": Slurm, "pbs": PBS, "sge": GridEngine, "lsf": LSF}
