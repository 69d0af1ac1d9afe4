import math
from dataclasses import dataclass

import numpy as np

from ampsolvers.algorithms.iterative import Belief, Iterative, mean_square
from ampsolvers.component import Array
from ampsolvers.description import Description, Theory
from ampsolvers.matrix import ColumnPower
from ampsolvers.problem import Problem


@dataclass
class AMPState(Belief):
    #: The residual with its Onsager term, and that term's coefficient.
    z: Array
    onsager: Array
    #: Φ·mean, as kept by `Matrix.track`.
    fit: Array
    drift: Array


@dataclass(frozen=True, kw_only=True)
class AMP(Iterative[AMPState]):
    """Bayes-optimal AMP: definition 2 of Mimura, "On introducing damping to Bayes optimal AMP".

        x' = η(x + Aᵀz; s),    z' = y − Ax' + z ⟨η'⟩ / α,    s = ‖z‖²/M

    η is the posterior mean, and A is Φ scaled to unit columns. His other three definitions
    change one thing each, so they are subclasses: `denoise` (1) and `damping` (3 and 4).
    """

    name = "amp"
    bayesian = True
    uniform_only = True
    reads_noise = False

    def theory(self) -> Description | None:
        return Description(theory=Theory.AMP, stepwise=True)

    def denoise(self, problem: Problem, r: Array, s: Array) -> tuple[Array, Array]:
        """η and s·η'."""
        return problem.denoise(r, s)

    def damping(self, t: int) -> tuple[float, float]:
        """θ, which damps the estimate, and c, which damps what the denoiser sees."""
        return 1.0, 1.0

    def residual(self, problem: Problem, fit: Array) -> Array:
        return np.asarray(problem.y - fit)

    def columns(self, problem: Problem) -> ColumnPower:
        return problem.matrix.measured

    def pace(self, problem: Problem, state: AMPState, t: int) -> float:
        return math.prod(self.damping(t))

    def start(self, problem: Problem) -> AMPState:
        centre = problem.prior_mean * self.bayesian
        mean, fit = problem.full(centre), centre * problem.matrix.row_sums
        z, zero = self.residual(problem, fit), np.zeros((len(problem), 1))
        variance = problem.full(problem.prior_variance)
        return AMPState(mean, variance, mean_square(z), mean, zero, z, zero, fit, zero[:, 0])

    def step(self, problem: Problem, state: AMPState, t: int) -> AMPState:
        phi, (theta, c) = problem.matrix, self.damping(t)
        columns = self.columns(problem)
        gain = c / columns.power
        r = state.mean + phi.adjoint(gain * state.z)
        s = np.maximum(gain * state.misfit[:, None], 1e-32 * problem.prior_power)
        if columns.empty.size:  # nothing is known of those entries
            s = np.repeat(s, phi.n, axis=1)
            s[:, columns.empty] = 1e30 * problem.prior_power
        mean, variance = self.denoise(problem, r, s)
        if theta < 1:
            mean = (1 - theta) * state.mean + theta * mean
        onsager = theta * c / phi.m * (variance / s).sum(1, keepdims=True)
        fit, drift = phi.track(state.fit, state.drift, state.mean, mean)
        z = self.residual(problem, fit) + onsager * state.z
        return AMPState(mean, variance, mean_square(z), r, s, z, onsager, fit, drift)

    def cavity(self, state: AMPState, cell: int) -> Array:
        return np.array(state.z[cell])

    def noise(self, problem: Problem, state: AMPState) -> Array:
        # ‖z‖²/M estimates Δ + V, and the Onsager coefficient V/(Δ + V). AMP itself never reads Δ.
        return np.asarray(state.misfit[:, None] * np.maximum(1 - state.onsager, 0))

    def passes(self, m: int, n: int) -> float:
        return 20
