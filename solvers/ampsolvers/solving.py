"""Solve one problem on the user's own arrays, or a batch that shares a matrix."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse

from ampsolvers import catalog, learning
from ampsolvers.algorithms.base import Solver
from ampsolvers.algorithms.verifying import verified
from ampsolvers.channels.awgn import AWGN
from ampsolvers.channels.base import Channel
from ampsolvers.component import Array, InputError, is_number
from ampsolvers.matrix import Matrix, Sparse, as_matrix, canonical, real_array
from ampsolvers.priors.base import Prior
from ampsolvers.priors.gauss_bernoulli import GaussBernoulli
from ampsolvers.problem import Monitor, Problem, Seed
from ampsolvers.result import Result


def solve(
    phi: Any,
    y: Any,
    *,
    prior: Prior | None = None,
    channel: Channel | None = None,
    solver: Solver | str = "auto",
    learn: bool | Iterable[str] = False,
    seed: Seed = 0,
    monitor: Monitor | None = None,
) -> Result:
    """Estimate x from y = channel(phi @ x).

    Args:
        phi: (M, N): an array of any real dtype, order and scale, a SciPy sparse matrix or a
            DataFrame. It is copied once and never changed.
        y: The M measurements.
        prior: If left out, a Gauss-Bernoulli prior is learned.
        channel: If left out, it is linear and its noise level is learned.
        solver: A solver, or its name.
        learn: Fields of the given prior and channel to learn too; True for all.
        seed: Sets the order of sequential updates.
        monitor: Called as `monitor(mean, inclusion)` after each iteration, into `Result.trace`.
    """
    if isinstance(solver, str):
        solver = catalog.look_up(solver, catalog.built_in(Solver), "solver")()  # type: ignore[type-abstract]
    for name, value, kind, example in (
        ("solver", solver, Solver, '"swamp" or SwAMP()'),
        ("prior", prior, Prior | None, "GaussBernoulli(rho=0.2)"),
        ("channel", channel, Channel | None, "AWGN(delta=1e-8)"),
    ):
        if not isinstance(value, kind):
            raise InputError(f"{name} must be an object such as {example}, not {value!r}")
    if is_number(seed) and not (isinstance(seed, int | np.integer) and seed >= 0):
        raise InputError(f"seed must be a whole number, zero or more, not {seed!r}")
    _check_labels(phi, y)
    matrix = as_matrix(phi if solver.sparse_only and scipy.sparse.issparse(phi) else canonical(phi))
    assumed = prior or GaussBernoulli(rho=min(0.4 * matrix.m / matrix.n, 0.5)), channel or AWGN()
    y = _measurements(y, matrix, assumed[1])
    keys = learning.resolve(learn, *assumed)
    if solver.bayesian and not (prior and channel):
        missing = {*(() if prior else assumed[0].learnable), *(() if channel else ["delta"])}
        keys |= missing & learning.learnable(*assumed)
    elif prior is None and not assumed[1].linear:
        raise InputError(f"solver {solver.name} needs the density: pass prior=GaussBernoulli(rho)")
    models = [assumed[0]], [assumed[1]]
    return solve_batch(solver, matrix, y[None], models, keys, seed, [monitor] if monitor else ())[0]


def solve_batch(
    solver: Solver,
    matrix: Matrix,
    y: Array,
    models: tuple[Sequence[Prior], Sequence[Channel]],
    learn: frozenset[str],
    seed: Seed,
    monitors: Sequence[Monitor] = (),
) -> list[Result]:
    """Solve each row of y with its own prior and channel, all of one class each."""
    priors, channels = models
    solver.check(priors[0], channels[0], isinstance(matrix, Sparse), learn)
    if learn:
        cells = zip(y, priors, channels, strict=True)
        guesses = [learning.first_guess(matrix, *cell, learn) for cell in cells]
        priors, channels = zip(*guesses, strict=True)
    problem = Problem.of(matrix, y, priors, channels, seed)
    if learn or monitors:
        problem = replace(problem, learn=learn, monitors=monitors)
    return verified(problem, solver.run(problem), solver.name)


def _check_labels(phi: Any, y: Any) -> None:
    """pandas users expect rows to be matched by label, and we match them by position."""
    rows, labels = getattr(phi, "index", None), getattr(y, "index", None)
    if hasattr(rows, "equals") and hasattr(labels, "equals"):
        assert rows is not None
        if not rows.equals(labels) and set(rows) == set(labels):  # type: ignore[arg-type]
            raise InputError("phi and y have their rows in different orders; use y.loc[phi.index]")


def _measurements(values: Any, phi: Matrix, channel: Channel) -> Array:
    y = real_array(values, "y").astype(float)
    if y.shape not in ((phi.m,), (phi.m, 1), (1, phi.m)):
        raise InputError(
            f"y has shape {y.shape}, but phi has shape ({phi.m}, {phi.n}): "
            "y needs one value for each row of phi"
        )
    y = y.reshape(-1)
    if not np.isfinite(y).all():
        raise InputError("y holds NaN or infinity; remove those measurements and their rows of phi")
    if y.any() and not 1e-100 < np.abs(y).max() < 1e100:
        raise InputError("y's size is beyond 1e±100, too far to square; rescale it")
    if not (channel.linear or channel.possible(y).all()):
        allowed = f"one of {channel.levels}" if not channel.interval else f"in {channel.interval}"
        raise InputError(
            f"y holds {y[~channel.possible(y)][0]:g}, but the {channel.name} channel's "
            f"output is {allowed}"
        )
    return y
