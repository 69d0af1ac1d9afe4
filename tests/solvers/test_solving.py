"""What `solve` recovers, and how it treats its input."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import ampsolvers as amp
from ampsolvers import AWGN, Bernoulli, GaussBernoulli, Gaussian, InputError, Sign, catalog, solve
from ampsolvers.matrix import as_matrix
from ampsolvers.solving import solve_batch
from helpers import QUIET, instance, mse

PRIOR = GaussBernoulli(0.2)
MODEL = {"prior": PRIOR, "channel": QUIET}
SOLVERS = catalog.built_in(amp.Solver)
LINEAR = sorted(SOLVERS.keys() - {"biht", "belief-propagation"})


@pytest.mark.parametrize("solver", LINEAR)
def test_every_solver_recovers_an_easy_instance(solver):
    phi, y, x = instance(400, 0.75, PRIOR)
    result = solve(phi, y, **MODEL, solver=solver)
    assert mse(result, x) < 1e-6
    assert result.status == "converged" or (solver, result.status) == ("l1-amp", "stalled")


@pytest.mark.parametrize("name", sorted(SOLVERS))
def test_a_result_does_not_depend_on_its_batch(name):
    channel = Sign() if name == "biht" else QUIET
    ensemble = amp.SparseGaussian(0.1) if name == "belief-propagation" else Gaussian(1)
    rng, priors = np.random.default_rng(0), [GaussBernoulli(r) for r in np.linspace(0.05, 0.6, 11)]
    phi = ensemble.draw(50, 101, rng)
    y = np.array([channel.sample(phi @ prior.sample(101, rng), rng) for prior in priors])

    def results(cells):
        models = priors[cells], [channel] * len(priors[cells])
        solver = SOLVERS[name](max_iter=120)
        found = solve_batch(solver, as_matrix(phi), y[cells], models, frozenset(), 0)
        return [(each.mean.tolist(), each.iterations, each.status) for each in found]

    parts = slice(1), slice(1, 3), slice(3, 8), slice(8, None)
    assert results(slice(None)) == [each for part in parts for each in results(part)]


@pytest.mark.parametrize(
    ("ensemble", "works", "fails"),
    [
        (
            Gaussian(4),
            ["swamp", "damped-amp", "mse-damped-amp", amp.GAMP(adaptive=True)],
            ["amp", "gamp"],
        ),
        (Gaussian(25), ["swamp"], ["amp", "damped-amp"]),
        (Gaussian(2000), ["centered-amp", "vamp", "auto"], ["swamp"]),
        (amp.LowRank(0.6), ["swamp", "vamp", "auto"], ["amp"]),
        (amp.LowRank(0.44), ["vamp", "auto"], ["amp", "lasso"]),
    ],
    ids=repr,
)
def test_which_solver_survives_which_matrix(ensemble, works, fails):
    phi, y, x = instance(1000, 0.6, PRIOR, ensemble=ensemble)
    for solver in works:
        assert mse(solve(phi, y, **MODEL, solver=solver), x) < 1e-6, solver
    for solver in fails:
        result = solve(phi, y, **MODEL, solver=solver)
        assert np.isfinite(result.mean).all()
        assert not np.abs(result.mean - x).max() < 0.1, solver
        assert result.status == "diverged" or solver == "lasso"


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("solver", [amp.SwAMP, amp.AMP, amp.VAMP])
def test_working_precision_does_not_limit_the_result(dtype, solver):
    phi, y, x = instance(500, 0.6, PRIOR, AWGN(0))
    assert (
        mse(solve(phi.astype(dtype), y, prior=PRIOR, channel=AWGN(0), solver=solver(tol=1e-12)), x)
        < 1e-18
    )


@given(
    st.sampled_from([1e-6, 1, 1e6]),
    st.sampled_from([1e-6, 3, 1e6]),
    st.sampled_from(["swamp", "auto"]),
)
def test_scale_only_rescales_the_answer(matrix_scale, y_scale, solver):
    phi, y, _ = instance(200, 0.6, PRIOR, AWGN(1e-4))
    plain = solve(phi, y, solver=solver).mean
    scaled = solve(phi * matrix_scale, y * y_scale, solver=solver).mean * matrix_scale / y_scale
    np.testing.assert_allclose(scaled, plain, atol=1e-3)


@pytest.mark.parametrize("ensemble", [Gaussian(), Gaussian(20), amp.LowRank(0.7)], ids=repr)
def test_learning_comes_close_to_knowing(ensemble):
    prior, channel = GaussBernoulli(0.15, 0.5, 2), AWGN(1e-4)
    phi, y, x = instance(1000, 0.6, prior, channel, ensemble)
    blind, told = solve(phi, y), solve(phi, y, prior=prior, channel=channel)
    assert 10 * np.log10(mse(blind, x) / mse(told, x)) < 1
    expected = {
        "rho": 0.15,
        "slab_mean": x[x != 0].mean(),
        "slab_variance": x[x != 0].var(),
        "delta": 1e-4,
    }
    assert blind.learned == pytest.approx(expected, rel=0.25)
    assert np.mean((blind.inclusion > 0.5) == (x != 0)) > 0.98
    assert blind.solver in ("amp", "centered-amp", "vamp")


def test_any_form_of_the_same_numbers_gives_the_same_answer():
    phi = np.random.default_rng(0).integers(-3, 4, (60, 100))
    y = phi @ PRIOR.sample(100, np.random.default_rng(1))
    frozen = phi.astype(float)
    frozen.flags.writeable = False
    expected = solve(frozen, y, **MODEL, solver="swamp").mean
    strided = np.repeat(phi, 2, 1)[:, ::2]
    for form in (
        phi,
        phi.tolist(),
        np.asfortranarray(phi),
        strided,
        pd.DataFrame(phi),
        phi.astype(">f8"),
    ):
        np.testing.assert_array_equal(
            solve(form, y[:, None], **MODEL, solver="swamp").mean, expected
        )


def test_a_degenerate_table_gives_a_useful_fit():
    rng = np.random.default_rng(0)
    table = (rng.random((120, 60)) < rng.random(60) / 2)[:, rng.integers(0, 60, 400)] * 1.0
    table[:, :20] = 1
    y = table[:, 20:26] @ rng.normal(0, 2, 6) + rng.normal(0, 1, 120)
    table, y = pd.DataFrame(table - table.mean(0)), pd.Series(y - y.mean())
    result = solve(table[:90], y[:90])
    assert np.isfinite([result.mean, result.variance]).all()
    assert np.mean((table[90:] @ result.mean - y[90:]) ** 2) < 0.5 * y.var()


@pytest.mark.parametrize("solver", ["swamp", "belief-propagation", "gamp"])
def test_group_testing_and_unmeasured_items(solver):
    prior = Bernoulli(0.1)
    phi, _, x = instance(600, 0.45, prior, ensemble=amp.Pooling(pools_per_item=7))
    phi = phi @ scipy.sparse.diags_array(1.0 * (np.arange(600) >= 3))
    solver = amp.GAMP(adaptive=True) if solver == "gamp" else solver
    result = solve(phi, phi @ x, prior=prior, channel=AWGN(0), solver=solver)
    np.testing.assert_allclose(result.mean[:3], 0.1)
    np.testing.assert_array_equal(result.mean[3:].round(), x[3:])


@pytest.mark.parametrize("solver", ["gamp", "swamp", "vamp"])
@pytest.mark.parametrize(
    ("prior", "channel", "alpha"),
    [
        (amp.Rademacher(), Sign(), 2.2),
        (GaussBernoulli(1), amp.Abs(1e-8), 2.5),
        (PRIOR, amp.ReLU(1e-8), 1.2),
    ],
    ids=["perceptron", "phase retrieval", "relu"],
)
def test_other_channels(solver, prior, channel, alpha):
    phi, y, x = instance(400, alpha, prior, channel)
    mean = solve(phi, y, prior=prior, channel=channel, solver=solver).mean
    assert min(np.mean((mean - x) ** 2), np.mean((mean + x) ** 2)) < 1e-3


def test_a_monitor_changes_nothing_and_sees_every_sweep():
    phi, y, _ = instance(100, 0.6, PRIOR)
    plain = solve(phi, y, **MODEL, solver="swamp")
    watched = solve(phi, y, **MODEL, solver="swamp", monitor=lambda mean, _: mean)
    assert len(watched.trace) == plain.iterations
    np.testing.assert_array_equal(watched.trace[-1], plain.mean)
    assert not np.array_equal(watched.trace[0], watched.trace[1])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": np.ones(4)}, "y has shape"),
        ({"y": [1, np.nan, 1]}, "y holds NaN"),
        ({"phi": np.full((3, 5), np.inf)}, "phi holds NaN"),
        ({"phi": np.ones((0, 5))}, "shape"),
        ({"phi": np.zeros((3, 5))}, "all zeros"),
        ({"phi": np.ones((3, 5), complex)}, "complex"),
        ({"solver": "swmap"}, "Did you mean 'swamp'"),
        ({"solver": "amp", "channel": Sign()}, "amp needs the awgn channel"),
        ({"solver": "belief-propagation"}, "needs a sparse matrix"),
        ({"y": [0, 1, 1], "channel": Sign()}, "y holds 0"),
        ({"prior": 0.2}, "prior must be"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(InputError, match=message):
        solve(**({"phi": np.ones((3, 5)), "y": np.ones(3)} | change))


@pytest.mark.parametrize("seed", range(3))
def test_auto_takes_an_ill_conditioned_matrix_to_vamp(seed):
    phi, y, x = instance(200, 0.4, GaussBernoulli(0.1), AWGN(0), amp.Conditioned(100), seed)
    assert mse(solve(phi, y), x) < 1e-8


def test_auto_takes_a_coupled_matrix_to_gamp():
    phi, y, x = instance(1200, 0.6, PRIOR, ensemble=amp.SpatiallyCoupled())
    result = solve(phi, y, **MODEL)
    assert (result.solver, mse(result, x) < 1e-6) == ("gamp", True)
