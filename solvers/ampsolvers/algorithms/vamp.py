from dataclasses import dataclass

import numpy as np

from ampsolvers.algorithms.iterative import Belief, Iterative, mean_square
from ampsolvers.component import Array
from ampsolvers.description import Description, Theory
from ampsolvers.problem import Problem

#: The two stages agree once a step's squared change is below this share: in the fit of y, of
#: the leave-one-out error, and in the variance of their message, of its own square.
AT_REST = 1e-4


@dataclass
class VAMPState(Belief):
    #: What the prior tells the linear stage: x ~ N(x_mean, x_variance).
    x_mean: Array
    x_variance: Array
    #: What the channel tells it: z ~ N(z_mean, z_variance). On a linear channel, y and delta.
    z_mean: Array
    z_variance: Array
    #: z_mean in the basis of the left singular vectors.
    rotated: Array
    #: Σg²/Σh, the factor by which learning changes delta.
    surprise: Array
    #: On a linear channel, (cells, 1): the two results of `Matrix.unexplained`.
    unexplained: Array
    rows: Array
    #: What x_mean left of y before this step, and (cells,) whether that is still changing.
    residual: Array
    in_flux: Array


@dataclass(frozen=True, kw_only=True)
class VAMP(Iterative[VAMPState]):
    """Vector AMP (Rangan, Schniter and Fletcher, 2017), in its form for any channel.

    A linear stage, exact through Φ = U√λVᵀ, trades Gaussian messages with the prior and the
    channel. Each message is a posterior divided by what came in. `theta` damps the messages.
    """

    name = "vamp"
    linear_only = False
    uniform_only = True
    bayesian = True

    theta: float = 0.85

    def validate(self) -> None:
        super().validate()
        self.expect("theta", 0 < self.theta <= 1, "in (0, 1]")

    def theory(self) -> Description | None:
        return Description(theory=Theory.VAMP, stepwise=self.theta == 1)

    def start(self, problem: Problem) -> VAMPState:
        phi, mean = problem.matrix, problem.first_guess()
        variance = np.maximum(problem.prior_variance, 1e-30 * problem.prior_power)
        fit = phi.exact(mean)
        z_mean, z_variance = problem.y, np.asarray(problem.channel.delta)
        if not problem.channel.linear:
            z_mean, z_variance = _from_channel(problem, fit, variance * phi.row_power)
        own = mean, variance, z_mean, z_variance, phi.factors.left.adjoint(z_mean), variance
        misfit = mean_square(z_mean - fit) + (variance * phi.row_power + z_variance)[:, 0]
        unexplained, rows = (column[:, None] for column in phi.unexplained(z_mean))
        return VAMPState(
            mean,
            problem.full(variance),
            misfit,
            mean,
            variance,
            *own,
            unexplained,
            rows,
            np.zeros_like(own[4]),
            misfit > 0,
        )

    def step(self, problem: Problem, state: VAMPState, t: int) -> VAMPState:
        phi, linear = problem.matrix, problem.channel.linear
        left, spectrum, right = phi.factors
        noise = problem.channel.delta if linear else state.z_variance
        noise = np.maximum(noise, 1e-28 * phi.row_power * problem.prior_power)
        residual = state.rotated - np.sqrt(spectrum) * right.forward(state.x_mean)
        h = 1 / (noise + state.x_variance * spectrum)
        g, null = h * residual, phi.m - spectrum.size
        precision = np.vecdot(h, spectrum)[:, None]
        r = state.x_mean + right.adjoint(np.sqrt(spectrum) * g) * (phi.n / precision)
        s = (phi.n - spectrum.size + noise * h.sum(1, keepdims=True)) / precision

        mean, variance = problem.denoise(r, s)
        theta = self.theta if t else 1.0
        slope = np.clip(variance.mean(1, keepdims=True) / s, 1e-12, 0.99)
        x_mean = state.x_mean + theta * ((mean - slope * r) / (1 - slope) - state.x_mean)
        x_variance = _blend(state.x_variance, s * slope / (1 - slope), theta)
        x_variance = np.maximum(x_variance, 1e-30 * problem.prior_power)

        z_mean, z_variance, rotated = state.z_mean, noise, state.rotated
        if linear:
            total = h.sum(1, keepdims=True) + (state.rows - spectrum.size) / noise
            surprise = (np.vecdot(g, g)[:, None] + state.unexplained / noise / noise) / total
            misfit = (surprise * state.rows / total)[:, 0]  # the linear stage's leave-one-out error
        else:
            outside = (z_mean - left.forward(rotated)) / noise if null else np.zeros_like(z_mean)
            total = h.sum(1, keepdims=True) + null / noise
            surprise = (np.vecdot(g, g) + np.vecdot(outside, outside))[:, None] / total
            omega = z_mean - (left.forward(g) + outside) * (phi.m / total)
            heard, spread = _from_channel(problem, omega, state.x_variance * precision / total)
            z_mean, z_variance = z_mean + theta * (heard - z_mean), _blend(noise, spread, theta)
            rotated = left.adjoint(z_mean)
            misfit = phi.row_power * variance.mean(1) * np.maximum(surprise[:, 0], 1)
        moves = np.maximum(
            mean_square(residual - state.residual) / misfit,
            (x_variance / state.x_variance - 1)[:, 0] ** 2,
        )
        in_flux = linear & (moves > AT_REST * theta**2)
        own = x_mean, x_variance, z_mean, z_variance, rotated, surprise
        return VAMPState(
            mean, variance, misfit, r, s, *own, state.unexplained, state.rows, residual, in_flux
        )

    def is_in_flux(self, state: VAMPState) -> Array:
        """Where Φ has a wide null space, the variance is large and hides moves that y can see."""
        return state.in_flux

    def pace(self, problem: Problem, state: VAMPState, t: int) -> float:
        return self.theta

    def noise(self, problem: Problem, state: VAMPState) -> Array:
        return np.asarray(state.z_variance * state.surprise)

    def workspace(self, m: int, n: int) -> float:
        return 8 * (3 * m * n + 4 * min(m, n) ** 2)

    def passes(self, m: int, n: int) -> float:
        return 80 + min(m, n) / 2


def _blend(old: Array, new: Array, theta: float) -> Array:
    """Damp a variance as its standard deviation, which is how the damped mean's error moves."""
    return np.asarray(((1 - theta) * np.sqrt(old) + theta * np.sqrt(new)) ** 2)


def _from_channel(problem: Problem, omega: Array, V: Array) -> tuple[Array, Array]:
    """The channel's message about z, given the message N(omega, V) to it."""
    V = problem.credible(omega, V)
    g, h = problem.channel.score(problem.y, omega, V)
    mean_h = h.mean(1, keepdims=True)
    if (uneven := h.min(1, keepdims=True) * V < -1e-6).any():
        mean_h = np.where(uneven, problem.channel.mean_precision(g, h, V), mean_h)
    mean_h = np.clip(mean_h * V, 1e-6, 1 - 1e-9) / V
    return omega + g / mean_h, 1 / mean_h - V
