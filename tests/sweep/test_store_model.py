"""Random histories of a store, with kills at random writes, against a model of what it must hold.

Set KILLS=1000 for a long campaign.
"""

import itertools
import multiprocessing
import os
import random
import signal
import zipfile
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import ampsweep
from ampsweep.store import access
from helpers import ROOT, run
from killing import STORE, act, study

pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata", "ignore:Object at")

SOLVERS, ALPHAS, TRIALS = ("amp", "swamp", "vamp"), (0.1, 0.3, 0.5, 0.9), 4
KILLS = int(os.environ.get("KILLS", 12))


@dataclass(frozen=True)
class Model:
    """The grid, and the (solver, alpha, trial) whose cells are done."""

    solvers: frozenset = frozenset()
    alphas: frozenset = frozenset()
    trials: int = 0
    done: frozenset = frozenset()

    def widened(self, solvers, alphas, trials):
        done = self.done | set(itertools.product(solvers, alphas, range(trials)))
        return Model(
            self.solvers | {*solvers}, self.alphas | {*alphas}, max(self.trials, trials), done
        )

    def without_cells_of(self, solver):
        return replace(self, done=frozenset(cell for cell in self.done if cell[0] != solver))

    @staticmethod
    def of(ds):
        done = ds["mse"].notnull().all("rho").to_series()
        grid = (frozenset(ds[dim].values.tolist()) for dim in ("solver", "alpha"))
        return Model(*grid, ds.sizes["trial"], frozenset(done[done].index))


@dataclass
class History:
    rng: random.Random
    truth: xr.Dataset
    spare: Path
    model: Model = Model()
    #: The solvers whose cells are still those of format 1, and those cells.
    outdated: set = field(default_factory=set)
    old: xr.Dataset | None = None
    #: What the user has written: files, and a value for each (solver, alpha, trial).
    files: dict = field(default_factory=dict)
    marks: dict = field(default_factory=dict)
    kills: int = 0

    def start_from_format_1(self):
        zipfile.ZipFile(ROOT / "tests/sweep/format-1.zarr.zip").extractall(STORE)
        self.old = xr.open_zarr(STORE).load()
        self.model, self.outdated = Model.of(self.old), {"amp", "swamp"}

    def choose(self):
        """A command, its arguments, the solver whose cells it removes, and the model after it."""
        rng, model, kind = (
            self.rng,
            self.model,
            self.rng.choice(["run", "run", "redo", "drop", "merge"]),
        )
        solver = rng.choice(sorted(model.solvers) or SOLVERS)
        if kind == "drop" and len(model.solvers) > 1:
            after = replace(model.without_cells_of(solver), solvers=model.solvers - {solver})
            return "drop", [solver], solver, after
        if kind == "merge":
            return "merge", [self.spare], None, model.widened(["vamp"], ALPHAS[1:3], 2)
        solvers = {rng.choice(sorted({*SOLVERS} - self.outdated))} | (
            {solver} if kind == "redo" else set()
        )
        grid = sorted(solvers), rng.sample(ALPHAS, 2), rng.randint(1, TRIALS)
        if kind == "redo":
            return "run", (grid, [solver]), solver, model.without_cells_of(solver).widened(*grid)
        return "run", (grid, []), None, model.widened(*grid)

    def step(self, processes):
        command, arguments, removed, after = self.choose()
        before, killed = self.model, False
        if self.rng.random() < 0.75 and before.done:
            fatal_write = self.rng.randint(1, 420)
            process = processes.Process(target=act, args=(command, arguments, fatal_write))
            process.start()
            process.join()
            assert process.exitcode in (0, -signal.SIGKILL)
            killed = process.exitcode != 0
        else:
            act(command, arguments)
        ds = ampsweep.open_store(STORE)
        self.model, self.kills = Model.of(ds), self.kills + killed
        revisions = access.read_study(STORE).revisions
        took_effect = not killed or self.model != before
        if removed in self.outdated and revisions.get(removed) != "1":
            self.outdated, took_effect = self.outdated - {removed}, True
        if not killed:
            assert self.model == after
        elif took_effect:
            assert replace(self.model, done=after.done) == after
            assert before.without_cells_of(removed).done <= self.model.done <= after.done
        self.marks = {
            cell: mark for cell, mark in self.marks.items() if cell[0] in self.model.solvers
        }
        self.check(ds)

    def check(self, ds):
        plain = xr.open_zarr(STORE).load()
        for solver in ds["solver"].values:
            source = self.old if solver in self.outdated else self.truth
            for name in ("mse", "iterations", "mse_trace"):
                found = ds[name].sel(solver=solver)
                done = ds["mse"].sel(solver=solver).notnull()
                expected = source[name].sel(solver=solver).reindex_like(found).where(done)
                np.testing.assert_array_equal(found, expected)
                np.testing.assert_array_equal(plain[name].sel(solver=solver).where(done), expected)
        assert {path: path.read_text() for path in self.files} == self.files
        for opened in (ds, plain) if self.marks else ():
            assert opened["mark"].to_series().dropna().to_dict() == self.marks
            assert opened.attrs["author"] == "me"

    def write_as_the_user(self):
        path = Path(STORE, self.rng.choice(["notes.partial", "mse/notes", "mine/zarr.json"]))
        path.parent.mkdir(exist_ok=True)
        path.write_text(self.files.setdefault(path, '{"zarr_format": 3, "node_type": "group"}'))
        if ampsweep.open_store(STORE).attrs["ampsweep_format"] > 1 and path.name != "notes":
            mark = xr.open_zarr(STORE)["mse"].isel(rho=0, drop=True).reset_coords(drop=True)
            mark = mark.copy(data=self.rng.random() + np.arange(mark.size).reshape(mark.shape))
            mine = xr.Dataset({"mark": (mark.dims, mark.values)}, attrs={"author": "me"})
            mine.to_zarr(STORE, mode="a")
            self.marks = mark.to_series().to_dict()


@pytest.fixture(scope="module")
def solved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("solved")
    run(study(["vamp"], ALPHAS[1:3], 2), folder / "spare.zarr")
    return run(study(SOLVERS, ALPHAS, TRIALS), folder / "truth.zarr"), folder / "spare.zarr"


@pytest.mark.parametrize("seed", range(-(-KILLS // 6)))
def test_no_history_loses_anything(seed, solved):
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(["xarray", "ampsweep.execution.running", "killing"])
    history = History(random.Random(seed), *solved)
    if seed % 2:
        history.start_from_format_1()
    while history.kills < 6:
        history.step(processes)
        if history.rng.random() < 0.4:
            history.write_as_the_user()
