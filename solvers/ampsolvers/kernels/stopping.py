"""When to stop iterating. Compiled, because at small N this would cost more than a step."""

import numpy as np

from ampsolvers.component import Array
from ampsolvers.kernels.compiling import helper, kernel
from ampsolvers.result import Status

# The columns of `memory`, which has a row for each cell. First its history:
FIRST, PREVIOUS, BEST_MISFIT, BEST_STEP, IDLE, CALM, VERDICT = range(7)
# then the rule:
LEFT, TOL, PATIENCE, SCALE_BLIND = range(7, 11)
# then what the solver says of its last step: the share of a full step that damping let it take,
# and whether the rest of its state is still moving. From ANCHOR on lies an earlier estimate.
PACE, IN_FLUX, ANCHOR = range(11, 14)

CONVERGED, STALLED = Status.CONVERGED.code, Status.STALLED.code
LIMIT, DIVERGED = Status.ITERATION_LIMIT.code, Status.DIVERGED.code

#: Iterations over which a jitter is told from a drift.
WINDOW = 40
#: The widest jitter that counts as settled, as a share of the variance: a tenth of an error bar.
JITTER = 0.01
#: A misfit or a squared step is progress if it is below this share of the best so far.
LOWER_MISFIT, LOWER_STEP = 0.98, 0.5
#: A run has diverged if its misfit is this many times the first: while it moves, once it has
#: settled (a settled one may be a poor fixed point), or when it ends unsettled.
BLOWN_UP, SETTLED_WORSE, ENDED_WORSE = 1e12, 10, 2
#: Iterations without progress after which a run that has only been worse than its start ends.
GRACE = 30


def new_memory(
    misfit: Array, n: int, *, max_iter: int, tol: float, patience: int, scale_blind: bool
) -> Array:
    memory = np.zeros((len(misfit), ANCHOR + n))
    memory[:, :ANCHOR] = 0, 0, np.inf, np.inf, 0, 0, 0, max_iter, tol, patience, scale_blind, 1, 0
    memory[:, FIRST] = misfit + 1e-300
    return memory


@kernel("boolean(f8[:, ::1], f8[:, ::1], f8[:, ::1], f8[:], f8[:, ::1])")
def judge(old: Array, new: Array, variance: Array, misfit: Array, memory: Array) -> bool:
    return verdicts(old, new, variance, misfit, memory)


@helper
def _distance(old: Array, new: Array, power: float, scale_blind: float) -> float:
    """‖new − old‖², without a slow change of norm where the data do not hold the norm."""
    distance = along = 0.0
    for i in range(new.size):
        distance += (new[i] - old[i]) ** 2
        along += (new[i] - old[i]) * new[i]
    if scale_blind and along**2 < 1e-2 * power**2:
        distance -= along**2 / power
    return distance


@helper
def _has_settled(mean: Array, step: float, power: float, spread: float, notes: Array) -> bool:
    """Undamped, ‖step‖² ≤ tol² ‖mean‖² + tol Σ variance, in one step or on average over `WINDOW`.

    The first term ends an exact recovery and the second a noisy one. The average ends a run that
    jitters well within its error bars, as a random order or a sharp threshold can make it do.
    """
    tol, pace = notes[TOL], notes[PACE] ** 2
    if notes[IN_FLUX] and spread > tol * power:  # a vague estimate moves little, yet is not final
        notes[CALM] = 0
        return False
    if step <= pace * tol * (tol * power + spread):
        return True
    radius, anchor = pace * min(WINDOW**2 * tol, JITTER) * spread, notes[ANCHOR:]
    if step > radius:
        notes[CALM] = 0
    elif notes[CALM] and _distance(anchor, mean, power, notes[SCALE_BLIND]) <= radius:
        notes[CALM] += 1
    else:
        notes[CALM] = 1
        for i in range(mean.size):
            anchor[i] = mean[i]
    return bool(notes[CALM] > WINDOW)


@helper
def verdicts(old: Array, new: Array, variance: Array, misfit: Array, memory: Array) -> bool:
    """Give each finished cell a status code in `memory`; return whether there is any.

    Converged: it has settled. Stalled: for `patience` iterations, neither the misfit nor the step
    has set a clear new low. Diverged: not finite, or ending with a misfit well above the first.
    """
    finished = False
    for k in range(len(new)):
        notes, power, spread = memory[k], 0.0, 0.0
        for i in range(new.shape[1]):
            power += new[k, i] ** 2
            spread += variance[k, i]
        step, stops_early = _distance(old[k], new[k], power, notes[SCALE_BLIND]), notes[TOL] > 0
        notes[IDLE], notes[LEFT] = notes[IDLE] + 1, notes[LEFT] - 1
        if misfit[k] < LOWER_MISFIT * notes[BEST_MISFIT]:
            notes[BEST_MISFIT], notes[IDLE] = misfit[k], 0
        if step < LOWER_STEP * notes[BEST_STEP]:
            notes[BEST_STEP], notes[IDLE] = step, 0
        growth = max(misfit[k], notes[PREVIOUS]) / notes[FIRST]  # of two, as a cycle alternates
        notes[PREVIOUS] = misfit[k]
        never_better = notes[BEST_MISFIT] > ENDED_WORSE * notes[FIRST] and notes[IDLE] >= GRACE
        # A comparison, because fast-math flags let the compiler drop `math.isfinite`.
        finite = abs(power + spread + misfit[k]) < np.inf
        if not finite or (stops_early and (growth > BLOWN_UP or never_better)):
            notes[VERDICT] = DIVERGED
        elif stops_early and _has_settled(new[k], step, power, spread, notes):
            notes[VERDICT] = DIVERGED if growth > SETTLED_WORSE else CONVERGED
        elif stops_early and notes[IDLE] >= notes[PATIENCE]:
            # Steps that will get no smaller, yet leave the first digits alone, change no answer.
            slight = step <= notes[PACE] ** 2 * min(notes[TOL] * power, spread)
            ending = CONVERGED if slight and not notes[IN_FLUX] else STALLED
            notes[VERDICT] = DIVERGED if growth > ENDED_WORSE else ending
        elif notes[LEFT] == 0:
            notes[VERDICT] = DIVERGED if growth > ENDED_WORSE else LIMIT
        finished |= notes[VERDICT] > 0
    return finished
