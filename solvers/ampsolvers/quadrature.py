"""Composite Gauss-Legendre rules, for integrands with features at two very different scales."""

from collections.abc import Callable, Iterable

import numpy as np
from numpy.polynomial.legendre import leggauss, legvander

from ampsolvers.component import Array

_NODES, _WEIGHTS = leggauss(8)
_STEPS = np.array([*range(1, 11), 12, 15, 20, 28, 40], dtype=float)
_EDGES = np.concatenate([-_STEPS[::-1], [0], _STEPS])

#: Just inside a panel's ends, since the integrand may jump at an edge.
_ENDS = np.array([-1, 1]) * (1 - 1e-9)
#: Takes the values at the nodes to those of the polynomial through them at the ends.
_TO_ENDS = np.linalg.solve(legvander(_NODES, 7).T, legvander(_ENDS, 7).T)
#: A panel is split if that polynomial's error, times its length, exceeds this share of the
#: integral. The rule is exact to twice that degree, so its own error is far smaller.
_ROUGH = 1e-4
#: Halvings that reach the rounding error of an edge, and the panels in one row at which what
#: looks rough must be the integrand's own rounding error.
_MOST_HALVINGS, _MOST_PANELS = 50, 500


def panels(edges: Array) -> tuple[Array, Array]:
    """Nodes and weights over the sorted panel `edges`, along the last axis."""
    half = np.diff(edges)[..., None] / 2
    shape = (*edges.shape[:-1], -1)
    nodes = edges[..., :-1, None] + half * (1 + _NODES)
    return nodes.reshape(shape), (half * _WEIGHTS).reshape(shape)


def around(features: Iterable[tuple[float, Array]]) -> tuple[Array, Array]:
    """One rule for each row, that resolves every (centre, widths) feature out to 40 widths.

    `widths` has shape (rows, 1). Gauss-Hermite would miss a narrow feature inside a wide one.
    """
    edges = np.concatenate([centre + width * _EDGES for centre, width in features], axis=-1)
    return panels(np.sort(edges))


def adaptive(integrand: Callable[[Array, Array], Array], edges: Array) -> Array:
    """Integrals over each row of sorted `edges`, halving the panels that are not yet smooth.

    `integrand(rows, x)` gets the row of each panel and x of shape (panels, points), and returns
    (terms, panels, points). The result is (terms, rows). A panel is judged at its two ends, so a
    peak of any width is found if an edge lies on it.
    """
    count = len(edges)
    rows = np.repeat(np.arange(count), edges.shape[1] - 1)
    low, high = edges[:, :-1].ravel(), edges[:, 1:].ravel()
    wanted = high > low
    wanted[0] = True  # so that even empty rows get an integral of the right shape
    rows, low, high = rows[wanted], low[wanted], high[wanted]

    def by_row(parts: Array) -> Array:
        return np.array([np.bincount(rows, part, count) for part in parts])

    total = np.zeros((1, count))
    for halvings in range(_MOST_HALVINGS + 1):
        half = (high - low) / 2
        values = integrand(rows, low[:, None] + half[:, None] * (1 + np.r_[_NODES, _ENDS]))
        at_nodes, at_ends = values[..., : _NODES.size], values[..., _NODES.size :]
        parts = half * (at_nodes @ _WEIGHTS)
        errors = half * np.abs(at_ends - at_nodes @ _TO_ENDS).sum(-1)
        sizes = np.abs(total) + by_row(np.abs(parts))
        rough = (errors > _ROUGH * sizes[:, rows]).any(0)
        if halvings == _MOST_HALVINGS or rough.sum() > _MOST_PANELS * count:
            rough[:] = False
        total = total + by_row(np.where(rough, 0, parts))
        if not rough.any():
            break
        middle = (low + half)[rough]
        rows, low, high = (
            np.tile(rows[rough], 2),
            np.r_[low[rough], middle],
            np.r_[middle, high[rough]],
        )
    return total


def edges_of(nodes: Array) -> Array:
    """Panel edges as fine as a rule with these nodes, from which to build a finer one."""
    return nodes[..., :: _NODES.size]


def log_normal(x: Array | float, variance: Array | float) -> Array:
    """log N(x; 0, variance)."""
    density: Array = -0.5 * (x * x / variance + np.log(2 * np.pi * variance))
    return density
