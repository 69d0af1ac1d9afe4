"""Instances, specs and processes for the tests."""

import contextlib
import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import xarray as xr

import ampsweep
from ampsolvers import AWGN, Gaussian
from ampsweep.execution.progress import Progress
from ampsweep.execution.running import Sweep
from ampsweep.store import access
from ampsweep.store.results import is_finished

ROOT = Path(__file__).parents[1]
AMPSWEEP = [sys.executable, "-P", "-m", "ampsweep"]
QUIET = AWGN(1e-8)
SPEC = """\
trials = 3
solvers = ["amp", "swamp"]
figures = []

[problem]
n = 100
alpha = [0.2, 0.5, 0.8]
rho = [0.1, 0.3]
delta = 1e-8
"""
#: Several seconds of work, so that there is time to disturb it.
LONG = """\
trials = 40
solvers = [{ method = "swamp", max_iter = 100 }]
figures = []

[problem]
n = 500
alpha = { from = 0.2, to = 0.8, steps = 7 }
rho = [0.1, 0.2, 0.3, 0.4, 0.5]
delta = 1e-8
"""


def instance(n, alpha, prior, channel=QUIET, ensemble=None, seed=0):
    rng = np.random.default_rng(seed)
    phi = (ensemble or Gaussian()).draw(round(alpha * n), n, rng)
    x = prior.sample(n, rng)
    return phi, channel.sample(phi @ x, rng), x


def mse(result, x):
    return np.mean((result.mean - x) ** 2)


def spec(trials=3, solvers=("amp", "swamp"), top=None, **problem):
    grid = {"n": 100, "alpha": [0.2, 0.5, 0.8], "rho": [0.1, 0.3], "delta": 1e-8} | problem
    grid = {key: value for key, value in grid.items() if value is not None}
    return ampsweep.Spec(trials=trials, solvers=list(solvers), problem=grid, **(top or {}))


def run(study, store="study.zarr", **options):
    return ampsweep.run(study, store, **({"workers": 1, "progress": False} | options))


def cells_solved(study, store="study.zarr"):
    """Run a study, and count the cells that it needed."""
    study = study.model_copy(update={"cluster": study.cluster.model_copy(update={"workers": 1})})
    return Sweep(study).run(store, Progress(show=False)).solved


def write(text, name="study.toml"):
    Path(name).write_text(text, encoding="utf-8")
    return name


def same_values(one, other):
    times = ["seconds", "time_to_solution"]
    xr.testing.assert_equal(*(ds.drop_vars(times, errors="ignore") for ds in (one, other)))


def command(*arguments):
    return subprocess.run([*AMPSWEEP, *arguments], capture_output=True, text=True, timeout=200)


@contextlib.contextmanager
def started(*arguments):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with psutil.Popen([*AMPSWEEP, *arguments], **pipes) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                process.kill()


def wait_for(condition, seconds=90):
    end = time.monotonic() + seconds
    while not (answer := condition()):
        assert time.monotonic() < end, "timed out"
        time.sleep(0.05)
    return answer


def cells_done(store="study.zarr"):
    try:
        return int(is_finished(access.read(store).status).sum())
    except ampsweep.InputError:
        return 0


def listening(*processes):
    sockets = [each for process in processes for each in process.net_connections("inet")]
    return [each.laddr for each in sockets if each.status == psutil.CONN_LISTEN]


def code_blocks(page, language):
    text = (ROOT / page).read_text(encoding="utf-8")
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)
