"""Sweep compressed-sensing solvers over a grid, store the results, and find phase boundaries."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ampsolvers import InputError as InputError
    from ampsweep.analysis.boundaries import boundary as boundary
    from ampsweep.analysis.boundaries import compare as compare
    from ampsweep.analysis.outcomes import average as average
    from ampsweep.analysis.outcomes import success as success
    from ampsweep.analysis.outcomes import success_rate as success_rate
    from ampsweep.analysis.predictions import predict as predict
    from ampsweep.analysis.scaling import extrapolate as extrapolate
    from ampsweep.execution.running import run as run
    from ampsweep.figures.drawing import figure as figure
    from ampsweep.figures.drawing import plot as plot
    from ampsweep.spec.model import Spec as Spec
    from ampsweep.store.access import drop as drop
    from ampsweep.store.access import merge as merge
    from ampsweep.store.access import open_store as open_store

# Loaded on first use: `ampsweep --help` and Dask workers should not wait for xarray or Matplotlib.
_HOMES = {
    "ampsolvers": ["InputError"],
    "ampsweep.analysis.boundaries": ["boundary", "compare"],
    "ampsweep.analysis.outcomes": ["average", "success", "success_rate"],
    "ampsweep.analysis.predictions": ["predict"],
    "ampsweep.analysis.scaling": ["extrapolate"],
    "ampsweep.execution.running": ["run"],
    "ampsweep.figures.drawing": ["figure", "plot"],
    "ampsweep.spec.model": ["Spec"],
    "ampsweep.store.access": ["drop", "merge", "open_store"],
}
__version__ = "0.2.0.dev0"


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(home), name)
    raise AttributeError(f"module 'ampsweep' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*globals(), *(name for names in _HOMES.values() for name in names)]
