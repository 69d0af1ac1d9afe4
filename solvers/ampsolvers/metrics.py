"""How far an estimate is from the true signal. No solver imports this."""

import numpy as np

from ampsolvers.channels.base import Channel
from ampsolvers.component import Array
from ampsolvers.priors.base import Prior


def errors(
    x: Array, prior: Prior, channel: Channel, mean: Array, inclusion: Array
) -> tuple[float, float, float]:
    """The MSE, the normalized MSE and the support error.

    The support error is Mimura's s(t): the share of entries where {inclusion > ½} is not the true
    support. For a discrete prior it is the share whose nearest possible value is wrong.
    """
    with np.errstate(all="ignore"):
        if channel.sign_blind and mean @ x < 0:
            mean = -mean
        mse, power = _mean_square(mean - x), _mean_square(x)
        nmse = np.divide(mse, power)
        if channel.scale_blind:
            nmse = _mean_square(mean * np.sqrt(power / (_mean_square(mean) or 1)) - x) / power
        if prior.discrete:
            values = np.array(sorted(prior.atoms()))
            wrong = values[np.searchsorted((values[1:] + values[:-1]) / 2, mean)] != x
        else:
            wrong = (inclusion > 0.5) != (x != 0)
    return float(mse), float(nmse), np.count_nonzero(wrong) / x.size


def _mean_square(x: Array) -> np.float64:
    return np.float64(x @ x / x.size)
