"""Run a batch system's commands, any of which may hang, and tell their faults apart."""

import contextlib
import math
import os
import re
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

#: Seconds that a command gets at first: twice what Slurm's own commands wait for their controller.
FIRST_TIMEOUT = 20.0
#: Each time-out doubles that, up to this, so that a site that is merely slow gets its answer in.
_LONGEST_TIMEOUT = 320.0
#: Seconds between looks at the deadline, which another thread may bring forward.
_GLANCE = 0.1

#: Slurm words a limit on one job's size like a limit on the number of jobs, but names it.
_JOB_TOO_LARGE = re.compile(r"Max\w+Per(Job|Node)|QOSMin")
_TRANSIENT = re.compile(
    # The server is busy, restarting or closed for a while.
    r"timed? ?out|try again|temporar|standby|inactive or drain|zero bytes|is down|not responding"
    r"|(unable to|cannot|could not|failed to) (contact|connect|send)|connection re|failed receiving"
    # The user has as many jobs as the site allows.
    r"|submit ?(job|limit)|would exceed|maximum number of jobs|jobs are allowed|job threshold",
    re.IGNORECASE,
)
_PERMANENT = re.compile(
    r"invalid|illegal|unknown|unrecognized|no such|does not exist|not available|exceeds|violates",
    re.IGNORECASE,
)


class CommandError(Exception):
    """A command failed. Its message may say that the fault will pass, that it won't, or neither."""

    def __init__(self, message: str) -> None:
        super().__init__(" ".join(message.split()))
        # The last telling line decides, since a site's banner comes first and may say anything.
        telling = [
            line
            for line in message.splitlines()
            if _TRANSIENT.search(line) or _PERMANENT.search(line)
        ]
        passes = bool(telling and _TRANSIENT.search(telling[-1]))
        self.transient = passes and not _JOB_TOO_LARGE.search(message)
        self.permanent = bool(telling) and not self.transient


class Commands:
    """Runs commands under a time limit."""

    def __init__(self) -> None:
        self.timeout = FIRST_TIMEOUT
        #: No command runs past this `time.monotonic()`.
        self.deadline = math.inf

    def run(
        self,
        command: Sequence[str],
        *,
        stdin: Path | None = None,
        environment: Mapping[str, str] | None = None,
        harmless: str | None = None,
    ) -> str:
        """Return what a command prints, or raise `CommandError`.

        A failure that matches the pattern `harmless` is an answer, and is returned too.
        """
        try:
            with (stdin or Path(os.devnull)).open("rb") as source:
                process = subprocess.Popen(
                    command,
                    stdin=source,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE,
                    env=environment,
                    errors="replace",
                    start_new_session=True,  # safe from Ctrl-C, and killable with its children
                )
        except OSError as error:
            raise CommandError(f"{command[0]}: {error.strerror}") from None
        with process:
            output, errors = self._wait(process, command[0])
        printed = f"{errors}\n{output}"
        if process.returncode == 0:
            return printed
        message = errors.strip() or output.strip()
        failure = CommandError(message or f"{command[0]} exited with status {process.returncode}")
        if harmless and re.search(harmless, printed) and not failure.transient:
            return printed
        raise failure

    def _wait(self, process: subprocess.Popen[str], name: str) -> tuple[str, str]:
        started = time.monotonic()
        while time.monotonic() < min(started + self.timeout, self.deadline):
            with contextlib.suppress(subprocess.TimeoutExpired):
                return process.communicate(timeout=_GLANCE)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        self.timeout = min(2 * self.timeout, _LONGEST_TIMEOUT)
        raise CommandError(f"{name} timed out after {time.monotonic() - started:.0f} s")
