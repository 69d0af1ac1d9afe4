"""What the theory says of a model whatever the solver: its success level, and the references.

The references are for Bayes-optimal AMP or plain ℓ1, on i.i.d. entries of mean zero that have the
matrix's own scale.
"""

import functools
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ampsolvers import Channel, Prior, theory
from ampsolvers.description import MatrixDescription
from ampsweep.spec.cells import combinations
from ampsweep.spec.levels import ZeroMeanIID, default_level, describe_matrix
from ampsweep.spec.models import Models
from ampsweep.spec.study import EXACT, Study, from_record, record_key

REFERENCE = "zero-mean i.i.d. reference"
#: Each is a value of α.
THRESHOLDS = {
    "recovery_threshold": "α beyond which state evolution ends at an error that counts as success",
    "amp_threshold": "algorithmic threshold; NaN where noise has smoothed the jump away",
    "it_threshold": "information-theoretic threshold; NaN where there is no jump",
    "l1_threshold": "ℓ1 line",
    "l1_nonnegative_threshold": "ℓ1 line for non-negative signals",
}
#: With variance 1/M the noise depends on α, and a threshold settles to this in a few rounds.
_SETTLED, _MOST_ROUNDS = 1e-5, 30


class Reference:
    """`values` always holds the study's fixed parameters, and one value of each axis."""

    def __init__(self, study: Study, models: Models) -> None:
        self.study, self.models = study, models
        self.keys = [*study.keys["prior"], *study.keys["channel"]]
        #: False for a plug-in whose file was not given. Then only recorded thresholds are known.
        self.has_code = models.knows(study.problem, ["prior", "channel"])

    def model(self, values: Mapping[str, Any], alpha: float | None = None) -> tuple[Prior, Channel]:
        """With `alpha`, the same problem on entries of variance 1/N, which rescales the noise."""
        prior, channel = (self.models.build(k, values[k], values) for k in ("prior", "channel"))
        if alpha and (row_power := self.matrix(values).row_power(alpha)) != 1:
            channel = replace(channel, delta=channel.delta / row_power)
        return prior, channel

    def matrix(self, values: Mapping[str, Any]) -> MatrixDescription:
        return describe_matrix(self.study, self.models, values)

    def scale_keys(self) -> list[str]:
        """The matrix's keys, if they change its scale within the study."""
        keys = self.study.keys["matrix"]
        powers = {self.matrix(values).power for values in combinations(self.study.problem, keys)}
        return keys if len(powers) > 1 else []

    def describes_matrix(self, values: Mapping[str, Any]) -> bool:
        matrix = self.matrix(values)
        return matrix.independent and matrix.gamma == 0

    def success_level(self, values: Mapping[str, Any]) -> float | None:
        """NaN if there is no transition; None if only a plug-in's code could tell."""
        if self.study.success is not None:
            return self.study.success
        if (key := record_key(values, self.study.model_keys)) in self.study.levels:
            return from_record(self.study.levels[key])
        if not self.has_code:
            return None
        return default_level(*self.model(values), ZeroMeanIID(self.matrix(values)))

    def threshold(self, name: str, values: Mapping[str, Any]) -> float:
        """One of `THRESHOLDS`."""
        if not self.has_code:
            known = self.study.thresholds.get(record_key(values, self.keys))
            return from_record(known[list(THRESHOLDS).index(name)]) if known else np.nan
        level = self.success_level(values) if name == "recovery_threshold" else None
        per_column, alpha = self.matrix(values).per == "column", 1.0
        if per_column:  # from below, since more noise may smooth away a jump that is there
            alpha = self.model(values)[0].density() / 4
        for _ in range(_MOST_ROUNDS):
            old, alpha = alpha, _threshold(name, *self.model(values, alpha), level)
            if not per_column or not abs(alpha - old) > _SETTLED or not alpha > 0:
                break
        return float(alpha)

    def error(self, name: str, values: Mapping[str, Any]) -> float:
        """`amp_mse`, `amp_nmse`, `bayes_mse` or `bayes_nmse`."""
        prior, channel = self.model(values, values["alpha"])
        if prior.moments()[1] == 0:
            return 0.0
        ending = theory.bayes_mmse if name.startswith("bayes") else theory.fixed_point
        mse = ending(prior, channel, values["alpha"])
        return normalized(prior, channel, mse) if name.endswith("nmse") else mse

    def critical_gammas(self, values: Mapping[str, Any]) -> tuple[float, float]:
        if not self.has_code or not self.model(values)[1].linear:
            return np.nan, np.nan
        alpha = values["alpha"]
        onset, everywhere = theory.critical_gammas(*self.model(values, alpha), alpha=alpha)
        # Entries of variance 1/M have the mean γ/N too. Other scales keep γ in deviations.
        unit = alpha**-0.5 if self.matrix(values).per == "column" else 1
        return onset * unit, everywhere * unit


def normalized(prior: Prior, channel: Channel, mse: float) -> float:
    """The nmse of a posterior mean with this MSE."""
    share = mse / prior.power()
    return float(2 * share / (1 + np.sqrt(1 - share))) if channel.scale_blind else share


def mse_at(level: float, prior: Prior, channel: Channel) -> float | None:
    """The inverse of `normalized`, for a success level. None asks for the jump itself."""
    if level == EXACT:
        return None
    return (level * (1 - min(level, 2) / 4) if channel.scale_blind else level) * prior.power()


@functools.lru_cache(100_000)
def _threshold(name: str, prior: Prior, channel: Channel, level: float | None) -> float:
    if name.startswith("l1"):
        nonnegative = "nonnegative" in name
        return theory.l1_threshold(prior.density(), nonnegative) if channel.linear else np.nan
    if prior.moments()[1] == 0:
        return np.nan
    if name == "it_threshold":
        return theory.it_threshold(prior, channel)
    if name == "amp_threshold" or level is None:
        return theory.amp_threshold(prior, channel)
    if np.isnan(level):
        return np.nan
    return theory.amp_threshold(prior, channel, mse=mse_at(level, prior, channel))
