"""Do a worker and the client run the same code? A job runs this module before its workers start."""

import sys

import ampsweep
from ampsolvers import Solver, catalog
from ampsweep.spec.study import numerics

#: The exit status for another version. Python itself uses 1 and 2, for faults that may pass.
MISMATCH = 3


def identity() -> str:
    python = "{}.{}".format(*sys.version_info)
    solvers = catalog.built_in(Solver)  # type: ignore[type-abstract]
    revisions = sum(solver.revision for solver in solvers.values())
    return f"ampsweep {ampsweep.__version__} (numerics {numerics()}-{revisions}) on Python {python}"


def complaint(theirs: str, ours: str) -> str:
    return f"a worker has {theirs}, but this run has {ours}; install the same on all nodes"


if __name__ == "__main__" and identity() != sys.argv[1]:
    print(complaint(identity(), sys.argv[1]), file=sys.stderr)
    sys.exit(MISMATCH)
