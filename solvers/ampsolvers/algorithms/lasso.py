from dataclasses import dataclass

import numpy as np

from ampsolvers.algorithms.path import Goal, PathSolver
from ampsolvers.description import Description, Theory
from ampsolvers.problem import Problem


@dataclass(frozen=True, kw_only=True)
class Lasso(PathSolver):
    """min ½‖y − Φx‖² + penalty × ‖x‖₁.

    With no penalty given this is basis pursuit denoising: min ‖x‖₁ with ‖y − Φx‖² ≤ M·delta.
    """

    name = "lasso"

    penalty: float | None = None

    def validate(self) -> None:
        super().validate()
        self.expect("penalty", self.penalty is None or self.penalty >= 0, "zero or positive")

    def theory(self) -> Description | None:
        return Description(theory=Theory.LASSO, nonnegative=self.nonnegative, penalty=self.penalty)

    def goal(self, problem: Problem, cell: int) -> Goal:
        if self.penalty is not None:
            return Goal(penalty=self.penalty)
        return Goal(bound=problem.matrix.m * np.asarray(problem.channel.delta).item(cell))
