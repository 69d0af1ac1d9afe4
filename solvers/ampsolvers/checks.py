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
from ampsolvers.result import Result
from ampsolvers.solving import solve_batch
from ampsolvers.theory import outputs
from ampsolvers.theory.scalar import output_terms
from ampsolvers.theory.success import RECOVERED

Maker: TypeAlias = Callable[[], Component]
_SAMPLES = 200_000
#: The share of entries whose inclusion may be wrong on an easy problem. A posterior misses only
#: entries below the noise. A point estimate may keep many small false ones, but not most.
_WRONG_IN_POSTERIOR, _WRONG_IN_POINT_ESTIMATE = 0.02, 0.5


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

    mass, *expected = _law_of_output(channel, y, omega, V)
    yield _agree("exp(log_evidence) sums to 1 over y", mass, 1, 1e-4)
    yield _within_noise(
        "samples follow log_evidence", np.vstack(_summaries(y)[1:]), np.ravel(expected)
    )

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
    yield from _channel_theory(channel, rng)


def _summaries(y: Array) -> list[Array]:
    """Functions of y to average. They are bounded, since heavy tails may have no moments."""
    return [np.ones(y.shape), np.arctan(y), np.arctan(y) ** 2]


def _law_of_output(channel: Channel, samples: Array, omega: Array, V: Array) -> Array:
    """The expectation of each summary under exp(log_evidence), for each row of omega and V."""

    def integrand(rows: Array, y: Array) -> Array:
        return np.asarray(np.exp(channel.log_evidence(y, omega[rows], V[rows])) * _summaries(y))

    total = integrand(np.arange(len(omega)), np.tile(channel.levels, (len(omega), 1))).sum(-1)
    if channel.interval:
        edges = outputs.with_tails(channel, samples[:, :2000])
        total = total + quadrature.adaptive(integrand, edges)
    return np.asarray(total)


def _channel_theory(channel: Channel, rng: np.random.Generator) -> Iterator[Finding]:
    """Down to a small V, where noise that the theory does not see would be most of y's spread."""
    V = np.array([[0.5], [0.03], [1e-3]])
    mass = outputs.expectations(channel, 1.0, V[:, 0])[0]
    yield _agree("the theory's integrals cover all of y", mass, 1, 1e-3)
    omega = np.sqrt(1 - V) * rng.standard_normal((len(V), _SAMPLES))
    y = channel.sample(omega + np.sqrt(V) * rng.standard_normal(omega.shape), rng)
    sampled = np.vstack([channel.score(y, omega, V)[0] ** 2, channel.log_evidence(y, omega, V)])
    claim = "samples have the theory's E g² and E log_evidence"
    if channel.linear:
        claim += " (with noise other than N(0, delta), set linear = False)"
    yield _within_noise(claim, sampled, np.ravel(output_terms(channel, 1.0, V)))


def _ensemble(ensemble: Ensemble, rng: np.random.Generator) -> Iterator[Finding]:
    m, n = 128, 256
    ensemble.check(m, n)
    one, same = (as_matrix(ensemble.draw(m, n, np.random.default_rng(0))) for _ in range(2))
    yield Finding("draw gives an (m, n) matrix", (one.m, one.n) == (m, n))
    yield Finding("`sparse` matches what draw gives", ensemble.sparse == isinstance(one, Sparse))
    repeats = np.array_equal(one.transposed(), same.transposed())
    yield Finding("draw uses only the generator it is given", repeats)
    if (declared := ensemble.theory()) is not None:
        entries = one.transposed()
        ratio = n * entries.var() / declared.row_power(m / n)
        yield _agree("entries have the variance that theory() declares", ratio, 1, 0.2)
        if declared.independent:
            mean = np.array([declared.gamma / n])
            claim = "entries have the mean that theory() declares"
            yield _within_noise(claim, entries.reshape(1, -1), mean)


def _solver(solver: Solver, rng: np.random.Generator) -> Iterator[Finding]:
    priors, phi = [GaussBernoulli(rho) for rho in (0.05, 0.1)], Gaussian().draw(320, 400, rng)
    x = np.array([prior.sample(400, rng) for prior in priors])

    def solved(cells: int) -> list[Result]:
        models = priors[:cells], [AWGN(1e-8)] * cells
        return solve_batch(solver, as_matrix(phi), (x @ phi.T)[:cells], models, frozenset(), 0)

    results = solved(len(x))
    fields = [field for each in results for field in (each.mean, each.variance, each.inclusion)]
    shaped = len(results) == len(x) and all(np.shape(field) == x[0].shape for field in fields)
    yield Finding("each cell gets a mean, a variance and an inclusion of shape (n,)", shaped)
    if not shaped:
        return
    mean = np.array([result.mean for result in results])
    variance = np.array([result.variance for result in results])
    inclusion = np.array([result.inclusion for result in results])
    yield Finding("mean is finite", bool(np.isfinite(mean).all()))
    yield Finding("inclusion is from 0 to 1", bool(((inclusion >= 0) & (inclusion <= 1)).all()))
    if solver.bayesian:
        usable = np.isfinite(variance) & (variance >= 0)
        yield Finding("variance is finite and not negative", bool(usable.all()))

    error = np.sum((mean - x) ** 2, 1) / np.sum(x * x, 1)
    yield _agree("beats the zero estimate on an easy problem", error, 0, 0.5)
    if solver.bayesian or error.max() < RECOVERED:
        wrong = np.mean((inclusion > 0.5) != (x != 0), 1)
        allowed = _WRONG_IN_POSTERIOR if solver.bayesian else _WRONG_IN_POINT_ESTIMATE
        yield _agree("inclusion finds the support on an easy problem", wrong, 0, allowed)
    yield _agree("a cell's result does not depend on its batch", solved(1)[0].mean, mean[0], 1e-9)
