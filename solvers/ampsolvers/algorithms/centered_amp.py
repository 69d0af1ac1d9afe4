from dataclasses import dataclass

import numpy as np

from ampsolvers.algorithms.amp import AMP
from ampsolvers.component import Array
from ampsolvers.description import Description, Theory
from ampsolvers.matrix import ColumnPower
from ampsolvers.problem import Problem


@dataclass(frozen=True, kw_only=True)
class CenteredAMP(AMP):
    """AMP on Φ without its column means and y without its mean, at the cost of one measurement.

    Centering the residual does both, since Φᵀz ignores the column means once z sums to zero.
    """

    name = "centered-amp"

    def theory(self) -> Description | None:
        return Description(theory=Theory.AMP, stepwise=True, ignores_mean=True)

    def residual(self, problem: Problem, fit: Array) -> Array:
        residual = problem.y - fit
        return np.asarray(residual - residual.sum(1, keepdims=True) / residual.shape[1])

    def columns(self, problem: Problem) -> ColumnPower:
        return problem.matrix.measured_when_centered
