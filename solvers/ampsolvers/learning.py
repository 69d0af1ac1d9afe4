"""Which parameters to learn, and where to start them, from Φ and y alone."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from ampsolvers.catalog import look_up
from ampsolvers.channels.base import Channel
from ampsolvers.component import Array, InputError
from ampsolvers.matrix import Matrix
from ampsolvers.priors.base import Prior


def learnable(prior: Prior, channel: Channel) -> frozenset[str]:
    """Without a linear channel, the signal's scale and the noise cannot be told apart."""
    if channel.linear:
        return frozenset([*prior.learnable, "delta"])
    return frozenset(prior.learnable) - ({"slab_variance"} if channel.scale_blind else set())


def resolve(learn: bool | str | Iterable[str], prior: Prior, channel: Channel) -> frozenset[str]:
    """`True` means all that can be learned."""
    known = learnable(prior, channel)
    if learn and (unstarted := sorted(known - {"delta", *prior.neutral(0.5, 1.0)})):
        raise InputError(
            f"learn: {prior.name} has no start for {unstarted[0]} that is blind to the truth; "
            "give that field a default, or define `neutral`"
        )
    if isinstance(learn, bool):
        if learn and not known:
            raise InputError(f"learn: {prior.name} with {channel.name} has nothing to learn")
        return known if learn else frozenset()
    what = f"parameter to learn (prior {prior.name}, channel {channel.name})"
    names = [learn] if isinstance(learn, str) else learn
    return frozenset(look_up(name, {key: key for key in known}, what) for name in names)


def first_guess(
    phi: Matrix, y: Array, prior: Prior, channel: Channel, learn: frozenset[str]
) -> tuple[Prior, Channel]:
    """Replace the learned fields, whose given values may be the truth, by neutral starts.

    As Vila and Schniter (2013) do, assume a recoverable density and 20 dB of signal over noise.
    """
    # Without the means: a matrix's mean adds to y one random number that says little.
    share = phi.centered_column_power / phi.column_power
    power, gain = (np.var(y), phi.row_power * share) if channel.linear else (0.0, 0.0)
    if not (power > 1e-12 * np.mean(y * y) and share > 1e-12):
        power, gain = np.mean(y * y), phi.row_power
    power = float(power) or phi.row_power * 1e-100
    rho = min(0.4 * phi.m / phi.n, 0.5) if "rho" in learn else prior.density()
    starts = prior.neutral(rho, power / gain)
    prior = replace(prior, **{key: starts[key] for key in learn - {"delta"}})
    return prior, replace(channel, delta=power / 100) if "delta" in learn else channel
