"""Message passing that is told the true model, on i.i.d. entries."""

import math

from ampsolvers.component import Array
from ampsolvers.theory.base import Prediction
from ampsolvers.theory.evolution import state_evolution
from ampsolvers.theory.fixed_points import Curve, curve

#: Rounds in which a threshold may settle, where the noise that it depends on depends on α.
_MOST_ROUNDS = 30


class Matched(Prediction):
    """The fixed points that AMP, GAMP, SwAMP and VAMP share."""

    error_name = "state evolution"
    threshold_name = "AMP threshold"

    def _curve(self, alpha: float) -> Curve:
        setting = self.setting
        return curve(setting.prior, setting.channel, setting.matrix.row_power(alpha))

    def _mse(self, alpha: float) -> float:
        return self._curve(alpha).stable_points(alpha)[-1][0]

    def _trace(self, alpha: float, steps: int) -> Array | None:
        setting = self.setting
        row_power = setting.matrix.row_power(alpha)
        return state_evolution(
            setting.prior, setting.channel, alpha, steps=steps, row_power=row_power
        )

    def _jump(self) -> float:
        return self._self_consistent(None)

    def _crossing(self, mse: float) -> float:
        alpha = self._self_consistent(mse)
        return super()._crossing(mse) if math.isnan(alpha) else alpha

    def _guess(self, mse: float) -> float:
        return self.setting.prior.density()

    def _self_consistent(self, mse: float | None) -> float:
        """The α that is the threshold at its own row power, or NaN if that does not settle."""
        # From below, since the weaker rows of a larger α may smooth away a jump that is there.
        alpha = self.setting.prior.density() / 4
        for _ in range(_MOST_ROUNDS):
            old, alpha = alpha, self._curve(alpha).threshold(mse)
            if math.isnan(alpha) or abs(alpha - old) <= self._precision * alpha:
                return alpha
        return math.nan
