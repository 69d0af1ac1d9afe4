"""Solvers, priors, channels and matrices, through the library."""

import warnings
from collections.abc import Iterator
from functools import partial

import numpy as np
from sklearn.linear_model import lars_path

import ampsolvers as amp
import yardstick
from ampsolvers import AWGN, Bernoulli, GaussBernoulli, SwAMP, solve
from ampsolvers.matrix import as_matrix
from ampsolvers.solving import solve_batch
from timing import Row, race

SIZES = 100, 1000, 10_000
MODEL = {"prior": GaussBernoulli(0.2), "channel": AWGN(1e-8)}


def swamp() -> Iterator[Row]:
    """30 sweeps through `solve`, its checks and its copy of the matrix included."""
    ours = partial(solve, solver=SwAMP(max_iter=30, tol=0), **MODEL)
    for n in (100, 2048, 10_000):
        phi, y, _ = yardstick.instance(n, 0.5, 0.2)
        single = phi.astype(np.float32, order="F")
        matrices = single, phi, np.ascontiguousarray(single), np.ascontiguousarray(phi)
        theirs = partial(yardstick.swamp, phi, y, 0.2, 1e-8, 30, 0.0)
        *times, plain = race(*(partial(ours, each, y) for each in matrices), theirs)
        for at, dtype in enumerate(("float32", "float64")):
            note = f"row-major takes {times[at + 2] / times[at]:.2f}×"
            yield Row(f"swamp, {dtype}, N = {n}", "yardstick", times[at], plain, note)
    for n in (100, 512, 2000):
        phi, y, x = yardstick.instance(n, 3, 0.125, delta=0)
        model = {"prior": GaussBernoulli(0.125), "channel": amp.Sign()}
        one_bit = partial(ours, phi.astype(np.float32, order="F"), np.sign(y), **model)
        theirs = partial(yardstick.one_bit_swamp, phi, np.sign(y), 0.125)
        note = f"{_db(one_bit().mean, x):.1f} dB against {_db(theirs(), x):.1f}"
        yield Row(f"swamp, 1-bit, N = {n}", "yardstick", *race(one_bit, theirs), note)
    for n in (100, 100_000, 1_000_000):
        rng, sweeps = np.random.default_rng(0), 30 if n < 10**6 else 5
        phi = amp.Pooling(pools_per_item=7).draw(n // 2, n, rng).tocsc()
        y = phi @ Bernoulli(0.2).sample(n, rng)
        sparse = partial(ours, phi, y, prior=Bernoulli(0.2), solver=SwAMP(max_iter=sweeps, tol=0))
        arrays = phi.data, phi.indices, phi.indptr
        theirs = partial(yardstick.sparse_swamp, *arrays, y, 0.2, 1e-8, sweeps)
        yield Row(f"swamp, sparse, N = {n}", "yardstick", *race(sparse, theirs))


def _db(estimate: np.ndarray, x: np.ndarray) -> float:
    return 10 * np.log10(2 - 2 * (estimate @ x) / np.linalg.norm(estimate) / np.linalg.norm(x))


def peers() -> Iterator[Row]:
    for n in SIZES:
        phi, y, _ = yardstick.instance(n, 0.5, 0.2)
        ours = partial(
            solve, phi.astype(np.float32), y, solver=amp.AMP(max_iter=30, tol=0), **MODEL
        )
        yield Row(
            f"amp, N = {n}", "yardstick", *race(ours, partial(yardstick.amp, phi, y, 0.2, 30, 0))
        )
    warnings.simplefilter("ignore")
    for n in (100, 1024, 3000):
        phi, y, _ = yardstick.instance(n, 0.6, 0.2, delta=0)
        exact = {"channel": AWGN(0)}
        names = "basis-pursuit", "lasso", "adaptive-lasso", "lp"
        ours = [partial(solve, phi, y, solver=name, **exact) for name in names]
        lars = partial(lars_path, phi, y, method="lasso", max_iter=10**5, return_path=False)
        *times, theirs = race(*ours, lars)
        for name, time in zip(names, times, strict=True):
            note = "several paths against one" * (name in names[2:])
            yield Row(f"{name}, N = {n}", "scikit-learn's LARS", time, theirs, note)
    for n in (100, 2000, 4000):
        phi, y, _ = yardstick.instance(n, 0.5, 0.2, gamma=200)
        ours = [partial(solve, phi, y, solver=name, **MODEL) for name in ("vamp", "auto")]
        *times, svd = race(*ours, partial(np.linalg.svd, phi, full_matrices=False))
        for name, time in zip(("vamp", "auto"), times, strict=True):
            yield Row(f"{name}, whole solve, N = {n}", "NumPy's thin SVD", time, svd)


def limit() -> Iterator[Row]:
    """One iteration against as many BLAS passes as it has products. Above 0.67 meets the goal."""
    gauss, linear, sign = GaussBernoulli(0.2), AWGN(1e-8), amp.Sign()
    cases = [(SwAMP, 1, prior, linear) for prior in (gauss, Bernoulli(0.2), amp.Rademacher())]
    cases += [(SwAMP, 1, gauss, channel) for channel in (sign, amp.Abs(), amp.ReLU())]
    parallel = amp.AMP, amp.L1AMP, amp.DampedAMP, amp.MSEDampedAMP, amp.CenteredAMP
    cases += [(solver, 2, gauss, linear) for solver in parallel]
    cases += [(amp.GAMP, 4, gauss, linear), (amp.BIHT, 2, gauss, sign)]
    for n in SIZES:
        rng, steps = np.random.default_rng(0), 10 if n > 1000 else 30
        phi = amp.Gaussian().draw(n // 2, n, rng)
        matrix, ones = as_matrix(phi), np.ones(n, np.float32)
        for kind, passes, prior, channel in cases:
            y = channel.sample(phi @ prior.sample(n, rng), rng)[None]
            arguments = matrix, y, ([prior], [channel]), frozenset(), 0
            ours = partial(solve_batch, kind(max_iter=steps, tol=0), *arguments)
            time, one = race(ours, partial(np.matmul, phi, ones), budget=0.2)
            case = f"{kind.name}, {prior.name}, {channel.name}, N = {n}"
            yield Row(case, f"{passes} BLAS pass" + "es" * (passes > 1), time / steps, passes * one)
    for n in (1000, 10_000, 100_000):
        phi = amp.Pooling(pools_per_item=7).draw(n // 2, n, rng).tocsc()
        y = phi @ Bernoulli(0.2).sample(n, rng)
        solver = amp.BeliefPropagation(max_iter=10, tol=0)
        ours = partial(solve, phi, y, prior=Bernoulli(0.2), channel=linear, solver=solver)
        theirs = partial(
            yardstick.sparse_swamp, phi.data, phi.indices, phi.indptr, y, 0.2, 1e-8, 10
        )
        yield Row(f"belief-propagation, N = {n}", "yardstick's SwAMP", *race(ours, theirs))


def matrices() -> Iterator[Row]:
    """A draw, against NumPy drawing as many Gaussian entries as the matrix stores."""
    rng = np.random.default_rng(0)
    for ensemble in (
        amp.Gaussian(gamma=20),
        amp.Signs(),
        amp.SpatiallyCoupled(),
        amp.LowRank(0.6),
        amp.Conditioned(100),
        amp.SparseGaussian(0.05),
        amp.Pooling(pools_per_item=7),
    ):
        for n in (100, 1000, 3000 if ensemble.name in ("low-rank", "conditioned") else 10_000):
            ours = partial(ensemble.draw, n // 2, n, rng)
            theirs = partial(rng.normal, 0.1, 0.2, int(ensemble.entries(n // 2, n)))
            yield Row(
                f"draw {ensemble.name}, N = {n}", "rng.normal", *race(ours, theirs, budget=0.2)
            )
