"""Refuse a study that has a cell which cannot be run, before anything is written."""

from typing import Any

from ampsolvers import InputError, catalog
from ampsolvers.component import require
from ampsweep.spec.cells import assumptions, combinations, listed, rows
from ampsweep.spec.models import Models, field_names
from ampsweep.spec.study import Study

MOST_N = 10**8


def validate(study: Study, models: Models) -> None:
    study.check_size()
    _check_axes(study)
    _check_problem(study, models)
    for label, options in study.solvers.items():
        _check_solver(label, study.problem | options, models)


def _check_axes(study: Study) -> None:
    if study.search:
        along = study.search["along"]
        require(
            along in study.problem and len(study.axes.get(along, ())) > 2,
            f"search: along = {along!r} must be a range in [problem], such as "
            f"{along} = {{ from = 0.1, to = 0.9 }}",
        )
    for figure in study.figures or []:
        # A key need not be swept yet: --set may have narrowed it, or a later run may widen it.
        keys = {key: key for table in (study.problem, *study.solvers.values()) for key in table}
        for axis in [*map(figure.get, ("x", "y", "best_over")), *figure.get("where", ())]:
            catalog.look_up(axis or "solver", keys | {"solver": ""}, "axis in figures")
        require(study.traces or figure["kind"] != "traces", "figures: traces needs traces = true")


def _check_problem(study: Study, models: Models) -> None:
    problem, sizes = study.problem, listed(study.problem["n"])
    require(
        1 <= sizes[0] <= sizes[-1] <= MOST_N, f"n must be from 1 to {MOST_N:,}, not {problem['n']}"
    )
    alphas, n = listed(problem["alpha"]), sizes[0]
    require(alphas[-1] * sizes[-1] <= MOST_N, f"alpha × n must be at most {MOST_N:,}; lower alpha")
    require(
        alphas[0] > 0 and rows(alphas[0], n) >= 1,
        f"alpha = {alphas[0]} gives no measurements at n = {n}; raise alpha or n",
    )
    for at in combinations(problem, study.keys["prior"]):
        density = models.build("prior", problem["prior"], at).density()
        require(
            round(density * n) >= 1,
            f"rho = {density:.6g} gives no non-zero entries at n = {n}; raise rho or n",
        )
    for at in combinations(problem, study.keys["channel"]):
        models.build("channel", problem["channel"], at)
    for at in combinations(problem, ["n", *study.keys["matrix"]]):
        for alpha in (alphas[0], alphas[-1]):
            models.build("matrix", problem["matrix"], at).check(rows(alpha, at["n"]), at["n"])


def _check_solver(label: str, table: dict[str, Any], models: Models) -> None:
    ensemble, method = (
        models.find("matrix", table["matrix"]),
        models.find("solver", table["method"]),
    )
    own = [*field_names(method), *(key for key in table if key.startswith("assumed_"))]
    try:
        require(
            method.reads_noise or "assumed_delta" not in table,
            "it never reads the noise level, so assumed_delta would do nothing; use gamp or swamp",
        )
        for at in combinations(table, own):
            solver = models.build("solver", method.name, at)
            solver.check(*assumptions(models, at), ensemble.sparse, at.get("learn", "").split())
        require(
            ensemble.uniform or not method.uniform_only,
            f"it needs entries of one variance, unlike those of {ensemble.name}; use gamp or swamp",
        )
    except InputError as error:
        raise InputError(f"solver {label}: {str(error).removeprefix(f'solver {label} ')}") from None
