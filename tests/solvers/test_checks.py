"""`check` against solvers, ensembles and field names that a run would get wrong or refuse."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

import ampsolvers as amp
from ampsolvers import checks
from ampsweep.spec import checking


def failed(make):
    return [finding.claim for finding in checks.examine(make) if not finding.holds]


def spoiled(**changes):
    """AMP, with fields of its result changed."""

    @dataclass(frozen=True, kw_only=True)
    class Spoiled(amp.AMP):
        def run(self, problem):
            return [replace(result, **changes) for result in super().run(problem)]

    return Spoiled


@pytest.mark.parametrize("solver", [amp.AMP, amp.L1AMP, amp.Lasso, amp.BasisPursuit])
def test_sound_solvers_pass(solver):
    assert failed(solver) == []


def test_a_solver_that_includes_every_entry_fails():
    assert failed(spoiled(inclusion=np.ones(400))) == [
        "inclusion finds the support on an easy problem"
    ]


@pytest.mark.parametrize("field", ["mean", "variance", "inclusion"])
@pytest.mark.parametrize("value", [np.zeros((400, 1)), np.full(400, np.nan)], ids=["shape", "nan"])
def test_a_malformed_result_fails(field, value):
    assert failed(spoiled(**{field: value}))


def test_an_ensemble_that_declares_another_scale_or_mean_fails():
    @dataclass(frozen=True)
    class Misdeclared(amp.Gaussian):
        def theory(self):
            return amp.Gaussian().theory()

    assert failed(Misdeclared) == []
    assert failed(lambda: Misdeclared(variance="1/m")) == [
        "entries have the variance that theory() declares"
    ]
    assert failed(lambda: Misdeclared(gamma=2)) == ["entries have the mean that theory() declares"]


@pytest.mark.parametrize(("field", "free"), [("alpha", False), ("width", False), ("tilt", True)])
def test_a_field_needs_a_name_that_a_run_accepts(field, free, tmp_path):
    file = tmp_path / "models.py"
    file.write_text(
        "from dataclasses import dataclass\n"
        "from ampsolvers import Gaussian\n"
        "@dataclass(frozen=True)\n"
        "class Mine(Gaussian):\n"
        "    name = 'mine'\n"
        f"    {field}: float = 1.0\n"
    )
    details = [finding.detail for _, finding in checking.check(file) if not finding.holds]
    assert details == ([] if free else [f"rename {field}"])
