"""When two studies can share a store, and the study that then holds both grids."""

import shlex
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ampsolvers import InputError
from ampsweep.spec.matrix_file import File
from ampsweep.spec.study import MATRIX_FILE, Study

#: The keys of a matrix file that only locate its numbers. They may change; its digest may not.
_LOCATING = "path", "variable"
_WHOLE_FILES = (
    "format 1 counts any edit to its file (if the class is unchanged, run once with the file as it "
    "was and a solver added, then edit it)"
)


@dataclass(frozen=True)
class Extension:
    """A store's study after a run has asked for its own."""

    study: Study
    #: The solvers whose stored cells go.
    cleared: frozenset[str] = frozenset()
    #: Why no cell may be added to a solver, by its label. `study` has it as the store does.
    blocked: dict[str, str] = field(default_factory=dict)
    #: Those of them for which only ampsweep has changed. Their stored cells still answer the spec.
    upgraded: frozenset[str] = frozenset()


def redo_options(labels: Collection[str]) -> str:
    return " ".join(f"--redo {shlex.quote(label)}" for label in labels)


def extend(
    old: Study, new: Study, with_results: Collection[str], redo: Collection[str]
) -> Extension:
    """A solver that has no results yet, or is to be redone, simply takes its new form."""
    problem = _joined_problem(old, new)
    keeping = [label for label in old.solvers if label in with_results and label not in redo]
    if changes := _model_changes(old, new):
        if keeping:
            if old.fixed_options_repeat and old.numerics == new.numerics:
                changes.append(_WHOLE_FILES)
            absent = [label for label in keeping if label not in new.solvers]
            raise InputError(
                f"{'; '.join(changes)}, so no stored result is valid. Use another store, or add "
                + redo_options(keeping)
                + f" (and put {', '.join(absent)} in the spec, or drop it)" * bool(absent)
            )
        old = replace(old, levels={}, scales={}, thresholds={}, predictions={})
    cleared = {label for label in old.solvers if label in redo or changes}
    blocked, upgraded, tables = {}, set(), {}
    for label in old.solvers.keys() & new.solvers.keys() - cleared:
        tables[label], differences = _joined_solver(label, old, new)
        if differences and label not in keeping:
            cleared.add(label)
        elif differences:
            blocked[label] = "; ".join(differences)
            if differences == [_UPGRADED]:
                upgraded.add(label)
    sources = dict.fromkeys(old.solvers, old) | {
        label: new for label in new.solvers if label not in blocked
    }
    tables = {label: table for label, table in tables.items() if label not in {*blocked, *cleared}}
    study = _union(old, new, problem, sources, tables)
    if cleared:  # a plug-in's new code may declare another theory
        study = replace(study, predictions=study.predictions | new.predictions)
    return Extension(study, frozenset(cleared), blocked, frozenset(upgraded))


def merge(
    parts: Sequence[tuple[Study, Callable[[], Collection[str]]]], names: Sequence[str]
) -> tuple[Study, list[set[str]]]:
    """The study of several stores, and for each the solvers whose cells are to be left out.

    Each part comes with a function that names its solvers with results. Two forms of one solver
    are refused, unless one of them has none.
    """
    whole, outdated = parts[0][0], [set[str]() for _ in parts]
    for at, (study, with_results) in enumerate(parts):
        if study == whole:
            continue
        try:
            problem = _joined_problem(whole, study)
            if changes := _model_changes(whole, study):
                raise InputError("; ".join(changes))
            sources = dict.fromkeys(whole.solvers, whole) | dict.fromkeys(study.solvers, study)
            tables = {}
            for label in whole.solvers.keys() & study.solvers.keys():
                table, differences = _joined_solver(label, whole, study)
                if not differences:
                    tables[label] = table
                elif label not in with_results():
                    sources[label] = whole
                    outdated[at].add(label)
                elif not any(label in earlier() for _, earlier in parts[:at]):
                    for each in outdated[:at]:
                        each.add(label)
                else:
                    raise InputError(
                        f"solver {label} differs ({'; '.join(differences)}); drop it from one "
                        f"store, or run that with {redo_options([label])}"
                    )
            whole = _union(whole, study, problem, sources, tables)
        except InputError as error:
            raise InputError(
                f"cannot merge {names[at]} with the stores before it: {error}"
            ) from None
    return replace(whole, fixed_options_repeat=False), outdated


def _union(
    old: Study,
    new: Study,
    problem: dict[str, Any],
    sources: dict[str, Study],
    tables: dict[str, dict[str, Any]],
) -> Study:
    """`sources` says whose form of each solver counts, and `tables` has the joined options."""
    order = list(
        new.solvers if new.solvers.keys() >= old.solvers.keys() else old.solvers | new.solvers
    )
    same_success, traces = old.success == new.success, max(old.traces, new.traces)
    lengths = {*old.shorter_traces, *new.shorter_traces, old.traces, new.traces}
    joined = replace(
        new,
        trials=max(old.trials, new.trials),
        timing=old.timing or new.timing,
        traces=traces,
        shorter_traces=sorted(lengths - {0, traces}),
        fixed_options_repeat=False,
        problem=problem,
        solvers={label: tables.get(label, sources[label].solvers[label]) for label in order},
        revisions={label: sources[label].revisions[label] for label in order},
        # What is recorded stays, since another CPU would change its last digits.
        levels=new.levels | old.levels,
        scales=new.scales | old.scales,
        thresholds=new.thresholds | (old.thresholds if same_success else {}),
        predictions=new.predictions | (old.predictions if same_success else {}),
    )
    joined.check_size()
    return joined


def _joined_problem(old: Study, new: Study) -> dict[str, Any]:
    problem, differences = _joined(old.problem, new.problem, "problem")
    if old.seed != new.seed:
        differences.insert(0, f"seed: {old.seed} in the store, {new.seed} now")
    if not differences and _has_changed(MATRIX_FILE, old, new):
        differences.append(f"the contents of the {MATRIX_FILE} have changed")
    if differences:
        raise InputError(
            "the store holds a different study:\n  " + "\n  ".join(differences) + "\n"
            "Use another store, or give a changed number a list of both values."
        )
    return problem


def _has_changed(name: str, old: Study, new: Study) -> bool:
    known = new.digests.get(name), *new.equivalent_digests.get(name, ())
    return old.digests.get(name) not in known


def _model_changes(old: Study, new: Study) -> list[str]:
    """What may have changed the instances themselves."""
    changes = [f"the {name} has changed" for name in new.digests if _has_changed(name, old, new)]
    if old.numerics != new.numerics:
        changes.append(f"NumPy draws other random numbers ({new.numerics}, not {old.numerics})")
    return changes


_UPGRADED = "this release of ampsweep computes it differently"


def _joined_solver(label: str, old: Study, new: Study) -> tuple[dict[str, Any], list[str]]:
    table, differences = _joined(old.solvers[label], new.solvers[label], label)
    (was, *old_code), (now, *new_code) = (it.revisions[label].split("+") for it in (old, new))
    if old_code not in (new_code, new.equivalent_digests.get(f"solver {label}")):
        differences.append("its plug-in code has changed")
    elif was != now:
        differences.append(_UPGRADED)
    return table, differences


def _joined(
    old: dict[str, Any], new: dict[str, Any], owner: str
) -> tuple[dict[str, Any], list[str]]:
    """The table in which each list has the values of both, and the keys that cannot be joined."""
    joined: dict[str, Any] = {}
    differences = []
    kinds = [
        key for key in ("method", "matrix", "prior", "channel") if old.get(key) != new.get(key)
    ]
    for key in kinds or old | new:
        a, b = old.get(key), new.get(key)
        if (isinstance(a, list) or isinstance(b, list)) and a is not None and b is not None:
            joined[key] = sorted({*np.atleast_1d(a).tolist(), *np.atleast_1d(b).tolist()})
        elif key in _LOCATING and new.get("matrix") == File.name:
            joined |= {key: b} if key in new else {}
        elif a == b:
            joined[key] = b
        else:
            differences.append(f"{owner}.{key}: {a!r} in the store, {b!r} now")
    return joined, differences
