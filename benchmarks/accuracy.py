"""How far the defaults can be trusted: python benchmarks/accuracy.py GROUP [SEED] [TABLE.csv]

The groups are `blind`, `regression`, `statuses` and `patience`. A table adds a real regression,
with its response in the first column.
"""

import collections
import dataclasses
import itertools
import sys
import tempfile
import warnings

import numpy as np
from sklearn.linear_model import ARDRegression, LassoCV, RidgeCV

import ampsolvers as amp
import ampsweep
import families
from ampsolvers import catalog, solve


def blind(seed):
    print("| Family | Basis pursuit recovers | `solve` recovers | Lost | Wrong, yet sure |")
    print("|---|--:|--:|--:|--:|")
    for name, make in families.NOISELESS.items():
        counts = np.zeros(4, int)
        for trial in range(20):
            phi, x = make(np.random.default_rng([seed, trial]))
            ours, l1 = (solve(phi, phi @ x, solver=it) for it in ("auto", "basis-pursuit"))
            error, l1_error = (np.sum((it.mean - x) ** 2) for it in (ours, l1))
            won, l1_won = error < 1e-4 * (x @ x), l1_error < 1e-4 * (x @ x)
            sure = ours.status == "converged" and ours.variance.sum() < 0.01 * error
            counts += [l1_won, won, l1_won and not won, sure and not won]
        print(f"| {name} | {' | '.join(map(str, counts))} |", flush=True)


def regression(seed, table=None):
    """Each peer runs on the features as they are and standardized, and the better counts."""
    makers = dict(families.REGRESSIONS)
    if table:
        data = np.loadtxt(table, delimiter=",", skiprows=1)
        makers["table"] = families.shuffled(data[:, 1:], data[:, 0])
    warnings.simplefilter("ignore")
    peers = RidgeCV(np.logspace(-4, 5, 28)), LassoCV(), ARDRegression()
    print("| Data | `solve` | RidgeCV | LassoCV | ARDRegression |\n|---|--:|--:|--:|--:|")
    for name, make in makers.items():
        scores = []
        for trial in range(8):
            phi, y, unseen, truth = families.split(make, [seed, trial])
            units = 1, np.where(phi.std(0) > 0, phi.std(0), 1)
            predictions = [unseen @ solve(phi, y).mean] * 2 + [
                peer.fit(phi / unit, y).predict(unseen / unit) for peer in peers for unit in units
            ]
            scores.append([families.r_squared(it, truth) for it in predictions])
        best = np.mean(scores, 0).reshape(-1, 2).max(1)
        print(f"| {name} | {' | '.join(f'{it:.3f}' for it in best)} |", flush=True)


PRIORS = amp.GaussBernoulli(0.15), amp.GaussBernoulli(0.1, 1, 0.5), amp.Bernoulli(0.1)
PRIORS += (amp.Rademacher(),)
CHANNELS = amp.AWGN(0), amp.AWGN(1e-8), amp.AWGN(1e-2), amp.Sign(), amp.Abs(1e-8), amp.ReLU(1e-8)
ENSEMBLES = amp.Gaussian(), amp.Gaussian(5), amp.Signs(), amp.LowRank(0.8), amp.Conditioned(20)
ENSEMBLES += amp.SparseGaussian(0.1), amp.Pooling(pools_per_item=6), amp.SpatiallyCoupled(4)


def random_runs(seed, count, max_iter=None):
    """(result, recovered, squared residual over what the result claims), on random models."""
    rng = np.random.default_rng(seed)
    solvers = [kind() for _, kind in sorted(catalog.built_in(amp.Solver).items())]
    while count:
        solver, prior, channel, ensemble = (
            it[rng.integers(len(it))] for it in (solvers, PRIORS, CHANNELS, ENSEMBLES)
        )
        n = int(rng.integers(60, 160))
        m = round(n * rng.uniform(0.3, 1.1) * (1 if channel.linear else 2))
        phi, x = ensemble.draw(m, n, rng), prior.sample(n, rng)
        y = channel.sample(phi @ x, rng)
        if max_iter:
            solver = dataclasses.replace(solver, max_iter=min(max_iter, solver.max_iter))
        try:
            result = solve(phi, y, prior=prior, channel=channel, solver=solver)
        except amp.InputError:  # they do not go together
            continue
        z, V = phi @ result.mean, np.mean(phi**2 @ result.variance)
        # How far Φx must move to give y.
        miss = np.minimum(y * z, 0) if channel.scale_blind else y - channel.output(z)
        noise = channel.delta + result.learned.get("delta", 0)
        claimed = noise + V + 1e-10 * np.mean(z * z)
        sign = np.sign(result.mean @ x) if channel.sign_blind else 1
        recovered = np.sum((sign * result.mean - x) ** 2) < 1e-4 * (x @ x)
        count -= 1
        yield result, recovered, np.mean(miss**2) / claimed


def statuses(seed):
    counts, worst = collections.Counter(), 0.0
    for result, recovered, ratio in random_runs(seed, 4000):
        counts["recovered" if recovered else "not recovered", result.status.value] += 1
        worst = np.fmax(worst, ratio) if result.status == "converged" else worst
    for key, count in sorted(counts.items()):
        print(*key, count, sep=", ")
    print(f"Largest squared residual of a converged run, over its claim: {worst:.2f}")


_LINEAR = {"rho": 0.2, "delta": 1e-8}
_PATIENCE = [
    (["amp", "centered-amp", "gamp", "vamp", "swamp"], _LINEAR, 0.28, 0.52),
    (["damped-amp", "mse-damped-amp"], _LINEAR, 0.34, 0.62),
    (["l1-amp"], _LINEAR, 0.4, 0.64),
    (["gamp", "vamp", "swamp"], _LINEAR | {"channel": "abs"}, 0.45, 1.05),
    (["gamp", "vamp", "swamp"], _LINEAR | {"channel": "relu"}, 0.48, 0.84),
    (["gamp", "vamp", "swamp"], {"prior": "rademacher", "channel": "sign"}, 1.2, 2.0),
]


def patience(seed):
    """N = 200, 9 values of α and 40 trials, at the usual and ten times the usual limits."""
    print("| Solver | Channel | Boundary | Moves by, in widths |\n|---|---|--:|--:|")
    for names, model, low, high in _PATIENCE:
        for name in names:
            usual = catalog.built_in(amp.Solver)[name]()
            limits = {"max_iter": usual.max_iter}
            limits["patience"] = usual.patience or round(usual.usual_patience())
            long = {"name": "long", "method": name} | {k: 10 * v for k, v in limits.items()}
            problem = model | {"n": 200, "alpha": {"from": low, "to": high, "steps": 9}}
            spec = ampsweep.Spec(seed=seed, trials=40, solvers=[name, long], problem=problem)
            with tempfile.TemporaryDirectory() as folder:
                ds = ampsweep.run(spec, f"{folder}/s.zarr", progress=False)
            edge = ampsweep.boundary(ds, theory=False)
            (short, patient), width = edge["critical"].values, edge["width"].values[0]
            channel, moved = model.get("channel", "awgn"), (short - patient) / width
            print(f"| `{name}` | {channel} | {short:.3f} | {moved:.2f} |", flush=True)


if __name__ == "__main__":
    group, seed, *rest = itertools.chain(sys.argv[1:], ["0"] * (len(sys.argv) == 2))
    groups = {it.__name__: it for it in (blind, regression, statuses, patience)}
    groups[group](int(seed), *rest)
