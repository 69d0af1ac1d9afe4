"""The theory of channels that add their own noise, against closed forms and samples."""

from dataclasses import dataclass

import numpy as np
import pytest
from scipy import integrate, special

from ampsolvers import AWGN, Channel, GaussBernoulli, Sign, checks, log_normal, theory
from ampsolvers.theory import outputs
from ampsolvers.theory.scalar import output_terms

V = np.array([0.3, 1e-3, 1e-9])


@dataclass(frozen=True)
class Mixture(Channel):
    """y = z + Gaussian noise, of variance `wide` in a `share` of measurements, else `narrow`."""

    name = "mixture"
    share: float = 0.05
    narrow: float = 1e-4
    wide: float = 4.0

    def output(self, z):
        return z

    def sample(self, z, rng):
        variance = np.where(rng.random(z.shape) < self.share, self.wide, self.narrow)
        return z + np.sqrt(variance) * rng.standard_normal(z.shape)

    def _parts(self, y, omega, V):
        usual = np.log1p(-self.share) + log_normal(y - omega, V + self.narrow)
        return usual, np.log(self.share) + log_normal(y - omega, V + self.wide)

    def log_evidence(self, y, omega, V):
        return np.logaddexp(*self._parts(y, omega, V))

    def score(self, y, omega, V):
        p = special.expit(np.subtract(*self._parts(y, omega, V)))
        one, other = 1 / (V + self.narrow), 1 / (V + self.wide)
        precision = p * one + (1 - p) * other
        return precision * (y - omega), precision - p * (1 - p) * ((one - other) * (y - omega)) ** 2


@dataclass(frozen=True)
class Cauchy(Channel):
    name = "cauchy"
    scale: float = 0.1

    def output(self, z):
        return z

    def sample(self, z, rng):
        return z + self.scale * rng.standard_cauchy(z.shape)

    def log_evidence(self, y, omega, V):
        return np.log(special.voigt_profile(y - omega, np.sqrt(V), self.scale))

    def score(self, y, omega, V):
        step = 1e-3 * (np.sqrt(V) + self.scale)
        left, middle, right = (self.log_evidence(y, omega + k * step, V) for k in (-1, 0, 1))
        return (right - left) / (2 * step), (2 * middle - left - right) / step**2


@dataclass(frozen=True)
class NoisyBit(Channel):
    """Noise after the sign, far too small to hide it."""

    name = "noisy-bit"
    after: float = 1e-6

    def output(self, z):
        return np.where(z < 0, -1.0, 1.0)

    def sample(self, z, rng):
        return self.output(z) + self.after**0.5 * rng.standard_normal(z.shape)

    def log_evidence(self, y, omega, V):
        bit = self.output(y)
        return Sign().log_evidence(bit, omega, V) + log_normal(y - bit, self.after)

    def score(self, y, omega, V):
        return Sign().score(self.output(y), omega, V)


@dataclass(frozen=True)
class Dithered(Sign):
    """Noise before the sign that is not `delta`."""

    dither: float = 1e-4

    def sample(self, z, rng):
        return self.output(z + self.dither**0.5 * rng.standard_normal(z.shape))

    def log_evidence(self, y, omega, V):
        return super().log_evidence(y, omega, V + self.dither)

    def score(self, y, omega, V):
        return super().score(y, omega, V + self.dither)


def failed(channel):
    return [finding.claim for finding in checks.examine(lambda: channel) if not finding.holds]


def test_wide_noise_gives_the_linear_channels_error():
    prior, own = GaussBernoulli(0.2), Mixture(narrow=0.5, wide=0.5)
    expected = theory.state_evolution(prior, AWGN(0.5), 40, steps=4)
    assert theory.state_evolution(prior, own, 40, steps=4) == pytest.approx(expected, rel=1e-5)


def test_rare_outliers():
    def fisher(V):
        def integrand(y):
            return np.exp(Mixture().log_evidence(y, 0, V)) * Mixture().score(y, 0, V)[0] ** 2

        return 2 * integrate.quad(integrand, 0, 30, points=[0.01, 0.1, 1], limit=200)[0]

    assert output_terms(Mixture(), 1, V)[0] == pytest.approx([*map(fisher, V)], rel=1e-5)


def test_cauchy_noise_has_its_fisher_information_and_entropy():
    fisher, entropy = output_terms(Cauchy(scale=0.1), 1, 1e-9)
    assert fisher == pytest.approx(1 / (2 * 0.1**2), rel=1e-4)
    assert entropy == pytest.approx(-np.log(4 * np.pi * 0.1), abs=1e-4)


@pytest.mark.parametrize(("own", "same"), [(NoisyBit(), Sign()), (Dithered(), Sign(1e-4))])
def test_noise_on_either_side_of_a_sign(own, same):
    assert output_terms(own, 1, V)[0] == pytest.approx(output_terms(same, 1, V)[0], rel=1e-3)


@pytest.mark.parametrize("channel", [Mixture(), Cauchy(), NoisyBit(), Dithered()], ids=repr)
def test_such_channels_pass_the_checks(channel):
    assert failed(channel) == []


def test_the_checks_catch_integrals_that_miss_mass(monkeypatch):
    monkeypatch.setattr(outputs, "_by_adaptive_rule", outputs._by_fixed_rule)
    assert "the theory's integrals cover all of y" in failed(Mixture())


def test_the_checks_catch_a_channel_that_only_claims_to_be_linear():
    @dataclass(frozen=True)
    class Claimed(Mixture):
        linear = True

    (claim,) = failed(Claimed())
    assert "set linear = False" in claim
