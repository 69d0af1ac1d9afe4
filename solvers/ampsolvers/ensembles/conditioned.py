from dataclasses import dataclass

import numpy as np

from ampsolvers.component import Array
from ampsolvers.description import MatrixDescription
from ampsolvers.ensembles.base import Ensemble

#: Neighbours then differ by a quarter at most, and the theory's averages are smooth on that scale.
_QUANTILES = 128


@dataclass(frozen=True)
class Conditioned(Ensemble):
    """Haar singular vectors, and geometric singular values whose extremes differ by `condition`.

    The entries' mean square is 1/N.
    """

    name = "conditioned"

    condition: float

    def validate(self) -> None:
        self.expect("condition", 1 <= self.condition <= 1e6, "from 1 to 1e6")

    def spectrum(self, m: int, n: int) -> Array:
        """The squared singular values."""
        values = np.geomspace(1, self.condition**-2, min(m, n))
        return np.asarray(values * m / values.sum())

    def theory(self) -> MatrixDescription | None:
        return MatrixDescription(spectrum=self._quantiles)

    def _quantiles(self, alpha: float) -> Array:
        """At N → ∞ the squared singular values are log-uniform, whatever α is."""
        shares = (np.arange(_QUANTILES) + 0.5) / _QUANTILES
        return np.asarray(self.condition ** (-2 * shares))

    def draw(self, m: int, n: int, rng: np.random.Generator) -> Array:
        left, right = (_haar(size, min(m, n), rng) for size in (m, n))
        return np.asarray((left * np.sqrt(self.spectrum(m, n))) @ right.T)

    def memory(self, m: int, n: int) -> float:
        return 48 * m * n


def _haar(rows: int, columns: int, rng: np.random.Generator) -> Array:
    q, r = np.linalg.qr(rng.standard_normal((rows, columns)))
    return np.asarray(q * np.sign(np.diag(r)))
