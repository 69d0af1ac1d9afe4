"""Solvers against literal transcriptions of the papers, and against other libraries."""

import numpy as np
import pytest
import scipy.sparse
from scipy.optimize import linprog
from scipy.stats import norm
from sklearn.linear_model import Lasso

import ampsolvers as amp
import yardstick
from ampsolvers import AWGN, GaussBernoulli, solve
from helpers import instance

RHO, DELTA = 0.2, 1e-4
MODEL = {"prior": GaussBernoulli(RHO), "channel": AWGN(DELTA)}


def denoise(r, s):
    slab = RHO * norm.pdf(r, 0, np.sqrt(1 + s))
    p = slab / (slab + (1 - RHO) * norm.pdf(r, 0, np.sqrt(s)))
    mean = p * r / (1 + s)
    return mean, p * (s / (1 + s) + (r / (1 + s)) ** 2) - mean**2


@pytest.mark.parametrize("form", [np.asarray, np.ascontiguousarray, scipy.sparse.csr_array])
def test_swamp_is_algorithm_1(form):
    phi, y, _ = yardstick.instance(61, 0.6, RHO, gamma=3, delta=DELTA)
    a, v, g, rng = np.zeros(61), np.full(61, RHO), np.zeros(len(y)), np.random.default_rng(7)
    for _ in range(5):
        V = phi**2 @ v
        omega = phi @ a - V * g
        for i in rng.permutation(61):
            s = 1 / np.sum(phi[:, i] ** 2 / (DELTA + V))
            mean, variance = denoise(a[i] + s * np.sum(phi[:, i] * (y - omega) / (DELTA + V)), s)
            change = phi[:, i] ** 2 * (variance - v[i])
            V, omega = V + change, omega + phi[:, i] * (mean - a[i]) - g * change
            a[i], v[i] = mean, variance
        g = (y - omega) / (DELTA + V)
    result = solve(form(phi), y, **MODEL, solver=amp.SwAMP(anneal=False, max_iter=5, tol=0), seed=7)
    np.testing.assert_allclose([result.mean, result.variance], [a, v], rtol=0, atol=1e-11)


def test_sparse_sweeps_in_groups_equal_the_dense_ones():
    phi, y, _ = instance(2500, 0.6, MODEL["prior"], MODEL["channel"], amp.SparseGaussian(0.004))
    solver = amp.SwAMP(max_iter=4, tol=0)
    sparse, dense = (solve(form, y, **MODEL, solver=solver).mean for form in (phi, phi.toarray()))
    np.testing.assert_allclose(sparse, dense, atol=1e-8)


@pytest.mark.parametrize(
    ("solver", "theta", "c"),
    [
        (amp.AMP(max_iter=6, tol=0), 1, [1] * 6),
        (amp.DampedAMP(theta=0.3, max_iter=6, tol=0), 0.3, [1] * 6),
        (
            amp.MSEDampedAMP(c_growth=1.3, max_iter=6, tol=0),
            1,
            np.minimum(0.4 * 1.3 ** np.arange(6), 1),
        ),
    ],
)
def test_mimuras_definitions(solver, theta, c):
    A, _, truth = yardstick.instance(300, 0.5, RHO)
    A /= np.sqrt(np.mean(A**2) * 150)
    y = A @ truth
    x, z = np.zeros(300), y
    for t in range(6):
        v = c[t] * (z @ z) / 150
        eta, variance = denoise(c[t] * A.T @ z + x, v)
        x = (1 - theta) * x + theta * eta
        z = y - A @ x + theta * c[t] * z * np.mean(variance / v) / 0.5
    np.testing.assert_allclose(solve(A, y, **MODEL, solver=solver).mean, x, atol=1e-11)


def test_one_bit_swamp_ends_where_the_per_entry_algorithm_does():
    phi, y, _ = yardstick.instance(200, 3, 0.125, gamma=5, delta=0)
    plain = yardstick.one_bit_swamp(phi, np.sign(y), 0.125, 100)
    ours = solve(
        phi, np.sign(y), prior=GaussBernoulli(0.125), channel=amp.Sign(), solver="swamp"
    ).mean
    assert 1 - ours @ plain / np.linalg.norm(ours) / np.linalg.norm(plain) < 1e-4


@pytest.mark.parametrize("gamma", [0, 50])
@pytest.mark.parametrize("nonnegative", [False, True])
@pytest.mark.parametrize("rho", [0.1, 0.45])
def test_basis_pursuit_is_the_linear_program(gamma, nonnegative, rho):
    phi, _, x = yardstick.instance(80, 0.5, rho, gamma)
    y = phi @ (np.abs(x) if nonnegative else x)
    columns = phi if nonnegative else np.hstack([phi, -phi])
    program = linprog(np.ones(columns.shape[1]), A_eq=columns, b_eq=y).x
    expected = program if nonnegative else program[:80] - program[80:]
    result = solve(phi, y, solver=amp.BasisPursuit(nonnegative=nonnegative))
    assert result.status == "converged"
    np.testing.assert_allclose(result.mean, expected, atol=1e-6)


def test_lasso_is_scikit_learns():
    phi, y, _ = yardstick.instance(120, 0.5, RHO, delta=0.01)
    expected = Lasso(0.05 / 60, fit_intercept=False, tol=1e-12, max_iter=10**6).fit(phi, y).coef_
    np.testing.assert_allclose(
        solve(phi, y, solver=amp.Lasso(penalty=0.05)).mean, expected, atol=1e-6
    )
    denoised = solve(phi, y, channel=AWGN(0.01), solver="lasso").mean
    assert np.sum((y - phi @ denoised) ** 2) == pytest.approx(60 * 0.01)


@pytest.mark.parametrize("solver", ["gamp", "swamp", "vamp"])
def test_a_gaussian_prior_gives_ridge_regression(solver):
    phi, y, _ = yardstick.instance(200, 0.7, 1, delta=0.1)
    ridge = np.linalg.solve(phi.T @ phi + 0.1 * np.eye(200), phi.T @ y)
    mean = solve(phi, y, prior=GaussBernoulli(1), channel=AWGN(0.1), solver=solver).mean
    assert np.linalg.norm(mean - ridge) < 0.01 * np.linalg.norm(ridge)
