from dataclasses import dataclass

import numpy as np

from ampsolvers.component import Array
from ampsolvers.description import MatrixDescription
from ampsolvers.ensembles.base import Ensemble


@dataclass(frozen=True)
class LowRank(Ensemble):
    """Φ = PQ/N, with standard Gaussian P (M × R) and Q (R × N), and R = round(eta × N).

    Its entries have variance eta/N. `gamma` adds the mean √eta × gamma/N, which is as many
    standard deviations as in the Gaussian ensemble.
    """

    name = "low-rank"

    eta: float
    gamma: float = 0.0

    def validate(self) -> None:
        self.expect("eta", 0 < self.eta <= 100, "in (0, 100]")

    def check(self, m: int, n: int) -> None:
        self.expect("eta", round(self.eta * n) >= 1, f"at least 1/n (n = {n})")

    def theory(self) -> MatrixDescription | None:
        return MatrixDescription(power=self.eta, gamma=self.eta**0.5 * self.gamma)

    def draw(self, m: int, n: int, rng: np.random.Generator) -> Array:
        # Multiplied in float64, so that the BLAS in use hardly ever changes a float32 digit.
        rank = round(self.eta * n)
        q = rng.standard_normal((rank, n))
        phi = (rng.standard_normal((m, rank)) / n) @ q
        phi += self.eta**0.5 * self.gamma / n
        return np.asarray(phi, dtype=np.float32)

    def memory(self, m: int, n: int) -> float:
        return 12 * m * n + 8 * self.eta * n * (n + 2 * m)
