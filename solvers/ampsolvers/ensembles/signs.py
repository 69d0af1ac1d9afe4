from dataclasses import dataclass

import numpy as np

from ampsolvers.component import Array
from ampsolvers.description import MatrixDescription
from ampsolvers.ensembles.base import Independent


@dataclass(frozen=True)
class Signs(Independent):
    """Independent ±1 entries, scaled and shifted like the Gaussian ones."""

    name = "rademacher"

    def theory(self) -> MatrixDescription | None:
        return self.independent_entries()

    @staticmethod
    def standard(m: int, n: int, rng: np.random.Generator) -> Array:
        uniform = rng.random((m, n), dtype=np.float32)
        uniform -= 0.5
        return np.asarray(np.copysign(1, uniform, out=uniform))
