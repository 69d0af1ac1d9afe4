from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse

from ampsolvers.description import MatrixDescription
from ampsolvers.ensembles.base import Ensemble


@dataclass(frozen=True)
class SparseGaussian(Ensemble):
    """Each entry is Gaussian with probability `density`, else zero; its variance overall is 1/N."""

    name = "sparse-gaussian"
    sparse = True

    density: float

    def validate(self) -> None:
        self.expect("density", 0 < self.density <= 1, "in (0, 1]")

    def check(self, m: int, n: int) -> None:
        self.expect("density", self.entries(m, n) >= 20, f"at least 20/(MN) (M = {m}, N = {n})")

    def theory(self) -> MatrixDescription | None:
        """None holds: state evolution needs many entries in each row, and these may be few."""
        return MatrixDescription()

    def draw(self, m: int, n: int, rng: np.random.Generator) -> Any:
        # Gaps between non-zeros are geometric, which costs nothing for the zeros.
        expected = self.entries(m, n)
        places = np.cumsum(rng.geometric(self.density, int(expected + 10 * expected**0.5))) - 1
        columns, rows = np.divmod(places[places < m * n], m)
        values = rng.normal(0, (self.density * n) ** -0.5, rows.size)
        return scipy.sparse.csc_array((values, (rows, columns)), shape=(m, n))

    def entries(self, m: int, n: int) -> float:
        return self.density * m * n
