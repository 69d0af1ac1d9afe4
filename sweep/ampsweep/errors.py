"""How a run can end early. Bad input is `ampsolvers.InputError`."""


class RunError(RuntimeError):
    """The run cannot go on. What it had finished is in the store."""


class Interrupted(KeyboardInterrupt):
    """Ctrl-C, SIGTERM or SIGHUP ended the run. What it had finished is in the store."""

    def __init__(self, signal: int) -> None:
        super().__init__("the finished cells are saved; run the same command to resume")
        self.signal = signal
