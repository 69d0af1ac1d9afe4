import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

import numpy as np

from ampsolvers.algorithms.iterative import Belief, Iterative, State, mean_square
from ampsolvers.channels.base import Channel
from ampsolvers.component import Array
from ampsolvers.description import Description, Theory
from ampsolvers.kernels import formula, renewal, simd, sweep
from ampsolvers.kernels.renewal import (
    DELTA,
    KEPT,
    MISFIT,
    NOISE,
    POWER,
    RESIDUAL,
    STALE,
    TARGET,
    WEAR,
    G,
    V,
)
from ampsolvers.matrix import Dense, Matrix, Sparse
from ampsolvers.priors.base import Prior
from ampsolvers.problem import Problem

#: The least share of the noise that a sweep keeps, for a discrete signal on a sparse matrix.
#: Cooled any faster, a row's few entries freeze at wrong values.
KEPT_NOISE = 0.9
#: The share of non-zero entries below which a matrix is sparse in that sense, however it is stored.
DILUTED = 0.4
#: The damping of g on a sign-blind channel, where a row amplifies its own echo within a sweep.
SIGN_BLIND_THETA = 0.5


@dataclass
class Workspace:
    """What the kernels change in place. `kernels.renewal` describes the arrays and their units."""

    storage: Array
    #: (cells, 4, M), a view of `storage`.
    rows: Array
    books: Array
    fields: Array
    #: The size of a typical measurement, (cells, 1), and the matrix's scale over it.
    unit: Array
    gain: Array
    #: The y of each row's Gaussian factor: y itself on a linear channel.
    anchor: Array
    #: Orders drawn for the coming sweeps, which all cells share.
    orders: Array

    @staticmethod
    def allocate(phi: Matrix, cells: int) -> tuple[Array, Array]:
        if isinstance(phi, Dense):
            storage = simd.zeros(cells, 4, phi.m, dtype=phi.columns.dtype)
            storage[:, DELTA] = 1  # the padding is divided by it too
            return storage, storage[:, :, : phi.m]
        storage = simd.zeros(cells * phi.m * 4, dtype=float)[: cells * phi.m * 4]
        return storage.reshape(cells, -1, 4), storage.reshape(cells, -1, 4).transpose(0, 2, 1)

    def take(self, cells: Array) -> "Workspace":
        storage, rows, *others, orders = vars(self).values()
        storage[: len(cells)] = storage[cells]  # in place, which keeps the alignment
        own = storage[: len(cells)], rows[: len(cells)], *(array[cells] for array in others)
        return Workspace(*own, orders=orders)  # type: ignore[misc]


@dataclass
class SweptState(Belief):
    #: mean, variance, r and s, as one array.
    belief: Array
    work: Workspace

    @classmethod
    def of(cls, belief: Array, work: Workspace) -> Self:
        misfit = work.books[:, MISFIT]
        return cls(belief[0], belief[1], misfit, belief[2], belief[3], belief, work)

    def take(self, cells: Array) -> Self:
        return self.of(self.belief.take(cells, axis=1), self.work.take(cells))


@dataclass(frozen=True, kw_only=True)
class SwAMP(Iterative[SweptState]):
    """Swept AMP: Algorithm 1 of Manoel, Krzakala, Tramel and Zdeborová (ICML 2015).

    Sweep t visits the coordinates in the order of the t-th `permutation(N)` of the seed's
    generator, and the first g is zero. V and ω are carried from sweep to sweep, and recomputed
    in float64 before rounding could matter.

    On a non-linear channel this is G-SwAMP. There each row's likelihood is replaced by the
    Gaussian with the same g and h, `refits` times a sweep, so one kernel serves every channel.
    """

    name = "swamp"
    linear_only = False
    bayesian = True

    #: Start from a high noise level and learn it down to delta. False is Algorithm 1 as printed.
    anneal: bool = True
    #: By default 4.
    refits: int | None = None

    def validate(self) -> None:
        super().validate()
        self.expect("refits", self.refits is None or self.refits >= 1, "at least 1")

    def theory(self) -> Description | None:
        return Description(theory=Theory.GAMP)

    def usual_patience(self) -> float:
        """The random order keeps offering a way off a plateau."""
        return max(0.75 * self.max_iter, super().usual_patience())

    def check(self, prior: Prior, channel: Channel, sparse: bool, learn: Collection[str]) -> None:
        super().check(prior, channel, sparse, learn)
        formula.check(prior)

    def start(self, problem: Problem) -> SweptState:
        phi, cells = problem.matrix, len(problem)
        unit = np.sqrt(phi.row_power * problem.prior_power)
        gain = (phi.scale if isinstance(phi, Dense) else 1.0) / unit[:, 0]
        fields, books = formula.fields(problem.prior, cells), np.zeros((cells, 8))
        books[:, POWER] = unit[:, 0] ** 2
        rest = books, fields, unit, gain, problem.y, np.empty((0, phi.n), int)
        work = Workspace(*Workspace.allocate(phi, cells), *rest)
        belief = np.ones((4, cells, phi.n))
        belief[0], belief[1] = problem.first_guess(), problem.prior_variance
        omega = problem.prior_mean * phi.row_sums
        if problem.channel.sign_blind:
            omega = phi.forward(belief[0])
        work.rows[:, V] = problem.prior_variance / unit**2 * phi.row_norms
        work.rows[:, RESIDUAL] = residual = (problem.y - omega) / unit
        if problem.channel.linear:
            delta = np.maximum(problem.channel.delta / unit**2, renewal.LEAST_NOISE)
            books[:, TARGET] = renewal.LEAST_NOISE if "delta" in problem.learn else delta[:, 0]
            # As if every entry were non-zero: Δ = 1 for the standard ensemble.
            noise = np.maximum(delta, self.anneal / problem.prior.density())
            books[:, NOISE], books[:, MISFIT] = noise[:, 0], mean_square(residual)
            work.rows[:, DELTA] = noise
            books[:, KEPT] = KEPT_NOISE * (problem.prior.discrete and phi.is_sparser_than(DILUTED))
        else:
            work.anchor = omega.copy()
            work.rows[:, RESIDUAL], books[:, MISFIT] = 0, 1
        books[:, MISFIT] *= books[:, POWER]
        return SweptState.of(belief, work)

    def advance(
        self, problem: Problem, state: SweptState, t: int, memory: Array
    ) -> tuple[State, SweptState, int, bool]:
        """On a linear channel the kernel steps and judges, and so can run many small sweeps."""
        phi, work = problem.matrix, state.work
        if problem.learn:
            work.fields = formula.fields(problem.prior, len(problem))
        if not problem.channel.linear:
            return super().advance(problem, state, t, memory)
        if not len(work.orders):
            ahead = max(min(4000 // phi.n, self.max_iter - t), 1)
            work.orders = np.full((ahead, phi.n), np.arange(phi.n))
            problem.rng.permuted(work.orders, axis=1, out=work.orders)
        belief, before = state.belief.copy(), np.empty((2, len(problem), phi.n))
        cooling = np.inf if "delta" in problem.learn else 1.0
        closing = before, work.rows, work.books, memory, 100 * phi.epsilon, cooling
        orders = work.orders[: 1 if problem.learn or problem.monitors else None]
        sweeps, answer = _visit(problem, work, belief, orders, closing)
        work.orders = work.orders[sweeps:]
        if answer & 2:
            _recompute(phi, work, belief)
        previous = State(before[0], before[1], state.misfit)
        return previous, SweptState.of(belief, work), t + sweeps, bool(answer & 1)

    def step(self, problem: Problem, state: SweptState, t: int) -> SweptState:
        """A sweep of G-SwAMP."""
        phi, work, belief = problem.matrix, state.work, state.belief.copy()
        order = problem.rng.permutation(phi.n)
        size = math.ceil(phi.n / (self.refits or 4))
        unclosed = np.empty((2, 0, 0)), work.rows, work.books, np.empty((0, 0)), 0.0, 0.0
        for first in range(0, phi.n, size):
            misfit = _refit(problem, work)
            _visit(problem, work, belief, order[None, first : first + size], unclosed)
        if renewal.renew(work.rows, work.books, 100 * phi.epsilon, 1.0):
            _recompute(phi, work, belief)
        work.books[:, MISFIT] = misfit * work.books[:, POWER]
        return SweptState.of(belief, work)

    def pace(self, problem: Problem, state: SweptState, t: int) -> float:
        return SIGN_BLIND_THETA if problem.channel.sign_blind else 1.0

    def noise(self, problem: Problem, state: SweptState) -> Array:
        return np.asarray(state.work.books[:, [NOISE]] * state.work.unit**2)


def _visit(
    problem: Problem, work: Workspace, belief: Array, orders: Array, closing: object
) -> tuple[int, int]:
    """The loop over k of Algorithm 1."""
    phi = problem.matrix
    prior = formula.address(problem.prior), work.fields, work.gain, formula.new_desk(work.fields)
    if isinstance(phi, Dense):
        return sweep.dense(phi.columns, work.storage, orders, prior, belief, closing)
    assert isinstance(phi, Sparse)
    data, indices, starts = phi.arrays
    claims = np.empty(sweep.CLAIMS, np.int32)
    return sweep.sparse(data, indices, starts, claims, work.storage, orders, prior, belief, closing)


def _recompute(phi: Matrix, work: Workspace, belief: Array) -> None:
    """V = Φ²v and ω = Φa − Vg from scratch, for the cells whose running sums are worn."""
    worn = work.books[:, STALE].nonzero()[0]
    fit, variance = phi.project(belief[0, worn], belief[1, worn])
    unit = work.unit[worn]
    work.rows[worn, V] = variance = variance / unit**2
    work.rows[worn, RESIDUAL] = (work.anchor[worn] - fit) / unit + variance * work.rows[worn, G]
    work.books[worn, WEAR] = 0


def _refit(problem: Problem, work: Workspace) -> Array:
    """Give each row the Gaussian factor that matches the channel here; return the misfit."""
    unit = work.unit
    carried = np.abs(work.rows[:, V])
    omega = work.anchor - work.rows[:, RESIDUAL] * unit
    variance = problem.credible(omega, carried * unit**2) / unit**2
    g, h = problem.channel.score(problem.y, omega, variance * unit**2)
    g, h = g * unit, h * unit**2
    if (h * variance).min() < -1e-6:
        # No Gaussian has a negative h. Only the mean of h matters at large N, and it equals ⟨g²⟩.
        even = problem.channel.mean_precision(g, h, variance.mean(1, keepdims=True))
        h = np.where((h * variance).min(1, keepdims=True) < -1e-6, even, h)
    total = 1 / np.maximum(h, 1e-6 / (variance + variance.mean(1, keepdims=True)))
    work.rows[:, DELTA] = np.maximum(total - carried, 1e-5 * variance)
    damped = g
    if problem.channel.sign_blind:
        damped = work.rows[:, G] + SIGN_BLIND_THETA * (g - work.rows[:, G])
    work.rows[:, RESIDUAL] = residual = damped * total
    work.anchor = omega + residual * unit
    return np.asarray(variance.mean(1) * np.maximum(np.vecdot(g, g) / (1 / total).sum(1), 1))
