"""Composite Gauss-Legendre rules, for integrands with features at two very different scales."""

from collections.abc import Iterable

import numpy as np
from numpy.polynomial.legendre import leggauss

from ampsolvers.component import Array

_NODES, _WEIGHTS = leggauss(8)
_STEPS = np.array([*range(1, 11), 12, 15, 20, 28, 40], dtype=float)
_EDGES = np.concatenate([-_STEPS[::-1], [0], _STEPS])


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


def edges_of(nodes: Array) -> Array:
    """Panel edges as fine as a rule with these nodes, from which to build a finer one."""
    return nodes[..., :: _NODES.size]


def log_normal(x: Array | float, variance: Array | float) -> Array:
    """log N(x; 0, variance)."""
    density: Array = -0.5 * (x * x / variance + np.log(2 * np.pi * variance))
    return density
