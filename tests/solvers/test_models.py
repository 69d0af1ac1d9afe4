"""Priors, channels and ensembles against quadrature and their own definitions."""

from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, special, stats
from scipy.special import expit

import ampsolvers as amp
from ampsolvers import checks, component, log_normal
from ampsolvers.kernels import elementary, formula
from helpers import instance

PRIORS = [
    amp.GaussBernoulli(0.2),
    amp.GaussBernoulli(0.6, 1, 2),
    amp.Bernoulli(0.3),
    amp.Rademacher(),
]
CHANNELS = [kind(delta) for kind in (amp.AWGN, amp.Sign, amp.Abs, amp.ReLU) for delta in (0, 0.1)]
ENSEMBLES = [
    amp.Gaussian(3),
    amp.Signs(),
    amp.LowRank(0.7),
    amp.Conditioned(30),
    amp.SparseGaussian(0.1),
    amp.Pooling(pool_size=7),
    amp.Pooling(pools_per_item=7),
    amp.SpatiallyCoupled(),
]


@pytest.mark.parametrize("subject", PRIORS + CHANNELS + ENSEMBLES, ids=repr)
def test_built_in_components_pass_the_plug_in_checks(subject):
    findings = checks.examine(lambda: subject)
    assert len(findings) >= 3
    assert [finding for finding in findings if not finding.holds] == []


def test_the_checks_catch_a_wrong_variance_and_a_wrong_sampler():
    @dataclass(frozen=True)
    class Wrong(amp.Rademacher):
        def posterior(self, r, s):
            return np.tanh(r / s), 1 - np.abs(np.tanh(r / s))

        def sample(self, n, rng):
            return rng.choice([-1.0, 1.0], n, p=[0.45, 0.55])

    failed = {finding.claim for finding in checks.examine(Wrong) if not finding.holds}
    assert {"variance = s ∂mean/∂r", "samples have the prior's moments"} <= failed


@given(st.floats(0.01, 0.99), st.floats(-4, 4), st.floats(0.05, 5))
def test_gauss_bernoulli_posterior_matches_quadrature(rho, r, s):
    def moment(k):
        def slab(x):
            return (
                x**k * np.exp(-((x - 0.5) ** 2) / 4 - (r - x) ** 2 / (2 * s)) / (4 * np.pi) ** 0.5
            )

        spike = (1 - rho) * np.exp(-r * r / (2 * s)) * (k == 0)
        return spike + rho * integrate.quad(slab, -15, 15, points=[r])[0]

    mean, variance = amp.GaussBernoulli(rho, 0.5, 2).posterior(r, s)
    assert mean == pytest.approx(moment(1) / moment(0), abs=1e-7)
    assert variance + mean**2 == pytest.approx(moment(2) / moment(0), abs=1e-7)


@pytest.mark.parametrize("prior", PRIORS, ids=repr)
def test_the_compiled_posterior_is_the_numpy_one(prior):
    rng, batch = np.random.default_rng(0), component.stack([prior] * 3)
    r, s = rng.normal(0, 3, (3, 333)), 10 ** rng.uniform(-12, 3, (3, 333))
    for noise in (s, s[:, :1]):
        np.testing.assert_allclose(
            formula.denoiser(batch, 3)(r, noise), batch.posterior(r, noise), 1e-10
        )


def test_the_plain_exponential():
    x = np.r_[np.linspace(-700, 700, 2001), np.random.default_rng(0).normal(size=500)]
    np.testing.assert_allclose([elementary.exp(each) for each in x], np.exp(x), rtol=5e-16)
    assert [elementary.exp(each) for each in (-np.inf, -1e300, 1e300)] == [0, 0, np.inf]
    assert np.isnan(elementary.exp(np.nan))


def test_the_sign_channel_far_into_its_tails():
    u = np.array([-1e9, -1e4, -299.0, -30.0])
    g, h = amp.Sign().score(np.ones(4), u, np.ones(4))
    np.testing.assert_allclose(g, -u - 1 / u + 2 / u**3, rtol=1e-7)
    np.testing.assert_allclose(h, 1 - u**-2 + 6 * u**-4, rtol=1e-6)
    assert np.all(np.array(amp.Sign().score(np.ones(4), -u, np.ones(4))) < 1e-190)


@pytest.mark.parametrize(("variance", "size"), [("1/n", 800), ("1/m", 400)])
def test_gaussian_entries(variance, size):
    phi = amp.Gaussian(20, variance).draw(400, 800, np.random.default_rng(0))
    assert stats.kstest(phi.ravel(), stats.norm(20 / 800, size**-0.5).cdf).pvalue > 0.01


def test_structured_ensembles_have_their_structure():
    def draw(ensemble):
        return ensemble.draw(120, 200, np.random.default_rng(0))

    assert np.linalg.matrix_rank(draw(amp.LowRank(0.25)), tol=1e-5) == 50
    assert draw(amp.LowRank(0.25, gamma=100)).mean() == pytest.approx(0.25, abs=0.002)
    assert np.linalg.cond(draw(amp.Conditioned(1e3))) == pytest.approx(1e3)
    assert np.unique(draw(amp.Signs()) * 200**0.5).round(5).tolist() == [-1, 1]
    assert draw(amp.SparseGaussian(0.1)).nnz == pytest.approx(2400, abs=150)
    for axis, pooling in enumerate([amp.Pooling(pools_per_item=7), amp.Pooling(pool_size=7)]):
        assert set((draw(pooling).toarray() == 1).sum(axis)) == {7}
    assert set(draw(amp.Pooling(pool_size=7)).sum(0)) == {4, 5}
    assert draw(amp.Pooling(pool_size=150)).toarray().max() == 1


@given(st.floats(0.01, 1), st.integers(100, 999))
def test_a_signal_has_exactly_k_non_zero_entries(rho, n):
    for prior in (amp.GaussBernoulli(rho), amp.Bernoulli(rho)):
        assert np.count_nonzero(prior.sample(n, np.random.default_rng(n))) == round(rho * n)


def test_a_users_posterior_may_call_special_and_plain_functions():
    @dataclass(frozen=True)
    class Coin(amp.Bernoulli):
        def posterior(self, r, s):
            mean = expit(log_normal(r - 1, s) - log_normal(r, s) + special.logit(self.rho))
            return mean, mean * (1 - mean)

    phi, y, _ = instance(100, 0.3, amp.Bernoulli(0.3), amp.AWGN(0.01))
    options = {"channel": amp.AWGN(0.01), "solver": amp.SwAMP(max_iter=5)}
    means = [amp.solve(phi, y, prior=kind(0.3), **options).mean for kind in (Coin, amp.Bernoulli)]
    np.testing.assert_allclose(*means, atol=1e-5)
