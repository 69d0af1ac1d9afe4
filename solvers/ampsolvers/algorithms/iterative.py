"""The one iteration loop: stopping, status, learning and traces, for a batch of cells."""

import math
import time
from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Generic, Self, TypeVar

import numpy as np

from ampsolvers.algorithms.base import Solver, support_of
from ampsolvers.component import Array, InputError, with_fields
from ampsolvers.kernels import stopping
from ampsolvers.problem import Problem
from ampsolvers.result import Result, Status

MOST_ITERATIONS = 10**7


@dataclass
class State:
    """Every field has one row for each cell. A solver's own state adds fields to these."""

    #: (cells, N). The estimate, and each entry's variance or zero.
    mean: Array
    variance: Array
    #: (cells,) A measure of how badly the data are fitted, which falls as the solve improves.
    misfit: Array

    def take(self, cells: Array) -> Self:
        return type(self)(**{key: value[cells] for key, value in vars(self).items()})


@dataclass
class Belief(State):
    """The state of a Bayesian solver: `mean` is the posterior mean given r = x + N(0, s)."""

    r: Array
    s: Array


S = TypeVar("S", bound=State)


@dataclass(frozen=True, kw_only=True)
class Iterative(Solver, Generic[S]):
    max_iter: int = 1000
    #: See `kernels.stopping.verdicts`. With `tol = 0`, every iteration runs.
    tol: float = 1e-6
    #: Iterations without progress before giving up; by default `usual_patience`.
    patience: int | None = None

    def validate(self) -> None:
        self.expect("max_iter", 1 <= self.max_iter <= MOST_ITERATIONS, "from 1 to 10^7")
        self.expect("tol", 0 <= self.tol < 1, "in [0, 1)")
        self.expect("patience", self.patience is None or self.patience >= 1, "at least 1")

    def usual_patience(self) -> float:
        """Near a boundary a run can wander for long and then succeed, so less would move it."""
        return 9 * math.sqrt(self.max_iter)

    @abstractmethod
    def start(self, problem: Problem) -> S: ...

    @abstractmethod
    def step(self, problem: Problem, state: S, t: int) -> S:
        """The state after iteration t = 0, 1, ..."""

    def advance(
        self, problem: Problem, state: S, t: int, memory: Array
    ) -> tuple[State, S, int, bool]:
        """Step and judge: the last two states, the iterations done, and whether a cell finished."""
        before = State(state.mean.copy(), state.variance, state.misfit)  # a step may work in place
        new = self._checked(self.step(problem, state, t), problem)
        memory[:, stopping.PACE] = self.pace(problem, new, t)
        memory[:, stopping.IN_FLUX] = self.is_in_flux(new)
        done = stopping.judge(before.mean, new.mean, new.variance, new.misfit, memory)
        return before, new, t + 1, done

    def pace(self, problem: Problem, state: S, t: int) -> Array | float:
        """The share of a full step that damping let iteration t take: a number, or (cells,)."""
        return 1.0

    def is_in_flux(self, state: S) -> Array | bool:
        """Is a part of the state other than the estimate, such as a noise level, still moving?"""
        return False

    def cavity(self, state: S, cell: int) -> Array | None:
        """See `Result.cavity`."""
        return None

    def _checked(self, state: S, problem: Problem) -> S:
        """The kernels read these three without bounds checks."""
        signals = len(problem), problem.matrix.n
        for name, shape in (("mean", signals), ("variance", signals), ("misfit", signals[:1])):
            array = np.ascontiguousarray(getattr(state, name), float)
            if array.shape != shape:
                raise InputError(
                    f"solver {self.name} gave a {name} of shape {array.shape}; it must be {shape}, "
                    "with one row for each cell"
                )
            setattr(state, name, array)
        return state

    def noise(self, problem: Problem, state: S) -> Array:
        """A Bayesian solver's next estimate of delta, (cells, 1)."""
        raise NotImplementedError

    def run(self, problem: Problem) -> list[Result]:
        with np.errstate(all="ignore"):  # divergence is a status, not a warning
            return self._iterate(problem)

    def _iterate(self, problem: Problem) -> list[Result]:
        clock, seconds = time.perf_counter(), 0.0
        cells = np.arange(len(problem))
        results: dict[int, Result] = {}
        traces: list[list[object]] = [[] for _ in cells]
        state, t = self._checked(self.start(problem), problem), 0
        memory = stopping.new_memory(
            state.misfit,
            problem.matrix.n,
            max_iter=self.max_iter,
            tol=self.tol,
            patience=self.patience or round(self.usual_patience()),
            scale_blind=problem.channel.scale_blind,
        )
        while True:
            before, state, t, finished = self.advance(problem, state, t, memory)
            if problem.monitors:
                for k, inclusion in enumerate(self._inclusion(problem, state)):
                    traces[cells[k]].append(problem.monitors[k](state.mean[k], inclusion))
            if finished:
                now = time.perf_counter()
                clock, seconds = now, seconds + (now - clock) / len(cells)
                verdicts = memory[:, stopping.VERDICT]
                estimates = self._estimates(problem, before, state, verdicts)
                for k, mean, variance, inclusion in estimates:
                    status, cell = _STATUSES[int(verdicts[k])], cells[k]
                    if status == Status.CONVERGED and t == 1 and self._is_inert(problem, k, mean):
                        status = Status.STALLED
                    facts = status, t, seconds, self.name, state.misfit.item(k)
                    records = _learned(problem, k), traces[cell], self.cavity(state, k)
                    results[cell] = Result(mean, variance, inclusion, *facts, *records)
                if verdicts.all():
                    break
                going = np.flatnonzero(verdicts == 0)
                problem, state = problem.take(going), state.take(going)
                cells, memory = cells[going], memory[going]
            if problem.learn:
                problem = self._learn(problem, state)
        return [results[cell] for cell in range(len(traces))]

    def _is_inert(self, problem: Problem, cell: int, mean: Array) -> bool:
        """A point estimate claims no variance, but one that never left zero has fitted nothing."""
        return bool(not self.bayesian and not mean.any() and problem.y[cell].any())

    def _estimates(
        self, problem: Problem, before: State, state: S, verdicts: Array
    ) -> list[tuple[int, Array, Array, Array]]:
        """The last finite mean, variance and inclusion of each finished cell."""
        done = verdicts.nonzero()[0]
        estimates = []
        for k, inclusion in zip(done.tolist(), self._inclusion(problem, state, done), strict=True):
            finite = state if np.isfinite(state.mean[k] @ state.mean[k]) else before
            variance = finite.variance[k] * (1.0 if self.bayesian else np.nan)
            estimates.append((k, finite.mean[k].copy(), variance, inclusion))
        return estimates

    def _inclusion(self, problem: Problem, state: S, cells: Array | None = None) -> Array:
        some = slice(None) if cells is None or len(cells) == len(problem) else cells
        if isinstance(state, Belief):
            prior = problem.prior if isinstance(some, slice) else problem.take(some).prior
            return prior.inclusion(state.r[some], state.s[some])
        if not self.bayesian:
            return support_of(state.mean[some])
        # All that two moments can say: P(x ≠ 0) ≥ (E x)²/E x², by Cauchy and Schwarz.
        square = state.mean[some] ** 2
        return np.asarray(square / (square + state.variance[some] + 1e-300))

    def _learn(self, problem: Problem, state: S) -> Problem:
        """One step of expectation-maximization."""
        if not isinstance(state, Belief):
            raise InputError(f"solver {self.name} can learn only if its state is a Belief")
        prior, channel = problem.prior, problem.channel
        if keys := problem.learn - {"delta"}:
            fitted = prior.refit(state.r, state.s)
            prior = with_fields(prior, {key: fitted[key] for key in keys})
        if "delta" in problem.learn:
            channel = with_fields(channel, {"delta": self.noise(problem, state)})
        return replace(problem, prior=prior, channel=channel)


_STATUSES = list(Status)


def _learned(problem: Problem, cell: int) -> dict[str, float]:
    fields = vars(problem.prior) | vars(problem.channel)
    return {key: fields[key].item(cell) for key in sorted(problem.learn)}


def mean_square(z: Array) -> Array:
    """Of each row, (cells,)."""
    return np.asarray(np.vecdot(z, z) / z.shape[1])
