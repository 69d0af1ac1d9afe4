from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse

from ampsolvers.component import Array, require
from ampsolvers.description import MatrixDescription
from ampsolvers.ensembles.base import Ensemble


@dataclass(frozen=True)
class Pooling(Ensemble):
    """A 0/1 design for group testing. Give one of the two keys.

    Each pool has `pool_size` items, dealt from shuffled decks so that all items are tested about
    equally often; or each item joins `pools_per_item` different pools at random.
    """

    name = "pooling"
    sparse = True

    pool_size: int | None = None
    pools_per_item: int | None = None

    def validate(self) -> None:
        given = {key: value for key, value in vars(self).items() if value is not None}
        require(len(given) == 1, "matrix pooling needs either pool_size or pools_per_item")
        for key, value in given.items():
            self.expect(key, value >= 1 and value == int(value), "a whole number, at least 1")

    def check(self, m: int, n: int) -> None:
        self.expect("pool_size", (self.pool_size or 0) <= n, f"at most n = {n}")
        self.expect("pools_per_item", (self.pools_per_item or 0) <= m, f"at most M = {m}")

    def theory(self) -> MatrixDescription | None:
        if self.pool_size:
            return MatrixDescription(power=self.pool_size, per="row")
        return MatrixDescription(power=self.pools_per_item or 0, per="column")

    def draw(self, m: int, n: int, rng: np.random.Generator) -> Any:
        if self.pool_size:
            return _incidence(_dealt(m, n, int(self.pool_size), rng), n)
        return _incidence(_subsets(n, m, int(self.pools_per_item or 0), rng), m).T

    def entries(self, m: int, n: int) -> float:
        return m * (self.pool_size or 0) + n * (self.pools_per_item or 0)


def _dealt(count: int, among: int, size: int, rng: np.random.Generator) -> Array:
    """Pools drawn independently would miss a share e^(−α × size) of the items."""
    cards = np.empty(count * size + among, dtype=np.int32)
    for first in range(0, count * size, among):
        deck, held = rng.permutation(among), cards[first - first % size : first]
        fresh = np.flatnonzero(~np.isin(deck, held))[: size - held.size]  # to end the open hand
        cards[first : first + among] = np.r_[deck[fresh], np.delete(deck, fresh)]
    return cards[: count * size].reshape(count, size)


def _subsets(count: int, among: int, size: int, rng: np.random.Generator) -> Array:
    """`count` uniform subsets of `size` among `among`."""
    chosen: Array
    if size > 50:
        chosen = np.array([rng.choice(among, size, replace=False) for _ in range(count)])
    else:  # Floyd's algorithm, on all rows at once
        chosen = np.empty((count, size), dtype=np.int32)
        for done, top in enumerate(range(among - size, among)):
            pick = rng.integers(0, top + 1, count, dtype=np.int32)
            chosen[:, done] = np.where((chosen[:, :done] == pick[:, None]).any(1), top, pick)
    return chosen


def _incidence(chosen: Array, among: int) -> Any:
    count, size = chosen.shape
    arrays = np.ones(chosen.size), chosen.ravel(), np.arange(count + 1) * size
    return scipy.sparse.csr_array(arrays, shape=(count, among))
