"""Each solver's own theory at one point of a study, and the reference where it has none.

Tables and figures get all of it from here, and this asks `ampsolvers.theory.predict_solver`.
"""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from ampsolvers import GAMP, theory
from ampsolvers.component import Array
from ampsolvers.description import Theory
from ampsolvers.theory import Prediction, Unknown
from ampsolvers.theory.success import RECOVERED
from ampsweep.analysis.origins import Values
from ampsweep.analysis.reference import (
    THRESHOLDS,
    Reference,
    mse_at,
    normalized,
)
from ampsweep.spec.cells import Cell, cell_of, combinations
from ampsweep.spec.levels import ZeroMeanIID
from ampsweep.spec.models import Models
from ampsweep.spec.study import Study, record_key, to_record

NO_TRANSITION = "no transition: the error falls smoothly"
_NO_CODE = Unknown("it needs a plug-in's code, and the store has no record of it")
_COMPONENTS = "method", "matrix", "prior", "channel", "assumed_prior"
#: A success level that is met this near the jump, in α, is met at the jump.
_AT_THE_JUMP = 1e-3
#: ℓ1's error vanishes without a jump, so it passes 1e-4 less than this share short of its line.
_SHORT_OF_THE_LINE = 0.01


class Named(NamedTuple):
    """A number from the theory, and what it is."""

    value: Any
    name: str


class SolverTheory:
    """With `reference`, a method gives the solver's theory on zero-mean i.i.d. entries instead.

    For a solver that has none even there, that is the theory of Bayes-optimal AMP.
    """

    def __init__(self, study: Study, models: Models) -> None:
        self.study, self.models, self.reference = study, models, Reference(study, models)

    @classmethod
    def of(
        cls, study: Study, plugins: Iterable[str | Path] = (), threshold: float | None = None
    ) -> Self:
        """`threshold` replaces the study's success level, and voids the records that rest on it."""
        if threshold not in (None, study.success):
            kept = {key: [None, *values[1:]] for key, values in study.thresholds.items()}
            study = replace(study, success=threshold, thresholds=kept, predictions={})
        return cls(study, Models.of(plugins))

    def has_code(self, values: Values) -> bool:
        return self.models.knows(values, _COMPONENTS)

    def model_of(self, values: Values) -> Values:
        """Without the solver's options."""
        return {key: values[key] for key in self.study.problem}

    def prediction(self, values: Values, *, reference: bool = False) -> Prediction | Unknown:
        for cell in self._cells(values, reference):
            found = theory.predict_solver(**_setting(cell))
            if not (reference and isinstance(found, Unknown)):
                return found
        return _NO_CODE

    def _cells(self, values: Values, reference: bool) -> list[Cell]:
        """What to ask the theory about, in order of preference."""
        if not reference:
            return [cell_of(self.models, values)] if self.has_code(values) else []
        bayes_amp = self.model_of(values) | {"method": GAMP.name}
        stand_in = ZeroMeanIID(self.reference.matrix(values))
        return [
            cell_of(self.models, each, ensemble=stand_in)
            for each in (values, bayes_amp)
            if self.models.knows(each, set(_COMPONENTS) - {"matrix"})
        ]

    def is_costly(self, values: Values) -> bool:
        """Is each of its thresholds a search over long runs of state evolution?"""
        if "method" not in values:
            return False
        found = self.prediction(values)
        found = self.prediction(values, reference=True) if isinstance(found, Unknown) else found
        if isinstance(found, Unknown):
            return False
        setting = found.setting
        has_two_errors = setting.solver.theory is Theory.GAMP and not setting.matched
        return has_two_errors or setting.matrix.blocks is not None

    def threshold(self, values: Values, *, reference: bool = False) -> Named | Unknown:
        """The α above which the solver succeeds."""
        if (level := self.reference.success_level(values)) is None:
            return _NO_CODE
        if np.isnan(level):
            return Unknown(NO_TRANSITION)
        found = self.prediction(values, reference=reference)
        if found is _NO_CODE:
            return self._recorded_reference(values) if reference else self._recorded(values)
        return found if isinstance(found, Unknown) else _threshold(found, level)

    def _recorded(self, values: Values) -> Named | Unknown:
        if (record := self.study.predictions.get(_prediction_key(values))) is None:
            return _NO_CODE
        return Unknown(**record) if "reason" in record else Named(**record)

    def _recorded_reference(self, values: Values) -> Named | Unknown:
        alpha = self.reference.threshold("recovery_threshold", values)
        at_jump = abs(alpha - self.reference.threshold("amp_threshold", values)) < _AT_THE_JUMP
        name = "AMP threshold" if at_jump else "state evolution"
        return _NO_CODE if np.isnan(alpha) else Named(alpha, name)

    def critical_gammas(self, values: Values, *, reference: bool = False) -> list[Named] | Unknown:
        """The γ above which the solver is unstable somewhere on its way, and everywhere on it."""
        if np.isnan(self.reference.success_level(values) or 0):
            return Unknown(NO_TRANSITION)
        cells = self._cells(values, reference)
        for cell in cells:
            onset, everywhere = theory.predict_critical_gammas(
                **_setting(cell), alpha=values["alpha"]
            )
            if not np.isnan(onset):
                return [
                    Named(onset, "onset of AMP's instability"),
                    Named(everywhere, "AMP unstable everywhere"),
                ]
        return Unknown("no critical γ is known for this solver and matrix") if cells else _NO_CODE

    def error(self, values: Values, variable: str, *, reference: bool = False) -> Named | Unknown:
        """The `mse` or `nmse` at which the solver ends."""
        if isinstance(found := self.prediction(values, reference=reference), Unknown):
            return found
        error = found.mse(values["alpha"])
        if variable == "nmse":
            error = normalized(found.setting.prior, found.setting.channel, error)
        return Named(error, found.error_name)

    def trace(self, values: Values, steps: Array, *, reference: bool = False) -> Named | Unknown:
        """The MSE after each of `steps`, which count from 1."""
        for cell in self._cells(values, reference):
            found = theory.predict_solver(**_setting(cell))
            if isinstance(found, Prediction):
                if (errors := found.trace(values["alpha"], int(steps.max()))) is not None:
                    return Named(errors[steps - 1], found.error_name)
                found = Unknown("only the solver's fixed points follow the theory")
            if not reference:
                return found
        return _NO_CODE


def _setting(cell: Cell) -> dict[str, Any]:
    """The arguments of `predict_solver`."""
    return {key: value for key, value in cell._asdict().items() if key not in ("n", "m")}


def _threshold(prediction: Prediction, level: float) -> Named | Unknown:
    setting = prediction.setting
    alpha = prediction.threshold(mse_at(level, setting.prior, setting.channel))
    if np.isnan(alpha):
        return Unknown(f"{prediction.error_name} never reaches the success level")
    jump = prediction.threshold()
    just_short = level <= RECOVERED and 0 < jump - alpha < _SHORT_OF_THE_LINE * jump
    if just_short or abs(jump - alpha) < _AT_THE_JUMP:
        return Named(jump, prediction.threshold_name)
    if np.isnan(jump):
        return Named(alpha, f"{prediction.error_name}, which has no jump here")
    return Named(alpha, f"{prediction.error_name}, at the success level")


def _prediction_key(values: Values) -> str:
    """Short, since it stands for all of a solver's options and the whole model."""
    relevant = {key: value for key, value in values.items() if key not in ("n", "alpha")}
    return hashlib.sha256(json.dumps(relevant, sort_keys=True).encode()).hexdigest()[:16]


def recorded(study: Study, models: Models) -> Study:
    """`study` with the thresholds that only a plug-in's code can give."""
    with_code, without = SolverTheory(study, models), SolverTheory(study, Models())
    reference, thresholds, predictions = with_code.reference, {}, {}
    if not without.reference.has_code:
        for values in combinations(study.problem, reference.keys):
            found = [to_record(reference.threshold(name, values)) for name in THRESHOLDS]
            thresholds[record_key(values, reference.keys)] = found
    for options in study.solvers.values():
        if not without.has_code(table := study.problem | options):
            for values in combinations(table, [*study.model_keys, *options]):
                own = with_code.threshold(values)
                record = vars(own) if isinstance(own, Unknown) else own._asdict()
                predictions[_prediction_key(values)] = record
    return replace(study, thresholds=thresholds, predictions=predictions)
