"""Draw instances. Each is a function of the seed, the trial and its own parameter values only."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ampsolvers import Channel, Ensemble, Prior, catalog
from ampsolvers.component import Array
from ampsolvers.ensembles.base import Independent
from ampsolvers.matrix import Matrix

_MATRIX, _SIGNAL, _NOISE, _SOLVER = range(4)


def _seed(seed: int, *key: int) -> np.random.SeedSequence:
    return np.random.SeedSequence(seed, spawn_key=key)


def matrices(
    seed: int, trial: int, n: int, wanted: Sequence[tuple[Ensemble, int]]
) -> Iterator[Any]:
    """The array of each (ensemble, M), all of one class. Built-in i.i.d. ones share one draw."""
    key, first = _seed(seed, _MATRIX, trial, n), wanted[0][0]
    # A subclass may draw in its own way, in which a small matrix is no part of a large one.
    built_in = type(first) in catalog.built_in(Ensemble).values()  # type: ignore[type-abstract]
    if isinstance(first, Independent) and built_in and len(wanted) > 1:
        standard = first.standard(max(m for _, m in wanted), n, np.random.default_rng(key))
        for ensemble, m in wanted:
            assert isinstance(ensemble, Independent)
            yield ensemble.shift(standard[:m], overwrite=False)
    else:
        for ensemble, m in wanted:
            yield _draw(ensemble, m, n, key)


def _draw(ensemble: Ensemble, m: int, n: int, key: np.random.SeedSequence) -> Any:
    array = ensemble.draw(m, n, np.random.default_rng(key))
    if np.shape(array) != (m, n):
        raise ValueError(f"{ensemble.name} drew the shape {np.shape(array)}, not {m} × {n}")
    return array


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
