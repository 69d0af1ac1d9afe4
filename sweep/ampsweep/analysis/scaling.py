"""Finite-size scaling: critical(N) = limit + amplitude × N^−ν, where width ∝ N^−ν."""

import numpy as np
import xarray as xr

from ampsolvers.component import Array, require
from ampsweep.analysis import boundaries
from ampsweep.analysis.logistic import Z95

_NAMES = "critical", "lower", "upper", "amplitude", "exponent", "exponent_lower", "exponent_upper"


def extrapolate(
    ds: xr.Dataset,
    along: str | None = None,
    *,
    exponent: float | None = None,
    threshold: float | None = None,
) -> xr.Dataset:
    """The boundary at N → ∞ (`critical`, `lower`, `upper`), from its values at three or more `n`.

    `exponent` is ν, measured from the widths, with an interval whose doubt enters that of the
    boundary. Passing `exponent` fixes the ν of the shift instead. `amplitude` is as above.
    """
    require(ds.sizes.get("n", 0) >= 3, "finite-size scaling needs three or more values of n")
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
    why = "needs three sizes with a fitted boundary, and a width that clearly shrinks"
    found["reason"] = xr.where(found["critical"].isnull(), why, "").astype(object)
    largest = edge.isel(n=-1, drop=True)
    return found.assign({key: largest[key] for key in ("theory", "theory_kind") if key in edge})


def _line(x: Array, y: Array, error: Array) -> tuple[Array, Array]:
    """Intercept and slope, with standard errors that grow if the points scatter beyond theirs."""
    design = np.stack([np.ones_like(x), x], axis=1) / error[:, None]
    inverse = np.linalg.pinv(design)
    estimate = inverse @ (y / error)
    scatter = np.sum((design @ estimate - y / error) ** 2) / (x.size - 2)
    return estimate, np.sqrt(np.sum(inverse**2, axis=1) * max(scatter, 1))


def _fit(
    n: Array, fixed: float | None, critical: Array, error: Array, width: Array, width_error: Array
) -> tuple[float, ...]:
    nu = doubt = np.nan
    if (fitted := np.isfinite(width_error)).sum() >= 3:
        (_, nu), (_, doubt) = _line(-np.log(n[fitted]), np.log(width[fitted]), width_error[fitted])
    exponents = nu, nu - Z95 * doubt, nu + Z95 * doubt
    if (used := np.isfinite(critical)).sum() < 3 or not (fixed or exponents[1] > 0):
        return (np.nan,) * 4 + exponents

    def limit(power: float) -> tuple[Array, Array]:
        return _line(n[used] ** -power, critical[used], error[used])

    (value, amplitude), (spread, _) = limit(fixed or nu)
    shift = 0 if fixed else (limit(nu + doubt)[0][0] - limit(nu - doubt)[0][0]) / 2
    half = Z95 * np.hypot(spread, shift)
    return value, value - half, value + half, amplitude, *exponents
