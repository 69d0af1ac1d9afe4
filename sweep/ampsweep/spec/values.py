"""Turn a key's value into one canonical scalar, or a sorted list for an axis."""

import functools
import itertools
import typing
from collections.abc import Mapping
from typing import Any

import numpy as np
import pydantic

from ampsolvers.catalog import look_up
from ampsolvers.component import InputError, is_number, require
from ampsweep.spec.model import known_keys

MOST_STEPS = 100_000


def canonical_float(value: float) -> float:
    """0.1 + 0.2 and 0.3 must be one coordinate."""
    return float(f"{value:.12g}") + 0.0


def coordinate_text(value: Any) -> str:
    """A value of an axis, as tables and figures show it. NaN is an option that is left unset."""
    if isinstance(value, float):
        return "unset" if np.isnan(value) else f"{value:g}"
    return str(value)


def parse(key: str, value: Any, kind: Any) -> Any:
    """`kind` is the annotation of the field that the key sets."""
    if not isinstance(value, dict | list | tuple | range | np.ndarray):
        return _scalar(key, value, kind)
    kinds = typing.get_args(kind) or (kind,)
    if float not in kinds and int not in kinds:
        raise InputError(f"{key} takes one value; only numbers can be swept, so use a run for each")
    if isinstance(value, dict):
        value = _expand(key, value)
        value = value if float in kinds else np.rint(value)
    require(len(value), f"{key} is an empty list; give it at least one value")
    require(len(value) <= MOST_STEPS, f"{key} has over {MOST_STEPS:,} values; use fewer")
    values = sorted(_scalar(key, each, float if float in kinds else int) for each in value)
    for low, high in itertools.pairwise(values):
        require(low != high, f"{key} holds {low} twice; an axis needs distinct values")
    return values


def select(where: Mapping[str, Any], axes: Mapping[str, list[Any]]) -> dict[str, list[int]]:
    """The positions on each axis of the values that `where` names."""
    chosen = {}
    for key, wanted in known_keys(where, axes, "axis in where").items():
        axis, places = axes[key], set()
        for value in wanted if isinstance(wanted, list | tuple) else [wanted]:
            if isinstance(axis[0], str):
                places.add(
                    axis.index(value) if value in axis else look_up(value, _places(axis), key)
                )
            else:
                number = np.nan if value == "unset" else _scalar(key, value, float)
                hits = np.flatnonzero(np.isclose(axis, number, 1e-5, 0, equal_nan=True))
                require(hits.size, f"where: {key} has no value {value}; it has {axis[:50]}")
                places.add(int(hits[0]))
        require(places, f"where: {key} is an empty list")
        chosen[key] = sorted(places)
    return chosen


def _places(labels: list[str]) -> dict[str, int]:
    return {label: at for at, label in enumerate(labels)}


@functools.cache
def _adapter(kind: Any) -> pydantic.TypeAdapter[Any]:
    return pydantic.TypeAdapter(kind, config={"allow_inf_nan": False})


def _scalar(key: str, value: Any, kind: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, str) and typing.get_origin(kind) is typing.Literal:
        value = value.casefold().replace(" ", "")
    try:
        parsed = _adapter(kind).validate_python(value)
    except pydantic.ValidationError as invalid:
        wanted = invalid.errors()[0]["msg"].removeprefix("Input ").partition(", unable")[0]
        raise InputError(f"{key} {wanted}, not {value!r}") from None
    if isinstance(value, bool) and not isinstance(parsed, bool):
        raise InputError(f"{key} should be a number, not {str(value).lower()}")
    return canonical_float(parsed) if isinstance(parsed, float) else parsed


def _expand(key: str, table: dict[str, Any]) -> Any:
    table = known_keys(table, ["from", "to", "steps", "scale"], f"key in the range of {key}")
    example = "{ from = 0.1, to = 0.9, steps = 9 }"
    for part in ("from", "to", "steps"):
        require(is_number(table.get(part)), f"{key}: a range needs a number `{part}`: {example}")
    start, stop, steps = table["from"], table["to"], _scalar(f"{key}.steps", table["steps"], int)
    require(1 <= steps <= MOST_STEPS, f"{key}: steps must be from 1 to {MOST_STEPS:,}, not {steps}")
    require(steps > 1 or start == stop, f"{key}: steps counts the values, so it must be 2 or more")
    scale = _scalar(f"{key}.scale", table.get("scale", "linear"), typing.Literal["linear", "log"])
    if scale == "linear":
        values = np.linspace(start, stop, steps)
        return np.where(np.abs(values) < 1e-14 * abs(stop - start), 0, values)
    require(min(start, stop) > 0, f"{key}: a log range needs positive ends")
    return np.geomspace(start, stop, steps)
