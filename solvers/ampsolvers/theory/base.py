"""What the theory says of one solver on one model, or why it says nothing."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ampsolvers.channels.base import Channel
from ampsolvers.component import Array, is_number, require
from ampsolvers.description import Description, MatrixDescription, Theory
from ampsolvers.priors.base import Prior
from ampsolvers.theory.evolution import PERFECT, check_alpha, reported
from ampsolvers.theory.stability import critical_gammas

#: The range in which a threshold is sought.
_LEAST_ALPHA, _MOST_ALPHA = 1e-6, 1e6
#: The first stride of that search, as a factor. Strides then grow, so that the far end is near.
_FIRST_STRIDE, _STRIDE_GROWTH = 1.03, 1.4


@dataclass(frozen=True)
class Unknown:
    """No theory describes this solver on this model."""

    #: A short phrase, for a table.
    reason: str


@dataclass(frozen=True, kw_only=True)
class Setting:
    """All on which a prediction depends. The assumed model is the true one unless it matters."""

    solver: Description
    matrix: MatrixDescription
    prior: Prior
    channel: Channel
    assumed_prior: Prior
    assumed_channel: Channel

    @property
    def matched(self) -> bool:
        return self.assumed_prior == self.prior and self.assumed_channel == self.channel

    def noise(self, alpha: float) -> float:
        """Δ of the same linear problem, rescaled to entries of variance 1/N."""
        return self.channel.delta / self.matrix.row_power(alpha)

    def critical_gammas(self, alpha: float) -> tuple[float, float]:
        """See `Prediction.critical_gammas`."""
        check_alpha(alpha)
        solver = self.solver
        parallel = solver.theory in (Theory.AMP, Theory.GAMP) and solver.stepwise
        covered = self.matrix.independent and self.channel.linear and self.matched
        if not (parallel and covered) or solver.ignores_mean:
            return math.nan, math.nan
        row_power = self.matrix.row_power(alpha)
        return critical_gammas(self.prior, self.channel, alpha=alpha, row_power=row_power)


class Prediction(ABC):
    """One solver's error on one model at N → ∞, as `predict_solver` returns it.

    Errors are mean squared errors for each entry of x, not normalized ones.

    Attributes:
        error_name: A label for `mse` and `trace`, such as "state evolution".
        threshold_name: A label for `threshold`, such as "AMP threshold".
    """

    error_name: str
    threshold_name: str
    #: The relative error allowed in a threshold that has to be searched for.
    _precision: ClassVar[float] = 1e-5

    def __init__(self, setting: Setting) -> None:
        self.setting = setting
        self._errors: dict[float, float] = {}
        self._thresholds: dict[float | None, float] = {}

    @property
    def name(self) -> str:
        """The one label for a table of boundaries: `threshold_name`."""
        return self.threshold_name

    def mse(self, alpha: float) -> float:
        """The error at which the solver ends; infinite if it blows up, NaN if it circles."""
        check_alpha(alpha)
        if alpha not in self._errors:
            setting = self.setting
            self._errors[alpha] = reported(setting.prior, setting.channel, self._mse(alpha))
        return self._errors[alpha]

    def trace(self, alpha: float, steps: int) -> Array | None:
        """The error after step 1, 2, ..., `steps`; None unless each step follows the theory."""
        check_alpha(alpha)
        require(is_number(steps) and steps >= 1, f"steps must be at least 1, not {steps!r}")
        return self._trace(alpha, int(steps)) if self.setting.solver.stepwise else None

    def threshold(self, mse: float | None = None) -> float:
        """The α at which the final error falls below `mse`; NaN if it never does, or `mse` is NaN.

        With no `mse`, the α at which the error jumps or vanishes; NaN if it only falls smoothly.
        """
        if mse is not None and math.isnan(mse):
            return math.nan
        require(mse is None or mse > 0, f"mse must be positive, not {mse!r}")
        if mse not in self._thresholds:
            self._thresholds[mse] = float(self._jump() if mse is None else self._crossing(mse))
        return self._thresholds[mse]

    def critical_gammas(self, alpha: float) -> tuple[float, float]:
        """The γ above which the solver is unstable somewhere on its way, and everywhere on it.

        NaN except for undamped parallel AMP or GAMP, told the true model, on a linear channel and
        i.i.d. entries.
        """
        return self.setting.critical_gammas(alpha)

    @abstractmethod
    def _mse(self, alpha: float) -> float: ...

    @abstractmethod
    def _jump(self) -> float: ...

    @abstractmethod
    def _guess(self, mse: float) -> float:
        """An α near the one at which the error falls below `mse`."""

    def _trace(self, alpha: float, steps: int) -> Array | None:
        return None

    def _crossing(self, mse: float) -> float:
        """The first crossing upward of the guess.

        A solver that fits the noise has a second peak of error at α = 1, which is no boundary.
        """
        from scipy.optimize import brentq  # slow to import, and solvers never need it

        def excess(alpha: float) -> float:
            ratio = np.nan_to_num(self.mse(alpha) / mse, nan=1 / PERFECT)
            return math.log(np.clip(ratio, PERFECT, 1 / PERFECT))

        alpha, stride = self._guess(mse), _FIRST_STRIDE
        fails = excess(alpha) >= 0
        while True:
            other = alpha * stride if fails else alpha / stride
            if not _LEAST_ALPHA < other < _MOST_ALPHA:
                return math.nan if fails else 0.0
            if (excess(other) >= 0) != fails:
                return float(brentq(excess, alpha, other, rtol=self._precision))
            alpha, stride = other, stride**_STRIDE_GROWTH
