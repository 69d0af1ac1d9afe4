"""What one cell of a study asks for, as objects."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from ampsolvers import Channel, Ensemble, Prior, Solver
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
