"""The spec as the user writes it."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import BeforeValidator, Field

from ampsolvers import catalog
from ampsolvers.component import InputError
from ampsweep.spec import reading
from ampsweep.spec.matrix_file import File


def _not_a_flag(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


def _as_list(value: object) -> object:
    return [value] if isinstance(value, str | Path | dict) else value


def _name(value: object) -> object:
    return value.strip().casefold() if isinstance(value, str) else value


Whole = Annotated[int, BeforeValidator(_not_a_flag)]
Listed = BeforeValidator(_as_list)
Name = BeforeValidator(_name)
Format = Annotated[Literal["png", "pdf", "svg"], Name]


class Table(pydantic.BaseModel):
    """A table whose keys may be in any case, with - or _, and whose errors are InputErrors."""

    model_config = pydantic.ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def __init__(self, /, **data: Any) -> None:
        what = f"key in {type(self).__name__.lower()}"
        try:
            super().__init__(**known_keys(data, type(self).model_fields, what))
        except pydantic.ValidationError as invalid:
            error = invalid.errors()[0]
            key = ".".join(str(part) for part in error["loc"] if str(part).isidentifier())
            if isinstance(inner := error.get("ctx", {}).get("error"), InputError):
                raise InputError(f"{key}: {inner}") from None
            if error["type"] == "missing":
                raise InputError(f"the key {key} is missing; add it") from None
            message = error["msg"].removeprefix("Value error, ").removeprefix("Input ")
            raise InputError(f"{key}: {message}, not {error['input']!r}") from None


def known_keys(table: Mapping[str, Any], known: Iterable[str], what: str) -> dict[str, Any]:
    """`table` with its keys spelt as in `known`."""
    names, renamed = {key: key for key in known}, {}
    for given, value in table.items():
        if (key := catalog.look_up(given, names, what)) in renamed:
            raise InputError(f"the key {key} is given twice; remove one")
        renamed[key] = value
    return renamed


class Search(Table):
    """Spend trials only where the boundary is uncertain. `trials` is then an upper limit."""

    along: Annotated[str, Name] = "alpha"
    #: The wanted half-width of the 95% interval.
    precision: float = Field(gt=0)


Kind = Literal[
    "phase", "boundary", "regions", "success", "error", "time", "traces", "scaling", "stability"
]
Variable = Literal["mse", "nmse", "support_error", "iterations", "seconds", "time_to_solution"]
_TIMES = "seconds", "time_to_solution"


class Figure(Table):
    kind: Annotated[Kind, Name]
    #: The file's name, without a suffix. By default, the kind.
    name: str | None = Field(default=None, pattern=r"^\w[\w .-]{0,99}$")
    x: Annotated[str | None, Name] = None
    y: Annotated[str | None, Name] = None
    variable: Annotated[Variable, Name] = "mse"
    average: Annotated[Literal["mean", "median", "db"], Name] = "median"
    #: A solver option whose best value is chosen with the truth. The figure says so.
    best_over: Annotated[str | None, Name] = None
    #: Draw only these values of some axes.
    where: dict[str, Any] = {}

    @property
    def shows_time(self) -> bool:
        return self.kind == "time" or (self.kind == "error" and self.variable in _TIMES)


class Cluster(Table):
    kind: Annotated[Literal["local", "slurm", "pbs", "sge", "lsf", "scheduler"], Name] = "local"
    #: local: the number of processes. By default, the cores, or as many as fit in memory.
    workers: Whole | None = Field(default=None, ge=1, le=1024)
    #: scheduler: the address or scheduler file of a running Dask scheduler.
    address: str | None = None
    #: Batch systems: `jobs` jobs at once, each with `cores` workers that share `memory`.
    jobs: Whole = Field(default=1, ge=1, le=10_000)
    cores: Whole = Field(default=1, ge=1, le=1024)
    memory: str = "4GB"
    #: [days-]hours:minutes:seconds, or a shorter form that the batch system knows.
    walltime: str = "01:00:00"
    queue: str | None = Field(default=None, pattern=r"^[\w.,@:/-]+$")
    account: str | None = Field(default=None, pattern=r"^[\w.,@:/-]+$")
    #: Extra directives, and shell lines that run before the workers start. Both are code.
    directives: Annotated[list[str], Listed] = []
    prologue: Annotated[list[str], Listed] = []
    #: The name by which jobs reach this machine, or the network interface that all use.
    host: str | None = None
    interface: str | None = Field(default=None, pattern=r"^[\w.:-]+$")
    #: A folder that all nodes see, for the run's key and the jobs' logs.
    folder: Path | None = None
    #: Serve Dask's dashboard, on loopback.
    dashboard: bool = False

    @pydantic.model_validator(mode="before")
    @classmethod
    def _kind_follows_from_keys(cls, data: dict[str, Any]) -> dict[str, Any]:
        if "kind" not in data and (batch := sorted({"jobs", "queue", "walltime"} & data.keys())):
            raise InputError(f'{batch[0]} needs a batch system; add kind = "slurm"')
        return {"kind": "scheduler", **data} if data.get("address") else data

    @pydantic.field_validator("walltime")
    @classmethod
    def _is_a_duration(cls, text: str, info: pydantic.ValidationInfo) -> str:
        if not re.fullmatch(r"([0-9]+-)?[0-9]+(:[0-9]+){0,2}", text):
            raise ValueError('should be like "02:00:00" or, with days, "1-12:00:00"')
        if not text.strip("0:-") and info.data.get("kind") != "slurm":  # to Slurm, 0 is no limit
            raise ValueError("should be more than zero")
        return text

    @property
    def walltime_seconds(self) -> int:
        """One or two numbers mean what they mean to the batch system itself."""
        second, minute, hour, day = 1, 60, 3600, 86400
        numbers = [int(number) for number in self.walltime.replace("-", ":").split(":")]
        if "-" in self.walltime:
            units = [day, hour, minute, second][: len(numbers)]
        elif self.kind == "lsf" and len(numbers) < 3:
            units = [hour, minute][-len(numbers) :]
        elif self.kind == "slurm" and len(numbers) == 1:
            units = [minute]
        else:
            units = [hour, minute, second][-len(numbers) :]
        return sum(number * unit for number, unit in zip(numbers, units, strict=True))


class Spec(Table):
    """A study. docs/spec.md describes every key."""

    description: str = ""
    seed: Whole = Field(default=0, ge=0, lt=2**63)
    trials: Whole = Field(default=20, ge=1)
    solvers: Annotated[list[str | dict[str, Any]], Listed] = Field(min_length=1)
    problem: dict[str, Any]
    #: A trial succeeds if its nmse is below this. By default the level follows the noise.
    success: float | None = Field(default=None, gt=0)
    #: How many iterations' errors to keep; true for all, up to 1000.
    traces: bool | Annotated[int, Field(ge=0)] = False
    #: Solve cells one at a time, and store `time_to_solution`. A figure of time implies it.
    timing: bool = False
    search: Search | None = None
    #: By default, the figure that suits the axes.
    figures: Annotated[list[Figure], Listed] | None = None
    formats: Annotated[list[Format], Listed] = ["png"]
    plugins: Annotated[list[Path], Listed] = []
    cluster: Cluster = Cluster()

    @pydantic.field_validator("figures", mode="before")
    @classmethod
    def _a_name_is_a_kind(cls, figures: Any) -> Any:
        figures = _as_list(figures)
        if not isinstance(figures, list):
            return figures
        return [{"kind": each} if isinstance(each, str) else each for each in figures]

    @classmethod
    def load(
        cls, source: str | os.PathLike[str], settings: Iterable[str] = (), **replaced: Any
    ) -> Self:
        """Read a TOML file or a bundled pipeline.

        `replaced` takes the place of whole keys. `settings`, such as "rho=0.3", come after that.
        """
        file = reading.locate(source)
        table = reading.read_toml(file)
        if "problem" not in map(catalog.canonical, table):
            raise InputError(f"{file} has no [problem] table; `ampsweep new` writes an example")
        return cls.from_table(table, settings, replaced, file.parent)

    @classmethod
    def from_table(
        cls,
        table: Mapping[str, Any],
        settings: Iterable[str],
        replaced: Mapping[str, Any],
        folder: Path = Path(),
    ) -> Self:
        """As `load`, for keys that have been read. The files that they name are in `folder`."""
        table = known_keys(table, cls.model_fields, "key in spec") | dict(replaced)
        written = _problem_keys(table).get("path")
        for setting in settings:
            reading.override(table, setting, cls.model_fields)
        keys = _problem_keys(table)
        # A plug-in's key may be called `path` too, and need not be a file.
        is_file = catalog.canonical(str(keys.get("matrix"))) == File.name
        if is_file and isinstance(written, str) and keys.get("path") is written:
            path = str(folder / os.path.expanduser(keys["path"]))
            table["problem"] = {
                key: path if catalog.canonical(key) == "path" else value
                for key, value in table["problem"].items()
            }
        spec = cls(**table)
        plugins = [folder / os.path.expanduser(path) for path in spec.plugins]
        return spec.model_copy(update={"plugins": plugins})


def _problem_keys(table: Mapping[str, Any]) -> dict[str, Any]:
    """The keys of [problem] by their canonical names, before they have been checked."""
    problem = table["problem"] if isinstance(table["problem"], dict) else {}
    return {catalog.canonical(key): value for key, value in problem.items()}
