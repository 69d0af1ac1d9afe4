"""A spec with every default filled in and every range expanded. It is data, and names no code."""

import copy
import functools
import hashlib
import json
import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from ampsolvers.component import is_number, require

#: The way in which instances are drawn. It never changes; solvers have their own `revision`.
INSTANCES = 1
#: A key of `Study.digests`.
MATRIX_FILE = "matrix file"
#: The success level that asks for the exact recovery of a discrete signal.
EXACT = 0.0
MOST_CELLS = 20_000_000
MOST_TRACE_VALUES = 200_000_000


@functools.cache
def numerics() -> str:
    """Names what determines an instance: our way of drawing it, and NumPy's random streams."""
    rng = np.random.default_rng([1, 2])
    draws: list[Any] = [
        rng.standard_normal(64, dtype=np.float32),
        rng.standard_normal(64),
        rng.random(8),
    ]
    draws += [rng.permutation(16), rng.integers(0, 99, 8), rng.geometric(0.1, 8)]
    stream = np.concatenate(draws).astype("<f4").tobytes()
    return f"{INSTANCES}-{hashlib.sha256(stream).hexdigest()[:8]}"


@dataclass(frozen=True)
class Study:
    """In `problem` and in each solver's options, a list is an axis and anything else is fixed."""

    seed: int
    trials: int
    problem: dict[str, Any]
    #: By label: `method`, and its options.
    solvers: dict[str, dict[str, Any]]
    traces: int
    numerics: str
    #: By label: the solver's `revision`, then a + and a hash for each plug-in class of its own.
    revisions: dict[str, str]
    #: A hash of each plug-in class in the model, and of the matrix if it came from a file.
    digests: dict[str, str]
    #: The keys of the prior, the channel and the matrix.
    keys: dict[str, list[str]]
    #: Cells are solved one at a time, and have a `time_to_solution`.
    timing: bool = False
    #: The layout of store format 1, in which a fixed option has no place of its own on an axis.
    fixed_options_repeat: bool = False
    #: Other hashes by which a store may know the same things. They are not stored.
    equivalent_digests: dict[str, list[str]] = field(default_factory=dict, compare=False)
    #: Lengths at which some stored traces may have been cut.
    shorter_traces: list[int] = field(default_factory=list)
    # The rest shapes only the analysis, so a later spec may change it.
    #: The success level of every cell, or None where `levels` gives it.
    success: float | None = None
    search: dict[str, Any] | None = None
    figures: list[dict[str, Any]] | None = None
    # What the theory said when the study ran, so that no table needs a plug-in's code. The keys
    # come from `record_key`, and None stands for NaN, which JSON lacks.
    #: The default success level of each model.
    levels: dict[str, float | None] = field(default_factory=dict)
    #: The measured scale of a matrix that declares none: a row's mean squared norm.
    scales: dict[str, float] = field(default_factory=dict)
    #: The reference thresholds of a plug-in prior or channel.
    thresholds: dict[str, list[float | None]] = field(default_factory=dict)
    #: Each solver's own threshold, where the solver or a part of the model is a plug-in.
    predictions: dict[str, dict[str, Any]] = field(default_factory=dict)

    @cached_property
    def axes(self) -> dict[str, list[Any]]:
        """Every dimension but `trial`, in order.

        An option's axis holds each value at which some solver runs, with None (unset) last.
        """
        tables = self.problem, *self.solvers.values()
        swept = {key for table in tables for key in table if isinstance(table[key], list)}
        axes: dict[str, list[Any]] = {"solver": list(self.solvers)}
        for key in sorted(swept):
            if key in self.problem:
                axes[key] = self.problem[key]
                continue
            used = {value for label in self.solvers for value in self.values(label, key) or []}
            axes[key] = sorted(used - {None}) + [None] * (None in used)
        return axes

    @property
    def dims(self) -> tuple[str, ...]:
        return (*self.axes, "trial")

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return (*map(len, self.axes.values()), self.trials)

    @cached_property
    def model_keys(self) -> list[str]:
        """The keys of the prior, the channel and the matrix that could be axes."""
        keys = [key for kind in ("prior", "channel", "matrix") for key in self.keys[kind]]
        return [key for key in keys if not isinstance(self.problem[key], str)]

    def check_size(self) -> None:
        cells, sizes = math.prod(self.shape), dict(zip(self.dims, self.shape, strict=True))
        require(
            cells <= MOST_CELLS,
            f"the grid {sizes} has {cells:,} cells, and a store holds {MOST_CELLS:,}; "
            "use fewer values or trials, or split the study",
        )
        require(
            cells * self.traces <= MOST_TRACE_VALUES,
            f"traces of {self.traces} iterations in {cells:,} cells pass the limit of "
            f"{MOST_TRACE_VALUES:,} values; give traces a smaller number, or use fewer cells",
        )

    def values(self, label: str, key: str) -> list[Any] | None:
        """The values of the axis `key` at which solver `label` runs; None if it has no such key.

        Every solver has the `assumed_` keys, and is told the truth where it leaves them unset.
        """
        table = self.problem if key in self.problem else self.solvers[label]
        value = table.get(key)
        if isinstance(value, list):
            return value
        has_key = key in table or key.startswith("assumed_")
        if not has_key or (self.fixed_options_repeat and key not in self.problem):
            return None
        return [value if is_number(value) else None]

    def places(self, label: str, key: str) -> list[int]:
        """Where on the axis `key` that solver's results are. Without the key, they repeat."""
        place = {value: at for at, value in enumerate(self.axes[key])}
        return [place[value] for value in self.values(label, key) or place]

    def as_spec(self) -> dict[str, Any]:
        """The keys of a spec that asks for this whole study, but for its `plugins`."""
        solvers = [
            _given(options) | {"name": label, "learn": options.get("learn", "").split()}
            for label, options in self.solvers.items()
        ]
        keys = "seed", "trials", "traces", "timing", "search", "figures"
        top = _given({key: getattr(self, key) for key in keys} | {"success": self.success or None})
        return copy.deepcopy(top | {"problem": _given(self.problem), "solvers": solvers})

    def to_json(self) -> str:
        data = {key: getattr(self, key) for key in self.__dataclass_fields__}
        del data["equivalent_digests"]
        solvers = [{"name": label, **options} for label, options in self.solvers.items()]
        return json.dumps(data | {"solvers": solvers})

    @staticmethod
    def from_attrs(attrs: Mapping[Any, Any]) -> "Study":
        return _parse(attrs["spec"])

    def without(self, labels: Collection[str]) -> "Study":
        kept = [label for label in self.solvers if label not in labels]
        return replace(
            self,
            solvers={label: self.solvers[label] for label in kept},
            revisions={label: self.revisions[label] for label in kept},
            fixed_options_repeat=False,
        )


def record_key(values: Mapping[str, Any], keys: Iterable[str]) -> str:
    return json.dumps([values[key] for key in keys])


def to_record(value: float) -> float | None:
    return None if math.isnan(value) else value


def from_record(value: float | None) -> float:
    return math.nan if value is None else value


def _given(table: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in table.items() if value is not None}


@functools.lru_cache(8)
def _parse(text: str) -> Study:
    data = json.loads(text)
    data["solvers"] = {entry.pop("name"): entry for entry in data["solvers"]}
    if "revisions" not in data:
        _migrate_from_format_1(data)
    return Study(**data)


def _migrate_from_format_1(data: dict[str, Any]) -> None:
    """It had one revision for all solvers, and hashed whole plug-in files."""
    if data.pop("discrete"):  # that overruled `success`
        data["success"] = EXACT
    files, prefix = data["digests"], "plug-in file of "
    data["revisions"] = {}
    for label, options in data["solvers"].items():
        own = f"solver {options['method']}", f"prior {options.get('assumed_prior')}"
        hashes = [files[prefix + name][:16] for name in own if prefix + name in files]
        data["revisions"][label] = "+".join(["1", *hashes])
    model = [f"{kind} {data['problem'][kind]}" for kind in ("prior", "channel", "matrix")]
    data["digests"] = {f"plug-in {it}": files[prefix + it] for it in model if prefix + it in files}
    data["digests"] |= {key: value for key, value in files.items() if key == MATRIX_FILE}
