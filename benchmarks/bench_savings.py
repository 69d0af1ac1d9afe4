"""What stopping early and searching save, and that neither moves a boundary."""

import tempfile
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray as xr

import ampsweep
from timing import Row


def _run(workers: int = 2, **keys: Any) -> tuple[xr.Dataset, float]:
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        ds = ampsweep.run(
            ampsweep.Spec(**keys), f"{folder}/a.zarr", workers=workers, progress=False
        )
        return ds, time.perf_counter() - start


def early_stop() -> Iterator[Row]:
    """2,000 instances within about a width of the boundary, at N = 1000."""
    for method, gamma, alpha in (("amp", 0, 0.435), ("swamp", 0, 0.425), ("swamp", 20, 0.45)):
        limit = {"method": method, "max_iter": 300}
        problem = {"n": 1000, "alpha": alpha, "gamma": gamma, "delta": 1e-8}
        problem["rho"] = {"from": 0.231, "to": 0.27, "steps": 40}
        solvers = [limit | {"name": "early"}, limit | {"name": "full", "tol": 0}]
        ds, _ = _run(trials=50, solvers=solvers, problem=problem)
        early, full = ampsweep.success(ds).values
        note = (
            f"{np.sum(early != full)} of {full.size:,} outcomes change; {full.mean():.0%} succeed"
        )
        seconds = ds["seconds"].sum(["rho", "trial"]).values
        yield Row(f"{method}, γ = {gamma}, stopping early", "all 300 iterations", *seconds, note)


def search() -> Iterator[Row]:
    """AMP's boundary to ±0.003. The grid's step is about one width; it gets the trials it needs."""
    problem = {"n": 1000, "rho": 0.2, "delta": 1e-8, "alpha": {"from": 0.02, "to": 0.98}}
    _run(1, trials=1, solvers=["amp"], problem=problem | {"alpha": 0.5})  # loads the libraries
    found, ours = _run(
        1, trials=1000, solvers=["amp"], problem=problem, search={"precision": 0.003}
    )
    problem["alpha"] = problem["alpha"] | {"steps": 49}
    most = 250
    grid, theirs = _run(1, trials=most, solvers=["amp"], problem=problem)
    edges = [ampsweep.boundary(found).squeeze()]
    for trials in range(30, most + 1):
        edge = ampsweep.boundary(grid.isel(trial=slice(trials)), theory=False).squeeze()
        if edge["upper"] - edge["critical"] <= 0.003:
            break
    notes = [
        f"{it['critical']:.4f} ± {it['upper'] - it['critical']:.4f} from {it['cells']:,} solves"
        for it in [*edges, edge]
    ]
    yield Row(
        "adaptive search", "a uniform grid", ours, theirs * trials / most, " against ".join(notes)
    )
