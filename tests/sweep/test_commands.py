import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import xarray as xr

import ampsweep
from ampsweep.cli.commands import main
from helpers import ROOT, SPEC, command, run, spec, write


@pytest.fixture
def call(monkeypatch, capsys):
    def in_process(*arguments):
        monkeypatch.setattr(sys, "argv", ["ampsweep", *arguments])
        with pytest.raises(SystemExit) as end:
            main()
        return end.value.code, "".join(capsys.readouterr())

    return in_process


def test_quickstart_tells_its_story():
    done = command("run", "quickstart", "--set", "rho=[0.2, 0.3]", "--set", "trials=4")
    assert done.returncode == 0
    assert "0.3554" in done.stdout
    assert "no theory: the matrix has a mean; AMP threshold (zero-mean i.i.d. ref" in done.stdout
    assert Path("quickstart-figures/phase.png").stat().st_size > 20_000
    edge = ampsweep.boundary(xr.open_zarr("quickstart.zarr"))
    follows = (abs(edge["critical"] - edge["theory"].fillna(edge["reference"])) < 0.05).all("rho")
    assert follows.transpose("solver", "gamma").values.tolist() == [[True, False], [True, True]]


def test_help_imports_nothing_heavy():
    code = "import sys, ampsweep.cli.commands; print({'numpy', 'dask'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_new_list_and_dry_run_write_only_the_spec(call):
    assert call("new", "mine.toml", "--from", "damping")[0] == 0
    assert call("new", "mine.toml")[0] == 2
    assert "Mimura" in Path("mine.toml").read_text()
    assert "spatial-coupling" in call("list")[1]
    code, output = call("run", "mine.toml", "--dry-run", "--set", "n=200")
    assert (code, "Cells: 150" in output, "CPU time: about" in output) == (0, True, True)
    assert "iB for this command" in output
    assert [path.name for path in Path().iterdir()] == ["mine.toml"]


@pytest.mark.parametrize(
    "arguments",
    [
        ["run", "quikstart"],
        ["run", "quickstart", "--set", "rho=2"],
        ["run", "quickstart", "--workers", "0"],
        ["run", "quickstart", "--workers", "two"],
        ["run", "quickstart", "--shard", "5/4"],
        ["run", "quickstart", "--scheduler", "absent.json"],
        ["status", "absent.zarr"],
        ["merge", "absent.zarr", "-o", "out.zarr"],
        ["check", "absent.py"],
        ["fly"],
    ],
    ids=" ".join,
)
def test_bad_input_exits_with_2_and_writes_nothing(call, arguments):
    code, output = call(*arguments)
    assert (code, "Error" in output) == (2, True)
    assert not list(Path().iterdir())


def test_tables_and_figures(call):
    ds = run(spec(solvers=["amp", {"name": "=cmd [red]", "method": "swamp"}]))
    expected = ampsweep.boundary(ds)["critical"].values
    for name in ("t.csv", "t.nc", "t.zarr", "t.zarr"):
        code, output = call("boundary", "study.zarr", "-o", name)
        assert (code, "=cmd [red]" in output) == (0, True)
    table = pd.read_csv("t.csv")
    assert table["solver"].tolist() == ["amp", "amp", "'=cmd [red]", "'=cmd [red]"]
    for saved in (table, xr.load_dataset("t.nc"), xr.open_zarr("t.zarr")):
        assert saved["critical"].to_numpy().ravel() == pytest.approx(expected.ravel())
    assert call("boundary", "study.zarr", "-o", "study.zarr")[0] == 2
    assert "amp minus =cmd" in call("boundary", "study.zarr", "--compare", "AMP", "=cmd [red]")[1]
    assert call("plot", "study.zarr", "-o", "out")[0] == 0
    assert sorted(path.name for path in Path("out").iterdir()) == [
        "phase.pdf",
        "phase.png",
        "phase.svg",
    ]


def test_a_single_point_prints_its_errors(call):
    code, output = call(
        "run", write(SPEC), "--set", "alpha=0.8", "--set", "rho=0.1", "--workers", "1"
    )
    assert (code, "median MSE" in output) == (0, True)


@pytest.mark.slow
def test_the_wheel_runs_a_pipeline_outside_the_checkout(tmp_path):
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", "site"]
    subprocess.run([*pip, ROOT], check=True)
    write("raise SystemExit('shadowed')", "sweep.py")
    code = "import ampsweep.cli.commands as c; assert '/site/' in c.__file__; c.main()"
    arguments = "run", "quickstart", "--set", "n=50", "--set", "trials=2"
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    subprocess.run([sys.executable, "-c", code, *arguments], check=True, env=environment)
    assert Path("quickstart-figures/phase.png").exists()
