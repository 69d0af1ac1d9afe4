"""Draw instances. Each is a function of the seed, the trial and its own parameter values only."""

from collections.abc import Iterator, Sequence

import numpy as np

from ampsolvers import Channel, Ensemble, Prior
from ampsolvers.component import Array
from ampsolvers.ensembles.base import Independent
from ampsolvers.matrix import Matrix, as_matrix

_MATRIX, _SIGNAL, _NOISE, _SOLVER = range(4)


def _seed(seed: int, *key: int) -> np.random.SeedSequence:
    return np.random.SeedSequence(seed, spawn_key=key)


def matrices(
    seed: int, trial: int, n: int, wanted: Sequence[tuple[Ensemble, int]]
) -> Iterator[Matrix]:
    """The matrix of each (ensemble, M), all of one class. I.i.d. ones share one draw."""
    key, first = _seed(seed, _MATRIX, trial, n), wanted[0][0]
    if isinstance(first, Independent) and len(wanted) > 1:
        standard = first.standard(max(m for _, m in wanted), n, np.random.default_rng(key))
        for ensemble, m in wanted:
            assert isinstance(ensemble, Independent)
            yield as_matrix(ensemble.shift(standard[:m], overwrite=False))
    else:
        for ensemble, m in wanted:
            matrix = as_matrix(ensemble.draw(m, n, np.random.default_rng(key)))
            if (matrix.m, matrix.n) != (m, n):
                raise ValueError(f"{ensemble.name} drew {matrix.m} × {matrix.n}, not {m} × {n}")
            yield matrix
            del matrix


def signals(
    seed: int, trial: int, phi: Matrix, models: Sequence[tuple[Prior, Channel]]
) -> tuple[Array, Array]:
    """x and y for each (prior, channel), with y in float64 from the very matrix that is solved.

    Every (M, K) has its own signal, which makes the cells of a trial nearly independent and so
    a boundary's interval narrow. Along other axes the signal stays, which makes curves smooth.
    """
    keys = [(trial, phi.n, phi.m, round(prior.density() * phi.n)) for prior, _ in models]
    x, y = np.empty((len(models), phi.n)), np.empty((len(models), phi.m))
    for k, (prior, _) in enumerate(models):
        x[k] = prior.sample(phi.n, np.random.default_rng(_seed(seed, _SIGNAL, *keys[k])))
    for k, z in enumerate(phi.exact(x)):
        y[k] = models[k][1].sample(z, np.random.default_rng(_seed(seed, _NOISE, *keys[k])))
    return x, y


def solver_seed(seed: int, trial: int, n: int) -> np.random.SeedSequence:
    return _seed(seed, _SOLVER, trial, n)
