"""How often the 95% intervals cover the long-run 50% point, on real runs of AMP and SwAMP.

    python benchmarks/intervals.py --seed 1 --pool 4000

One pool of trials is solved on a fine grid of α. The long-run value is where the pool's success
rate crosses 50%, by a straight line between two neighbouring points: no curve is fitted. Each
repeat draws whole trials from the pool, with replacement; a search is replayed on those outcomes.

The long-run value has the pool's own noise, which lowers the first figure of a row unless the pool
has some ten times the row's trials. The figure in brackets adds that noise to each interval.
"""

import argparse
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

import ampsweep
from ampsolvers import Status
from ampsolvers.component import Array
from ampsweep.analysis.logistic import Z95
from ampsweep.execution import searching
from ampsweep.spec.resolving import resolve
from ampsweep.store.results import Results

SOLVERS = ["amp", "swamp"]
#: For each N, a range of α that holds both transitions, in steps of 0.01...
AXES = {100: {"from": 0.27, "to": 0.57, "steps": 31}, 400: {"from": 0.31, "to": 0.46, "steps": 16}}
#: ...and the grids that are judged, as every so many of its points.
STRIDES = {100: (3, 5), 400: (2, 3)}
#: The repeats for each number of trials.
REPEATS = {1: 600, 2: 600, 5: 600, 20: 1800, 400: 300}
PRECISION = 0.003


class Value(NamedTuple):
    value: float
    error: float


@dataclass
class Pool:
    problem: dict[str, Any]
    #: 1 or 0, along (solver, alpha, trial).
    won: xr.DataArray

    def long_run(self, solver: str) -> Value:
        rate = self.won.sel(solver=solver).mean("trial")
        after = int(np.sum(rate < 0.5))
        (low, high), (left, right) = rate.values[[after - 1, after]], rate.alpha[[after - 1, after]]
        share, step = (0.5 - low) / (high - low), float(right - left)
        rate_error = 0.5 * np.hypot(share, 1 - share) / np.sqrt(self.won.sizes["trial"])
        return Value(value=float(left) + share * step, error=rate_error * step / (high - low))

    def draw(self, trials: int, repeats: int, rng: np.random.Generator) -> xr.DataArray:
        picks = rng.integers(self.won.sizes["trial"], size=(repeats, trials))
        return self.won.drop_vars("trial").isel(trial=xr.Variable(("repeat", "trial"), picks))


def solve_pool(n: int, seed: int, trials: int, folder: Path) -> Pool:
    problem = {"n": n, "alpha": AXES[n], "rho": 0.2, "delta": 1e-8}
    spec = ampsweep.Spec(seed=seed, trials=trials, solvers=SOLVERS, problem=problem)
    ds = ampsweep.run(spec, folder / f"pool-{n}-{seed}.zarr", workers=1, progress=False)
    return Pool(problem, ampsweep.success(ds.isel(trial=slice(trials))).astype(np.float32))


def on_grids(won: xr.DataArray, stride: int) -> Iterator[xr.Dataset]:
    """The repeats, shared out among the ways to lay a coarser grid over the pool's."""
    for start in range(stride):
        every = slice(start, None, stride)
        yield xr.Dataset({"nmse": 1 - won.isel(alpha=every, repeat=every)})


def replay_search(pool: Pool, won: xr.DataArray) -> xr.Dataset:
    """One search for each repeat. They are laid along γ, whose values mean nothing here."""
    spec = ampsweep.Spec(
        trials=won.sizes["trial"],
        solvers=SOLVERS,
        search={"precision": PRECISION},
        problem=pool.problem | {"gamma": list(range(won.sizes["repeat"]))},
    )
    study, _ = resolve(spec)
    results = Results.empty(study, {})
    results.arrays["nmse"][:] = 1 - won.rename(repeat="gamma").transpose(*study.dims).values
    for asked in searching.rounds(results, np.ones(study.shape, bool), "alpha", PRECISION):
        results.status[asked] = Status.CONVERGED.code
    return results.to_dataset().rename(gamma="repeat")


def coverage(found: xr.Dataset, truth: Value) -> str:
    given = found["lower"].notnull().values
    lower, upper = found["lower"].values[given], found["upper"].values[given]
    distance, half = np.abs((lower + upper) / 2 - truth.value), (upper - lower) / 2

    def share(reach: Array) -> float:
        return float(100 * np.mean(distance <= reach))

    return f"{share(half):.1f} ({share(np.hypot(half, Z95 * truth.error)):.1f})"


def row(pool: Pool, datasets: list[xr.Dataset]) -> str:
    edges = xr.concat([ampsweep.boundary(ds, "alpha", theory=False) for ds in datasets], "repeat")
    gaps = xr.concat([ampsweep.compare(ds, *SOLVERS, "alpha") for ds in datasets], "repeat")
    amp, swamp = (pool.long_run(solver) for solver in SOLVERS)
    difference = Value(value=amp.value - swamp.value, error=np.hypot(amp.error, swamp.error))
    of_amp = edges.sel(solver="amp")
    columns = (
        coverage(of_amp, amp),
        coverage(edges.sel(solver="swamp"), swamp),
        coverage(gaps, difference),
        f"{(of_amp['upper'] - of_amp['lower']).median().item() / 2:.4f}",
        f"{edges['lower'].isnull().mean().item():.0%}",
    )
    return " | ".join(columns)


def report(pool: Pool, rng: np.random.Generator) -> None:
    n = pool.problem["n"]
    print(f"\nN = {n}, long-run values:", end="")
    for solver in SOLVERS:
        truth = pool.long_run(solver)
        print(f"  {solver} {truth.value:.4f} ± {truth.error:.4f}", end="")
    print("\n\n| Design | Trials | AMP | SwAMP | compare | AMP's half-interval | No interval |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for trials, repeats in REPEATS.items():
        won = pool.draw(trials, repeats, rng)
        for stride in STRIDES[n]:
            print(f"| step {stride / 100} | {trials} | {row(pool, list(on_grids(won, stride)))} |")
        print(f"| search | {trials} | {row(pool, [replay_search(pool, won)])} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description="Coverage of the 95% intervals, in percent.")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--pool", type=int, default=600, help="trials to solve for each N")
    parser.add_argument("--keep", type=Path, help="a folder that keeps the pools for the next run")
    parser.add_argument("--n", type=int, nargs="+", choices=AXES, default=list(AXES))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for n in options.n:
            pool = solve_pool(n, options.seed, options.pool, options.keep or Path(scratch))
            report(pool, np.random.default_rng([options.seed, n]))


if __name__ == "__main__":
    main()
