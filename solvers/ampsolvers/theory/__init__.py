"""What happens at N → ∞, for any prior and channel."""

from ampsolvers.theory.evolution import (
    coupled_state_evolution,
    state_evolution,
    vamp_state_evolution,
)
from ampsolvers.theory.fixed_points import (
    amp_threshold,
    bayes_mmse,
    fixed_point,
    free_entropy,
    it_threshold,
)
from ampsolvers.theory.l1 import l1_threshold
from ampsolvers.theory.scalar import mmse
from ampsolvers.theory.stability import critical_gammas

__all__ = [
    "amp_threshold",
    "bayes_mmse",
    "coupled_state_evolution",
    "critical_gammas",
    "fixed_point",
    "free_entropy",
    "it_threshold",
    "l1_threshold",
    "mmse",
    "state_evolution",
    "vamp_state_evolution",
]
