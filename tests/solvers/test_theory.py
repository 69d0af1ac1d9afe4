"""The theory against values computed independently by quadrature, and published ones."""

import numpy as np
import pytest

import ampsolvers as amp
from ampsolvers import AWGN, Bernoulli, GaussBernoulli, Rademacher, Sign, solve, theory
from helpers import instance


@pytest.mark.parametrize(
    ("rho", "expected"),
    [
        (0.05, [0.11873, 0.15081, 0.20390, 0.16708]),
        (0.2, [0.35541, 0.35526, 0.51113, 0.40990]),
        (0.5, [0.68570, 0.47952, 0.83130, 0.69563]),
        (0.9, [0.96439, 0.23847, 0.99362, 0.94832]),
    ],
)
def test_thresholds(rho, expected):
    found = [theory.amp_threshold(prior(rho)) for prior in (GaussBernoulli, Bernoulli)]
    found += [theory.l1_threshold(rho), theory.l1_threshold(rho, nonnegative=True)]
    assert found == pytest.approx(expected, abs=2e-5)
    assert theory.it_threshold(GaussBernoulli(rho)) == pytest.approx(rho, abs=1e-4)


@pytest.mark.parametrize(
    ("alpha", "rho", "delta", "expected"),
    [
        (0.5, 0.2, 1e-8, [1.05791e-01, 2.35925e-02, 6.71569e-09]),
        (0.3, 0.2, 1e-8, [1.36445e-01, 9.20021e-02, 8.38685e-02]),
        (0.5, 0.1, 1e-4, [3.81539e-02, 7.46662e-04, 3.15594e-05]),
        (0.5, 0.2, 1e-2, [1.08824e-01, 3.92809e-02, 2.45725e-02]),
    ],
)
def test_state_evolution(alpha, rho, delta, expected):
    model = GaussBernoulli(rho), AWGN(delta), alpha
    assert theory.state_evolution(*model)[[0, 4, -1]] == pytest.approx(expected, rel=1e-4)
    assert theory.fixed_point(*model) == pytest.approx(expected[-1], rel=1e-3)


@pytest.mark.parametrize(("alpha", "mse"), [(1, 1.50096e-02), (3, 1.00023e-03), (6, 1.82205e-04)])
def test_one_bit_state_evolution(alpha, mse):
    assert theory.state_evolution(GaussBernoulli(0.125), Sign(), alpha)[-1] == pytest.approx(
        mse, 1e-3
    )


def test_published_thresholds_of_other_channels():
    assert theory.it_threshold(Rademacher(), Sign()) == pytest.approx(1.2447, abs=1e-3)
    assert theory.amp_threshold(Rademacher(), Sign()) == pytest.approx(1.4926, abs=1e-3)
    assert theory.amp_threshold(GaussBernoulli(1), amp.Abs()) == pytest.approx(1.1285, abs=1e-3)
    phase_retrieval = [theory.fixed_point(GaussBernoulli(1), amp.Abs(), a) for a in (0.498, 0.51)]
    assert phase_retrieval[0] > 0.9999 > 0.999 > phase_retrieval[1]
    gammas = theory.critical_gammas(GaussBernoulli(0.1), alpha=0.3)
    assert gammas == pytest.approx((2.195, 3.161), abs=2e-3)


def test_the_hard_region_and_its_end():
    prior, channel = GaussBernoulli(0.2), AWGN(1e-8)
    informed = theory.state_evolution(prior, channel, 0.3, informed=True)[-1]
    assert theory.bayes_mmse(prior, channel, 0.3) == pytest.approx(informed, rel=1e-3)
    assert informed < 1e-7 < 0.05 < theory.bayes_mmse(prior, channel, 0.22)
    assert np.isnan(
        [theory.amp_threshold(prior, AWGN(0.01)), theory.it_threshold(prior, AWGN(0.01))]
    ).all()


def test_the_free_entropy_peaks_at_the_fixed_point():
    model, errors = (GaussBernoulli(0.2), AWGN(0.01), 0.5), np.linspace(0.01, 0.05, 401)
    assert errors[theory.free_entropy(*model, errors).argmax()] == pytest.approx(0.02457, abs=2e-4)


@pytest.mark.parametrize(
    ("solver", "channel", "alpha"),
    [("amp", AWGN(0.01), 0.6), ("gamp", AWGN(0.01), 0.6), ("gamp", amp.ReLU(0.02), 1.2)],
)
def test_solvers_follow_state_evolution(solver, channel, alpha):
    prior, traces = GaussBernoulli(0.2), []
    for seed in range(8):
        phi, y, x = instance(3000, alpha, prior, channel, seed=seed)
        model = {"prior": prior, "channel": channel, "solver": solver}
        trace = solve(phi, y, **model, monitor=lambda a, _, x=x: np.mean((a - x) ** 2)).trace
        traces.append([*trace[:5], trace[-1]])
    expected = theory.state_evolution(prior, channel, alpha)[[0, 1, 2, 3, 4, -1]]
    assert np.mean(traces, 0) == pytest.approx(expected, rel=0.1)


def test_vamp_follows_the_state_evolution_of_its_spectrum():
    prior, channel, ensemble = GaussBernoulli(0.1), AWGN(1e-3), amp.Conditioned(30)
    errors = []
    for seed in range(8):
        phi, y, x = instance(800, 0.6, prior, channel, ensemble, seed)
        errors.append(
            np.mean((solve(phi, y, prior=prior, channel=channel, solver="vamp").mean - x) ** 2)
        )
    expected = theory.vamp_state_evolution(prior, channel, ensemble.spectrum(480, 800), 800)[-1]
    assert np.mean(errors) == pytest.approx(expected, rel=0.2)


def test_coupling_passes_the_uncoupled_threshold():
    model = GaussBernoulli(0.4), AWGN(1e-8), 0.54
    assert theory.coupled_state_evolution(*model, amp.SpatiallyCoupled())[-1].max() < 1e-6
    assert theory.state_evolution(*model)[-1] > 0.05
