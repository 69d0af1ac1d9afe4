"""When to stop iterating. Compiled, because at small N this would cost more than a step."""

import math

import numpy as np

from ampsolvers.component import Array
from ampsolvers.kernels.compiling import helper, kernel
from ampsolvers.result import Status

# The columns of `memory`, which has a row for each cell: its history, then the rule.
FIRST, PREVIOUS, BEST_MISFIT, BEST_STEP, IDLE, VERDICT, LEFT, TOL, PATIENCE, SCALE_BLIND = range(10)
CONVERGED, STALLED = Status.CONVERGED.code, Status.STALLED.code
LIMIT, DIVERGED = Status.ITERATION_LIMIT.code, Status.DIVERGED.code


def new_memory(misfit: Array, max_iter: int, tol: float, patience: int, scale_blind: bool) -> Array:
    memory = np.empty((len(misfit), 10))
    memory[:] = 0, 0, np.inf, np.inf, 0, 0, max_iter, tol, patience, scale_blind
    memory[:, FIRST] = misfit + 1e-300
    return memory


@kernel("boolean(f8[:, ::1], f8[:, ::1], f8[:, ::1], f8[:], f8[:, ::1])")
def judge(old: Array, new: Array, variance: Array, misfit: Array, memory: Array) -> bool:
    return verdicts(old, new, variance, misfit, memory)


@helper
def verdicts(old: Array, new: Array, variance: Array, misfit: Array, memory: Array) -> bool:
    """Give each finished cell a status code in `memory`; return whether there is any.

    Converged: ‖step‖² ≤ tol² ‖mean‖² + tol Σ variance. The first term ends an exact recovery and
    the second a noisy one. Stalled: for `patience` iterations, neither the misfit nor the step
    has set a clear new low. Diverged: not finite, or ending with a misfit well above the first.
    """
    finished = False
    for k in range(len(new)):
        step = power = spread = along = 0.0
        for i in range(new.shape[1]):
            step += (new[k, i] - old[k, i]) ** 2
            along += (new[k, i] - old[k, i]) * new[k, i]
            power += new[k, i] ** 2
            spread += variance[k, i]
        notes, tol = memory[k], memory[k, TOL]
        if notes[SCALE_BLIND] and along**2 < 1e-4 * power**2:
            step -= along**2 / power  # the data do not hold the norm, which creeps on for ever
        notes[IDLE], notes[LEFT] = notes[IDLE] + 1, notes[LEFT] - 1
        if misfit[k] < 0.98 * notes[BEST_MISFIT]:
            notes[BEST_MISFIT], notes[IDLE] = misfit[k], 0
        if step < 0.5 * notes[BEST_STEP]:
            notes[BEST_STEP], notes[IDLE] = step, 0
        growth = max(misfit[k], notes[PREVIOUS]) / notes[FIRST]  # of two, as a cycle alternates
        notes[PREVIOUS] = misfit[k]
        never_better = notes[BEST_MISFIT] > 2 * notes[FIRST] and notes[IDLE] >= 30
        hopeless = tol > 0 and (growth > 1e12 or never_better)
        if hopeless or not math.isfinite(power + spread + misfit[k]):
            notes[VERDICT] = DIVERGED
        elif tol > 0 and step <= tol * (tol * power + spread):
            notes[VERDICT] = DIVERGED if growth > 10 else CONVERGED
        elif tol > 0 and notes[IDLE] >= notes[PATIENCE]:
            notes[VERDICT] = DIVERGED if growth > 2 else STALLED
        elif notes[LEFT] == 0:
            notes[VERDICT] = DIVERGED if growth > 2 else LIMIT
        finished |= notes[VERDICT] > 0
    return finished
