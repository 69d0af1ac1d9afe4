from dataclasses import dataclass

import numpy as np

from ampsolvers.algorithms.amp import AMP
from ampsolvers.component import Array
from ampsolvers.description import Description, Theory
from ampsolvers.problem import Problem
from ampsolvers.theory.l1 import minimax_tau


@dataclass(frozen=True, kw_only=True)
class L1AMP(AMP):
    """Soft-threshold AMP (Donoho, Maleki and Montanari, 2009), Mimura's definition 1.

    The threshold is τ√s. The default, the minimax τ(α), reaches the ℓ1 line.
    """

    name = "l1-amp"
    bayesian = False

    tau: float | None = None
    nonnegative: bool = False
    # The transition is continuous, so convergence slows without bound as it comes near.
    max_iter: int = 5000
    # With noise, an entry can flicker across the threshold for ever, and no plateau needs more.
    patience: int | None = 200

    def validate(self) -> None:
        super().validate()
        self.expect("tau", self.tau is None or self.tau > 0, "positive")

    def theory(self) -> Description | None:
        return Description(
            theory=Theory.L1_AMP, stepwise=True, nonnegative=self.nonnegative, tau=self.tau
        )

    def denoise(self, problem: Problem, r: Array, s: Array) -> tuple[Array, Array]:
        alpha = problem.matrix.m / problem.matrix.n
        threshold = (self.tau or minimax_tau(alpha, self.nonnegative)) * np.sqrt(s)
        mean = r - np.clip(r, -np.inf if self.nonnegative else -threshold, threshold)
        return mean, s * (mean != 0)

    def passes(self, m: int, n: int) -> float:
        return 100
