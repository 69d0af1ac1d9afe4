"""State evolution of a solver that is told a wrong prior or noise level, on a linear channel.

The denoiser η(r; σ) is the posterior mean under the assumed prior and the assumed effective noise
σ, while r = x + N(0, s) follows the true ones. Entries are i.i.d., of mean 0 and variance 1/N.
"""

import functools

import numpy as np

from ampsolvers import quadrature
from ampsolvers.channels.base import Channel
from ampsolvers.component import Array, require
from ampsolvers.priors.base import Prior
from ampsolvers.theory.base import Setting
from ampsolvers.theory.evolution import PERFECT, check_alpha, iterate, settle
from ampsolvers.theory.fixed_points import noise_grid, spline
from ampsolvers.theory.success import NearMatched

#: GAMP's two variables can circle for ever, so its recursion stops here, at twice the iterations
#: that the solver gets by default.
_MOST_STEPS = 2000
#: A relative change that is above the quadrature's error, and below the slowest step through a
#: bottleneck that is 1e-5 in α from closing.
_SETTLED = 1e-6


def mismatched_errors(prior: Prior, assumed: Prior, s: Array, sigma: Array) -> Array:
    """The true error E (η − x)² and the error that the denoiser claims, (2, len(s))."""
    s, sigma = s[:, None], sigma[:, None]

    def integrand(rows: Array, r: Array) -> Array:
        with np.errstate(all="ignore"):  # a formula may fail far out, where there is no weight
            density = np.exp(prior.log_evidence(r, s[rows]))
            mean, variance = prior.posterior(r, s[rows])
            eta, claimed = assumed.posterior(r, sigma[rows])
            terms = np.array([variance + (eta - mean) ** 2, claimed])
            return np.where(density > 1e-200, density * terms, 0)

    # An overconfident η switches abruptly, at an r that the true prior's rule knows nothing of.
    return quadrature.adaptive(integrand, quadrature.edges_of(prior.rule(s)[0]))


def mismatched_amp_state_evolution(
    prior: Prior,
    channel: Channel,
    alpha: float,
    *,
    assumed_prior: Prior,
    steps: int | None = None,
    row_power: float = 1.0,
) -> Array:
    """The MSE of AMP after step 1, 2, ..., when it is told `assumed_prior`.

    AMP measures its effective noise from its residual, so σ = s, and no assumed Δ enters:

        s = (Δ + E)/α,    E' = E (η(x + √s z; s) − x)².

    By default it runs to its fixed point. Entries have variance row_power/N.
    """
    _check(channel, alpha)

    def step(error: Array) -> Array:
        s = (channel.delta / row_power + error) / alpha
        return np.asarray(mismatched_errors(prior, assumed_prior, s, s)[0])

    start = _start(prior, assumed_prior)[:1]
    return iterate(step, start, PERFECT * prior.power(), steps, tolerance=_SETTLED)[:, 0]


def mismatched_gamp_state_evolution(
    prior: Prior,
    channel: Channel,
    alpha: float,
    *,
    assumed_prior: Prior | None = None,
    assumed_channel: Channel | None = None,
    steps: int | None = None,
    row_power: float = 1.0,
) -> Array:
    """GAMP's MSE E and its mean posterior variance V after each step, (steps, 2).

    GAMP takes its effective noise from its own variances and the Δ' that it is told:

        s = (Δ + E)/α,    σ = (Δ' + V)/α,    E' = E (η(x + √s z; σ) − x)²,    V' = σ E ∂η/∂r.

    By default it runs to its fixed point, or for 2000 steps. Entries have variance row_power/N.
    """
    assumed_prior, assumed_channel = assumed_prior or prior, assumed_channel or channel
    _check(channel, alpha)
    _check(assumed_channel, alpha)
    noises = np.array([channel.delta, assumed_channel.delta]) / row_power

    def step(errors: Array) -> Array:
        s, sigma = (noises + errors)[:, None] / alpha
        return mismatched_errors(prior, assumed_prior, s, sigma)[:, 0]

    start = _start(prior, assumed_prior)
    return iterate(
        step, start, PERFECT * prior.power(), steps, tolerance=_SETTLED, most=_MOST_STEPS
    )


def _check(channel: Channel, alpha: float) -> None:
    check_alpha(alpha)
    require(channel.linear, f"a mismatch is covered on the awgn channel only, not {channel.name}")


def _start(prior: Prior, assumed: Prior) -> Array:
    """The true and the claimed error of the assumed prior's mean."""
    (mean, variance), (assumed_mean, assumed_variance) = prior.moments(), assumed.moments()
    return np.array([variance + (assumed_mean - mean) ** 2, assumed_variance])


@functools.lru_cache(256)
def _amp_table(prior: Prior, assumed: Prior) -> tuple[Array, Array]:
    """AMP's error as a function of u = log s."""
    nodes, u = noise_grid(prior)
    error = mismatched_errors(prior, assumed, np.exp(nodes), np.exp(nodes))[0]
    imperfect = error > PERFECT * prior.power()
    nodes, error = nodes[imperfect], error[imperfect]
    u = u[u >= nodes[0]]
    return u, np.exp(spline(nodes, np.log(error), u))


class _Mismatched(NearMatched):
    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        parts = {
            "prior": setting.assumed_prior != setting.prior,
            "noise": setting.assumed_channel != setting.channel,
        }
        wrong = " and ".join(part for part, differs in parts.items() if differs)
        self.error_name = self.threshold_name = f"state evolution, wrong {wrong}"


class MismatchedAMP(_Mismatched):
    """Undamped AMP, told a wrong prior."""

    def _mse(self, alpha: float) -> float:
        prior, assumed = self.setting.prior, self.setting.assumed_prior
        u, error = _amp_table(prior, assumed)
        delta = self.setting.noise(alpha)
        start = np.log((delta + _start(prior, assumed)[0]) / alpha)
        return settle(u, np.log((delta + error) / alpha) - u, error, start)

    def _trace(self, alpha: float, steps: int) -> Array | None:
        setting = self.setting
        return mismatched_amp_state_evolution(
            setting.prior,
            setting.channel,
            alpha,
            assumed_prior=setting.assumed_prior,
            steps=steps,
            row_power=setting.matrix.row_power(alpha),
        )


class MismatchedGAMP(_Mismatched):
    """Undamped GAMP, told a wrong prior or noise level."""

    _precision = 2e-4

    def _mse(self, alpha: float) -> float:
        errors = self._trace(alpha, None)
        late = errors[_MOST_STEPS // 2 :]
        # Told far too little noise, GAMP grows sure of itself, loses the signal and starts again.
        circles = late.size and np.abs(np.diff(late)).sum() > abs(late[-1] - late[0]) + late.mean()
        return np.nan if circles else float(errors[-1])

    def _trace(self, alpha: float, steps: int | None) -> Array:
        setting = self.setting
        errors = mismatched_gamp_state_evolution(
            setting.prior,
            setting.channel,
            alpha,
            assumed_prior=setting.assumed_prior,
            assumed_channel=setting.assumed_channel,
            steps=steps,
            row_power=setting.matrix.row_power(alpha),
        )
        return errors[:, 0]
