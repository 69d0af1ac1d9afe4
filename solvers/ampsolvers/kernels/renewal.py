"""What SwAMP keeps for each measurement, and its update between two sweeps.

`rows[k]` is cell k's V, residual y − ω, memory g and noise Δ. They are in units of a typical
measurement, which float32 can hold at any scale.
"""

from ampsolvers.component import Array
from ampsolvers.kernels.compiling import helper, kernel

V, RESIDUAL, G, DELTA = range(4)  # of `rows`
# Of `books`. POWER is the squared unit, and FALL the last fall of Δ as a share of Δ + V.
NOISE, TARGET, MISFIT, WEAR, STALE, POWER, KEPT, FALL = range(8)
#: A noise level that falls by less than this in a sweep has come to rest.
RESTING = 1e-3
#: The least noise, in these units. It keeps 1/(Δ + V) finite in float32.
LEAST_NOISE = 1e-24


@kernel("boolean(T[:, :, :], f8[:, ::1], f8, f8)")
def renew(rows: Array, books: Array, guard: float, cooling: float) -> bool:
    return renewed(rows, books, guard, cooling)


@helper
def renewed(rows: Array, books: Array, guard: float, cooling: float) -> bool:
    """Between two sweeps: the new g, the Onsager shift of ω that goes with it, and the new Δ.

    Δ is multiplied by Σg²/Σh, held between KEPT and `cooling`, and stays above its target.
    Returns whether some V has fallen so far that it must be recomputed.
    """
    stale = False
    for k in range(len(rows)):
        scores = precisions = variances = squares = 0.0
        for mu in range(rows.shape[2]):
            variance, residual = abs(rows[k, V, mu]), rows[k, RESIDUAL, mu]
            h = 1.0 / (rows[k, DELTA, mu] + variance)
            g = residual * h
            rows[k, RESIDUAL, mu] += variance * (g - rows[k, G, mu])
            rows[k, G, mu] = g
            scores, precisions = scores + g * g, precisions + h * (variance > 0)
            variances, squares = variances + variance, squares + residual * residual
        noise = books[k, NOISE] * max(min(scores / precisions, cooling), books[k, KEPT])
        noise = noise if noise > books[k, TARGET] else books[k, TARGET]
        level = noise + variances / rows.shape[2]
        books[k, FALL], books[k, NOISE] = (books[k, NOISE] - noise) / level, noise
        for mu in range(rows.shape[2]):
            rows[k, DELTA, mu] = books[k, NOISE] + guard * abs(rows[k, V, mu])
        books[k, MISFIT] = squares / rows.shape[2] * books[k, POWER]
        # Rounding errors add up like a random walk whose steps follow the level.
        books[k, WEAR] += level * level
        books[k, STALE] = books[k, WEAR] * guard**2 > (0.03 * level) ** 2
        stale |= books[k, STALE] > 0
    return stale
