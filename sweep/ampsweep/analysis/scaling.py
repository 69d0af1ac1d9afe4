"""Finite-size scaling: width ∝ N^−ν, and critical(N) = limit + shift × N^−p.

The two exponents differ in general, and a few sizes barely determine p. So the limit is averaged
over p, weighted by the fit and by a prior that spans the usual values, ½ to 1.
"""

import numpy as np
import xarray as xr

from ampsolvers.component import Array, require
from ampsweep.analysis import boundaries, outcomes
from ampsweep.analysis.logistic import Z95

_NAMES: tuple[str, ...] = "critical", "lower", "upper", "shift", "shift_exponent"
_NAMES += "width_exponent", "width_exponent_lower", "width_exponent_upper"
#: What a boundary says of N → ∞ and of success, which is taken from the largest size.
_CARRIED = "theory", "theory_kind", "theory_note", "reference", "reference_kind", "success_level"
#: The prior of p, which puts ½ and 1 within two standard deviations.
_USUAL_POWER, _POWER_SPREAD = 2 / 3, 0.2
_POWERS = np.linspace(0.25, 1.5, 51)
_PRIOR = np.exp(-0.5 * ((_POWERS - _USUAL_POWER) / _POWER_SPREAD) ** 2)


def extrapolate(
    ds: xr.Dataset,
    along: str | None = None,
    *,
    exponent: float | None = None,
    threshold: float | None = None,
) -> xr.Dataset:
    """The boundary at N → ∞ (`critical`, `lower`, `upper`), from its values at three or more `n`.

    `width_exponent` is ν, with its interval. `shift` and `shift_exponent` give the approach to the
    limit; passing `exponent` fixes the latter.
    """
    require(
        outcomes.checked(ds).sizes.get("n", 0) >= 3,
        "finite-size scaling needs three or more values of n",
    )
    require(exponent is None or exponent > 0, f"exponent must be positive, not {exponent}")
    edge = boundaries.boundary(ds, along, threshold=threshold)
    require(edge.attrs["along"] != "n", "finite-size scaling needs a swept axis besides n")
    inputs = edge["critical"], (edge["upper"] - edge["lower"]) / (2 * Z95)
    fits = xr.apply_ufunc(
        lambda *line: _fit(edge["n"].values.astype(float), exponent, *line),
        *inputs,
        edge["width"],
        edge["width_error"],
        input_core_dims=[["n"]] * 4,
        output_core_dims=[[]] * len(_NAMES),
        vectorize=True,
        keep_attrs=False,
    )
    found = xr.Dataset(dict(zip(_NAMES, fits, strict=True)), attrs=edge.attrs)
    why = "needs a boundary at three sizes"
    found["reason"] = xr.where(found["critical"].isnull(), why, "").astype(object)
    largest = edge.isel(n=-1, drop=True)
    return found.assign({key: largest[key] for key in _CARRIED if key in edge})


def _line(x: Array, y: Array, error: Array) -> tuple[Array, Array, float]:
    """Intercept and slope, their standard errors, and χ²."""
    design = np.stack([np.ones_like(x), x], axis=1) / error[:, None]
    inverse = np.linalg.pinv(design)
    estimate = inverse @ (y / error)
    misfit = float(np.sum((design @ estimate - y / error) ** 2))
    return estimate, np.sqrt(np.sum(inverse**2, axis=1)), misfit


def _fit(
    n: Array, fixed: float | None, critical: Array, error: Array, width: Array, width_error: Array
) -> tuple[float, ...]:
    """Errors grow where the points scatter beyond theirs."""
    nu = doubt = np.nan
    if (fitted := np.isfinite(width_error)).sum() >= 3:
        points = -np.log(n[fitted]), np.log(width[fitted]), width_error[fitted]
        (_, nu), (_, doubt), misfit = _line(*points)
        doubt *= Z95 * max(misfit / (fitted.sum() - 2), 1) ** 0.5
    if (used := np.isfinite(critical)).sum() < 3:
        return *[np.nan] * 5, nu, nu - doubt, nu + doubt
    powers, prior = (np.array([fixed]), 1) if fixed else (_POWERS, _PRIOR)
    fits = [_line(n[used] ** -power, critical[used], error[used]) for power in powers]
    estimates, errors, misfits = map(np.array, zip(*fits, strict=True))
    scatter = max(misfits.min() / (used.sum() - 2), 1)
    weights = prior * np.exp((misfits.min() - misfits) / (2 * scatter))
    weights /= weights.sum()
    limit, power = weights @ estimates[:, 0], weights @ powers
    half = Z95 * np.sqrt(weights @ (scatter * errors[:, 0] ** 2 + (estimates[:, 0] - limit) ** 2))
    scaled = n[used] ** -power / error[used]
    shift = scaled @ ((critical[used] - limit) / error[used]) / (scaled @ scaled)
    return limit, limit - half, limit + half, shift, power, nu, nu - doubt, nu + doubt
