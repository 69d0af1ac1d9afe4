from dataclasses import dataclass

import numpy as np

from ampsolvers.component import Array
from ampsolvers.description import MatrixDescription
from ampsolvers.ensembles.base import Independent


@dataclass(frozen=True)
class Gaussian(Independent):
    """Independent Gaussian entries."""

    name = "gaussian"

    def theory(self) -> MatrixDescription | None:
        return self.independent_entries()

    @staticmethod
    def standard(m: int, n: int, rng: np.random.Generator) -> Array:
        return rng.standard_normal((m, n), dtype=np.float32)
