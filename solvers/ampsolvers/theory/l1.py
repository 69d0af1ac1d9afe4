"""The Donoho-Tanner line of ℓ1 minimization, from the minimax risk of soft thresholding."""

import functools
import math

from ampsolvers.component import is_number, require


def _tail(tau: float, nonnegative: bool) -> tuple[float, float]:
    """E (|z| − τ)₊² and E (|z| − τ)₊ for standard normal z, or for z itself if `nonnegative`."""
    sides = 1 if nonnegative else 2
    upper, density = math.erfc(tau / 2**0.5) / 2, math.exp(-tau * tau / 2) / (2 * math.pi) ** 0.5
    return sides * ((1 + tau * tau) * upper - tau * density), sides * (density - tau * upper)


def _point(tau: float, nonnegative: bool) -> tuple[float, float]:
    """The (ρ, α) for which τ minimizes α = ρ(1 + τ²) + (1 − ρ) E (|z| − τ)₊²."""
    first = _tail(tau, nonnegative)[1]
    rho = first / (first + tau)
    return rho, soft_threshold_line(rho, tau, nonnegative)


def _tau(coordinate: int, value: float, nonnegative: bool) -> float:
    """Where ρ (0) or α (1) takes a value. Both fall as τ grows."""
    # By bisection, since importing SciPy's root finders takes longer than most solves.
    low, high = 0.0, 37.0
    for _ in range(50):
        tau = (low + high) / 2
        low, high = (tau, high) if _point(tau, nonnegative)[coordinate] > value else (low, tau)
    return low


def l1_threshold(rho: float, nonnegative: bool = False) -> float:
    """The α above which basis pursuit recovers a signal of density rho."""
    require(is_number(rho) and 0 < rho <= 1, f"rho must be one number in (0, 1], not {rho!r}")
    return _point(_tau(0, rho, nonnegative), nonnegative)[1]


def risk_at_zero(tau: float, nonnegative: bool) -> float:
    """The error of soft thresholding at τ where x = 0, in units of the noise variance."""
    return _tail(tau, nonnegative)[0]


def soft_threshold_line(rho: float, tau: float, nonnegative: bool) -> float:
    """The α above which soft-threshold AMP at a given τ recovers a signal of density rho."""
    return rho * (1 + tau * tau) + (1 - rho) * risk_at_zero(tau, nonnegative)


@functools.lru_cache(1024)
def minimax_tau(alpha: float, nonnegative: bool = False) -> float:
    """The threshold, in noise deviations, with which soft-threshold AMP reaches the ℓ1 line."""
    return _tau(1, min(alpha, 0.99), nonnegative)
