"""A status is earned: `converged` has settled and fits y, and a settled run says so."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
import scipy.sparse

import accuracy
import ampsolvers as amp
from ampsolvers import AWGN, Bernoulli, GaussBernoulli, InputError, Result, State, solve
from ampsolvers.kernels import stopping
from helpers import QUIET, instance, mse

PRIOR = GaussBernoulli(0.2)
MODEL = {"prior": PRIOR, "channel": QUIET}


def test_no_converged_run_contradicts_its_variance_and_few_recovered_ones_stall():
    runs = list(accuracy.random_runs(seed=5, count=400))
    ratios = [ratio for result, _, ratio in runs if result.status == "converged"]
    assert np.nanmax(ratios) < 10
    recovered = [result.status for result, won, _ in runs if won]
    assert len(recovered) > 100
    assert recovered.count("stalled") < 0.01 * len(recovered)


@pytest.mark.parametrize("theta", [1e-5, 1e-3, 0.05])
@pytest.mark.parametrize("kind", [amp.GAMP, amp.DampedAMP, amp.VAMP])
def test_a_damped_step_is_not_taken_for_convergence(kind, theta):
    phi, y, x = instance(200, 0.7, PRIOR)
    result = solve(phi, y, **MODEL, solver=kind(theta=theta, max_iter=2000))
    assert (result.status == "converged") == (mse(result, x) < 1e-6)


@pytest.mark.parametrize("solver", ["gamp", "swamp", "vamp"])
def test_a_model_that_cannot_explain_y_is_inconsistent(solver):
    phi, y, _ = instance(100, 3, Bernoulli(0.2), AWGN(0.01))
    result = solve(phi, y, prior=Bernoulli(0.2), channel=QUIET, solver=solver)
    assert result.status == "inconsistent"
    assert solve(phi, y, prior=Bernoulli(0.2), solver=solver).status == "converged"


@pytest.mark.parametrize("rho", [0.002, 0.01, 0.03])
@pytest.mark.parametrize("solver", ["swamp", "auto"])
def test_rare_positives_are_found(solver, rho):
    phi, y, x = instance(2000, 0.125, Bernoulli(rho), ensemble=amp.Pooling(pools_per_item=6))
    result = solve(phi, y, prior=Bernoulli(rho), channel=QUIET, solver=solver)
    assert result.status == "converged"
    np.testing.assert_array_equal(result.mean.round(), x)


@pytest.mark.parametrize("alpha", [1.2, 2, 5])
@pytest.mark.parametrize("solver", ["gamp", "swamp", "vamp", "auto"])
def test_phase_retrieval_succeeds_far_above_its_threshold(solver, alpha):
    for seed in range(4):
        phi, y, x = instance(200, alpha, PRIOR, amp.Abs(1e-8), seed=seed)
        result = solve(phi, y, prior=PRIOR, channel=amp.Abs(1e-8), solver=solver)
        assert min(mse(result, x), mse(result, -x)) < 1e-6


def test_one_bit_swamp_stops_once_its_answer_no_longer_changes():
    model = {"prior": GaussBernoulli(1 / 16), "channel": amp.Sign()}
    for seed in range(3):
        phi, y, x = instance(512, 4, *model.values(), amp.Gaussian(20), seed)
        stopped, long = (
            solve(phi, y, **model, solver=amp.SwAMP(**options))
            for options in ({}, {"max_iter": 400, "tol": 0})
        )
        assert (stopped.status, stopped.iterations < 200) == ("converged", True)
        errors = [
            1 - it.mean @ x / np.linalg.norm(it.mean) / np.linalg.norm(x) for it in (stopped, long)
        ]
        assert errors[0] == pytest.approx(errors[1], rel=0.25)


def test_l1_amp_converges_on_what_it_recovers():
    problems = [instance(100, 0.62, PRIOR, seed=seed) for seed in range(20)]
    results = [(solve(phi, y, **MODEL, solver="l1-amp"), x) for phi, y, x in problems]
    recovered = [result.status for result, x in results if mse(result, x) < 1e-5]
    assert len(recovered) >= 17
    assert set(recovered) == {"converged"}


@pytest.mark.parametrize("solver", ["amp", "l1-amp", "centered-amp"])
@pytest.mark.parametrize("empty", [40, 200])
def test_empty_columns_cost_nothing_and_return_the_prior(solver, empty):
    phi, y, x = instance(400, 0.7, PRIOR)
    result = solve(np.c_[phi, np.zeros((280, empty))], y, **MODEL, solver=solver)
    np.testing.assert_allclose(result.mean, np.r_[x, np.zeros(empty)], atol=3e-3)
    assert solver == "l1-amp" or result.variance[400:] == pytest.approx(0.2)


def test_an_unmet_constraint_is_infeasible():
    phi, y, _ = instance(50, 4, PRIOR, AWGN(0.1))
    for solver in ("basis-pursuit", "lasso", "adaptive-lasso", "lp"):
        assert solve(phi, y, channel=AWGN(1e-4), solver=solver).status == "infeasible"
    assert solve(phi, y, channel=AWGN(0.2), solver="lasso").status == "converged"
    positive = amp.BasisPursuit(nonnegative=True)
    assert solve(abs(phi.T), -np.ones(50), solver=positive).status == "infeasible"


@pytest.mark.parametrize("degree", [5, 8])
def test_basis_pursuit_meets_its_constraint_on_columns_of_any_size(degree):
    u, v = np.random.default_rng(degree).uniform(1, 20, (2, 200))
    phi = np.array([u**i * v**j for i in range(degree + 1) for j in range(degree + 1 - i)]).T
    x = np.r_[0, 3, -1, np.zeros(phi.shape[1] - 3)]
    result = solve(phi, phi @ x, solver="basis-pursuit")
    assert result.status == "converged"
    np.testing.assert_allclose(result.mean, x, atol=1e-3)


@pytest.mark.parametrize("value", [np.inf, -np.inf, np.nan])
@pytest.mark.parametrize("part", range(3))
def test_the_compiled_rule_sees_what_is_not_finite(value, part):
    arrays = np.ones((1, 9)), np.ones((1, 9)), np.ones(1)
    memory = stopping.new_memory(np.ones(1), 9, max_iter=9, tol=1e-6, patience=9, scale_blind=False)
    arrays[part].flat[0] = value
    assert stopping.judge(np.ones((1, 9)), *arrays, memory)
    assert memory[0, stopping.VERDICT] == amp.Status.DIVERGED.code


def returning(**fields):
    class Fixed(amp.Solver):
        name = "fixed"

        def run(self, problem):
            x = np.zeros(problem.matrix.n)
            return [replace(Result(x, x * np.nan, x, "converged", 1, 0.0, "fixed"), **fields)]

    return solve(*instance(20, 0.5, PRIOR)[:2], **MODEL, solver=Fixed())


def test_a_plug_ins_result_is_checked():
    broken = returning(mean=np.full(20, np.nan))
    assert (broken.status, np.isfinite(broken.mean).all()) == ("diverged", True)
    assert returning(variance=np.zeros(20)).status == "inconsistent"
    for fields, message in (
        ({"mean": np.zeros((20, 1))}, r"mean of shape \(20, 1\)"),
        ({"inclusion": 0.0}, "inclusion of shape"),
        ({"status": "done"}, "status 'done'"),
    ):
        with pytest.raises(InputError, match=message):
            returning(**fields)


@dataclass(frozen=True, kw_only=True)
class Landweber(amp.Iterative):
    name = "landweber"
    short: int = 0

    def start(self, problem):
        return State(problem.full(0.0), problem.full(0.0), np.mean(problem.y**2, 1))

    def step(self, problem, state, t):
        residual = problem.y - problem.matrix.forward(state.mean)
        state.mean += 0.2 * problem.matrix.adjoint(residual)
        return State(state.mean[:, self.short :], state.variance, np.mean(residual**2, 1))


def test_a_step_may_work_in_place_but_must_keep_its_shapes():
    phi, y, x = instance(50, 3, PRIOR)
    assert mse(solve(phi, y, solver=Landweber()), x) < 1e-7
    with pytest.raises(InputError, match=r"mean of shape \(1, 49\)"):
        solve(phi, y, solver=Landweber(short=1))


def test_a_bayesian_plug_in_gets_its_support_from_its_two_moments():
    @dataclass
    class Plain(State):
        z: np.ndarray

    class Mine(amp.Iterative):
        name, bayesian = "mine", True

        def start(self, problem):
            return Plain(problem.full(0.0), problem.full(0.2), np.mean(problem.y**2, 1), problem.y)

        def step(self, problem, state, t):
            phi, s = problem.matrix, state.misfit[:, None] / problem.matrix.column_power
            mean, variance = problem.denoise(
                state.mean + phi.adjoint(state.z) / phi.column_power, s
            )
            z = problem.y - phi.forward(mean) + state.z * variance.sum() / s / phi.m
            return Plain(mean, variance, np.mean(z**2, 1), z)

    phi, y, x = instance(500, 0.7, PRIOR, AWGN(1e-4))
    result = solve(phi, y, prior=PRIOR, channel=AWGN(1e-4), solver=Mine())
    assert np.mean((result.inclusion > 0.5) != (x != 0)) < 0.01


def test_a_learned_field_never_starts_from_the_value_given():
    @dataclass(frozen=True)
    class Shifted(GaussBernoulli):
        learnable = ("rho", "spare")
        spare: float = 1.0

        def refit(self, r, s):
            return super().refit(r, s) | {"spare": self.spare}

    phi, y, _ = instance(100, 0.6, PRIOR)
    result = solve(phi, y, prior=Shifted(0.2, spare=7.0), channel=QUIET, solver="amp", learn=True)
    assert result.learned["spare"] == 1


@pytest.mark.parametrize("density", [0.05, 0.3, 1])
@pytest.mark.parametrize("solver", ["auto", "swamp", "vamp"])
def test_storage_changes_no_bit(solver, density):
    phi, y, _ = instance(150, 0.4, Bernoulli(0.1), ensemble=amp.SparseGaussian(density))
    forms = phi.toarray(), np.asfortranarray(phi.toarray()), scipy.sparse.coo_matrix(phi)
    for model in ({}, {"prior": Bernoulli(0.1), "channel": QUIET}):
        expected = solve(phi, y, solver=solver, **model).mean
        for form in forms:
            np.testing.assert_array_equal(solve(form, y, solver=solver, **model).mean, expected)


def test_a_point_estimate_that_never_moves_has_stalled():
    class Idle(Landweber):
        def step(self, problem, state, t):
            return state

    assert solve(*instance(50, 1, PRIOR)[:2], solver=Idle()).status == "stalled"


def test_weak_rows_count_in_the_verdict():
    rng = np.random.default_rng(0)
    for _ in range(4):
        phi = rng.normal(size=(200, 120)) * 10 ** rng.uniform(-1, 1, (200, 1))
        x = GaussBernoulli(0.15).sample(120, rng)
        result = solve(phi, np.abs(phi @ x), channel=amp.Abs(), solver="gamp")
        assert result.status != "converged" or min(mse(result, x), mse(result, -x)) < 1e-6
