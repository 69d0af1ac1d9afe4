"""The success level that a model gets when the spec gives none."""

from ampsolvers import Channel, Ensemble, Prior, theory
from ampsolvers.theory.success import RECOVERED
from ampsweep.spec.cells import combinations
from ampsweep.spec.models import Models
from ampsweep.spec.study import EXACT, Study, record_key, to_record


def default_level(prior: Prior, channel: Channel, ensemble: Ensemble) -> float:
    """NaN if there is no transition. A discrete signal must be exact, if the noise allows that."""
    level = theory.success_level(prior, channel, ensemble)
    return EXACT if prior.discrete and level == RECOVERED else level


def default_levels(study: Study, models: Models) -> dict[str, float | None]:
    """For `Study.levels`."""
    levels = {}
    for values in combinations(study.problem, study.model_keys):
        model = (
            models.build(kind, values[kind], values) for kind in ("prior", "channel", "matrix")
        )
        levels[record_key(values, study.model_keys)] = to_record(default_level(*model))
    return levels
