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


def cell_at(study: Study, models: Models, index: tuple[int, ...]) -> Cell:
    """`index` has one entry for each of `study.axes`."""
    at = {key: axis[i] for (key, axis), i in zip(study.axes.items(), index, strict=True)}
    problem, options = (
        {key: at[key] if isinstance(value, list) else value for key, value in table.items()}
        for table in (study.problem, study.solvers[at["solver"]])
    )
    return Cell(
        problem["n"],
        rows(problem["alpha"], problem["n"]),
        models.build("matrix", problem["matrix"], problem),
        models.build("prior", problem["prior"], problem),
        models.build("channel", problem["channel"], problem),
        models.build("solver", options["method"], options),
        *assumptions(models, problem | options),
        frozenset(options.get("learn", "").split()),
    )
