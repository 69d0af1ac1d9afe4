from dataclasses import dataclass

import numpy as np

from ampsolvers.algorithms.iterative import Belief, Iterative
from ampsolvers.channels.base import Channel
from ampsolvers.component import Array
from ampsolvers.description import Description, Theory
from ampsolvers.problem import Problem

#: Where x and −x look alike, the norm of the estimate overshoots at each undamped step, and by more
#: as α grows.
SIGN_BLIND_THETA = 0.7


@dataclass
class GAMPState(Belief):
    #: The damped g and h, and the damped mean on which r is centred.
    g: Array
    h: Array
    centre: Array
    #: The channel's undamped answer to this state, which the next step moves toward.
    next_g: Array
    next_h: Array
    #: Φ·mean, as kept by `Matrix.track`.
    fit: Array
    drift: Array
    #: The damping of the next step, and the most that it may grow back to.
    theta: Array
    ceiling: Array


@dataclass(frozen=True, kw_only=True)
class GAMP(Iterative[GAMPState]):
    """Generalized AMP (Rangan, 2011), with a variance for every entry and measurement.

        V = Φ²v,   ω = Φa − Vg,   g, h = score(y, ω, V),
        s = 1/(Φ²ᵀh),   r = a + s Φᵀg,   a, v = posterior(r, s)

    Damping by `theta` acts on g, h and the a inside r, as in Vila et al. (ICASSP 2015).
    """

    name = "gamp"
    linear_only = False
    bayesian = True

    #: By default 1, or `SIGN_BLIND_THETA` on a channel that hides the sign.
    theta: float | None = None
    #: Let each cell find its own damping, up to `theta`.
    adaptive: bool = False

    def validate(self) -> None:
        super().validate()
        self.expect("theta", self.theta is None or 0 < self.theta <= 1, "in (0, 1]")

    def theory(self) -> Description | None:
        undamped = self.theta in (None, 1) and not self.adaptive
        return Description(
            theory=Theory.GAMP, stepwise=undamped, damped_if_sign_blind=self.theta is None
        )

    def _theta(self, channel: Channel) -> float:
        return self.theta or (SIGN_BLIND_THETA if channel.sign_blind else 1.0)

    def start(self, problem: Problem) -> GAMPState:
        phi, mean = problem.matrix, problem.first_guess()
        fit = phi.exact(mean)
        g, h, misfit = _listen(problem, fit, problem.prior_variance * phi.row_norms)
        variance, theta = (
            problem.full(problem.prior_variance),
            np.full((len(mean), 1), self._theta(problem.channel)),
        )
        own = np.zeros_like(g), h, mean, g, h, fit, np.zeros(len(mean)), theta, theta
        return GAMPState(mean, variance, misfit, mean, variance, *own)

    def step(self, problem: Problem, state: GAMPState, t: int) -> GAMPState:
        new = self._advance(problem, state, state.theta)
        if not self.adaptive:
            return new
        # A step that overshoots makes the misfit jump. Retake it at half the length.
        theta = state.theta
        while (bad := ~(new.misfit < 1.2 * state.misfit) & (theta[:, 0] > 0.02)).any():
            theta = np.where(bad[:, None], theta / 2, theta)
            new = self._advance(problem, state, theta)
        new.ceiling = np.where(
            theta < state.theta, 0.5 * (state.theta + state.ceiling) * 0.9, state.ceiling
        )
        new.theta = np.minimum(1.1 * theta, new.ceiling)
        return new

    def _advance(self, problem: Problem, state: GAMPState, theta: Array) -> GAMPState:
        phi = problem.matrix
        g, h, centre = state.next_g, state.next_h, state.mean
        if self.adaptive or self._theta(problem.channel) < 1:
            g, h = state.g + theta * (g - state.g), state.h + theta * (h - state.h)
            centre = state.centre + theta * (centre - state.centre)
        s = 1 / np.maximum(phi.adjoint(h, squared=True), 1e-30 / problem.prior_power)
        r = centre + s * phi.adjoint(g)
        mean, variance = problem.denoise(r, s)
        fit, drift = phi.track(state.fit, state.drift, state.mean, mean)
        V = phi.forward(variance, squared=True)
        next_g, next_h, misfit = _listen(problem, fit - V * g, V)
        own = g, h, centre, next_g, next_h, fit, drift, theta, state.ceiling
        return GAMPState(mean, variance, misfit, r, s, *own)

    def pace(self, problem: Problem, state: GAMPState, t: int) -> Array:
        return state.theta[:, 0]

    def noise(self, problem: Problem, state: GAMPState) -> Array:
        ratio = np.vecdot(state.next_g, state.next_g) / state.next_h.sum(1)
        return np.asarray(problem.channel.delta * ratio[:, None])

    def passes(self, m: int, n: int) -> float:
        return 50


def _listen(problem: Problem, omega: Array, V: Array) -> tuple[Array, Array, Array]:
    """g, h and the misfit."""
    V = problem.credible(omega, V)
    g, h = problem.channel.score(problem.y, omega, V)
    if problem.channel.linear:
        return g, np.array(h), np.mean((problem.y - omega) ** 2, 1)
    scores = np.mean(g * g, 1, keepdims=True)
    if (uneven := (h * V).min(1, keepdims=True) < -1e-6).any():
        # Sums of h can then be negative. Their mean is that of g², which cannot.
        h = np.where(uneven, problem.channel.mean_precision(g, h, V.mean(1, keepdims=True)), h)
    return g, h, V.mean(1) * np.maximum(scores[:, 0] / h.mean(1), 1)
