"""What a solve returns."""

from dataclasses import dataclass, field
from enum import StrEnum

from ampsolvers.component import Array


class Status(StrEnum):
    """How a solve ended. A member's position is its code in a store."""

    #: Not run yet. Run the sweep again.
    PENDING = "pending"
    #: At a fixed point. Below a phase boundary, that is not the signal: look at the variance.
    CONVERGED = "converged"
    #: Still moving, but no longer improving. A larger `patience` lets it run on.
    STALLED = "stalled"
    #: Still improving. Raise `max_iter`.
    ITERATION_LIMIT = "iteration_limit"
    #: Blew up, or fits the data worse than at the start. Try `auto`, `swamp` or `vamp`.
    DIVERGED = "diverged"
    #: Raised an exception in a sweep. The next run retries it.
    ERROR = "error"
    #: Left out by an adaptive search.
    SKIPPED = "skipped"
    #: Settled, but further from y than its own variance and noise allow. The prior or the noise
    #: level does not suit the data: learn them, or try `auto`.
    INCONSISTENT = "inconsistent"
    #: No x meets the solver's constraint. Raise delta, give a penalty, or drop `nonnegative`.
    INFEASIBLE = "infeasible"

    @property
    def code(self) -> int:
        return _CODES[self]


_CODES = {status: code for code, status in enumerate(Status)}


@dataclass(frozen=True)
class Result:
    #: The estimate of x, shape (N,). Always finite: a diverged run gives its last finite one.
    mean: Array
    #: Each entry's posterior variance. NaN for solvers that give a point estimate only.
    variance: Array
    #: Each entry's probability of being non-zero; 0 or 1 for a point estimate.
    inclusion: Array
    status: Status
    iterations: int
    #: This cell's share of the time spent solving.
    seconds: float
    #: The name of the solver that produced `mean`.
    solver: str
    #: An iterative solver's last misfit. For AMP and SwAMP on a linear channel, that estimates
    #: the mean squared error in predicting a new measurement.
    misfit: float = float("nan")
    #: The final values of the parameters that were learned.
    learned: dict[str, float] = field(default_factory=dict)
    #: What the monitor returned after each iteration.
    trace: list[object] = field(default_factory=list)
    #: From AMP: each measurement less its prediction from all the others, shape (M,).
    cavity: Array | None = field(default=None, repr=False)
