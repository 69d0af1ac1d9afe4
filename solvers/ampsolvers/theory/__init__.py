"""What happens at N → ∞, for any prior and channel."""

from ampsolvers.theory.coupled import coupled_state_evolution
from ampsolvers.theory.evolution import state_evolution
from ampsolvers.theory.fixed_points import (
    amp_threshold,
    bayes_mmse,
    fixed_point,
    free_entropy,
    it_threshold,
)
from ampsolvers.theory.l1 import l1_threshold
from ampsolvers.theory.lasso import lasso_risk, soft_threshold_state_evolution
from ampsolvers.theory.mismatched import (
    mismatched_amp_state_evolution,
    mismatched_gamp_state_evolution,
)
from ampsolvers.theory.prediction import (
    Prediction,
    Unknown,
    predict_critical_gammas,
    predict_solver,
    success_level,
)
from ampsolvers.theory.scalar import mmse
from ampsolvers.theory.stability import critical_gammas
from ampsolvers.theory.vamp import vamp_state_evolution

__all__ = [
    "Prediction",
    "Unknown",
    "amp_threshold",
    "bayes_mmse",
    "coupled_state_evolution",
    "critical_gammas",
    "fixed_point",
    "free_entropy",
    "it_threshold",
    "l1_threshold",
    "lasso_risk",
    "mismatched_amp_state_evolution",
    "mismatched_gamp_state_evolution",
    "mmse",
    "predict_critical_gammas",
    "predict_solver",
    "soft_threshold_state_evolution",
    "state_evolution",
    "success_level",
    "vamp_state_evolution",
]
