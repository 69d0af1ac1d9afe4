"""When to stop iterating. Compiled, because at small N this would cost more than a step."""

import math

from ampsolvers.component import Array
from ampsolvers.kernels.compiling import kernel
from ampsolvers.result import Status

FIRST, PREVIOUS, BEST_MISFIT, BEST_STEP, IDLE, VERDICT = range(6)  # of `memory`, (cells, 6)
CONVERGED, STALLED = Status.CONVERGED.code, Status.STALLED.code
LIMIT, DIVERGED = Status.ITERATION_LIMIT.code, Status.DIVERGED.code


@kernel("boolean(f8[:, ::1], f8[:, ::1], f8[:, ::1], f8[:], f8[:, ::1], f8, i8, boolean)")
def judge(
    old: Array,
    new: Array,
    variance: Array,
    misfit: Array,
    memory: Array,
    tol: float,
    patience: int,
    last: bool,
) -> bool:
    """Give each finished cell a status code in `memory`; return whether there is any.

    Converged: ‖step‖² ≤ tol² ‖mean‖² + tol Σ variance. The first term ends an exact recovery and
    the second a noisy one. Stalled: for `patience` iterations, neither the misfit nor the step
    has set a clear new low. Diverged: not finite, or ending with a misfit well above the first.
    """
    finished = False
    for k in range(len(new)):
        step = power = spread = 0.0
        for i in range(new.shape[1]):
            step += (new[k, i] - old[k, i]) ** 2
            power += new[k, i] ** 2
            spread += variance[k, i]
        notes = memory[k]
        notes[IDLE] += 1
        if misfit[k] < 0.98 * notes[BEST_MISFIT]:
            notes[BEST_MISFIT], notes[IDLE] = misfit[k], 0
        if step < 0.5 * notes[BEST_STEP]:
            notes[BEST_STEP], notes[IDLE] = step, 0
        growth = max(misfit[k], notes[PREVIOUS]) / notes[FIRST]  # of two, as a cycle alternates
        notes[PREVIOUS] = misfit[k]
        if not math.isfinite(power + spread + misfit[k]) or (tol > 0 and growth > 1e12):
            notes[VERDICT] = DIVERGED
        elif tol > 0 and step <= tol * (tol * power + spread):
            notes[VERDICT] = DIVERGED if growth > 10 else CONVERGED
        elif tol > 0 and 0 < patience <= notes[IDLE]:
            notes[VERDICT] = DIVERGED if growth > 2 else STALLED
        elif last:
            notes[VERDICT] = DIVERGED if growth > 2 else LIMIT
        finished |= notes[VERDICT] > 0
    return finished
