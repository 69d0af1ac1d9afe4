"""Problems that are far from the papers' settings. Each maker takes a random generator."""

import numpy as np
import scipy.fft
import scipy.linalg
from sklearn.datasets import load_diabetes, make_friedman1


def sparse(rng, n, k, *, signs=False, decades=0.0):
    values = rng.normal(size=k)
    if signs or decades:
        values = np.sign(values) * 10 ** rng.uniform(0, decades, k)
    x = np.zeros(n)
    x[rng.permutation(n)[:k]] = values
    return x


def haar(n):
    if n == 1:
        return np.ones((1, 1))
    coarse, fine = np.kron(haar(n // 2), [[1], [1]]), np.kron(np.eye(n // 2), [[1], [-1]])
    return np.hstack([coarse, fine]) / 2**0.5


def dct(n):
    return scipy.fft.idct(np.eye(n), norm="ortho", axis=0)


def correlated(rng, m, n, neighbours):
    factor = np.linalg.cholesky(scipy.linalg.toeplitz(neighbours ** np.arange(n)))
    return rng.normal(size=(m, n)) @ factor.T


def _masked(basis, rng, m):
    return np.kron(basis, basis)[rng.permutation(len(basis) ** 2)[:m]]


def _blur(width):
    return np.exp(-0.5 * (np.subtract.outer(np.arange(0, 200, 2), np.arange(200)) / width) ** 2)


def _ill_conditioned(rng):
    left, right = (np.linalg.qr(rng.normal(size=(size, 80)))[0] for size in (80, 160))
    return left * np.geomspace(1, 1e-5, 80) @ right.T


#: Each gives (Φ, x). Most lie near the limit of basis pursuit.
NOISELESS = {
    "±1 entries": lambda r: (r.normal(size=(100, 200)), sparse(r, 200, 36, signs=True)),
    "eight decades": lambda r: (r.normal(size=(100, 200)), sparse(r, 200, 30, decades=8)),
    "two scales": lambda r: (
        r.normal(size=(150, 300)),
        1e5 * sparse(r, 300, 10) + sparse(r, 300, 42, signs=True),
    ),
    "uneven columns": lambda r: (
        r.normal(size=(100, 200)) * r.uniform(0.5, 2, 200),
        sparse(r, 200, 27, signs=True),
    ),
    "uneven rows": lambda r: (
        r.normal(size=(100, 200)) * 10 ** r.uniform(-2, 2, (100, 1)),
        sparse(r, 200, 32, signs=True),
    ),
    "pixel mask × DCT": lambda r: (_masked(dct(16), r, 100), sparse(r, 256, 30)),
    "pixel mask × Haar": lambda r: (_masked(haar(16), r, 190), sparse(r, 256, 8)),
    "0/1 patterns × DCT": lambda r: (
        (r.random((90, 256)) < 0.5) @ dct(256),
        sparse(r, 256, 24) + 30 * np.eye(256)[0],
    ),
    "overcomplete DCT": lambda r: (
        np.cos(np.pi * np.outer(np.arange(64) + 0.5, np.arange(256)) / 256),
        sparse(r, 256, 5),
    ),
    "spikes and sines": lambda r: (np.c_[np.eye(64), dct(64)], sparse(r, 128, 20)),
    "Gaussian blur": lambda r: (_blur(2.5), sparse(r, 200, 8)),
    "correlated columns": lambda r: (correlated(r, 80, 200, 0.95), sparse(r, 200, 14)),
    "steps": lambda r: (r.normal(size=(60, 150)) @ np.tri(150), sparse(r, 150, 7)),
    "pooling": lambda r: (r.random((60, 200)) < 0.08, 1.0 * (sparse(r, 200, 12) != 0)),
    "Cauchy entries": lambda r: (r.standard_cauchy((80, 160)), sparse(r, 160, 12)),
    "low rank": lambda r: (
        r.normal(size=(120, 70)) @ r.normal(size=(70, 200)),
        sparse(r, 200, 18, signs=True),
    ),
    "ill conditioned": lambda r: (_ill_conditioned(r), sparse(r, 160, 24, signs=True)),
    "square": lambda r: (r.normal(size=(96, 96)), r.normal(size=96)),
    "square, positive": lambda r: (r.random((64, 64)) * 10 ** r.uniform(-1, 1, 64), r.random(64)),
    "tall": lambda r: (r.normal(size=(200, 80)), sparse(r, 80, 80, decades=6)),
    "Vandermonde": lambda r: (np.vander(r.uniform(0, 3, 60), 9), r.normal(size=9)),
}


def _linear(features, rng, k, snr, rows):
    y = features @ sparse(rng, features.shape[1], k)
    return features, y / y.std() + rng.normal(size=y.size) / snr**0.5, rows


def _mixed_units(rng):
    features, y, rows = _linear(rng.normal(size=(1150, 30)), rng, 6, 50, 150)
    return features * 10 ** rng.uniform(-2, 3, 30), y, rows


def _spectra(rng):
    scores = rng.normal(size=(800, 30))
    waves = np.cos(np.pi * np.outer(np.arange(30), np.linspace(0, 1, 100)))
    features = scores * 0.6 ** np.arange(30) @ waves + 1e-5 * rng.normal(size=(800, 100))
    return features, *_linear(scores[:, :12], rng, 12, 25, 160)[1:]


def _factors(rng):
    factors, y, rows = _linear(rng.normal(size=(1080, 5)), rng, 5, 4, 80)
    return factors @ rng.normal(size=(5, 300)) + rng.normal(size=(1080, 300)), y, rows


def shuffled(features, y):
    """The maker of a real table's splits, with three quarters to learn from."""

    def make(rng):
        order = rng.permutation(len(y))
        return features[order], y[order], 3 * len(y) // 4

    return make


#: Each gives (features, y, the number of rows to learn from).
REGRESSIONS = {
    "diabetes": shuffled(*load_diabetes(return_X_y=True, scaled=False)),
    "mixed units": _mixed_units,
    "collinear spectra": _spectra,
    "latent factors": _factors,
    "wide and sparse": lambda r: _linear(r.normal(size=(1100, 300)), r, 8, 10, 100),
    "wide and dense": lambda r: _linear(r.normal(size=(1100, 200)), r, 200, 10, 100),
    "correlated": lambda r: _linear(correlated(r, 1100, 200, 0.9), r, 10, 5, 100),
    "rare 0/1 features": lambda r: _linear(
        1.0 * (correlated(r, 1120, 400, 0.8) > r.uniform(0, 2, 400)), r, 10, 5, 120
    ),
    "one row to spare": lambda r: _linear(correlated(r, 1101, 100, 0.5), r, 30, 5, 101),
    "Friedman 1": lambda r: (*make_friedman1(1100, 40, noise=1, random_state=r.integers(999)), 100),
}


def split(make, seed):
    """Centered features and responses: those to learn from, then those held out."""
    features, y, rows = make(np.random.default_rng(seed))
    features, y = features - features[:rows].mean(0), y - y[:rows].mean()
    return features[:rows], y[:rows], features[rows:], y[rows:]


def r_squared(predicted, y):
    return 1 - np.mean((predicted - y) ** 2) / y.var()
