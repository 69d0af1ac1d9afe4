"""A study can change its mind: one solver changes, and the others go on."""

import hashlib
import json
import zipfile
from pathlib import Path

import pytest
import xarray as xr

import ampsolvers
import ampsweep
from ampsweep import InputError
from ampsweep.spec.hashing import code_digest
from helpers import ROOT, SPEC, cells_solved, command, run, same_values, spec, write

LAB = '''
from dataclasses import dataclass
import numpy as np
from ampsolvers import AMP, GaussBernoulli

FIRST, SECOND = 0.9, 0.8

def pace(t):
    return 0.7, 1.0

@dataclass(frozen=True, kw_only=True)
class One(AMP):
    """The first."""
    name = "one"
    def damping(self, t):
        return pace(t)

@dataclass(frozen=True, kw_only=True)
class Two(AMP):
    name = "two"
    def damping(self, t):
        return SECOND, 1.0

@dataclass(frozen=True)
class Mine(GaussBernoulli):
    name = "mine"
    def sample(self, n, rng):
        return 1.0 * super().sample(n, rng)
'''


def lab(trials, source=LAB, solvers=("amp", "one", "two"), **problem):
    return spec(trials, solvers, {"plugins": [write(source, "lab.py")]}, **problem)


@pytest.mark.parametrize(
    ("old", "new", "changes"),
    [
        ("0.7, 1.0", "0.6, 1.0", True),
        ("return pace(t)", "return pace(t + 1)", True),
        ("def pace", "np.seterr(all='ignore')\ndef pace", True),
        ("def pace", "AMP.tol = 0\ndef pace", True),
        ("from ampsolvers import AMP,", "from ampsolvers import L1AMP as AMP,", True),
        ("def pace", 'if __name__ == "__main__":\n    print(1)\ndef pace', False),
        ("The first.", "Now with a better docstring.", False),
        ("return pace(t)", "return pace( t )  # a comment", False),
        ("import AMP,", "import AMP, VAMP,", False),
        ("0.9, 0.8", "0.9, 0.5", False),
        ('"two"', '"three"', False),
    ],
)
def test_a_class_is_hashed_with_what_it_uses_and_nothing_else(old, new, changes):
    assert old in LAB
    assert (code_digest(LAB, {"One"}) != code_digest(LAB.replace(old, new), {"One"})) == changes


def test_an_edit_blocks_only_its_own_solver_until_it_is_redone():
    before, edited = run(lab(1, prior="mine")), LAB.replace("0.7, 1.0", "0.6, 1.0")
    with pytest.raises(InputError, match=r"(?s)one is not run: its plug-in code.*--redo one;"):
        run(lab(2, edited, prior="mine"))
    ds = ampsweep.open_store("study.zarr")
    assert ds["mse"].count(["alpha", "rho", "trial"]).values.tolist() == [12, 6, 12]
    xr.testing.assert_equal(ds.isel(trial=[0]), before)
    after = run(lab(2, edited, prior="mine"), redo="ONE")
    same_values(after, run(lab(2, edited, prior="mine"), "fresh.zarr"))
    xr.testing.assert_equal(after.drop_sel(solver="one"), ds.drop_sel(solver="one"))


def test_an_edited_model_needs_every_solver_redone():
    run(lab(1, solvers=["amp", "one"], prior="mine"))
    edited = lab(1, LAB.replace("1.0 * super", "2.0 * super"), ["amp", "one"], prior="mine")
    with pytest.raises(InputError, match=r"prior mine has changed.*add --redo one$"):
        run(edited, redo="amp")
    same_values(run(edited, redo=["amp", "one"]), run(edited, "fresh.zarr"))


@pytest.mark.parametrize(
    "typo", [("return pace(t)", "return paec(t)"), ("1.0 * super", "1 / (n - 100) * super")]
)
def test_cells_that_only_ever_raised_are_simply_run_again(typo):
    with pytest.warns(UserWarning, match="raised"):
        run(lab(1, LAB.replace(*typo), prior="mine"))
    same_values(run(lab(1, prior="mine")), run(lab(1, prior="mine"), "fresh.zarr"))
    assert "Error" not in command("status", "study.zarr").stdout


def test_a_changed_option_through_the_command_line():
    arguments = "run", write(SPEC), "--workers", "1", "--set", "amp.max_iter=3"
    run("study.toml")
    refused = command(*arguments)
    assert (refused.returncode, "add --redo amp" in refused.stderr) == (2, True)
    assert "of which 18 to run" in command(*arguments, "--redo", "amp", "--dry-run").stdout
    assert command(*arguments, "--redo", "amp").returncode == 0
    assert ampsweep.open_store("study.zarr")["iterations"].sel(solver="amp").max() == 3
    assert command("drop", "study.zarr", "amp").returncode == 0
    assert ampsweep.open_store("study.zarr")["solver"].values.tolist() == ["swamp"]


def test_a_new_release_of_one_solver(monkeypatch):
    run(spec(1))
    run(spec(1), "other.zarr")
    monkeypatch.setattr(ampsolvers.SwAMP, "revision", 99)
    assert cells_solved(spec(1)) == 0
    assert cells_solved(spec(2, ["amp"])) == 6
    with pytest.raises(InputError, match=r"(?s)this release.*--redo swamp"):
        run(spec(2))
    run(spec(2), redo="swamp")
    with pytest.raises(InputError, match="solver swamp differs"):
        ampsweep.merge(["study.zarr", "other.zarr"], "merged.zarr")
    assert not Path("merged.zarr").exists()
    ampsweep.drop("other.zarr", "swamp")
    assert ampsweep.merge(["other.zarr", "study.zarr"], "merged.zarr")["mse"].count() == 24


def test_drop_takes_the_solvers_axes_with_it():
    run(spec(1, ["amp", {"method": "damped-amp", "theta": [0.5, 1]}, "vamp"]))
    for names, message in (
        (["ampp"], "Did you mean"),
        (["amp", "damped-amp", "vamp"], "no solver"),
    ):
        with pytest.raises(InputError, match=message):
            ampsweep.drop("study.zarr", *names)
    ampsweep.drop("study.zarr", "damped-amp")
    same_values(xr.open_zarr("study.zarr").load(), run(spec(1, ["amp", "vamp"]), "fresh.zarr"))


def test_traces_can_be_turned_on_and_lengthened_later():
    solvers = ["amp", "basis-pursuit"]
    run(spec(1, solvers))
    assert cells_solved(spec(1, solvers, {"traces": 3})) == 12
    assert cells_solved(spec(1, solvers, {"traces": 9})) == 6
    assert [cells_solved(spec(1, solvers, top)) for top in ({"traces": 9}, {"traces": 2}, {})] == [
        0
    ] * 3
    same_values(
        ampsweep.open_store("study.zarr"), run(spec(1, solvers, {"traces": 9}), "fresh.zarr")
    )


def test_a_store_of_format_1_takes_a_new_solver_and_can_be_redone():
    zipfile.ZipFile(ROOT / "tests/sweep/format-1.zarr.zip").extractall("study.zarr")
    old = xr.open_zarr("study.zarr").load()

    def wider(trials):
        return spec(trials, ["amp", "swamp", "vamp"], {"traces": 5}, alpha=[0.1, 0.5, 0.9])

    assert cells_solved(wider(3)) == 18
    migrated = xr.open_zarr("study.zarr").load()
    assert migrated.attrs["ampsweep_format"] == 2
    xr.testing.assert_equal(migrated[list(old)].sel(solver=["amp", "swamp"]), old)
    with pytest.raises(InputError, match="--redo amp --redo swamp"):
        run(wider(4))
    redone = run(wider(4), redo=["amp", "swamp"])
    same_values(redone, run(wider(4), "fresh.zarr"))
    # The instances are those of format 1: the first steps are what they were.
    first = {"solver": ["amp", "swamp"], "trial": [0, 1, 2], "iteration": [1, 2]}
    xr.testing.assert_allclose(
        redone["mse_trace"].sel(first), old["mse_trace"].sel(first), rtol=1e-4
    )


def test_an_untouched_plugin_of_format_1_has_not_changed():
    zipfile.ZipFile(ROOT / "tests/sweep/format-1.zarr.zip").extractall("study.zarr")
    root = json.loads(Path("study.zarr/zarr.json").read_text())
    stored = json.loads(root["attributes"]["spec"])
    stored["solvers"][0]["method"] = "one"
    stored["digests"] = {"plug-in file of solver one": hashlib.sha256(LAB.encode()).hexdigest()}
    root["attributes"]["spec"] = json.dumps(stored)
    write(json.dumps(root), "study.zarr/zarr.json")

    def study(source):
        return lab(3, source, [{"name": "amp", "method": "one"}], alpha=[0.1, 0.5, 0.9])

    with pytest.raises(InputError, match="plug-in code has changed"):
        run(study(LAB.replace("0.7, 1.0", "0.6, 1.0")))
    assert cells_solved(study(LAB)) == 0


def test_a_prior_that_cannot_even_be_integrated_is_refused_with_its_line():
    with pytest.raises(InputError, match=r"lab\.py, line 28: NameError"):
        run(lab(1, LAB.replace("super().sample", "sample"), prior="mine"))
    assert not Path("study.zarr").exists()
