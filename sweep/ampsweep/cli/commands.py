"""The commands, their options and their exit status."""

import gc
import io
import sys
from pathlib import Path
from typing import Annotated, Any

import cyclopts
from cyclopts import Parameter

import ampsweep
from ampsweep.errors import Interrupted, RunError
from ampsweep.execution import streams

app = cyclopts.App(
    name="ampsweep",
    help="Phase diagrams of compressed sensing. Start with: ampsweep run quickstart",
    help_format="plaintext",
    version=ampsweep.__version__,
    default_parameter=Parameter(negative=(), show_default=False),
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)
Output = Parameter(name=["--output", "-o"])
Repeated = Annotated[list[str] | None, Parameter(json_list=False)]


@app.command(sort_key=0)
def run(
    spec: str,
    /,
    *,
    output: Annotated[str | None, Output] = None,
    workers: int | None = None,
    settings: Annotated[Repeated, Parameter(name="--set")] = None,
    cluster: Path | None = None,
    scheduler: str | None = None,
    shard: str | None = None,
    redo: Repeated = None,
    dashboard: bool = False,
    dry_run: bool = False,
) -> int:
    """Run a study, print its boundaries and draw its figures. Run again to resume or extend.

    Args:
        spec: A TOML file, the name of a bundled pipeline, or a store to complete.
        output: The store: a folder or an s3:// URL. By default NAME.zarr.
        workers: Run on this many local workers.
        settings: Override a key, such as --set trials=5 or --set swamp.max_iter=300.
        cluster: A TOML file whose [cluster] table replaces the spec's.
        scheduler: The address or scheduler file of a running Dask scheduler.
        shard: I/N: run only the I-th of N parts, into a store of its own, for `merge`.
        redo: Discard this solver's stored cells, and solve them again.
        dashboard: Serve Dask's dashboard on loopback.
        dry_run: Print the cells, the memory and the CPU time needed, and write nothing.
    """
    from ampsweep.cli import launching

    loaded = launching.load(spec, settings or [], cluster, workers, scheduler, dashboard)
    part = launching.parse_shard(shard) if shard else None
    store = output or launching.default_store(spec, part)
    return (launching.rehearse if dry_run else launching.launch)(loaded, store, part, redo or [])


@app.command(sort_key=1)
def status(store: str, /) -> None:
    """Show how far a store is, how its solves ended, and any errors. Works during a run."""
    from ampsweep.cli import reports
    from ampsweep.store import access

    reports.status(access.read(store, traces=False))


@app.command(sort_key=2)
def boundary(
    store: str,
    /,
    *,
    along: str | None = None,
    success: float | None = None,
    extrapolate: bool = False,
    compare: tuple[str, str] | None = None,
    output: Annotated[Path | None, Output] = None,
) -> None:
    """Print where the success rate crosses 50%, with a 95% interval, beside the theory.

    Args:
        along: The axis to cross. By default alpha.
        success: The nmse below which a trial succeeds. By default the store's success_level.
        extrapolate: Take the boundary to N → ∞, from three or more values of n.
        compare: Two solvers: print the paired difference of their boundaries.
        output: Also save the table, as .csv, .nc or .zarr.
    """
    from ampsweep.analysis import tables
    from ampsweep.cli import reports

    if compare and extrapolate:
        raise ampsweep.InputError("give either --compare or --extrapolate")
    ds = ampsweep.open_store(store)
    if compare:
        table = ampsweep.compare(ds, *compare, along, threshold=success)
    else:
        find: Any = ampsweep.extrapolate if extrapolate else ampsweep.boundary
        table = find(ds, along, threshold=success)
    if output:
        tables.save(table, output)
    reports.boundaries(table)


@app.command(sort_key=3)
def plot(
    store: str,
    /,
    *,
    output: Annotated[Path | None, Output] = None,
    kind: str | None = None,
    x: str | None = None,
    y: str | None = None,
    variable: str | None = None,
    average: str | None = None,
    best_over: str | None = None,
    where: Repeated = None,
    formats: Annotated[Repeated, Parameter(name="--format")] = None,
) -> None:
    """Draw a store's figures as PNG, PDF and SVG.

    Args:
        output: The folder. By default NAME-figures.
        kind: phase, boundary, regions, success, error, time, traces, scaling or stability.
        x: The horizontal axis.
        y: The vertical axis of a map, along which its boundary is found.
        variable: What an error figure shows: mse, nmse, support_error, iterations or
            time_to_solution.
        average: median, mean or db.
        best_over: A swept option to tune against the truth.
        where: Draw only some values, such as --where gamma=20 or --where solver=amp,swamp.
        formats: Only png, pdf or svg.
    """
    from ampsweep.cli import launching

    given = {"kind": kind, "x": x, "y": y, "variable": variable, "average": average}
    options = {key: value for key, value in (given | {"best_over": best_over}).items() if value}
    if options and not kind:
        options["kind"] = "error" if variable or average or best_over else "phase"
    pairs = (each.partition("=") for each in where or [])
    for file in ampsweep.plot(
        ampsweep.open_store(store),
        output or launching.figure_folder(store),
        [options] if options else None,
        formats=formats or ["png", "pdf", "svg"],
        where={key: values.strip("[]").split(",") for key, _, values in pairs},
    ):
        print(file)


@app.command(sort_key=4)
def merge(*stores: str, output: Annotated[str, Output]) -> None:
    """Join stores, such as the shards of a job array. They are left as they are.

    Args:
        output: A new store, or one to add to.
    """
    from ampsweep.cli import reports
    from ampsweep.store import access

    reports.status(access.join(stores, output))


@app.command(sort_key=4.5)
def drop(store: str, /, *solvers: str) -> None:
    """Remove solvers and their results from a store."""
    from ampsweep.cli import reports
    from ampsweep.store import access

    reports.status(access.remove_solvers(store, solvers))


@app.command(name="list", sort_key=5)
def list_() -> None:
    """List the pipelines, and the solvers, matrices, priors and channels with their keys."""
    from ampsweep.cli import reports

    reports.catalogue()


@app.command(sort_key=6)
def new(file: Path, /, *, source: Annotated[str, Parameter(name="--from")] = "quickstart") -> None:
    """Write a spec to edit.

    Args:
        source: The pipeline to copy. By default quickstart.
    """
    from ampsweep.spec import reading

    text = reading.read_text(reading.locate(source))
    try:
        with file.open("x", encoding="utf-8") as out:
            out.write(text)
    except OSError as error:
        raise ampsweep.InputError(f"cannot create {file}: {error.strerror}") from None
    print(f"Wrote {file}. Edit it, then pass it to `ampsweep run`.")


@app.command(sort_key=7)
def check(file: Path, /) -> int:
    """Test a plug-in file's formulas against quadrature, derivatives and its own samples."""
    from ampsweep.cli import reports
    from ampsweep.spec import checking

    return reports.findings(checking.check(file))


def main() -> None:
    """Exit status: 0 done, 2 bad input, 1 cells or the run failed, 128 + a signal's number."""
    gc.set_threshold(200_000)  # imports make objects by the million, and no garbage
    streams.open_the_closed()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # not every terminal has α and ℓ
    try:
        code = app(sys.argv[1:], exit_on_error=False) or 0
        sys.stdout.flush()
    except cyclopts.CycloptsError:  # it has printed its message
        code = 2
    except Interrupted as stop:
        print(f"Interrupted: {stop}.", file=streams.Forgiving(sys.stderr))
        code = 128 + stop.signal
    except KeyboardInterrupt:
        code = 130
    except BrokenPipeError:  # as under `| head`
        code = 141
    except (ampsweep.InputError, RunError) as error:
        print(f"Error: {error}", file=streams.Forgiving(sys.stderr))
        code = 1 if isinstance(error, RunError) else 2
    streams.drop_the_unwritable()
    gc.freeze()  # or leaving would walk them all again
    sys.exit(code)
