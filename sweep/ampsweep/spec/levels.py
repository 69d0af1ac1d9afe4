"""The success level that a model gets when the spec gives none."""

from dataclasses import replace

from ampsolvers import Channel, Ensemble, Prior, theory
from ampsolvers.theory.success import RECOVERED
from ampsweep.spec.cells import combinations
from ampsweep.spec.models import Models
from ampsweep.spec.study import EXACT, Study, record_key, to_record


def default_level(prior: Prior, channel: Channel, ensemble: Ensemble) -> float:
    """NaN if there is no transition. A discrete signal must be exact, if the noise allows that."""
    level = theory.success_level(prior, channel, ensemble)
    return EXACT if prior.discrete and level == RECOVERED else level


def with_levels(study: Study, models: Models) -> Study:
    """`study` with the level of each model on its grid, as far as the code is here."""
    kinds, levels = ("prior", "channel", "matrix"), dict(study.levels)
    if study.success is not None or not models.knows(study.problem, kinds):
        return study
    for values in combinations(study.problem, study.model_keys):
        if (key := record_key(values, study.model_keys)) not in levels:
            model = (models.build(kind, values[kind], values) for kind in kinds)
            levels[key] = to_record(default_level(*model))
    return replace(study, levels=levels)
