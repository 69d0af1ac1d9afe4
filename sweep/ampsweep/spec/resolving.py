"""Turn a Spec into a Study: fill in every default and expand every range."""

import dataclasses
import math
import typing
from pathlib import Path
from typing import Any

from ampsolvers import InputError, catalog, learning
from ampsolvers.component import is_number, require
from ampsweep.spec import matrix_file, values
from ampsweep.spec.cells import assumptions, combinations, listed
from ampsweep.spec.levels import with_levels
from ampsweep.spec.model import Spec, known_keys
from ampsweep.spec.models import Models, field_names
from ampsweep.spec.study import MATRIX_FILE, Study, numerics
from ampsweep.spec.validating import validate

DEFAULTS = {"matrix": "gaussian", "prior": "gauss-bernoulli", "channel": "awgn"}
RESERVED = {"n", "alpha", "solver", "trial", "iteration", "name", "method", "learn", *DEFAULTS}
RESERVED |= {"mse", "nmse", "support_error", "iterations", "seconds", "status", "message"}
RESERVED |= {"critical", "lower", "upper", "width", "reason", "cells", "pending", "theory"}
RESERVED |= {"success", "average", "trials", "difference", "errors", "time_to_solution"}
RESERVED |= {"success_level", "fingerprint", "reference"}


def resolve(spec: Spec) -> tuple[Study, Models]:
    problem, models = _problem(spec, Models.of(spec.plugins))
    solvers: dict[str, dict[str, Any]] = {}
    for entry in spec.solvers:
        label, options = _solver(entry, problem, models)
        require(label not in solvers, f"two solvers are called {label!r}; give one another name")
        solvers[label] = options
    traces = spec.traces
    if traces is True:
        limits = [listed(options.get("max_iter", 1)) for options in solvers.values()]
        traces = min(max(map(max, limits)), 1000)
    digests = _digests(problem, models)
    study = Study(
        seed=spec.seed,
        trials=spec.trials if "trials" in spec.model_fields_set or not spec.search else 1000,
        problem=problem,
        solvers=solvers,
        traces=int(traces),
        numerics=numerics(),
        revisions={label: _revision(options, models) for label, options in solvers.items()},
        digests={name: hashes[0] for name, hashes in digests.items()},
        equivalent_digests=digests
        | {f"solver {label}": _file_digests(options, models) for label, options in solvers.items()},
        keys={kind: field_names(models.find(kind, problem[kind])) for kind in DEFAULTS},
        timing=spec.timing or any(figure.shows_time for figure in spec.figures or []),
        success=spec.success,
        search=spec.search.model_dump() if spec.search else None,
        figures=spec.model_dump(mode="json", include={"figures"}, exclude_unset=True).get(
            "figures"
        ),
    )
    validate(study, models)
    return with_levels(study, models), models


def _pop(table: dict[str, Any], key: str, default: Any = None) -> Any:
    given = [old for old in table if catalog.canonical(old) == catalog.canonical(key)]
    require(len(given) < 2, f"the key {key} is given twice; remove one")
    return table.pop(given[0]) if given else default


def _types(component: Any, prefix: str = "") -> dict[str, Any]:
    hints = typing.get_type_hints(component)
    return {prefix + key: hints[key] for key in field_names(component)}


def _fill(table: dict[str, Any], component: Any, owner: str) -> None:
    """Add the component's defaults."""
    for field in dataclasses.fields(component):
        if field.name not in table:
            missing = field.default is dataclasses.MISSING
            require(not missing, f"{component.name} needs the key {field.name}; add it to {owner}")
            table[field.name] = values.parse(
                field.name, field.default, _types(component)[field.name]
            )


def _problem(spec: Spec, models: Models) -> tuple[dict[str, Any], Models]:
    given = dict(spec.problem)
    for key in given:
        misplaced = catalog.canonical(key) in Spec.model_fields
        require(not misplaced, f"{key} is inside [problem]; move it above that line")
        option = catalog.canonical(key) in ("maxiter", "tol", "patience")
        require(
            not option, f"{key} is a solver's option; put it in its table, or --set amp.{key}=…"
        )
    chosen = {}
    for kind, default in DEFAULTS.items():
        name = _pop(given, kind, default)
        require(isinstance(name, str), f"{kind} takes one name; use a run for each")
        chosen[kind] = models.find(kind, name)
    types: dict[str, Any] = {"n": int, "alpha": float}
    if chosen["matrix"].name == "file":
        types["variable"] = str  # no field of the ensemble: a study has it only where it is given
    for component in chosen.values():
        for key in field_names(component):
            taken = key in types or key in RESERVED
            require(not taken, f"{component.name} has a field {key}, a name in use; rename it")
        types |= _types(component)
    names = ", ".join(f"{kind} {component.name}" for kind, component in chosen.items())
    given = known_keys(given, types, f"key in [problem] (with {names}):")
    if spec.search and isinstance(axis := given.get(spec.search.along), dict):
        given[spec.search.along] = _with_steps(axis, spec.search.precision)
    if isinstance(given.get("path"), Path):
        given["path"] = str(given["path"])
    problem = {key: values.parse(key, value, types[key]) for key, value in given.items()}
    for component in chosen.values():
        _fill(problem, component, "[problem]")
    if chosen["matrix"].name == "file":
        array = matrix_file.load(Path(problem["path"]), problem.get("variable"))
        models = Models(models.plugins, array)
        m, n = models.matrix.shape
        problem = {"n": n, "alpha": values.canonical_float(m / n)} | problem
        problem["path"] = Path(problem["path"]).name
    for key in ("n", "alpha"):
        require(key in problem, f"the key {key} is missing; add it to [problem]")
    return problem | {kind: component.name for kind, component in chosen.items()}, models


def _with_steps(axis: dict[str, Any], precision: float) -> dict[str, Any]:
    """A searched range needs no `steps`: a round spacing no wider than the precision will do."""
    start, stop = axis.get("from"), axis.get("to")
    if "steps" in axis or not (is_number(start) and is_number(stop)):
        return axis
    spacing = 2.0 ** math.floor(math.log2(precision / 0.01)) * 0.01  # nested as precision tightens
    return axis | {"steps": max(math.ceil(abs(axis["to"] - axis["from"]) / spacing - 1e-9), 2) + 1}


def _solver(entry: Any, problem: dict[str, Any], models: Models) -> tuple[str, dict[str, Any]]:
    given = dict(entry) if isinstance(entry, dict) else {"method": entry}
    label, method = _pop(given, "name"), _pop(given, "method")
    require(method or label, 'a solver needs a method: { name = "patient", method = "swamp" }')
    solver = models.find("solver", method or label)
    label = label if method and label is not None else solver.name
    printable = isinstance(label, str) and label.isprintable() and 0 < len(label.strip()) <= 100
    require(printable, f"a solver's name must be one line of 1 to 100 characters, not {label!r}")
    options: dict[str, Any] = {"method": solver.name}
    try:
        learn, prior = _pop(given, "learn", False), models.find("prior", problem["prior"])
        if assumed := _pop(given, "assumed_prior"):
            prior = models.find("prior", assumed)
            options["assumed_prior"] = prior.name
        types = _types(solver) | _types(prior, "assumed_")
        types |= _types(models.find("channel", problem["channel"]), "assumed_")
        for key in field_names(solver):
            taken = key in problem or key in RESERVED
            require(not taken, f"its field {key} has a name in use; rename it")
        given = known_keys(given, [*types, "learn", "assumed_prior"], "option")
        options |= {key: values.parse(key, value, types[key]) for key, value in given.items()}
        _fill(options, solver, "its table")
        for field in dataclasses.fields(prior):
            known = {field.name, f"assumed_{field.name}"} & (problem | options).keys()
            needed = field.default is dataclasses.MISSING
            require(known or not needed, f"{prior.name} needs assumed_{field.name}; add it")
        require(isinstance(learn, bool | str | list), "learn must be true, or a list of names")
        if learn:
            told = assumptions(models, next(combinations(problem | options, [])))
            options["learn"] = " ".join(sorted(learning.resolve(learn, *told)))
    except InputError as error:
        raise InputError(f"solver {label}: {error}") from None
    return label, options


def _components(options: dict[str, Any]) -> list[tuple[str, str]]:
    return [("solver", options["method"]), ("prior", options.get("assumed_prior", ""))]


def _revision(options: dict[str, Any], models: Models) -> str:
    own = _components(options)
    hashes = [plugin.digest_of(*it) for it in own if (plugin := models.plugin_of(*it))]
    return "+".join([str(models.find("solver", options["method"]).revision), *hashes])


def _file_digests(options: dict[str, Any], models: Models) -> list[str]:
    """The hashes of a solver's revision as format 1 has them, of whole plug-in files."""
    return [plugin.digest[:16] for it in _components(options) if (plugin := models.plugin_of(*it))]


def _digests(problem: dict[str, Any], models: Models) -> dict[str, list[str]]:
    """For each, the hash to record, then any by which format 1 knew the same thing."""
    digests = {
        f"plug-in {kind} {problem[kind]}": [plugin.digest_of(kind, problem[kind]), plugin.digest]
        for kind in DEFAULTS
        if (plugin := models.plugin_of(kind, problem[kind]))
    }
    if models.matrix is not None:
        digests[MATRIX_FILE] = [
            matrix_file.digest(models.matrix),
            *matrix_file.digests(models.matrix),
        ]
    return digests
