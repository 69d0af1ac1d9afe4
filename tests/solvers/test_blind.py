"""`solve(phi, y)` on problems far from the papers', against basis pursuit and scikit-learn."""

import numpy as np
import pytest
import scipy.sparse
from sklearn.linear_model import LassoCV, RidgeCV

import ampsolvers as amp
import families
from ampsolvers import GaussBernoulli, solve
from helpers import instance, mse


def test_it_recovers_what_basis_pursuit_does_and_shows_its_failures():
    l1_wins, lost, hidden = 0, [], []
    for name, make in families.NOISELESS.items():
        for seed in range(4):
            phi, x = make(np.random.default_rng([77, seed]))
            ours, l1 = (solve(phi, phi @ x, solver=it) for it in ("auto", "basis-pursuit"))
            fails, l1_fails = (mse(it, x) > 1e-4 * np.mean(x * x) for it in (ours, l1))
            l1_wins += not l1_fails
            lost += [name] * bool(fails and not l1_fails)
            sure = ours.status == "converged" and ours.variance.mean() < 0.01 * mse(ours, x)
            hidden += [name] * bool(fails and sure)
    assert l1_wins > 60
    assert len(lost) <= 0.02 * l1_wins, lost
    assert hidden == []


@pytest.mark.parametrize("size", [1e3, 1e8])
@pytest.mark.parametrize("offset", [False, True])
def test_a_large_coefficient_hides_no_small_one(size, offset):
    rng = np.random.default_rng(1)
    phi, x = rng.normal(size=(100, 200)), np.r_[size, families.sparse(rng, 199, 12)]
    phi[:, 0] = 1 if offset else phi[:, 0]
    np.testing.assert_allclose(solve(phi, phi @ x).mean, x, atol=1e-5)


def test_twin_columns_show_in_the_variance():
    phi, y, x = instance(100, 0.6, GaussBernoulli(0.1), amp.AWGN(0))
    twin = np.argmax(np.abs(x))
    result = solve(np.c_[phi, phi[:, twin]], y)
    assert result.mean[twin] + result.mean[100] == pytest.approx(x[twin])
    assert set(np.flatnonzero(result.variance > 1e-6)) == {twin, 100}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "name", ["diabetes", "mixed units", "collinear spectra", "correlated", "one row to spare"]
)
def test_it_predicts_as_well_as_ridge_and_the_lasso(name):
    scores = []
    for seed in range(4):
        phi, y, unseen, truth = families.split(families.REGRESSIONS[name], [77, seed])
        peers = RidgeCV(np.logspace(-4, 4, 17)), LassoCV(alphas=20, tol=1e-3)
        fits = [peer.fit(phi / phi.std(0), y).coef_ / phi.std(0) for peer in peers]
        scores.append([families.r_squared(unseen @ x, truth) for x in (solve(phi, y).mean, *fits)])
    ours, *theirs = np.mean(scores, 0)
    assert ours > max(theirs) - 0.03


def test_positive_features_keep_the_mean_of_y():
    rng = np.random.default_rng(0)
    phi, y = rng.random((3000, 30)), rng.random(3000)
    least = np.linalg.lstsq(phi, y)[1].item()
    assert np.sum((y - phi @ solve(phi, y).mean) ** 2) < 1.02 * least


@pytest.mark.parametrize("name", ["mixed units", "rare 0/1 features", "wide and sparse"])
def test_a_columns_units_change_nothing(name):
    phi, y, _, _ = families.split(families.REGRESSIONS[name], 0)
    units = 10 ** np.random.default_rng(0).uniform(-6, 6, phi.shape[1])
    plain, scaled = solve(phi, y), solve(phi * units, y)
    np.testing.assert_allclose(scaled.mean * units, plain.mean, atol=1e-4 * abs(plain.mean).max())
    np.testing.assert_allclose(scaled.variance * units**2, plain.variance, rtol=0.01)


def test_a_noisy_square_system_is_not_inverted():
    prior = GaussBernoulli(0.2)
    for delta in (1e-8, 1e-2):
        phi, y, x = instance(150, 1, prior, amp.AWGN(delta))
        assert mse(solve(phi, y), x) < delta


@pytest.mark.parametrize("delta", [0, 1e-8, 1e-2])
def test_an_easy_problem_needs_only_amp(delta, monkeypatch):
    monkeypatch.delattr(np.linalg, "eigh")
    phi, y, x = instance(800, 0.6, GaussBernoulli(0.15), amp.AWGN(delta))
    assert mse(solve(phi, y), x) < 2 * delta + 1e-24


def test_a_large_sparse_matrix_is_never_made_dense():
    prior = GaussBernoulli(0.05)
    phi, y, x = instance(40_000, 0.4, prior, amp.AWGN(1e-6), amp.Pooling(pools_per_item=8))
    assert scipy.sparse.issparse(phi)
    assert mse(solve(phi, y), x) < 1e-6


@pytest.mark.parametrize("shape", [(1, 1), (1, 5), (5, 1), (2, 2), (3, 7)])
@pytest.mark.parametrize("scale", [0, 1])
def test_the_smallest_problems_get_an_answer(shape, scale):
    rng = np.random.default_rng(0)
    phi = rng.normal(size=shape)
    y = scale * phi[:, 0]
    result = solve(phi, y)
    assert np.isfinite([result.mean, result.variance]).all()
    assert np.linalg.norm(y - phi @ result.mean) <= np.linalg.norm(y) + 1e-40


def repeated_rows(rng):
    return np.tile(rng.normal(size=(50, 128)), (3, 1)), families.sparse(rng, 128, 12)


def few_pools(rng):
    return amp.Pooling(pools_per_item=4).draw(80, 200, rng).toarray(), families.sparse(rng, 200, 14)


def weak_nuisance_columns(rng):
    x = np.r_[families.sparse(rng, 40, 30, signs=True), np.zeros(88)]
    return rng.normal(size=(60, 128)) * np.repeat([1, 0.05], [40, 88]), x


@pytest.mark.parametrize("record", [np.float32, lambda y: y.round(4)], ids=["float32", "rounded"])
@pytest.mark.parametrize(
    "make",
    [repeated_rows, few_pools, weak_nuisance_columns, families.NOISELESS["spikes and sines"]],
)
def test_y_recorded_to_a_few_digits_loses_nothing(make, record):
    for seed in range(5):
        phi, x = make(np.random.default_rng([3, seed]))
        ours, l1 = (solve(phi, record(phi @ x), solver=it) for it in ("auto", "basis-pursuit"))
        assert mse(ours, x) < max(1e-5, 30 * mse(l1, x))


def test_stacking_the_data_twice_changes_no_estimate():
    phi, y, _ = instance(150, 0.6, GaussBernoulli(0.1), amp.AWGN(0.01), amp.LowRank(0.8))
    once, twice = solve(phi, y), solve(np.tile(phi, (2, 1)), np.tile(y, 2))
    np.testing.assert_allclose([twice.mean, twice.variance], [once.mean, once.variance], atol=1e-3)


def test_a_column_of_ones_is_as_good_as_centering():
    features, y, _ = families.REGRESSIONS["rare 0/1 features"](np.random.default_rng(0))
    phi, y = features[:100, :150], y[:100] + 40
    centered, ones = solve(phi - phi.mean(0), y - y.mean()), solve(np.c_[phi, np.ones(100)], y)
    np.testing.assert_allclose(ones.mean[:-1], centered.mean, atol=0.01 * abs(centered.mean).max())
    assert np.mean(phi @ ones.mean[:-1]) + ones.mean[-1] == pytest.approx(y.mean())
