"""The risk of the LASSO and of soft-threshold AMP (Bayati and Montanari, 2012).

For i.i.d. entries of mean 0 and variance 1/N, both end where soft thresholding at θ = τ√s is a
fixed point of state evolution:

    α s = Δ + E,    E = E (η(x + √s z; θ) − x)²,    P = P(η ≠ 0).

That point is the LASSO's solution at the penalty λ = θ(α − P), where its residual has the mean
square (Δ + E)(1 − P/α)².
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from ampsolvers import quadrature
from ampsolvers.channels.base import Channel
from ampsolvers.component import Array, is_number, require
from ampsolvers.description import Theory
from ampsolvers.priors.base import Prior
from ampsolvers.theory.base import Prediction, Setting
from ampsolvers.theory.evolution import PERFECT, check_alpha, iterate, reported
from ampsolvers.theory.l1 import l1_threshold, minimax_tau, risk_at_zero, soft_threshold_line
from ampsolvers.theory.success import RECOVERED, SHARP

#: Probability that is too small to count, at one node.
_NEGLIGIBLE = 1e-12
#: Beyond this τ, the risk of a zero entry underflows.
_HUGE_TAU = 37.0
#: Roots in τ and in log s are found to this, well below the error of the quadrature.
_TOLERANCE = 1e-8


class _Point(NamedTuple):
    """Soft thresholding at one effective noise."""

    s: float
    error: float
    #: P(η ≠ 0).
    active: float


def lasso_risk(
    prior: Prior,
    channel: Channel,
    alpha: float,
    *,
    penalty: float | None = None,
    assumed_delta: float | None = None,
    nonnegative: bool = False,
    row_power: float = 1.0,
) -> float:
    """The MSE of the minimizer of ½‖y − Φx‖² + penalty × ‖x‖₁.

    Args:
        prior: The law of the signal's entries.
        channel: A linear channel.
        alpha: M/N.
        penalty: Zero gives basis pursuit, or least squares where no x fits y. None gives the
            penalty at which ‖y − Φx‖² = M × `assumed_delta`, or zero if none is that small.
        assumed_delta: By default, the channel's.
        nonnegative: Hold the estimate at zero or above.
        row_power: Entries have variance row_power/N, so this is 1/α for variance 1/M.
    """
    check_alpha(alpha)
    require(channel.linear, f"the LASSO's risk needs the awgn channel, not {channel.name}")
    for name, value in {"penalty": penalty, "assumed_delta": assumed_delta}.items():
        usable = value is None or (is_number(value) and value >= 0)
        require(usable, f"{name} must be zero or positive, not {value!r}")
    delta = channel.delta / row_power
    allowed = (channel.delta if assumed_delta is None else assumed_delta) / row_power
    if penalty is None and allowed >= delta + prior.power():  # x = 0 fits well enough
        return prior.power()

    @functools.cache
    def point(tau: float) -> _Point:
        return _fixed_point(prior, delta, alpha, tau, nonnegative)

    def excess(tau: float) -> float:
        """1 − P/α, less what the penalty or the constraint asks of it. It rises with τ."""
        s, _, active = point(tau)
        if penalty is None:
            return 1 - active / alpha - math.sqrt(allowed / (alpha * s))
        return 1 - active / alpha - penalty / row_power / (alpha * tau * math.sqrt(s))

    low = _least_tau(alpha, nonnegative)
    if excess(low) >= 0:
        return reported(prior, channel, point(low).error)
    high = low + 1
    while excess(high) < 0:
        low, high = high, 2 * high
    return reported(prior, channel, point(_root(excess, low, high)).error)


def soft_threshold_state_evolution(
    prior: Prior,
    channel: Channel,
    alpha: float,
    *,
    steps: int,
    tau: float | None = None,
    nonnegative: bool = False,
    row_power: float = 1.0,
) -> Array:
    """The MSE of soft-threshold AMP after step 1, 2, ..., `steps`, by default at the minimax τ."""
    check_alpha(alpha)
    require(channel.linear, f"soft-threshold AMP needs the awgn channel, not {channel.name}")
    threshold = tau or minimax_tau(alpha, nonnegative)

    def step(error: Array) -> Array:
        s = (channel.delta / row_power + error[0]) / alpha
        return np.array([_soft_threshold(prior, s, threshold, nonnegative).error])

    with np.errstate(all="ignore"):  # at too low a τ, the error grows without bound
        return iterate(step, np.array([prior.power()]), PERFECT * prior.power(), steps)[:, 0]


def _root(function: Callable[[float], float], low: float, high: float) -> float:
    from scipy.optimize import brentq  # slow to import, and solvers never need it

    return float(brentq(function, low, high, xtol=_TOLERANCE))


def _least_tau(alpha: float, nonnegative: bool) -> float:
    """Just above the τ below which state evolution has no fixed point."""
    if risk_at_zero(0, nonnegative) <= alpha:
        return 100 * _TOLERANCE
    return (
        _root(lambda tau: risk_at_zero(tau, nonnegative) - alpha, 0, _HUGE_TAU) + 100 * _TOLERANCE
    )


def _fixed_point(prior: Prior, delta: float, alpha: float, tau: float, nonnegative: bool) -> _Point:
    """The one solution of α s = Δ + E. It is one because E is concave in s."""
    slack = alpha - risk_at_zero(tau, nonnegative)
    if slack <= 0:
        return _Point(s=math.inf, error=math.inf, active=math.nan)
    delta = max(delta, PERFECT * prior.power())  # keeps s above zero

    def drift(u: float) -> float:
        error = _soft_threshold(prior, math.exp(u), tau, nonnegative).error
        return math.log((delta + error) / alpha) - u

    # 0 ≤ E ≤ E x² + s × risk_at_zero; the factors of two are room for rounding.
    low, high = delta / alpha / 2, 2 * (delta + prior.power()) / slack
    u = _root(drift, math.log(low), math.log(high))
    return _soft_threshold(prior, math.exp(u), tau, nonnegative)


def _soft_threshold(prior: Prior, s: float, tau: float, nonnegative: bool) -> _Point:
    """The average over z is in closed form, for each x in units of √s."""
    x, weights = _signal_rule(prior)
    mu = x / math.sqrt(s)
    # One row for each side on which η can leave zero. There η − x = ±(z − τ), for z > edge.
    edge = tau - mu[None] if nonnegative else tau - np.array([mu, -mu])
    beyond = ndtr(-edge)
    density = np.exp(-0.5 * edge * edge) / math.sqrt(2 * math.pi)
    moved = ((1 + tau * tau) * beyond + (edge - 2 * tau) * density).sum(0)
    active = beyond.sum(0)
    risk = moved + mu * mu * (1 - active)
    return _Point(s=s, error=s * float(weights @ risk), active=float(weights @ active))


@functools.lru_cache(1024)
def _signal_rule(prior: Prior) -> tuple[Array, Array]:
    """Nodes and weights for expectations over x: the atoms, then the rest."""
    atoms, masses = np.array(list(prior.atoms().items())).reshape(-1, 2).T
    if prior.discrete or masses.sum() >= 1:
        return atoms, masses
    # The density of x is that of x + N(0, s) at a vanishing s, away from the atoms.
    s = np.array([[PERFECT * prior.power()]])
    edges = quadrature.edges_of(prior.rule(s)[0])[0]
    edges = edges[(np.abs(edges[:, None] - np.r_[atoms, 0]) > 100 * np.sqrt(s)).all(1)]
    # The threshold can be of any size, so the panels halve toward zero.
    halving = (prior.power() / prior.density()) ** 0.5 * 0.5 ** np.arange(14)
    x, weights = quadrature.panels(np.unique(np.r_[edges, halving, -halving, 0]))
    with np.errstate(all="ignore"):
        weights = weights * np.exp(prior.log_evidence(x[None], s)[0])
    x, weights = x[weights > _NEGLIGIBLE], weights[weights > _NEGLIGIBLE]
    return np.r_[atoms, x], np.r_[masses, weights * (1 - masses.sum()) / weights.sum()]


class L1(Prediction):
    """Basis pursuit, the LASSO and soft-threshold AMP."""

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self._iterates = setting.solver.theory is Theory.L1_AMP
        self.error_name = "state evolution, soft threshold" if self._iterates else "LASSO risk"
        self.threshold_name = self.error_name
        if setting.solver.tau is None and not math.isnan(self.threshold()):
            self.threshold_name = (
                "non-negative ℓ1 line" if setting.solver.nonnegative else "ℓ1 line"
            )

    def _mse(self, alpha: float) -> float:
        setting, solver = self.setting, self.setting.solver
        if self._iterates:
            tau = solver.tau or minimax_tau(alpha, solver.nonnegative)
            delta = setting.noise(alpha)
            return _fixed_point(setting.prior, delta, alpha, tau, solver.nonnegative).error
        return lasso_risk(
            setting.prior,
            setting.channel,
            alpha,
            penalty=solver.penalty,
            assumed_delta=setting.assumed_channel.delta,
            nonnegative=solver.nonnegative,
            row_power=setting.matrix.row_power(alpha),
        )

    def _trace(self, alpha: float, steps: int) -> Array | None:
        setting = self.setting
        if not self._iterates:
            return None
        return soft_threshold_state_evolution(
            setting.prior,
            setting.channel,
            alpha,
            steps=steps,
            tau=setting.solver.tau,
            nonnegative=setting.solver.nonnegative,
            row_power=setting.matrix.row_power(alpha),
        )

    def _noiseless_line(self) -> float:
        rho, solver = self.setting.prior.density(), self.setting.solver
        line = l1_threshold(rho, solver.nonnegative)
        if not self._iterates:
            return line
        tau = solver.tau or minimax_tau(line, solver.nonnegative)
        return soft_threshold_line(rho, tau, solver.nonnegative)

    def _guess(self, mse: float) -> float:
        # Just short of the line, which for a dense signal is the peak at α = 1.
        return 0.995 * self._noiseless_line()

    def _jump(self) -> float:
        """The noiseless line, unless noise, a penalty or a wrong sign keeps the error up."""
        line = self._noiseless_line()
        # At two values of α, since one may fall on the peak at α = 1.
        errors = (self.mse(line * factor) for factor in (SHARP, SHARP**0.5))
        recovered = RECOVERED * self.setting.prior.power()
        return line if any(error < recovered for error in errors) else math.nan
