from pathlib import Path

import numpy as np
import pytest

from ampsweep import InputError, Spec
from ampsweep.spec import reading
from ampsweep.spec.resolving import resolve
from helpers import SPEC, run, same_values, spec, write


def study(text, *settings):
    return resolve(Spec.load(write(text), settings))[0]


@pytest.mark.parametrize("name", reading.pipelines())
def test_every_pipeline_resolves(name):
    loaded = Spec.load(name, ["trials=2"])
    assert loaded.description
    assert resolve(loaded)[0].shape[-1] == 2


def test_a_spec_as_people_type_and_save_it():
    typed = SPEC.replace("n = 100", "N = 1e2\nprior = 'Gauss_Bernoulli'").replace(
        '"swamp"', '"SwAMP"'
    )
    typed = typed.replace("[0.1, 0.3]", "[0.30000000000000004, 0.1]")
    Path("windows.toml").write_bytes(typed.replace("\n", "\r\n").encode("utf-8-sig"))
    assert resolve(Spec.load("windows.toml"))[0] == study(SPEC)


def test_ranges_and_overrides():
    settings = (
        "delta={from=1e-8, to=1e-2, steps=4, scale='log'}",
        "swamp.max_iter=[20, 10]",
        "trials=7",
    )
    found = study(SPEC, *settings)
    assert found.axes["delta"] == [1e-8, 1e-6, 1e-4, 1e-2]
    assert found.axes["max_iter"] == [10, 20, 1000]  # the last is where amp runs
    assert found.dims == ("solver", "alpha", "delta", "max_iter", "rho", "trial")
    assert found.trials == 7


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("trials", "trails", "Did you mean 'trials'"),
        ("rho", "rhoo", "Did you mean 'rho'"),
        ('"swamp"', '"swmap"', "Did you mean 'swamp'"),
        ('"swamp"', '"amp"', "two solvers"),
        ('"swamp"', '{ method = "swamp", maxiters = 3 }', "Did you mean 'max_iter'"),
        ('"swamp"', '"biht"', "biht.*needs the sign channel"),
        ('"amp"', '{ method = "amp", assumed_delta = 1 }', "never reads the noise"),
        ("[0.1, 0.3]", "1.2", r"rho must be in \(0, 1\]"),
        ("[0.1, 0.3]", "[]", "rho is an empty list"),
        ("[0.1, 0.3]", "[0.1, 0.1]", "rho holds 0.1 twice"),
        ("[0.1, 0.3]", "0.001", "no non-zero entries"),
        ("[0.1, 0.3]", "nan", "rho"),
        ("[0.1, 0.3]", "0,3", "not valid TOML"),
        ("[0.2, 0.5, 0.8]", "0.001", "no measurements"),
        ("[0.2, 0.5, 0.8]", "{ from = 0.1, to = 1, steps = 1e12 }", "steps must be"),
        ("1e-8", "-1", "delta must be zero or positive"),
        ("n = 100", "n = 100.5", "n should be"),
        ("n = 100", "n = 1e7", "needs about .* in each worker"),
        ("n = 100", "n = 100\nseed = 1", "move it above"),
        ("trials = 3", "trials = 1e9", "cells"),
        ("figures = []", "figures = [{ kind = 'error', x = 'alpah' }]", "Did you mean 'alpha'"),
    ],
)
def test_bad_input_is_named_before_anything_is_written(old, new, message):
    with pytest.raises(InputError, match=message):
        run(write(SPEC.replace(old, new)))
    assert [path.name for path in Path().iterdir()] == ["study.toml"]


OWN_MATRICES = """
from dataclasses import dataclass
import numpy as np
from ampsolvers import Gaussian

@dataclass(frozen=True)
class Halved(Gaussian):
    name = "halved"
    path: str = "left"

    def draw(self, m, n, rng):
        return super().draw(m, n, rng) * (np.arange(n) < n / 2)

@dataclass(frozen=True)
class ByColumn(Gaussian):
    name = "by-column"

    @staticmethod
    def standard(m, n, rng):
        return rng.standard_normal((n, m), dtype=np.float32).T
"""


@pytest.mark.parametrize("matrix", ["halved", "by-column"])
def test_a_subclass_draws_its_own_matrices_whatever_the_grid(matrix):
    top = {"plugins": [write(OWN_MATRICES, "own.py")]}
    among = run(spec(2, ["amp"], top, matrix=matrix, rho=0.2))
    alone = run(spec(2, ["amp"], top, matrix=matrix, rho=0.2, alpha=0.5), "alone.zarr")
    same_values(among.sel(alpha=0.5), alone)


def test_a_plug_ins_key_called_path_is_like_any_other():
    Path("lab").mkdir()
    write(OWN_MATRICES, "lab/own.py")
    text = f'plugins = ["own.py"]\n{SPEC}matrix = "halved"\npath = "left"\n'
    assert run(write(text, "lab/study.toml"))["path"].item() == "left"
    with pytest.raises(InputError, match="path: 'left' in the store, 'right' now"):
        run(write(text.replace("left", "right"), "lab/study.toml"))


def test_a_matrix_file_is_beside_its_spec_and_may_be_renamed():
    Path("lab").mkdir()
    text = 'trials = 1\nsolvers = "amp"\n[problem]\nmatrix = "File"\npath = "a.npy"\nrho = 0.1'
    for name in ("a.npy", "b.npy"):
        np.save(f"lab/{name}", np.random.default_rng(0).normal(size=(30, 50)))
        assert run(write(text.replace("a.npy", name), "lab/study.toml"))["path"].item() == name
