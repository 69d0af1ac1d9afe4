"""What the commands print. Users' labels are never read as markup."""

import dataclasses
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from rich.cells import cell_len

from ampsolvers import Status
from ampsweep.spec import reading
from ampsweep.spec.models import Models
from ampsweep.spec.values import coordinate_text
from ampsweep.store.results import Results, is_finished

if TYPE_CHECKING:
    import xarray

    from ampsolvers.checks import Finding


def _table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Plain columns: rich's tables cost milliseconds a row, and cut long ones in a log."""
    cells = [list(header), *([str(cell) for cell in row] for row in rows)]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for at, row in enumerate(cells):
        line = "  ".join(c + " " * (w - cell_len(c)) for c, w in zip(row, widths, strict=True))
        bold = at == 0 and sys.stdout.isatty()
        print(f"\033[1m{line}\033[0m" if bold else line.rstrip())


def _number(value: float) -> str:
    if np.isnan(value):
        return "-"
    return f"{value:.4f}" if 0.01 <= abs(value) < 1000 else f"{value:.3g}"


def boundaries(table: "xarray.Dataset") -> None:
    """A result of `boundary`, `extrapolate` or `compare`."""
    from ampsweep.analysis.boundaries import NOT_RUN
    from ampsweep.analysis.tables import to_frame

    along, paired = table.attrs["along"], "difference" in table
    value = "difference" if paired else "critical"
    print(
        f"{along} at 50% success"
        + (", {first} minus {second}".format(**table.attrs) if paired else "")
        + ", extrapolated to N → ∞" * ("width_exponent" in table)
    )
    if "success_level" in table:
        success_level(table["success_level"])
    dims = [str(dim) for dim in table[value].dims]
    extras = [key for key in ("width", "width_exponent", "theory") if key in table]
    if "reference" in table and table["reference"].notnull().any():
        extras.append("reference")
    if "success_level" in table and np.unique(table["success_level"]).size > 1:
        extras.append("success_level")
    rows = []
    for row in to_frame(table).to_dict("records"):
        if row["reason"] == NOT_RUN:
            continue
        interval = f"{_number(row['lower'])} to {_number(row['upper'])}"
        place = [coordinate_text(row[dim]) for dim in dims]
        numbers = _number(row[value]), "-" if np.isnan(row["lower"]) else interval
        rows.append([*place, *numbers, *(_number(row[key]) for key in extras), _notes(row)])
    _table([*dims, value, "95% interval", *extras, "notes"], rows)


def _notes(row: dict[str, Any]) -> str:
    why_not = row.get("theory_note")
    notes = (
        row["reason"],
        row.get("theory_kind"),
        why_not and why_not != row["reason"] and f"no theory: {why_not}",
        row.get("reference_kind"),
        row.get("pending") and f"{row['pending']} pending",
        row.get("errors") and f"{row['errors']} raised an error",
    )
    return "; ".join(filter(None, notes))


def success_level(levels: "xarray.DataArray") -> None:
    from ampsweep.analysis.outcomes import level_text

    print(f"Success: {level_text(levels)}")


def single_point(ds: "xarray.Dataset") -> None:
    from ampsweep.analysis import outcomes

    success_level(ds["success_level"])
    rates = outcomes.success_rate(ds)
    columns = {
        "solver": ds["solver"].values,
        "success rate": map(_number, rates["success"].values.ravel()),
        "median MSE": map(_number, outcomes.average(ds)["average"].values.ravel()),
    }
    diverged = (ds["status"] == Status.DIVERGED.code).sum("trial")
    for name, counts in (("diverged", diverged), ("errors", rates["errors"])):
        if counts.any():
            columns[name] = counts.values.ravel()
    _table(list(columns), zip(*columns.values(), strict=True))


def status(results: Results) -> None:
    study, codes = results.study, results.status.reshape(len(results.study.solvers), -1)
    done, wanted = is_finished(codes).sum(), np.count_nonzero(codes != Status.SKIPPED.code)
    print(" × ".join(f"{size:,} {dim}" for dim, size in zip(study.dims, study.shape, strict=True)))
    print(
        f"{done:,} of {wanted:,} cells done, in {np.nansum(results.arrays['seconds']):,.0f} CPU s"
    )
    counts = (np.bincount(row, minlength=len(Status)) for row in codes)
    rows = ([label, *row] for label, row in zip(study.solvers, counts, strict=True))
    _table(["solver", *Status], rows)
    errors(results)


def errors(results: Results) -> None:
    """Each message once, with the first cell that gave it."""
    study, numbers = results.study, results.arrays["message"].ravel()
    cells, texts = np.flatnonzero(numbers), ["", *results.messages]
    distinct, firsts, counts = np.unique(numbers[cells], return_index=True, return_counts=True)
    for at in np.argsort(-counts, kind="stable")[:10]:
        message, count = texts[distinct[at]], counts[at]
        index = np.unravel_index(cells[firsts[at]], study.shape)
        axes = study.axes | {"trial": range(study.trials)}
        first = ", ".join(
            f"{k} = {axis[i]}" for (k, axis), i in zip(axes.items(), index, strict=True)
        )
        shown = "".join(c if c.isprintable() else " " for c in message)
        print(f"Error in {count:,} cells, such as {first}:\n  {shown}")


def catalogue() -> None:
    specs = reading.pipelines().items()
    _table(
        ["pipeline", ""], ([name, reading.read_toml(file)["description"]] for name, file in specs)
    )
    for kind, known in Models().classes.items():
        print()
        _table([kind, "keys"], ([name, _keys(known[name])] for name in sorted(known)))


def _keys(component: Any) -> str:
    return ", ".join(
        f.name if f.default in (dataclasses.MISSING, None) else f"{f.name} = {f.default}"
        for f in dataclasses.fields(component)
    )


def findings(found: Sequence[tuple[str, "Finding"]]) -> int:
    """Returns the exit status."""
    rows = ([name, it.claim, "ok" if it.holds else "FAILED", it.detail] for name, it in found)
    _table(["component", "check", "result", ""], rows)
    return int(not all(it.holds for _, it in found))
