"""The program of a solver process: take a run's work, then answer requests until the pipe closes.

Its argument is the descriptor of its connection to the worker. See `solver_process`.
"""

import contextlib
import fcntl
import gc
import os
import pickle
import signal
import sys
import traceback
from multiprocessing.connection import Connection

from ampsweep.errors import RunError


def _end_with_the_worker() -> None:
    """Standard input closes when the worker ends, even by kill -9, and SIGIO then ends this group.

    A thread that watched the pipe could not run while a user's code held the GIL.
    """
    lifeline = os.dup(0)
    signal.signal(signal.SIGIO, signal.SIG_DFL)
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpgrp())
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # a user's `input()` fails and does not hang


def _serve(worker: Connection) -> None:
    # Only now, since the imports take long and the worker may end meanwhile.
    from ampsolvers import InputError
    from ampsweep.execution import evaluating, handshake, pacing

    identity, pickled = worker.recv(), bytearray()
    while piece := worker.recv_bytes():
        pickled += piece
    request = worker.recv()  # the worker reads no answer, nor any error, until it has sent this
    try:
        if identity != handshake.identity():
            raise RunError(handshake.complaint(handshake.identity(), identity))
        work, pace = pickle.loads(pickled), pacing.Pace()
        del pickled
        while True:
            for step in evaluating.evaluate(work, request, pace):
                worker.send(step)
            worker.send(None)
            request = worker.recv()
    except (InputError, RunError) as error:
        worker.send(error)
    except Exception:
        worker.send(RunError(f"a worker failed outside any cell:\n{traceback.format_exc()}"))


if __name__ == "__main__":
    _end_with_the_worker()
    gc.set_threshold(200_000)  # imports make objects by the million, and no garbage
    with contextlib.suppress(EOFError, ConnectionError):  # the worker has gone
        _serve(Connection(int(sys.argv[1])))
