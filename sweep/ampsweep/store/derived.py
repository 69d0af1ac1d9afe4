"""The variables that follow from a study alone, and are stored so that they travel with its cells.

Each has every dimension, `trial` included: `xarray.concat` may take a variable that lacks the
joined dimension from the first dataset alone.
"""

import hashlib
import json
from collections.abc import Iterable
from typing import Any

import numpy as np

from ampsolvers.component import Array, is_number
from ampsweep.spec.cells import combinations
from ampsweep.spec.study import Study, record_key

MEANINGS = {
    "success_level": "nmse below which a trial succeeds; 0: exact recovery; NaN: no transition",
    "fingerprint": "identifies the cell's solver, options and model, for the theory",
}
#: Fingerprints are whole numbers below this, held in float64, which has NaN. The bits to spare
#: let one be recovered by rounding after a mean over trials.
MODULUS = 2.0**46


def variables(study: Study) -> dict[str, Array]:
    """Read-only views of the study's shape, which take no memory for the trials."""
    arrays = {"success_level": success_levels(study), "fingerprint": fingerprints(study)}
    return {name: np.broadcast_to(array[..., None], study.shape) for name, array in arrays.items()}


def success_levels(study: Study) -> Array:
    """For each point of the grid; the dimensions on which it does not depend have size 1."""
    if study.success is not None:
        return np.array(study.success)
    swept = [key for key in study.axes if key in study.model_keys]
    points = combinations(study.problem, swept)
    levels = [study.levels.get(record_key(values, study.model_keys)) for values in points]
    shape = [len(axis) if key in swept else 1 for key, axis in study.axes.items()]
    return np.array(levels, dtype=float).reshape(shape)


def fingerprints(study: Study) -> Array:
    """For each point of the grid, the sum of the `terms` of its keys; NaN where no solver runs.

    So it does not depend on a solver's label, or on which keys are axes. Stored fingerprints are
    matched against these, so a change to the formula is a change of the store's format.
    """
    keys, found = list(study.axes)[1:], np.empty(study.shape[:-1])
    shared: dict[str, Any] = {"digests": study.digests, "success": study.success} | study.problem
    for at, (label, options) in enumerate(study.solvers.items()):
        table = shared | options | {"revision": study.revisions[label]}
        fixed = [(key, value) for key, value in table.items() if not isinstance(value, list)]
        total = np.array(sum(_term(key, value) for key, value in fixed) % int(MODULUS), float)
        for dimension, key in enumerate(keys):
            column, places = np.full(len(study.axes[key]), np.nan), study.places(label, key)
            column[places] = terms(key, table[key]) if isinstance(table.get(key), list) else 0
            total = (total + column.reshape(-1, *[1] * (len(keys) - 1 - dimension))) % MODULUS
        found[at] = total
    return found


def terms(key: str, values: Iterable[Any]) -> Array:
    """What each value of a key adds to a fingerprint."""
    return np.array([_term(key, value) for value in values], dtype=float)


def _term(key: str, value: Any) -> int:
    text = json.dumps([key, float(value) if is_number(value) else value], sort_keys=True)
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8]) % int(MODULUS)
