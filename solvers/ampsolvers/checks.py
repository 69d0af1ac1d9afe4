"""Test a component's formulas against one another, by routes that the solvers do not use."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ampsolvers import component, quadrature
from ampsolvers.algorithms.base import Solver
from ampsolvers.channels.awgn import AWGN
from ampsolvers.channels.base import Channel
from ampsolvers.component import Array, Component
from ampsolvers.ensembles.base import Ensemble
from ampsolvers.ensembles.gaussian import Gaussian
from ampsolvers.kernels import formula
from ampsolvers.matrix import Sparse, as_matrix
from ampsolvers.priors.base import Prior
from ampsolvers.priors.gauss_bernoulli import GaussBernoulli
from ampsolvers.solving import solve_batch

Maker: TypeAlias = Callable[[], Component]
_SAMPLES = 200_000


class Finding(NamedTuple):
    claim: str
    holds: bool
    detail: str = ""


def examine(make: Maker) -> list[Finding]:
    """An exception is a failed check, and ends the checks of this component."""
    found: list[Finding] = []
    try:
        subject, rng = make(), np.random.default_rng(0)
        suites: dict[Any, Any] = {
            Prior: _prior,
            Channel: _channel,
            Ensemble: _ensemble,
            Solver: _solver,
        }
        suite = next(suite for kind, suite in suites.items() if isinstance(subject, kind))
        with np.errstate(all="ignore"):
            found.extend(suite(subject, rng))
    except Exception as error:
        found.append(Finding("runs", False, f"{type(error).__name__}: {error}"))
    return found


def _agree(claim: str, one: Any, other: Any, tolerance: float, scale: Any = 1.0) -> Finding:
    worst = float(np.max(np.abs(one - other) / scale))
    return Finding(claim, worst <= tolerance, f"off by {worst:.1e}; {tolerance:g} allowed")


def _slope(function: Callable[[Array], Array], x: Array, unit: Any) -> Array:
    step = 1e-4 * unit
    return np.asarray((function(x + step) - function(x - step)) / (2 * step))


def _within_noise(claim: str, samples: Array, expected: Any) -> Finding:
    """`samples` is (tests, draws). The unit is the standard error."""
    error = samples.std(1) / np.sqrt(samples.shape[1]) + 1e-4 * np.abs(expected) + 1e-12
    return _agree(claim, samples.mean(1), expected, 5, error)


def _prior(prior: Prior, rng: np.random.Generator) -> Iterator[Finding]:
    x = prior.sample(_SAMPLES, rng)
    one, same = (prior.sample(1000, np.random.default_rng(1)) for _ in range(2))
    yield Finding("sample uses only the generator it is given", np.array_equal(one, same))
    s = np.mean(x * x) * np.array([[1e-3], [0.03], [1], [10]])
    nodes, weights = prior.rule(s)
    yield _agree("exp(log_evidence) integrates to 1", weights.sum(1), 1, 1e-5)

    r = x + np.sqrt(s) * rng.standard_normal(x.size)
    few, unit = r[:, :: _SAMPLES // 500], np.sqrt(s)
    mean, variance = prior.posterior(few, s)
    tweedie = few + s * _slope(lambda r: prior.log_evidence(r, s), few, unit)
    yield _agree("mean = r + s ∂log_evidence/∂r", mean, tweedie, 1e-4, unit)
    slope = _slope(lambda r: prior.posterior(r, s)[0], few, unit)
    yield _agree("variance = s ∂mean/∂r", variance, s * slope, 1e-4, s + variance)
    mmse = np.sum(weights * prior.posterior(nodes, s)[1], 1, where=weights > 1e-200)
    errors = (prior.posterior(r, s)[0] - x) ** 2
    yield _within_noise("samples have the error that quadrature gives", errors[2:], mmse[2:])
    moments = np.array([prior.moments()[0], prior.power()])
    yield _within_noise("samples have the prior's moments", np.array([x, x * x]), moments)
    nonzero = 1.0 * (x[None] != 0)
    yield _within_noise("samples have the mass at zero of atoms()", nonzero, prior.density())

    far = np.array([[-1e4, -30, 0, 30, 1e4]]) * np.sqrt(prior.power())
    noises = prior.power() * np.array([[1e-20], [1e-8], [1e8]])
    extremes = prior.posterior(far, noises)
    bad = np.argwhere(~np.isfinite(extremes).all(0))[:1]
    detail = "".join(f"not at r = {far[0, j]:.3g}, s = {noises[i, 0]:.3g}" for i, j in bad)
    yield Finding("posterior is finite far out, and at tiny s", not detail, detail)
    batch = component.stack([prior] * len(s))
    yield _agree("fields can be arrays", batch.posterior(few, s)[0], mean, 1e-9, unit)
    formula.address(prior)
    yield Finding("Numba compiles posterior", True)


def _channel(channel: Channel, rng: np.random.Generator) -> Iterator[Finding]:
    omega, V = np.array([[-1.0], [0.1], [0.7], [2.0]]), np.array([[1.0], [0.01], [0.3], [4.0]])
    y = channel.sample(omega + np.sqrt(V) * rng.standard_normal((4, _SAMPLES)), rng)
    yield Finding("samples lie in levels or interval", bool(channel.possible(y).all()))

    nodes, weights = np.tile(channel.levels, (4, 1)), np.ones((4, len(channel.levels)))
    if channel.interval:
        low, high = y.min(1, keepdims=True), y.max(1, keepdims=True)
        edges = np.clip(low + (high - low) * np.linspace(-1, 2, 600), *channel.interval)
        inner, lengths = quadrature.panels(edges)
        nodes, weights = np.hstack([nodes, inner]), np.hstack([weights, lengths])
    weights = np.where(weights > 0, weights * np.exp(channel.log_evidence(nodes, omega, V)), 0)
    yield _agree("exp(log_evidence) sums to 1 over y", weights.sum(1), 1, 1e-4)
    expected = np.r_[np.sum(weights * nodes, 1), np.sum(weights * nodes**2, 1)]
    yield _within_noise("samples follow log_evidence", np.vstack([y, y * y]), expected)

    few, unit = y[:, :500], np.sqrt(V + channel.delta)
    g, h = channel.score(few, omega, V)
    slope = _slope(lambda omega: channel.log_evidence(few, omega, V), omega, unit)
    yield _agree("g = ∂log_evidence/∂omega", g * unit, slope * unit, 1e-4)
    slope = _slope(lambda omega: channel.score(few, omega, V)[0], omega, unit)
    yield _agree("h = −∂g/∂omega", h * unit**2, -slope * unit**2, 1e-4)
    extremes = channel.score(few[0], np.array([[-50.0], [50.0]]), np.array([[1e-6]]))
    yield Finding("score is finite far into the tails", bool(np.isfinite(extremes).all()))
    batch = component.stack([channel] * 4)
    yield _agree("fields can be arrays", batch.score(few, omega, V)[0] * unit, g * unit, 1e-9)


def _ensemble(ensemble: Ensemble, rng: np.random.Generator) -> Iterator[Finding]:
    m, n = 128, 256
    ensemble.check(m, n)
    one, same = (as_matrix(ensemble.draw(m, n, np.random.default_rng(0))) for _ in range(2))
    yield Finding("draw gives an (m, n) matrix", (one.m, one.n) == (m, n))
    yield Finding("`sparse` matches what draw gives", ensemble.sparse == isinstance(one, Sparse))
    repeats = np.array_equal(one.transposed(), same.transposed())
    yield Finding("draw uses only the generator it is given", repeats)


def _solver(solver: Solver, rng: np.random.Generator) -> Iterator[Finding]:
    priors, phi = [GaussBernoulli(rho) for rho in (0.05, 0.1)], Gaussian().draw(320, 400, rng)
    x = np.array([prior.sample(400, rng) for prior in priors])

    def means(cells: int) -> Array:
        models = priors[:cells], [AWGN(1e-8)] * cells
        results = solve_batch(solver, as_matrix(phi), (x @ phi.T)[:cells], models, frozenset(), 0)
        return np.array([result.mean for result in results])

    alone, together = means(1), means(2)
    error = np.sum((together - x) ** 2, 1) / np.sum(x * x, 1)
    yield _agree("beats the zero estimate on an easy problem", error, 0, 0.5)
    yield _agree("a cell's result does not depend on its batch", alone[0], together[0], 1e-9)
