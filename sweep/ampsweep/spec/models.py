"""The code behind a study's names: built-in components, plug-ins and the user's matrix."""

import contextlib
import dataclasses
import functools
import hashlib
import inspect
import linecache
import sys
import traceback
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from ampsolvers import Channel, Ensemble, InputError, Prior, Solver, catalog
from ampsweep.spec import reading
from ampsweep.spec.hashing import code_digest
from ampsweep.spec.matrix_file import File

KINDS: dict[str, Any] = {"prior": Prior, "channel": Channel, "matrix": Ensemble, "solver": Solver}


@dataclass(frozen=True)
class Plugin:
    """A user's file, by value, so that workers need no shared disk."""

    filename: str
    source: str

    @staticmethod
    def read(path: Path) -> "Plugin":
        return Plugin(path.name, reading.read_text(path))

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.source.encode()).hexdigest()

    def classes(self, kind: str) -> dict[str, Any]:
        return catalog.defined_in(_execute(self), KINDS[kind])

    def digest_of(self, kind: str, name: str) -> str:
        """Of the code of one component."""
        component, names = self.classes(kind)[name], vars(_execute(self))
        return code_digest(self.source, {key for key in names if names[key] is component})


@functools.cache
def _execute(plugin: Plugin) -> ModuleType:
    module = ModuleType(f"ampsweep_plugin_{plugin.digest[:16]}")
    sys.modules[module.__name__] = module  # dataclasses and type hints look it up
    lines = plugin.source.splitlines(keepends=True)
    linecache.cache[plugin.filename] = (len(plugin.source), None, lines, plugin.filename)
    try:
        exec(compile(plugin.source, plugin.filename, "exec", dont_inherit=True), vars(module))
    except Exception as error:
        details = "".join(traceback.format_exception(error, limit=-1)[1:]).rstrip()
        raise InputError(f"plug-in {plugin.filename} fails to load:\n{details}") from None
    found = [c for kind in KINDS.values() for c in catalog.defined_in(module, kind).values()]
    if not found:
        raise InputError(
            f"plug-in {plugin.filename} defines no Prior, Channel, Ensemble or Solver with a "
            '`name = "..."`'
        )
    for component in found:
        if inspect.isabstract(component):
            missing = ", ".join(sorted(component.__abstractmethods__))
            raise InputError(f"{plugin.filename}: {component.__name__} must define {missing}")
        if inspect.get_annotations(component) and "__dataclass_fields__" not in vars(component):
            raise InputError(f"{plugin.filename}: put @dataclass(frozen=True) on {component.name}")
    return module


@dataclass(frozen=True, eq=False)
class Models:
    plugins: tuple[Plugin, ...] = ()
    #: The array of `matrix = "file"`.
    matrix: Any = None

    @staticmethod
    def of(paths: Iterable[str | Path]) -> "Models":
        return Models(tuple(dict.fromkeys(Plugin.read(Path(path)) for path in paths)))

    def __reduce__(self) -> tuple[Any, ...]:
        return Models, (self.plugins, self.matrix)  # without the classes, which do not pickle

    @functools.cached_property
    def classes(self) -> dict[str, dict[str, Any]]:
        """By kind and name."""
        found = {kind: catalog.built_in(base) for kind, base in KINDS.items()}
        found["matrix"]["file"] = File.holding(self.matrix)
        for plugin in self.plugins:
            for kind, known in found.items():
                for name, component in plugin.classes(kind).items():
                    if catalog.canonical(name) in map(catalog.canonical, known):
                        raise InputError(f"{plugin.filename}: the {kind} name {name!r} is taken")
                    known[name] = component
        return found

    def plugin_of(self, kind: str, name: str) -> Plugin | None:
        return next((plugin for plugin in self.plugins if name in plugin.classes(kind)), None)

    def find(self, kind: str, name: object) -> Any:
        return catalog.look_up(name, self.classes[kind], kind)

    def knows(self, values: Mapping[str, Any], keys: Iterable[str]) -> bool:
        """Is the code here of the components that these keys name, such as `prior` or `method`?"""
        kinds = {"method": "solver", "assumed_prior": "prior"}
        return all(
            values[key] in self.classes[kinds.get(key, key)] for key in keys if key in values
        )

    def build(self, kind: str, name: str, values: Mapping[str, Any], prefix: str = "") -> Any:
        """The component, with the fields that `values` has. `prefix` + key wins over key."""
        component = self.classes[kind][name]
        given = {key: values.get(prefix + key, values.get(key)) for key in field_names(component)}
        return _instance(component, *((k, v) for k, v in given.items() if v is not None))


@contextlib.contextmanager
def blaming_plugins(models: Models) -> Iterator[None]:
    """An exception from a plug-in's own lines is bad input."""
    try:
        yield
    except Exception as error:
        files = {plugin.filename for plugin in models.plugins}
        frames = [it for it in traceback.extract_tb(error.__traceback__) if it.filename in files]
        if not frames:
            raise
        place = f"{frames[-1].filename}, line {frames[-1].lineno}"
        raise InputError(f"{place}: {type(error).__name__}: {error}") from None


@functools.cache
def field_names(component: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(component)]


@functools.lru_cache(8192)
def _instance(component: Any, *fields: tuple[str, Any]) -> Any:
    return component(**dict(fields))
