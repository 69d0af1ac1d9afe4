"""Find components by name. The folders are the registry: one file, one class."""

import difflib
import functools
import importlib
import pkgutil
from collections.abc import Iterable, Mapping
from types import ModuleType
from typing import TypeVar

from ampsolvers.component import C, InputError

T = TypeVar("T")


def canonical(name: str) -> str:
    """`Gauss_Bernoulli`, `GaussBernoulli` and `gauss-bernoulli` are one name."""
    return "".join(filter(str.isalnum, name.casefold()))


def look_up(name: object, known: Mapping[str, T], what: str) -> T:
    for key, value in known.items():
        if canonical(key) == canonical(str(name)):
            return value
    raise InputError(f"unknown {what} {name!r}. {suggest(str(name), known)}")


def suggest(name: str, known: Iterable[str]) -> str:
    names = sorted(known)
    close = difflib.get_close_matches(name.casefold(), names, n=1, cutoff=0.65)
    return (f"Did you mean {close[0]!r}? " if close else "") + "Choose from: " + ", ".join(names)


def defined_in(module: ModuleType, kind: type[C]) -> dict[str, type[C]]:
    """The named subclasses of `kind` that `module` itself defines."""
    return {
        item.name: item
        for item in vars(module).values()
        if isinstance(item, type)
        and issubclass(item, kind)
        and item.__module__ == module.__name__
        and "name" in vars(item)
    }


@functools.cache
def _scan(kind: type[C]) -> dict[str, type[C]]:
    folder = importlib.import_module(kind.__module__.rpartition(".")[0])
    found: dict[str, type[C]] = {}
    for file in pkgutil.iter_modules(folder.__path__, folder.__name__ + "."):
        found |= defined_in(importlib.import_module(file.name), kind)
    return found


def built_in(kind: type[C]) -> dict[str, type[C]]:
    """Every component in the folder of `kind` (Prior, Channel, Ensemble or Solver), by name."""
    return dict(_scan(kind))  # type: ignore[arg-type]
