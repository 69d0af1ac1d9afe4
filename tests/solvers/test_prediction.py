"""Each solver's prediction, against values computed independently and against real runs."""

from dataclasses import dataclass

import numpy as np
import pytest
from scipy.special import ndtr

import ampsolvers as amp
from ampsolvers import (
    AMP,
    AWGN,
    GAMP,
    L1AMP,
    VAMP,
    BasisPursuit,
    Bernoulli,
    GaussBernoulli,
    Gaussian,
    Lasso,
    Sign,
    SwAMP,
    checks,
    log_normal,
    theory,
)
from ampsolvers.description import MatrixDescription
from ampsolvers.theory import Unknown, predict_critical_gammas, predict_solver, success_level
from ampsolvers.theory.mismatched import mismatched_errors
from helpers import QUIET, code_blocks, instance, mse

PRIOR, NOISY = GaussBernoulli(0.2), AWGN(1e-3)
PER_ROW = Gaussian(variance="1/m")


@dataclass(frozen=True)
class Ternary(amp.Prior):
    """A share rho of the entries is ±1."""

    name = "ternary"
    discrete = True
    rho: float

    def posterior(self, r, s):
        odds = np.exp(np.minimum((np.abs(r) - 0.5) / s, 200.0)) * self.rho / (2 - 2 * self.rho)
        other = odds * np.exp(-2 * np.abs(r) / s)
        total = 1 + odds + other
        return np.sign(r) * (odds - other) / total, (odds + other + 4 * odds * other) / total**2

    def log_evidence(self, r, s):
        ones = np.logaddexp(log_normal(r - 1, s), log_normal(r + 1, s)) + np.log(self.rho / 2)
        return np.logaddexp(ones, np.log1p(-self.rho) + log_normal(r, s))

    def sample(self, n, rng):
        return rng.choice([-1.0, 1.0], n) * (rng.permutation(n) < round(self.rho * n))

    def atoms(self):
        return {-1.0: self.rho / 2, 0.0: 1 - self.rho, 1.0: self.rho / 2}

    def moments(self):
        return 0.0, self.rho


@dataclass(frozen=True)
class Strong(amp.Ensemble):
    """Gaussian entries of variance 4/N, declared as such."""

    name = "strong"

    def theory(self):
        return MatrixDescription(independent=True, power=4)

    def draw(self, m, n, rng):
        return 2 * Gaussian().draw(m, n, rng)


@pytest.mark.parametrize(
    ("prior", "assumed_rho", "from_residual", "from_variances"),
    [(PRIOR, 0.05, 0.41, 0.394), (PRIOR, 0.5, 0.4217, 0.423), (Ternary(0.2), 0.2, 0.5551, 0.522)],
)
def test_thresholds_with_a_wrong_prior(prior, assumed_rho, from_residual, from_variances):
    model, told = (Gaussian(), prior, AWGN(0)), {"assumed_prior": GaussBernoulli(assumed_rho)}
    one_variable = predict_solver(AMP(), *model, **told)
    assert one_variable.name == "state evolution, wrong prior"
    assert one_variable.threshold() == pytest.approx(from_residual, abs=1e-3)
    two_variables = predict_solver(GAMP(), *model, **told)
    assert (
        two_variables.mse(from_variances - 2e-3) > 1e-5 > two_variables.mse(from_variances + 2e-3)
    )


def test_a_mismatched_recursion_told_the_truth_is_the_matched_one():
    expected = theory.state_evolution(PRIOR, NOISY, 0.5, steps=12)
    one = theory.mismatched_amp_state_evolution(PRIOR, NOISY, 0.5, assumed_prior=PRIOR, steps=12)
    two = theory.mismatched_gamp_state_evolution(PRIOR, NOISY, 0.5, steps=12)
    np.testing.assert_allclose([one, *two.T], [expected] * 3, rtol=1e-6)


def test_a_gaussian_prior_told_the_wrong_noise_gives_the_risk_of_ridge():
    phi, delta, penalty = Gaussian().draw(600, 400, np.random.default_rng(0)), 0.3, 0.05
    spectrum = np.linalg.eigvalsh(phi.T @ phi)
    risk = np.mean((penalty**2 + delta * spectrum) / (spectrum + penalty) ** 2)
    model = Gaussian(), GaussBernoulli(1), AWGN(delta)
    prediction = predict_solver(GAMP(), *model, assumed_channel=AWGN(penalty))
    assert prediction.name == "state evolution, wrong noise"
    assert prediction.mse(1.5) == pytest.approx(risk, rel=0.01)


def test_an_overconfident_denoiser_is_a_hard_decision():
    s, sigma = np.array([0.3]), np.array([1e-6])
    error = mismatched_errors(Bernoulli(0.2), Bernoulli(0.5), s, sigma)[0]
    assert error == pytest.approx(ndtr(-0.5 / np.sqrt(s)), rel=1e-4)


def test_gamp_told_of_no_noise_has_no_final_error():
    prediction = predict_solver(GAMP(), Gaussian(), PRIOR, NOISY, assumed_channel=AWGN(0))
    assert np.ptp(prediction.trace(0.6, 200)[100:]) > 0.02
    assert np.isnan(prediction.mse(0.6))


@pytest.mark.parametrize(("penalty", "risk"), [(0.5, 0.09621), (1, 0.10475), (2, 0.12539)])
def test_the_lasso_risk_in_bayati_and_montanaris_setting(penalty, risk):
    prediction = predict_solver(Lasso(penalty=penalty), PER_ROW, Ternary(0.128), AWGN(0.2))
    assert prediction.mse(0.64) == pytest.approx(risk, abs=1e-4)
    assert prediction.name == "LASSO risk"
    assert np.isnan(prediction.threshold())


def test_the_ends_of_the_lassos_path():
    least_squares = 1e-3 / (3 - 1)
    for too_tight in {"penalty": 0}, {"assumed_delta": 1e-5}:
        assert theory.lasso_risk(PRIOR, NOISY, 3, **too_tight) == pytest.approx(least_squares, 1e-4)
    for too_loose in {"penalty": 1e3}, {"assumed_delta": 1}:
        assert theory.lasso_risk(PRIOR, NOISY, 0.5, **too_loose) == pytest.approx(0.2, 1e-6)


@pytest.mark.parametrize("kind", [BasisPursuit, Lasso, L1AMP])
def test_the_l1_line_is_the_solvers_own(kind):
    def prediction(prior, nonnegative):
        return predict_solver(kind(nonnegative=nonnegative), Gaussian(), prior, AWGN(0))

    for nonnegative, line in (False, 0.51113), (True, 0.40990):
        found = prediction(Bernoulli(0.2), nonnegative)
        assert found.name.endswith("ℓ1 line")
        assert [found.threshold(), found.threshold(1e-6)] == pytest.approx([line] * 2, abs=1e-4)
    assert prediction(PRIOR, False).threshold(1e-9) == pytest.approx(0.51113, abs=1e-4)
    assert prediction(PRIOR, False).mse(0.52) == 0
    wrong_sign = prediction(PRIOR, True)
    assert np.isnan([wrong_sign.threshold(), wrong_sign.threshold(1e-5)]).all()


def test_soft_thresholding_at_a_given_tau():
    prediction = predict_solver(L1AMP(tau=1.5), Gaussian(), PRIOR, AWGN(0))
    assert prediction.threshold(1e-9) == pytest.approx(prediction.threshold(), abs=1e-4)
    assert prediction.threshold() > theory.l1_threshold(0.2) + 0.1
    assert predict_solver(L1AMP(tau=0.3), Gaussian(), PRIOR, QUIET).mse(0.5) == np.inf


@pytest.mark.parametrize(
    ("solver", "ensemble", "channel", "told"),
    [
        (AMP(), Gaussian(), NOISY, {"prior": GaussBernoulli(0.6)}),
        (GAMP(), PER_ROW, NOISY, {"prior": GaussBernoulli(0.05), "channel": AWGN(0.02)}),
        (GAMP(), Strong(), amp.ReLU(0.3), {}),
        (GAMP(), amp.SpatiallyCoupled(blocks=4), AWGN(0.01), {}),
        (amp.CenteredAMP(), Gaussian(gamma=20), AWGN(0.01), {}),
        (L1AMP(tau=1.2, max_iter=60), PER_ROW, AWGN(0.01), {}),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_runs_follow_their_prediction(solver, ensemble, channel, told):
    traces = []
    for seed in range(6):
        phi, y, x = instance(4000, 0.6, PRIOR, channel, ensemble, seed)
        model = {"prior": PRIOR, "channel": channel, "solver": solver} | told
        trace = amp.solve(phi, y, **model, monitor=lambda a, _, x=x: np.mean((a - x) ** 2)).trace
        traces.append([*trace[:3], trace[-1]])
    assumed = {f"assumed_{key}": value for key, value in told.items()}
    prediction = predict_solver(solver, ensemble, PRIOR, channel, **assumed)
    expected = [*prediction.trace(0.6, 3), prediction.mse(0.6)]
    assert np.mean(traces, 0) == pytest.approx(expected, rel=0.1)


@pytest.mark.parametrize(
    ("solver", "told"),
    [(Lasso(penalty=0.15), 0.01), (Lasso(), 0.02), (BasisPursuit(), 0.01)],
    ids=["penalty", "constraint", "equality"],
)
def test_convex_solvers_have_the_lassos_risk(solver, told):
    prior, channel, errors = GaussBernoulli(0.1), AWGN(0.01), []
    for seed in range(12):
        phi, y, x = instance(600, 0.5, prior, channel, PER_ROW, seed)
        errors.append(mse(amp.solve(phi, y, channel=AWGN(told), solver=solver), x))
    prediction = predict_solver(solver, PER_ROW, prior, channel, assumed_channel=AWGN(told))
    assert np.mean(errors) == pytest.approx(prediction.mse(0.5), rel=0.1)
    assert prediction.trace(0.5, 3) is None


def test_vamp_on_a_spectrum():
    prior = GaussBernoulli(0.1, slab_variance=10)
    # Liu, Huang and Kurkoski's setting: tr ΦΦᵀ = N, which at α = 0.5 halves the noise.
    ill = predict_solver(VAMP(), amp.Conditioned(100), prior, AWGN(5e-4))
    assert 10 * np.log10(ill.mse(0.5)) == pytest.approx(-33.96, abs=0.05)
    orthogonal = predict_solver(VAMP(), amp.Conditioned(1), PRIOR, NOISY)
    assert orthogonal.mse(0.5) == pytest.approx(9.1029e-4, rel=5e-3)
    noiseless = predict_solver(VAMP(), amp.Conditioned(100), PRIOR, AWGN(0))
    assert noiseless.threshold() == pytest.approx(0.35541, abs=1e-4)


@pytest.mark.parametrize("alpha", [0.5, 2])
def test_vamps_steps_on_independent_entries_use_their_spectrum(alpha):
    phi = PER_ROW.draw(round(600 * alpha), 600, np.random.default_rng(0))
    spectrum = np.linalg.svd(phi, compute_uv=False) ** 2
    prediction = predict_solver(VAMP(theta=1), PER_ROW, PRIOR, AWGN(0.01))
    expected = theory.vamp_state_evolution(PRIOR, AWGN(0.01), spectrum, 600, steps=30)
    assert prediction.trace(alpha, 30) == pytest.approx(expected, rel=0.02)
    assert prediction.trace(alpha, 30)[-1] == pytest.approx(prediction.mse(alpha), rel=1e-3)


def test_the_coupled_threshold_is_where_the_recursion_gets_through():
    prior, matrix = GaussBernoulli(0.4), amp.SpatiallyCoupled(blocks=6)
    alpha = predict_solver(SwAMP(), matrix, prior, QUIET).threshold()
    below, above = (
        theory.coupled_state_evolution(prior, QUIET, alpha + step, matrix)[-1].mean()
        for step in (-2e-3, 2e-3)
    )
    assert below > 1e-3 > 1e-6 > above


def test_variance_one_over_m_is_alpha_times_the_noise():
    prediction = predict_solver(AMP(), PER_ROW, PRIOR, AWGN(1e-3))
    for target in None, 4e-4:
        alpha = prediction.threshold(target)
        same = theory.amp_threshold(PRIOR, AWGN(1e-3 * alpha), mse=target)
        assert alpha == pytest.approx(same, rel=1e-4)
    # No number of rows of that size takes the error below ρΔ.
    assert np.isnan(prediction.threshold(1e-4))


def test_critical_gammas_belong_to_undamped_parallel_solvers():
    def gammas(solver, ensemble, **told):
        model = GaussBernoulli(0.1), AWGN(0)
        return predict_critical_gammas(solver, ensemble, *model, alpha=0.3, **told)

    assert gammas(AMP(), Gaussian(gamma=5)) == pytest.approx((2.195, 3.161), abs=2e-3)
    assert gammas(GAMP(), PER_ROW)[0] == pytest.approx(2.195 / 0.3**0.5, abs=4e-3)
    others = SwAMP(), GAMP(theta=0.5), amp.CenteredAMP(), L1AMP(), VAMP(theta=1)
    assert np.isnan([gammas(solver, Gaussian()) for solver in others]).all()
    assert np.isnan(gammas(AMP(), amp.LowRank(0.8))).all()
    assert np.isnan(gammas(AMP(), Gaussian(), assumed_prior=PRIOR)).all()


@dataclass(frozen=True)
class Doubled(Gaussian):
    def draw(self, m, n, rng):
        return 2 * super().draw(m, n, rng)


@pytest.mark.parametrize(
    ("solver", "ensemble", "channel", "options", "reason"),
    [
        (amp.Lp(), Gaussian(), QUIET, {}, "solver declares no"),
        (AMP(), Doubled(), QUIET, {}, "matrix declares no"),
        (AMP(), Gaussian(gamma=1), QUIET, {}, "has a mean"),
        (AMP(), amp.Conditioned(10), QUIET, {}, "does not hold"),
        (VAMP(), amp.SpatiallyCoupled(), QUIET, {}, "does not hold"),
        (SwAMP(), amp.Pooling(pool_size=7), QUIET, {}, "does not hold"),
        (VAMP(), amp.Conditioned(10), Sign(), {}, "channel"),
        (AMP(), Gaussian(), QUIET, {"learn": {"rho"}}, "learned"),
        (SwAMP(), Gaussian(), QUIET, {"assumed_channel": NOISY}, "wrong prior or noise"),
        (VAMP(theta=1), Gaussian(), QUIET, {"assumed_channel": NOISY}, "wrong prior or noise"),
        (GAMP(), Gaussian(), Sign(), {"assumed_channel": Sign(0.1)}, "wrong prior or noise"),
    ],
)
def test_where_no_theory_holds_there_is_a_reason(solver, ensemble, channel, options, reason):
    unknown = predict_solver(solver, ensemble, PRIOR, channel, **options)
    assert isinstance(unknown, Unknown)
    assert reason in unknown.reason


def test_what_a_solver_never_reads_cannot_be_wrong():
    model = Gaussian(), PRIOR, QUIET
    assert predict_solver(AMP(), *model, assumed_channel=NOISY).name == "AMP threshold"
    assert predict_solver(L1AMP(), *model, assumed_prior=Bernoulli(0.5)).name == "ℓ1 line"


@pytest.mark.parametrize("rho", [0.005, 0.2, 0.8, 0.95, 0.99, 1])
@pytest.mark.parametrize("delta", [0, 1e-8])
def test_success_is_the_customary_level_where_noise_is_small(rho, delta):
    for ensemble in None, PER_ROW:
        assert success_level(GaussBernoulli(rho), AWGN(delta), ensemble) == 1e-4


@pytest.mark.parametrize("delta", [3e-5, 1e-4])
def test_success_parts_the_branches_of_real_runs(delta):
    level, errors = success_level(PRIOR, AWGN(delta)), {0.3: [], 0.37: [], 0.45: []}
    for alpha, found in errors.items():
        for seed in range(8):
            phi, y, x = instance(1000, alpha, PRIOR, AWGN(delta), seed=seed)
            result = amp.solve(phi, y, prior=PRIOR, channel=AWGN(delta), solver="amp")
            found.append(mse(result, x) / np.mean(x * x))
    assert min(errors[0.3]) > 3 * level > level / 3 > max(errors[0.45]) > 1e-4
    assert not any(level / 3 < error < 3 * level for error in errors[0.37])


def test_success_without_a_jump():
    assert np.isnan([success_level(PRIOR, AWGN(1e-2)), success_level(PRIOR, Sign())]).all()
    # A square system's error falls through √Δ at α = 1, steeply but without a jump.
    assert success_level(GaussBernoulli(1), AWGN(1e-6)) == pytest.approx(1e-3, rel=0.5)


def test_success_follows_the_matrixs_scale():
    def level(delta, ensemble=None):
        return success_level(PRIOR, AWGN(delta), ensemble)

    assert level(7e-4, amp.Pooling(pool_size=7)) == pytest.approx(level(1e-4), rel=0.01)
    assert level(5e-5, amp.LowRank(0.5)) == pytest.approx(level(1e-4), rel=0.01)
    assert level(1e-4 / 0.3568, PER_ROW) == pytest.approx(level(1e-4), rel=0.01)


def test_the_manuals_examples():
    names = {}
    exec("\n".join(code_blocks("docs/theory.md", "python")), names)
    assert names["prediction"].threshold() == pytest.approx(0.41, abs=1e-3)
    own = predict_solver(names["Patient"](), names["Uniform"](), PRIOR, QUIET)
    assert own.threshold() == pytest.approx(0.35541, abs=1e-4)
    assert all(finding.holds for finding in checks.examine(names["Uniform"]))
