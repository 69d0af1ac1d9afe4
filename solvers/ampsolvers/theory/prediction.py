"""The one place that says which theory describes a solver on a model.

It reads only what the solver and the ensemble declare in their `theory` methods.
"""

import functools
import math
from collections.abc import Collection
from dataclasses import replace

from ampsolvers.algorithms.base import Solver
from ampsolvers.channels.base import Channel
from ampsolvers.description import Theory
from ampsolvers.ensembles.base import Ensemble
from ampsolvers.priors.base import Prior
from ampsolvers.theory.base import Prediction, Setting, Unknown
from ampsolvers.theory.coupled import Coupled
from ampsolvers.theory.lasso import L1
from ampsolvers.theory.matched import Matched
from ampsolvers.theory.mismatched import MismatchedAMP, MismatchedGAMP
from ampsolvers.theory.success import success_level
from ampsolvers.theory.vamp import VAMPOnIndependent, VAMPOnSpectrum

__all__ = ["Prediction", "Unknown", "predict_critical_gammas", "predict_solver", "success_level"]

_L1_THEORIES = Theory.L1_AMP, Theory.LASSO


def predict_solver(
    solver: Solver,
    ensemble: Ensemble,
    prior: Prior,
    channel: Channel,
    *,
    assumed_prior: Prior | None = None,
    assumed_channel: Channel | None = None,
    learn: Collection[str] = frozenset(),
) -> Prediction | Unknown:
    """What this very solver does on this model at N → ∞.

    Args:
        solver: The solver, with its options.
        ensemble: The law of Φ.
        prior: The law of the signal's entries.
        channel: The law of y given Φx.
        assumed_prior: What the solver is told, if not the truth.
        assumed_channel: Likewise.
        learn: The fields that the solver learns.

    Returns:
        A `Prediction`, which keeps what it has computed, or an `Unknown` with the reason.
    """
    setting = _setting(solver, ensemble, prior, channel, assumed_prior, assumed_channel, learn)
    if isinstance(setting, Unknown):
        return setting
    if setting.matrix.gamma != 0 and not setting.solver.ignores_mean:
        return Unknown("the matrix has a mean")
    return _prediction(replace(setting, matrix=replace(setting.matrix, gamma=0.0)))


def predict_critical_gammas(
    solver: Solver,
    ensemble: Ensemble,
    prior: Prior,
    channel: Channel,
    *,
    alpha: float,
    assumed_prior: Prior | None = None,
    assumed_channel: Channel | None = None,
    learn: Collection[str] = frozenset(),
) -> tuple[float, float]:
    """`Prediction.critical_gammas`, whatever the ensemble's own γ; NaN where they are unknown."""
    setting = _setting(solver, ensemble, prior, channel, assumed_prior, assumed_channel, learn)
    return (math.nan, math.nan) if isinstance(setting, Unknown) else setting.critical_gammas(alpha)


def _setting(
    solver: Solver,
    ensemble: Ensemble,
    prior: Prior,
    channel: Channel,
    assumed_prior: Prior | None,
    assumed_channel: Channel | None,
    learn: Collection[str],
) -> Setting | Unknown:
    description, matrix = solver.theory(), ensemble.theory()
    if description is None:
        return Unknown("the solver declares no theory")
    if matrix is None:
        return Unknown("the matrix declares no theory")
    if not matrix.holds(description.theory):
        return Unknown("the solver's theory does not hold on this matrix")
    if learn:
        return Unknown("parameters are learned")
    if description.damped_if_sign_blind and channel.sign_blind:
        description = replace(description, stepwise=False)
    theory = description.theory
    reads_prior = theory not in _L1_THEORIES
    if reads_prior and 0 in (prior.moments()[1], (assumed_prior or prior).moments()[1]):
        return Unknown("the prior leaves nothing unknown")
    constrained = theory is Theory.LASSO and description.penalty is None
    reads_noise = constrained or theory in (Theory.GAMP, Theory.VAMP)
    return Setting(
        solver=description,
        matrix=matrix,
        prior=prior,
        channel=channel,
        assumed_prior=(assumed_prior or prior) if reads_prior else prior,
        assumed_channel=(assumed_channel or channel) if reads_noise else channel,
    )


@functools.lru_cache(16_384)
def _prediction(setting: Setting) -> Prediction | Unknown:
    theory, independent = setting.solver.theory, setting.matrix.independent
    linear = setting.channel.linear and setting.assumed_channel.linear
    any_channel = theory is Theory.GAMP or (theory is Theory.VAMP and independent)
    if not (linear or any_channel):
        return Unknown("the solver's theory does not cover this channel")
    if theory in _L1_THEORIES:
        return L1(setting)
    if setting.matched:
        if theory is Theory.VAMP:
            return VAMPOnIndependent(setting) if independent else VAMPOnSpectrum(setting)
        return Matched(setting) if independent else Coupled(setting)
    # Under a mismatch the iterates need not settle, so where a solver ends depends on its path:
    # damping or annealing moves both the error and the threshold.
    if theory is Theory.VAMP or not (linear and independent and setting.solver.stepwise):
        return Unknown("a wrong prior or noise level is not covered here")
    return MismatchedAMP(setting) if theory is Theory.AMP else MismatchedGAMP(setting)
