"""Where a matrix's mean breaks parallel AMP (Caltagirone, Krzakala and Zdeborová, ISIT 2014)."""

import numpy as np

from ampsolvers.channels.base import Channel
from ampsolvers.component import require
from ampsolvers.priors.base import Prior
from ampsolvers.theory.evolution import check_alpha
from ampsolvers.theory.fixed_points import NOISELESS, curve


def critical_gammas(
    prior: Prior, channel: Channel = NOISELESS, *, alpha: float, row_power: float = 1.0
) -> tuple[float, float]:
    """The γ above which AMP is unstable somewhere on its way, and everywhere on it.

    A step from error E to E' multiplies the mean mode by −αγ² E'/(Δ + E), for variance 1/N. With
    s = (Δ + E)/α that is −γ² mmse(s)/s, taken over all s between the start and the fixed point.
    At variance row_power/N, γ counts in units of √row_power.
    """
    require(channel.linear, f"critical γ is known for the awgn channel only, not {channel.name}")
    check_alpha(alpha)
    end = curve(prior, channel, row_power).stable_points(alpha)[-1][0]
    points = curve(prior, NOISELESS)
    ends = (channel.delta / row_power + np.array([end, prior.moments()[1]])) / alpha
    low, high = np.log(np.maximum(ends, np.exp(points.u[0])))
    u = np.linspace(low, high, 4000)
    slope = np.interp(u, points.u, points.alpha) / row_power
    return float(slope.max() ** -0.5), float(slope.min() ** -0.5)
