"""Whole sweeps through `ampsweep run`: start-up, drawing, store, table and figure included."""

import itertools
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

import ampsweep
import yardstick
from timing import Row, once, python

TRIALS = 8
#: The yardstick's cells are independent, so it runs this many trials and its time is scaled.
YARDSTICK_TRIALS = 1


class Grid(NamedTuple):
    solver: str
    n: int
    alpha: tuple[float, float, int]
    rho: tuple[float, float, int]
    gamma: float
    trials: int = TRIALS

    def spec(self) -> str:
        axis = "{{ from = {}, to = {}, steps = {} }}".format
        return (
            f'trials = {self.trials}\nsolvers = [{{ method = "{self.solver}", max_iter = 300 }}]\n'
            f"[problem]\nn = {self.n}\nalpha = {axis(*self.alpha)}\nrho = {axis(*self.rho)}\n"
            f"gamma = {self.gamma}\ndelta = 1e-8\n"
        )


GRIDS = {
    "standard SwAMP grid": Grid("swamp", 1000, (0.1, 0.95, 12), (0.05, 0.8, 16), 20),
    "standard AMP grid": Grid("amp", 2000, (0.2, 0.9, 4), (0.05, 0.8, 32), 0),
    "SwAMP, N = 2000, 9 α × 5 ρ": Grid("swamp", 2000, (0.2, 0.8, 9), (0.1, 0.5, 5), 10),
    "SwAMP, N = 400, 20 α × 24 ρ": Grid("swamp", 400, (0.1, 1, 20), (0.05, 0.9, 24), 0, 16),
    "AMP, N = 3000, 8 α × 10 ρ": Grid("amp", 3000, (0.15, 0.85, 8), (0.05, 0.7, 10), 0),
    "AMP, N = 800, 20 α × 20 ρ": Grid("amp", 800, (0.1, 0.95, 20), (0.05, 0.8, 20), 0, 16),
}


def ours(grid: Grid, *options: object, cores: int = 1) -> tuple[float, float]:
    """Seconds, and the share of cells recovered."""
    with tempfile.TemporaryDirectory() as folder:
        spec, store = Path(folder, "grid.toml"), Path(folder, "grid.zarr")
        spec.write_text(grid.spec())
        command = "-m", "ampsweep", "run", spec, "-o", store, *options
        seconds = once(lambda: python(*command, cores=cores))
        return seconds, ampsweep.success(ampsweep.open_store(store)).mean().item()


def theirs(grid: Grid) -> tuple[float, float]:
    def recovers(n: int, alpha: float, rho: float, seed: int) -> bool:
        phi, y, x = yardstick.instance(n, alpha, rho, grid.gamma, seed=seed)
        swept = grid.solver == "swamp"
        estimate = yardstick.swamp(phi, y, rho, 1e-8) if swept else yardstick.amp(phi, y, rho)
        return bool(np.sum((estimate - x) ** 2) < 1e-4 * (x @ x))

    recovers(20, 0.5, 0.1, 0)  # compiles
    axes = np.linspace(*grid.alpha), np.linspace(*grid.rho), range(YARDSTICK_TRIALS)
    start = time.perf_counter()
    won = [recovers(grid.n, a, r, seed) for seed, (a, r, _) in enumerate(itertools.product(*axes))]
    return (time.perf_counter() - start) * grid.trials / YARDSTICK_TRIALS, float(np.mean(won))


def _compare(names: list[str]) -> Iterator[Row]:
    for name in names:
        grid = GRIDS[name]
        ours(grid._replace(n=50, trials=1), "--workers", 1)  # fills the kernel cache
        (time, share), (plain, plain_share) = ours(grid, "--workers", 1), theirs(grid)
        yield Row(name, "yardstick", time, plain, f"recovers {share:.1%} against {plain_share:.1%}")


def standard_grids() -> Iterator[Row]:
    return _compare(list(GRIDS)[:2])


def other_grids() -> Iterator[Row]:
    return _compare(list(GRIDS)[2:])


def clusters() -> Iterator[Row]:
    """The Slurm row needs `sbatch`, such as under cluster/one-node-slurm.sh."""
    grid = GRIDS["standard SwAMP grid"]
    one, two = ours(grid, "--workers", 1, cores=2)[0], ours(grid, "--workers", 2, cores=2)[0]
    yield Row("standard SwAMP grid, 2 workers", "1 worker", two, one)
    if shutil.which("sbatch"):
        keys = "kind=slurm", "jobs=2", "memory=2GB", "host=127.0.0.1"
        slurm = ours(grid, *(f"--set=cluster.{key}" for key in keys), cores=2)[0]
        yield Row("standard SwAMP grid, 2 Slurm jobs", "2 local workers", slurm, two)
