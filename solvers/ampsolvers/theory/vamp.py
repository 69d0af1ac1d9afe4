"""VAMP's state evolution, through the matrix's spectrum (Rangan, Schniter and Fletcher, 2017)."""

import numpy as np

from ampsolvers.channels.base import Channel
from ampsolvers.component import Array, require
from ampsolvers.priors.base import Prior
from ampsolvers.theory.base import Setting
from ampsolvers.theory.evolution import PERFECT, iterate, settle
from ampsolvers.theory.fixed_points import NOISELESS, curve
from ampsolvers.theory.matched import Matched
from ampsolvers.theory.scalar import mmse
from ampsolvers.theory.success import NearMatched

#: Squared singular values below this share of the largest are rounding errors of zero.
_NULL = 1e-14
#: Every so many rows of the curve's table are enough to place a threshold within 1e-4.
_STRIDE = 8


def vamp_state_evolution(
    prior: Prior, channel: Channel, spectrum: Array, n: float, *, steps: int | None = None
) -> Array:
    """The MSE of undamped VAMP after each step, on a linear channel.

    `spectrum` holds the squared singular values of Φ, which has n columns and Haar right
    singular vectors.
    """
    require(channel.linear, f"VAMP's state evolution needs the awgn channel, not {channel.name}")
    spectrum = np.asarray(spectrum, dtype=float)
    require(spectrum.ndim == 1 and 0 < spectrum.size <= n, "spectrum needs from 1 to n values")
    require(np.isfinite(spectrum).all() and spectrum.max() > 0, "spectrum must be finite, not zero")
    floor, s = PERFECT * prior.power(), np.array([np.inf])

    def step(error: Array) -> Array:
        nonlocal s
        s = np.maximum(_linear_stage(error, s, channel.delta, spectrum, n), floor)
        return mmse(prior, s)

    return iterate(step, np.array([prior.moments()[1]]), floor, steps).reshape(-1)


def _linear_stage(error: Array, s: Array, delta: float, spectrum: Array, n: float) -> Array:
    """The next effective noise, after the denoiser has left `error` of the noise s."""
    spectrum = spectrum[spectrum > _NULL * spectrum.max()]
    extrinsic = error / np.maximum(1 - error / s, 1e-12)
    h = 1 / (delta + extrinsic[:, None] * spectrum)
    return np.asarray((n - spectrum.size + delta * h.sum(1)) / (h @ spectrum))


def _marchenko_pastur(alpha: float, quantiles: int = 2000) -> Array:
    """Evenly spaced quantiles of the non-zero squared singular values, for i.i.d. entries."""
    # In this angle, the density's square-root edges are smooth.
    angle = np.linspace(0, np.pi, quantiles + 1)
    middle = (angle[1:] + angle[:-1]) / 2
    mass = np.sin(middle) ** 2 / (1 + alpha - 2 * alpha**0.5 * np.cos(middle))
    shares = (np.arange(quantiles) + 0.5) / quantiles
    angle = np.interp(shares, np.r_[0, np.cumsum(mass)] / mass.sum(), angle)
    return np.asarray(1 + alpha - 2 * alpha**0.5 * np.cos(angle))


def _spectrum(setting: Setting, alpha: float) -> tuple[Array, float]:
    """Squared singular values at the matrix's scale, and the n of which they are a sample."""
    values = (setting.matrix.spectrum or _marchenko_pastur)(alpha)
    n = values.size / min(alpha, 1)
    total = alpha * n * setting.matrix.row_power(alpha)
    return values * (total / values.sum()), n


def _trace(setting: Setting, alpha: float, steps: int) -> Array:
    spectrum, n = _spectrum(setting, alpha)
    return vamp_state_evolution(setting.prior, setting.channel, spectrum, n, steps=steps)


class VAMPOnIndependent(Matched):
    """On i.i.d. entries VAMP has GAMP's fixed points, and takes other steps to them."""

    def _trace(self, alpha: float, steps: int) -> Array | None:
        return _trace(self.setting, alpha, steps) if self.setting.channel.linear else None


class VAMPOnSpectrum(NearMatched):
    """VAMP on a matrix that declares its spectrum."""

    error_name = "VAMP state evolution"
    threshold_name = "VAMP threshold"

    def _mse(self, alpha: float) -> float:
        points = curve(self.setting.prior, NOISELESS)
        u, error = points.u[::_STRIDE], points.error[::_STRIDE]
        spectrum, n = _spectrum(self.setting, alpha)
        following = _linear_stage(error, np.exp(u), self.setting.channel.delta, spectrum, n)
        drift = np.log(np.maximum(following, PERFECT * np.exp(u))) - u
        return settle(u, drift, error, start=u[-1])

    def _trace(self, alpha: float, steps: int) -> Array | None:
        return _trace(self.setting, alpha, steps)
