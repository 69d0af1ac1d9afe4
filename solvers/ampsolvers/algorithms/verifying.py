"""Hold a solver's results against the data. A solver says that it settled; this says if it fits."""

from dataclasses import replace

import numpy as np

from ampsolvers.component import Array, InputError, with_fields
from ampsolvers.problem import Problem
from ampsolvers.result import Result, Status

#: How many times its claimed variance a squared residual may be, with many measurements. An honest
#: posterior gives at most 1, and one that stopped just short of its fixed point a little more.
SLACK = 3.0
#: Residuals below this share of a measurement's size are within the default stopping tolerance.
NEGLIGIBLE = 3e-6


def verified(problem: Problem, results: list[Result], solver: str) -> list[Result]:
    """The results, each well formed, and `converged` only if it fits y as well as it claims."""
    if not isinstance(results, list | tuple) or len(results) != len(problem):
        raise InputError(f"solver {solver} must return a list with one Result for each cell")
    results = [_well_formed(result, problem.matrix.n, solver) for result in results]
    claiming = [
        cell
        for cell, result in enumerate(results)
        if result.status == Status.CONVERGED and not np.isnan(result.variance).all()
    ]
    if claiming:
        some = problem if len(claiming) == len(problem) else problem.take(np.array(claiming))
        ratios = contradiction(some, [results[cell] for cell in claiming])
        # Few measurements scatter: a χ² with M degrees of freedom seldom passes this.
        allowed = SLACK * (1 + 6 / np.sqrt(problem.matrix.m))
        for cell, ratio in zip(claiming, ratios, strict=True):
            if not ratio <= allowed:
                results[cell] = replace(results[cell], status=Status.INCONSISTENT)
    return results


def contradiction(problem: Problem, results: list[Result]) -> Array:
    """⟨g_out²(Δ + V)⟩ at ω = Φ·mean. On a linear channel that is ⟨(y − Φ·mean)²/(Δ + V)⟩."""
    phi, channel = problem.matrix, problem.channel
    if "delta" in problem.learn:
        deltas = zip(results, np.ravel(channel.delta), strict=True)
        learned = [[result.learned.get("delta", start)] for result, start in deltas]
        channel = with_fields(channel, {"delta": np.array(learned)})
    omega = phi.exact(np.array([result.mean for result in results]))
    V = np.vecdot([result.variance for result in results], phi.column_norms)[:, None] / phi.m
    V = V * np.maximum(phi.row_norms / phi.row_power, 1e-12)
    V = V + NEGLIGIBLE**2 * np.mean(omega**2, 1, keepdims=True) + 1e-300
    with np.errstate(all="ignore"):
        g = channel.score(problem.y, omega, V)[0]
        return np.asarray(np.mean(g * g * (channel.delta + V), 1))


def _well_formed(result: Result, n: int, solver: str) -> Result:
    if not isinstance(result, Result):
        raise InputError(f"solver {solver} must return Results, not {type(result).__name__}")
    arrays = {}
    for name in ("mean", "variance", "inclusion"):
        array = np.asarray(getattr(result, name))
        if array.shape != (n,) or array.dtype.kind not in "biuf":
            raise InputError(
                f"solver {solver} returned a {name} of shape {array.shape} and type "
                f"{array.dtype}; it must be {n} real numbers, of shape ({n},)"
            )
        arrays[name] = array.astype(float, copy=False)
    if result.status not in _ENDINGS:
        raise InputError(
            f"solver {solver} returned the status {result.status!r}; "
            f"choose from {', '.join(_ENDINGS)}"
        )
    status, finite = Status(result.status), np.isfinite(arrays["mean"])
    if not finite.all() or np.isinf(arrays["variance"]).any():
        arrays["mean"], status = np.where(finite, arrays["mean"], 0.0), Status.DIVERGED
    return replace(result, status=status, **arrays)  # type: ignore[arg-type]


_ENDINGS = [it for it in Status if it not in (Status.PENDING, Status.ERROR, Status.SKIPPED)]
