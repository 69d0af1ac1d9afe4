from dataclasses import dataclass

import numpy as np

from ampsolvers.algorithms.amp import AMP, AMPState
from ampsolvers.algorithms.iterative import mean_square
from ampsolvers.component import Array
from ampsolvers.description import Description, Theory
from ampsolvers.problem import Problem
from ampsolvers.theory.l1 import minimax_tau

#: The share of its change that z takes once a run rings. Undamped, the iteration is only
#: marginally stable when nearly M entries are active, and a finite matrix tips it over.
RINGING_THETA = 0.7


@dataclass
class L1State(AMPState):
    #: (cells, 1): 1, or `RINGING_THETA`.
    theta: Array


@dataclass(frozen=True, kw_only=True)
class L1AMP(AMP):
    """Soft-threshold AMP (Donoho, Maleki and Montanari, 2009), Mimura's definition 1.

    The threshold is τ√s. The default, the minimax τ(α), reaches the ℓ1 line. State evolution
    lowers s at every step; from the first step that raises it, z is damped, which moves no fixed
    point.
    """

    name = "l1-amp"
    bayesian = False

    tau: float | None = None
    nonnegative: bool = False
    # The transition is continuous, so convergence slows without bound as it comes near.
    max_iter: int = 5000
    # With noise, an entry can flicker across the threshold for ever, and no plateau needs more.
    patience: int | None = 200

    def validate(self) -> None:
        super().validate()
        self.expect("tau", self.tau is None or self.tau > 0, "positive")

    def theory(self) -> Description | None:
        return Description(
            theory=Theory.L1_AMP, stepwise=True, nonnegative=self.nonnegative, tau=self.tau
        )

    def denoise(self, problem: Problem, r: Array, s: Array) -> tuple[Array, Array]:
        alpha = problem.matrix.m / (problem.matrix.n - self.columns(problem).empty.size)
        threshold = (self.tau or minimax_tau(alpha, self.nonnegative)) * np.sqrt(s)
        mean = r - np.clip(r, -np.inf if self.nonnegative else -threshold, threshold)
        return mean, s * (mean != 0)

    def start(self, problem: Problem) -> L1State:
        return L1State(**vars(super().start(problem)), theta=np.ones((len(problem), 1)))

    def step(self, problem: Problem, state: AMPState, t: int) -> L1State:
        assert isinstance(state, L1State)
        new = super().step(problem, state, t)
        # The first steps start from x = 0, and with much noise they raise s in theory too.
        rings = (new.misfit > state.misfit)[:, None] & (t > 2)
        theta = np.where(rings, RINGING_THETA, state.theta)
        if theta.min() < 1:
            new.z = (1 - theta) * state.z + theta * new.z
            new.misfit = mean_square(new.z)
        return L1State(**vars(new), theta=theta)

    def passes(self, m: int, n: int) -> float:
        return 100
