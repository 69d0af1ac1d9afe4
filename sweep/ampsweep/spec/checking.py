"""Run the checks of `ampsolvers.checks` on every component of a plug-in file."""

import dataclasses
from pathlib import Path

from ampsolvers import checks
from ampsweep.spec.models import KINDS, Models


def check(file: Path) -> list[tuple[str, checks.Finding]]:
    models = Models.of([file])
    return [
        (f"{kind} {name}", finding)
        for kind in KINDS
        for name in models.plugins[0].classes(kind)
        for finding in checks.examine(_example(models.find(kind, name)))
    ]


def _example(component: type) -> checks.Maker:
    """Its defaults; a field without one gets 0.3, or 3 if it is whole."""
    required = [f for f in dataclasses.fields(component) if f.default is dataclasses.MISSING]
    return lambda: component(**{f.name: 3 if f.type in (int, "int") else 0.3 for f in required})
