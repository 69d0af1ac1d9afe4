"""Run the checks of `ampsolvers.checks` on every component of a plug-in file."""

import dataclasses
from pathlib import Path
from typing import Any

from ampsolvers import InputError, checks
from ampsweep.spec.models import KINDS, Models, field_names
from ampsweep.spec.resolving import RESERVED


def check(file: Path) -> list[tuple[str, checks.Finding]]:
    models = Models.of([file])
    found = []
    for kind in KINDS:
        for name in models.plugins[0].classes(kind):
            component = models.find(kind, name)
            findings = [_names_are_free(component), *checks.examine(_example(component))]
            found += [(f"{kind} {name}", finding) for finding in findings]
    return found


def _names_are_free(component: type) -> checks.Finding:
    """Fields become spec keys and dimensions, so a run refuses those that the study itself uses."""
    taken = [key for key in field_names(component) if key in RESERVED]
    detail = f"rename {', '.join(taken)}" if taken else ""
    return checks.Finding("no field has a name that a study uses", not taken, detail)


def _example(component: type) -> checks.Maker:
    """Real fields move off their defaults, since a 1 hides a rate taken for a scale."""
    fields = dataclasses.fields(component)
    required = [field for field in fields if field.default is dataclasses.MISSING]
    values = {field.name: 3 if field.type in (int, "int") else 0.3 for field in required}
    moved = {field.name: 0.8 * field.default for field in fields if type(field.default) is float}

    def make() -> Any:
        try:
            return component(**values, **moved)
        except InputError:
            return component(**values)

    return make
