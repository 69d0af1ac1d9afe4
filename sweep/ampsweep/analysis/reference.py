"""The theory at one point of a study's grid."""

import functools
import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ampsolvers import Channel, Prior, theory
from ampsweep.spec.cells import combinations
from ampsweep.spec.models import Models
from ampsweep.spec.study import Study

Values = Mapping[str, Any]
#: Each is a value of α.
THRESHOLDS = {
    "recovery_threshold": "α beyond which state evolution ends at an error that counts as success",
    "amp_threshold": "algorithmic threshold; NaN where noise has smoothed the jump away",
    "it_threshold": "information-theoretic threshold; NaN where there is no jump",
    "l1_threshold": "ℓ1 line",
    "l1_nonnegative_threshold": "ℓ1 line for non-negative signals",
}


class Reference:
    """`values` always holds the study's fixed parameters, and one value of each axis needed."""

    def __init__(self, study: Study, models: Models) -> None:
        self.study, self.models = study, models
        self.keys = [*study.keys["prior"], *study.keys["channel"]]
        #: False for a plug-in whose file was not given. Then only recorded thresholds are known.
        self.has_code = all(study.problem[k] in models.classes[k] for k in ("prior", "channel"))
        self._per_row = study.problem.get("variance") == "1/m"

    def model(self, values: Values, alpha: float | None = None) -> tuple[Prior, Channel]:
        """Entries of variance 1/M are those of 1/N with α times the noise."""
        prior, channel = (self.models.build(k, values[k], values) for k in ("prior", "channel"))
        if self._per_row and alpha:
            channel = replace(channel, delta=channel.delta * alpha)
        return prior, channel

    def label(self, values: Values) -> str:
        return json.dumps([values[key] for key in self.keys])

    def threshold(self, name: str, values: Values) -> float:
        if not self.has_code:
            known = self.study.thresholds.get(self.label(values), [None] * len(THRESHOLDS))
            value = known[list(THRESHOLDS).index(name)]
            return np.nan if value is None else float(value)
        alpha = None
        for _ in range(30):
            old, alpha = alpha, _threshold(name, *self.model(values, alpha), self.study.success)
            if not self._per_row or not abs(alpha - (old or 0)) > 1e-5 or not alpha > 0:
                break
        return float(alpha or 0)

    def critical_gammas(self, values: Values) -> tuple[float, float]:
        if not self.has_code or not self.model(values)[1].linear:
            return np.nan, np.nan
        alpha = values["alpha"]
        onset, everywhere = theory.critical_gammas(*self.model(values, alpha), alpha=alpha)
        unit = alpha**-0.5 if self._per_row else 1
        return onset * unit, everywhere * unit

    def describes_matrix(self, values: Values) -> bool:
        name = values["matrix"]
        known = name in self.models.classes["matrix"]
        return known and bool(self.models.build("matrix", name, values).is_reference())


def normalized(prior: Prior, channel: Channel, mse: Any) -> Any:
    """The nmse of a posterior mean with this MSE."""
    share = mse / prior.power()
    return 2 * share / (1 + np.sqrt(1 - share)) if channel.scale_blind else share


@functools.lru_cache(100_000)
def _threshold(name: str, prior: Prior, channel: Channel, success: float) -> float:
    if name.startswith("l1"):
        nonnegative = "nonnegative" in name
        return theory.l1_threshold(prior.density(), nonnegative) if channel.linear else np.nan
    if prior.moments()[1] == 0:
        return np.nan
    if name == "it_threshold":
        return theory.it_threshold(prior, channel)
    if name == "amp_threshold" or prior.discrete:
        return theory.amp_threshold(prior, channel)
    share = success * (1 - min(success, 2) / 4) if channel.scale_blind else success
    return theory.amp_threshold(prior, channel, mse=share * prior.power())


def recorded(study: Study, models: Models) -> dict[str, list[float | None]]:
    """The thresholds that a store must keep, because only a plug-in's code can compute them."""
    if Reference(study, Models()).has_code:
        return {}
    reference = Reference(study, models)
    return {
        reference.label(values): [
            None if np.isnan(value := reference.threshold(name, values)) else value
            for name in THRESHOLDS
        ]
        for values in combinations(study.problem, reference.keys)
    }
