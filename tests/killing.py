"""Commands on a store, for a process of their own that kills itself part of the way."""

import itertools
import os
import signal
import sys

import ampsweep
from helpers import run, spec

STORE = "study.zarr"


def study(solvers, alphas, trials):
    return spec(trials, solvers, {"traces": 5}, alpha=list(alphas))


def act(command, arguments, fatal_write=None):
    """With `fatal_write`, the process is killed as it is about to change a file that many times."""
    writes = itertools.count(1)

    def watch(event, details):
        opens = event == "open" and details[2] & (os.O_WRONLY | os.O_RDWR)
        changes = opens or event in ("os.rename", "os.remove", "os.rmdir", "shutil.rmtree")
        if changes and next(writes) == fatal_write:
            os.kill(os.getpid(), signal.SIGKILL)

    if fatal_write:
        sys.addaudithook(watch)
    if command == "drop":
        ampsweep.drop(STORE, *arguments)
    elif command == "merge":
        ampsweep.merge(arguments, STORE)
    else:
        grid, redo = arguments
        run(study(*grid), redo=redo)
