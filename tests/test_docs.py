"""The manual's examples run, and do what it says."""

import re
from pathlib import Path

import numpy as np
import pytest

import ampsweep
from ampsweep.spec import checking
from ampsweep.spec.resolving import resolve
from helpers import ROOT, code_blocks, command, run, spec, write

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_analysis_walkthrough():
    names = {}
    exec("\n".join(code_blocks("docs/analysis.md", "python")), names)
    assert (abs(names["edge"]["critical"].sel(n=400) - 0.3554) < 0.04).all()
    assert abs(names["gap"].sel(alpha=0.6, n=400)).max() < 1e-8
    assert Path("figures/scaling.png").exists()


def test_the_solve_example():
    names = {}
    exec("\n".join(code_blocks("docs/solvers.md", "python")), names)
    for result in (names["blind"], names["told"]):
        assert np.mean((result.mean - names["x"]) ** 2) < 1e-3


def test_the_spec_example():
    study, _ = resolve(ampsweep.Spec.load(write(code_blocks("docs/spec.md", "toml")[0])))
    assert study.dims == ("solver", "alpha", "gamma", "rho", "trial")


@pytest.fixture
def models():
    return write("\n".join(code_blocks("docs/plugins.md", "python")), "models.py")


def test_the_plug_ins_pass_their_checks_and_a_wrong_one_fails(models):
    found = checking.check(Path(models))
    assert len({name for name, _ in found}) == 4
    assert [each for each in found if not each[1].holds] == []
    write(Path(models).read_text().replace("(hazard + u)", "(hazard - u)"), models)
    done = command("check", models)
    assert (done.returncode, done.stdout.count("FAILED")) == (1, 1)


def test_the_plug_ins_run_on_worker_processes_and_keep_their_theory(models):
    ds = run(write(code_blocks("docs/plugins.md", "toml")[1]), workers=2)
    rates = ampsweep.success(ds).mean("trial").sel(rho=0.1, rate=0.3)
    assert (rates.sel(alpha=0.9) >= 0.75).all()
    assert (rates.sel(alpha=0.2) <= 0.25).all()
    expected = ampsweep.predict(ds, "amp_threshold", plugins=[models])["amp_threshold"]
    write(Path(models).read_text().replace("200.0", "100.0"), models)
    with pytest.raises(ampsweep.InputError, match="prior ternary has changed"):
        run("study.toml")
    Path(models).unlink()
    edge = ampsweep.boundary(ampsweep.open_store("study.zarr"))
    assert (edge["theory"].drop_sel(solver="iht") == expected).all()
    assert edge["theory"].sel(solver="iht").isnull().all()
    assert (edge["reference"].sel(solver="iht") == expected).all()
    assert 0.2 < expected[0] < expected[1] < 0.5
    assert "AMP threshold" in [text.get_text() for text in ampsweep.figure(ds).legends[0].texts]


def test_a_plug_in_channel_follows_its_own_theory(models):
    grid = {"n": 1000, "alpha": 2, "rho": 0.2, "channel": "comparator", "level": [0.1, 0.4]}
    ds = run(spec(8, ["gamp", "swamp"], {"plugins": [models]}, **grid))
    expected = ampsweep.predict(ds, "amp_mse", plugins=[models])["amp_mse"]
    assert (abs(ds["mse"].mean("trial") / expected - 1) < 0.15).all()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^)#:]+)[#)]", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
