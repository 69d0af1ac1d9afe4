"""Theory, boundaries, figures and start-up."""

import io
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import xarray as xr
from matplotlib.figure import Figure
from scipy import integrate, optimize
from sklearn.linear_model import LogisticRegression

import ampsweep
from ampsolvers import AWGN, Abs, GaussBernoulli, ReLU, Sign, theory
from ampsolvers.theory.fixed_points import curve
from timing import Row, once, python, race


def _plain_threshold(rho: float) -> float:
    """max mmse(s)/s by SciPy's adaptive quadrature and a bounded search."""
    prior = GaussBernoulli(rho)

    def slope(s: float) -> float:
        def integrand(r: float) -> float:
            return float(prior.posterior(r, s)[1] * np.exp(prior.log_evidence(r, s)))

        return 2 * integrate.quad(integrand, 0, 12, points=[s**0.5, 5 * s**0.5])[0] / s

    return -optimize.minimize_scalar(lambda u: -slope(np.exp(u)), bounds=(-12, 1)).fun


def theory_lines() -> Iterator[Row]:
    rhos = np.linspace(0.05, 0.95, 19)

    def line(channel: object) -> None:
        curve.cache_clear()
        for rho in rhos:
            theory.amp_threshold(GaussBernoulli(rho), channel, mse=1e-3 * rho)

    for channel in (AWGN(), Sign(), Abs(), ReLU()):
        times = race(partial(line, channel), lambda: [_plain_threshold(rho) for rho in rhos])
        yield Row(f"19 thresholds, {channel.name}", "scipy.integrate.quad, awgn only", *times)


def _simulated(lines: int) -> xr.Dataset:
    alpha, rho = np.linspace(0.02, 1, 50), np.linspace(0.2, 0.8, lines)
    noise = np.random.default_rng(0).normal(0, 0.03, (50, lines, 20))
    nmse = 1.0 * (alpha[:, None, None] + noise < rho[:, None])
    return xr.Dataset({"nmse": (("alpha", "rho", "trial"), nmse)}, {"alpha": alpha, "rho": rho})


def analysis() -> Iterator[Row]:
    for lines in (10, 100, 1000):
        ds = _simulated(lines)
        x, won = np.repeat(ds["alpha"].values, 20)[:, None], ds["nmse"].values < 1e-4

        def fits(x: np.ndarray = x, won: np.ndarray = won) -> None:
            for line in range(won.shape[1]):
                LogisticRegression(C=1e6).fit(x, won[:, line].ravel())

        def bare(won: np.ndarray = won) -> None:
            figure = Figure((5.2, 3.6), dpi=200, layout="constrained")
            figure.colorbar(figure.subplots().pcolormesh(won.mean(2)))
            figure.savefig(io.BytesIO())

        cells = f"{ds['nmse'].size:,} cells"
        times = race(partial(ampsweep.boundary, ds, "alpha"), fits)
        yield Row(f"boundaries, {cells}", "scikit-learn's logistic fit, no interval", *times)
        times = race(lambda ds=ds: ampsweep.figure(ds).savefig(io.BytesIO(), dpi=200), bare)
        yield Row(f"phase figure, {cells}", "a bare Matplotlib map", *times)


def start_up() -> Iterator[Row]:
    first_solve = (
        "import numpy, ampsolvers as a; phi = numpy.random.default_rng(0).normal(size=(50, 100));"
        "a.solve(phi, phi[:, 0], prior=a.GaussBernoulli(0.1), channel=a.AWGN(), solver='swamp')"
    )
    with tempfile.TemporaryDirectory() as folder:
        store = Path(folder, "quick.zarr")
        run = "-m", "ampsweep", "run", "quickstart", "--set=n=100", "-o", store
        python(*run)
        for case, command, imports in (
            ("ampsweep --help", ("-m", "ampsweep", "--help"), "numpy"),
            ("import and first solve", ("-c", first_solve), "numba, scipy.sparse, scipy.special"),
            ("ampsweep run, finished", run, "numba, xarray, zarr"),
            ("ampsweep status", ("-m", "ampsweep", "status", store), "numba, xarray, zarr"),
            ("ampsweep boundary", ("-m", "ampsweep", "boundary", store), "numba, xarray, zarr"),
        ):
            times = race(partial(python, *command), partial(python, "-c", f"import {imports}"))
            yield Row(case, f"import {imports}", *times)


def many_cells() -> Iterator[Row]:
    """The time for each cell must not grow with their number."""

    def sweep(trials: int) -> float:
        axes = "alpha={from=0.2,to=1,steps=50}", "rho={from=0.05,to=0.8,steps=20}", "gamma=0"
        settings = *axes, "n=32", "solvers=amp", "amp.max_iter=100", f"trials={trials}"
        with tempfile.TemporaryDirectory() as folder:
            command = "-m", "ampsweep", "run", "quickstart", "-o", Path(folder, "many.zarr")
            return once(lambda: python(*command, *(f"--set={it}" for it in settings), cores=2))

    yield Row("1,000,000 cells of N = 32", "ten times 100,000", sweep(1000), 10 * sweep(100))
