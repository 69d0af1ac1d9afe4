"""What priors, channels, ensembles and solvers have in common."""

import dataclasses
import math
import numbers
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]


class InputError(ValueError):
    """The input cannot be used. The message names the cause and the fix."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise InputError(message)


def is_number(value: object) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool) and math.isfinite(value)


@dataclasses.dataclass(frozen=True)
class Component:
    """A frozen dataclass with a `name`. Its fields are its spec keys and possible sweep axes."""

    name: ClassVar[str]

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if field.type in (float, "float"):
                self.expect(field.name, is_number(value), "a finite number")
            elif field.type in (int, "int"):
                self.expect(field.name, is_number(value) and value == int(value), "a whole number")
                object.__setattr__(self, field.name, int(value))
        self.validate()

    def validate(self) -> None:
        """Refuse field values that make no sense, with `expect`."""

    def expect(self, key: str, condition: object, wanted: str) -> None:
        if not condition:
            raise InputError(f"{key} must be {wanted} for {self.name}, not {getattr(self, key)!r}")


C = TypeVar("C", bound=Component)


def with_fields(component: C, fields: Mapping[str, Any]) -> C:
    """A copy with some fields replaced and not validated, so that they can be arrays."""
    changed = object.__new__(type(component))
    vars(changed).update(vars(component), **fields)
    return changed


def stack(components: Sequence[C]) -> C:
    """One component whose fields are (cells, 1) columns: its formulas then serve a whole batch."""
    keys = vars(components[0])
    table = np.array([[getattr(each, key) for each in components] for key in keys], dtype=float)
    return with_fields(components[0], dict(zip(keys, table[..., None], strict=True)))


def take(stacked: C, cells: Array) -> C:
    return with_fields(stacked, {key: value[cells] for key, value in vars(stacked).items()})
