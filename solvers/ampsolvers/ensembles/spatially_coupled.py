from dataclasses import dataclass

import numpy as np

from ampsolvers.component import Array, require
from ampsolvers.description import MatrixDescription
from ampsolvers.ensembles.base import Ensemble


@dataclass(frozen=True)
class SpatiallyCoupled(Ensemble):
    """A band of Gaussian blocks with a well-measured first block, from which recovery spreads.

    The signal is cut into `blocks` equal parts. Row block b sees part b and the `window` parts
    before it with variance 1, and the next part with variance `coupling` (Krzakala et al.,
    J. Stat. Mech. 2012). The first row block has `seed_boost` times the rows of each other one.
    Rows have unit norm on average, and α counts all of them.
    """

    name = "spatially-coupled"
    uniform = False

    blocks: int = 12
    window: int = 2
    coupling: float = 0.2
    seed_boost: float = 1.6

    def validate(self) -> None:
        self.expect("blocks", 2 <= self.blocks <= 1000, "from 2 to 1000")
        self.expect("window", self.window >= 0, "zero or more")
        self.expect("coupling", self.coupling >= 0, "zero or positive")
        self.expect("seed_boost", self.seed_boost >= 1, "at least 1")

    def check(self, m: int, n: int) -> None:
        enough = n >= self.blocks and m * self.row_shares()[-1] >= 1
        require(
            enough, f"blocks = {self.blocks} leaves empty blocks at M = {m}, N = {n}; use fewer"
        )

    def row_shares(self) -> Array:
        """The share of the M rows in each row block."""
        shares = np.r_[self.seed_boost, np.ones(self.blocks - 1)]
        return np.asarray(shares / shares.sum())

    def profile(self) -> Array:
        """N times the variance of an entry, by row block and column block."""
        lag = np.subtract.outer(np.arange(self.blocks), np.arange(self.blocks))
        profile = ((lag >= 0) & (lag <= self.window)) + self.coupling * (lag == -1)
        return np.asarray(profile / profile.mean(1, keepdims=True))

    def theory(self) -> MatrixDescription | None:
        return MatrixDescription(blocks=self)

    def draw(self, m: int, n: int, rng: np.random.Generator) -> Array:
        rows = np.rint(np.r_[0, np.cumsum(self.row_shares())] * m).astype(int)
        columns = np.rint(np.linspace(0, n, self.blocks + 1)).astype(int)
        phi, profile = np.zeros((m, n), dtype=np.float32), self.profile()
        for b, c in np.argwhere(profile):
            block = phi[rows[b] : rows[b + 1], columns[c] : columns[c + 1]]
            block[:] = rng.normal(0, (profile[b, c] / n) ** 0.5, block.shape)
        return phi

    def memory(self, m: int, n: int) -> float:
        return 8 * m * n
