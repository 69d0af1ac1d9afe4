"""The success level that a model gets when the spec gives none, and the scale that it rests on."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ampsolvers import Channel, Ensemble, MatrixDescription, Prior, theory
from ampsolvers.matrix import as_matrix
from ampsolvers.theory.success import RECOVERED
from ampsweep.spec.cells import combinations, listed, rows
from ampsweep.spec.models import Models, blaming_plugins
from ampsweep.spec.study import EXACT, Study, record_key, to_record

#: A scale is measured on a draw of at most about this many entries.
_SAMPLE_ENTRIES = 2e7


@dataclass(frozen=True)
class ZeroMeanIID(Ensemble):
    """A matrix's stand-in, which has only its scale. It is never drawn."""

    scale: MatrixDescription

    def draw(self, m: int, n: int, rng: np.random.Generator) -> Any:
        raise NotImplementedError

    def theory(self) -> MatrixDescription:
        return MatrixDescription(independent=True, power=self.scale.power, per=self.scale.per)


def default_level(prior: Prior, channel: Channel, ensemble: Ensemble) -> float:
    """NaN if there is no transition. A discrete signal must be exact, if the noise allows that."""
    level = theory.success_level(prior, channel, ensemble)
    return EXACT if prior.discrete and level == RECOVERED else level


def describe_matrix(study: Study, models: Models, values: Mapping[str, Any]) -> MatrixDescription:
    """What the matrix declares, or else just the scale that was measured."""
    knows = models.knows(values, ["matrix"])
    declared = models.build("matrix", values["matrix"], values).theory() if knows else None
    return declared or MatrixDescription(power=study.scales.get(_scale_key(study, values), 1.0))


def with_levels(study: Study, models: Models) -> Study:
    """`study` with the scale and level of each model on its grid, as far as the code is here."""
    if not models.knows(study.problem, ["prior", "channel", "matrix"]):
        return study
    study = replace(study, scales=_scales(study, models))
    if study.success is not None:
        return study
    levels = dict(study.levels)
    for values in combinations(study.problem, study.model_keys):
        if (key := record_key(values, study.model_keys)) not in levels:
            prior, channel = (models.build(k, values[k], values) for k in ("prior", "channel"))
            matrix = ZeroMeanIID(describe_matrix(study, models, values))
            with blaming_plugins(models):
                levels[key] = to_record(default_level(prior, channel, matrix))
    return replace(study, levels=levels)


def _scale_key(study: Study, values: Mapping[str, Any]) -> str:
    return record_key(values, [key for key in study.keys["matrix"] if key in study.model_keys])


def _scales(study: Study, models: Models) -> dict[str, float]:
    """A row's mean squared norm, without the column means, at the least N and a middling α."""
    scales, alphas = dict(study.scales), listed(study.problem["alpha"])
    for values in combinations(study.problem, study.keys["matrix"]):
        ensemble, n = models.build("matrix", values["matrix"], values), values["n"]
        if ensemble.theory() is None and _scale_key(study, values) not in scales:
            m = rows(alphas[len(alphas) // 2], n)
            m = max(round(m * min(_SAMPLE_ENTRIES / ensemble.entries(m, n), 1)), min(m, 2))
            with contextlib.suppress(Exception):  # its cells will raise too, and say why
                phi = as_matrix(ensemble.draw(m, n, np.random.default_rng(0)))
                if (power := phi.centered_column_power * n / max(m - 1, 1)) > 0:
                    scales[_scale_key(study, values)] = float(f"{power:.2g}")
    return scales
