"""What one cell of a study asks for, as objects."""

import itertools
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from ampsolvers import Channel, Ensemble, Prior, Solver
from ampsolvers.component import Array
from ampsweep.spec.models import Models
from ampsweep.spec.study import Study


class Cell(NamedTuple):
    n: int
    m: int
    ensemble: Ensemble
    prior: Prior
    channel: Channel
    solver: Solver
    #: What the solver is told, which by default is the truth, and what it learns instead.
    assumed_prior: Prior
    assumed_channel: Channel
    learn: frozenset[str]


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def combinations(table: Mapping[str, Any], keys: Iterable[str]) -> Iterator[dict[str, Any]]:
    """`table` at every combination of the axes among `keys`, and at the start of the others."""
    first = {key: listed(value)[0] for key, value in table.items()}
    keys = [key for key in keys if key in table]
    for chosen in itertools.product(*(listed(table[key]) for key in keys)):
        yield first | dict(zip(keys, chosen, strict=True))


def rows(alpha: float, n: int) -> int:
    return round(alpha * n)


def assumptions(models: Models, values: dict[str, Any]) -> tuple[Prior, Channel]:
    prior = models.build("prior", values.get("assumed_prior", values["prior"]), values, "assumed_")
    return prior, models.build("channel", values["channel"], values, "assumed_")


def values_at(study: Study, index: tuple[int, ...]) -> dict[str, Any]:
    """The problem's keys and the solver's options. `index` has an entry for each axis."""
    at = {key: axis[i] for (key, axis), i in zip(study.axes.items(), index, strict=True)}
    table = study.problem | study.solvers[at["solver"]]
    return {key: at[key] if isinstance(value, list) else value for key, value in table.items()}


def cell_of(models: Models, values: dict[str, Any], ensemble: Ensemble | None = None) -> Cell:
    """`ensemble` takes the place of the matrix that `values` names."""
    assumed_prior, assumed_channel = assumptions(models, values)
    return Cell(
        n=values["n"],
        m=rows(values["alpha"], values["n"]),
        ensemble=ensemble or models.build("matrix", values["matrix"], values),
        prior=models.build("prior", values["prior"], values),
        channel=models.build("channel", values["channel"], values),
        solver=models.build("solver", values["method"], values),
        assumed_prior=assumed_prior,
        assumed_channel=assumed_channel,
        learn=frozenset(values.get("learn", "").split()),
    )


def shared_points(here: Study, there: Study, without: Collection[str] = ()) -> tuple[Array, Array]:
    """The flat points of two grids that are the same runs, as pairs in the order of `there`.

    `here` must have every value at which `there` runs a solver that they share.
    """
    pairs = [np.empty((2, 0), int)]
    for label in here.solvers.keys() & there.solvers.keys() - set(without):
        index = [{"solver": [list(study.solvers).index(label)]} for study in (here, there)]
        for key in (here.axes | there.axes).keys() - {"solver"}:
            values = there.values(label, key)
            if key not in here.axes:
                mine, theirs = [0], there.places(label, key)[:1]
            elif values:
                place = {value: at for at, value in enumerate(here.axes[key])}
                mine = [place[value] for value in values]
                theirs = there.places(label, key) if key in there.axes else [0]
            else:  # its results repeat along this axis there, so the first will do
                mine = here.places(label, key)
                theirs = [0] * len(mine)
            index[0][key], index[1][key] = mine, theirs
        flat = []
        for study, places in zip((here, there), index, strict=True):
            mesh = dict(zip(places, np.ix_(*places.values()), strict=True))
            points = np.ravel_multi_index([mesh[key] for key in study.axes], study.shape[:-1])
            flat.append(np.broadcast_to(points, [*map(len, places.values())]).ravel())
        pairs.append(np.array(flat))
    mine_at, theirs_at = np.hstack(pairs)
    order = np.argsort(theirs_at, kind="stable")
    return mine_at[order], theirs_at[order]
