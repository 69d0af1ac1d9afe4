"""Runs whose cells are slow or crash, whose workers freeze, and whose terminal goes away."""

import contextlib
import os
import pty
import signal
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import distributed
import numpy as np
import psutil
import pytest

import ampsweep
from ampsolvers import Status
from ampsweep.errors import Interrupted
from ampsweep.execution import clusters, solver_process, watching
from ampsweep.execution.local_workers import WORKER
from ampsweep.spec.model import Cluster
from helpers import AMPSWEEP, SPEC, cells_done, command, run, same_values, spec, wait_for, write

#: A solver that is AMP, but for what it does first on the cells of one M and ρ.
PLUGIN = """
import ctypes, os, signal, sys, time
from dataclasses import dataclass
from pathlib import Path
from ampsolvers import AMP

def announce():
    Path("pid.new").write_text(str(os.getpid()))
    os.rename("pid.new", "pid")

def hold_the_gil(seconds):
    announce()
    ctypes.PyDLL(None).sleep(seconds)

@dataclass(frozen=True, kw_only=True)
class Odd(AMP):
    name = "odd"

    def start(self, problem):
        m, rho = problem.matrix.m, problem.prior.rho
        {}
        return super().start(problem)
"""
STUCK = "if m == 80: hold_the_gil(600)"
#: Far below the ten minutes of a stuck cell, and enough for a busy machine.
PROMPT = 20


def plugged(*lines):
    return {"plugins": [write(PLUGIN.format("\n        ".join(lines)), "odd.py")]}


def plugged_file(*lines):
    plugged(*lines)
    return write('plugins = ["odd.py"]\n' + SPEC.replace('"amp", "swamp"', '"odd"'))


def announced():
    wait_for(Path("pid").exists)
    return psutil.Process(int(Path("pid").read_text()))


def has_ended(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


@contextlib.contextmanager
def launched(*arguments, **options):
    """A process whose output goes to the file `log`."""
    with Path("log").open("a") as log:
        process = psutil.Popen(arguments, **({"stdout": log, "stderr": log} | options))
    try:
        yield process
    finally:
        if process.poll() is None:
            process.kill()
        process.wait()


@pytest.fixture
def client():
    """Of someone else's scheduler, which has no workers yet."""
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp://"}
    with distributed.Client(n_workers=0, processes=False, set_as_default=False, **options) as it:
        yield it
        wait_for(lambda: not it.nthreads())  # Dask can fail to close as it loses a worker


def worker_of(client, name, *options):
    program = sys.executable, "-m", "distributed.cli.dask_worker", client.scheduler.address
    quiet = "--no-nanny", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
    where = options or ("--host", "127.0.0.1")
    return launched(*program, *quiet, *where, "--nthreads", "1", "--name", name)


@pytest.fixture
def _impatient(monkeypatch):
    monkeypatch.setattr(watching, "PATIENCE", 5.0)


def test_exits_and_segfaults_are_blamed_on_their_cells_and_the_rest_is_solved():
    top = plugged(
        "if m == 20 and (rho == 0.1).any(): sys.exit(3)",
        "if m == 50 and (rho == 0.3).any(): os._exit(0)",
        "if m == 80 and (rho == 0.3).any(): ctypes.string_at(0)",
    )
    with pytest.warns(UserWarning, match="3 cells raised"):
        ds = run(spec(1, ["odd", "amp"], top)).drop_vars("fingerprint").squeeze("trial")
    blamed = ds["status"].sel(solver="odd") == Status.ERROR.code
    assert blamed.values.tolist() == [[True, False], [False, True], [False, True]]
    same_values(*(ds.sel(solver=name, drop=True).where(~blamed) for name in ("odd", "amp")))
    shown = command("status", "study.zarr").stdout
    for message in ("SystemExit: 3", "exited with status 0", "Segmentation fault"):
        assert message in shown
    assert not psutil.Process().children()


@pytest.mark.slow
def test_a_solver_that_always_crashes_does_not_end_the_run():
    with pytest.warns(UserWarning, match="6 cells raised"):
        ds = run(spec(1, ["odd", "amp"], plugged("os.abort()")), workers=2)
    assert ds["mse"].count(["alpha", "rho", "trial"]).values.tolist() == [0, 6]


def test_a_cell_that_was_killed_from_outside_is_tried_again():
    once = 'if not Path("pid").exists(): announce(); os.kill(os.getpid(), signal.SIGKILL)'
    assert run(spec(1, ["odd"], plugged(once)))["mse"].notnull().all()
    assert Path("pid").exists()


def test_a_dry_run_outlives_a_crash():
    done = command("run", plugged_file("if m == 50: os._exit(0)"), "--dry-run", "--set=trials=1")
    assert (done.returncode, "CPU time" in done.stdout) == (0, True)


@pytest.mark.slow
def test_results_do_not_wait_for_a_cell_that_is_far_slower_than_predicted():
    """The slow cell is the last of its matrix, in a call with others and behind other results."""
    study = plugged_file("if m == 20 and (rho == 0.5).any(): time.sleep(600)")
    options = "--workers=1", "--set=rho=[0.1, 0.2, 0.3, 0.4, 0.5]", "--set=trials=100"
    with launched(*AMPSWEEP, "run", study, *options):
        wait_for(cells_done, 60)


@pytest.mark.slow
def test_slow_cells_are_reported_a_few_at_a_time():
    study = plugged_file("time.sleep(0.5 * len(problem))")
    options = "--workers=1", "--set=rho={ from = 0.1, to = 0.9, steps = 401 }"
    with launched(*AMPSWEEP, "run", study, *options):
        assert wait_for(cells_done, 60) < 20


@pytest.mark.parametrize(
    ("number", "workers"), [(signal.SIGINT, 1), (signal.SIGHUP, 2), (signal.SIGKILL, 1)]
)
def test_a_signal_ends_a_cell_that_holds_the_gil(number, workers):
    with launched(*AMPSWEEP, "run", plugged_file(STUCK), f"--workers={workers}") as process:
        announced()
        family = process.children(recursive=True)
        process.send_signal(number)
        assert process.wait(PROMPT) == (-number if number == signal.SIGKILL else 128 + number)
    wait_for(lambda: all(map(has_ended, family)), PROMPT)
    assert "Traceback" not in Path("log").read_text()


def test_a_signal_stops_the_cells_on_someone_elses_workers(client):
    arguments = "run", plugged_file(STUCK), "--scheduler", client.scheduler.address
    with worker_of(client, "theirs"), launched(*AMPSWEEP, *arguments) as process:
        solving = announced()
        process.terminate()
        assert process.wait(PROMPT) == 143
        wait_for(lambda: has_ended(solving), PROMPT)
        assert client.submit(abs, -1).result(PROMPT) == 1


def test_nothing_computes_once_a_run_in_a_thread_has_been_interrupted():
    def solving():
        frames = sys._current_frames().values()
        return any("ampsolvers/algorithms" in frame.f_code.co_filename for frame in frames)

    def interrupt():
        wait_for(lambda: Path("study.zarr").exists() and solving())
        children.extend(psutil.Process().children())
        os.kill(os.getpid(), signal.SIGINT)

    children = []
    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(Interrupted):
        run(spec(20_000, ["amp"]))
    assert not children
    before = time.process_time()
    time.sleep(0.5)
    assert time.process_time() - before < 0.1


def test_a_terminal_that_closes_ends_the_run_with_its_results_saved():
    ours, theirs = pty.openpty()
    terminal = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    arguments = "run", write(SPEC), "--workers=1", "--set=trials=20000"
    with launched("setsid", "--ctty", *AMPSWEEP, *arguments, **terminal) as process:
        os.close(theirs)
        shown = b""
        while b"left" not in shown:
            shown += os.read(ours, 4096)
        os.close(ours)
        process.send_signal(signal.SIGHUP)  # the shell sends its own
        assert process.wait(PROMPT) == 129
    assert cells_done() > 0


def test_under_nohup_and_with_closed_streams_a_run_finishes():
    waits = 'announce(); [time.sleep(0.05) for _ in iter(Path("go").exists, True)]; print("x")'
    arguments = "run", plugged_file(waits), "--workers=1", "--set=alpha=0.5", "--set=rho=0.1"
    script = 'trap "" HUP; exec "$@" <&- >&- 2>&-'
    with launched("bash", "-c", script, "-", *AMPSWEEP, *arguments) as process:
        announced()
        process.send_signal(signal.SIGHUP)
        Path("go").touch()
        assert process.wait(100) == 0
    assert cells_done() == 3


@pytest.mark.slow
@pytest.mark.usefixtures("_impatient")
def test_a_frozen_worker_is_named_and_replaced_but_a_busy_one_is_left_alone(capsys):
    top = plugged(
        'if m == 20 and not Path("frozen").exists():',
        '    Path("frozen").write_text(str(os.getppid())); os.kill(os.getppid(), signal.SIGSTOP)',
        'if m == 80: open("calls", "a").write("x"); hold_the_gil(12)',
    )
    ds = run(spec(1, ["odd"], top, alpha=[0.2, 0.8], rho=0.1), workers=2, progress=True)
    assert ds["mse"].notnull().all()
    frozen = int(Path("frozen").read_text())
    (named,) = [line for line in capsys.readouterr().err.splitlines() if "silent" in line]
    assert f"process {frozen} at" in named
    assert not psutil.pid_exists(frozen)
    assert Path("calls").read_text() == "x"


@pytest.mark.slow
def test_a_frozen_solver_process_is_replaced(capsys, monkeypatch):
    monkeypatch.setattr(solver_process, "_FROZEN", 1.0)
    once = 'if not Path("pid").exists(): announce(); os.kill(os.getpid(), signal.SIGSTOP)'
    assert run(spec(1, ["odd"], plugged(once)), progress=True)["mse"].notnull().all()
    assert "its solver process was frozen" in capsys.readouterr().err


@pytest.mark.slow
def test_an_unreachable_worker_is_named_and_the_run_waits_for_another(client):
    program = (
        "from ampsweep.execution import dispatching, watching\n"
        "watching.PATIENCE, watching._LONELY, dispatching._ANSWER = 3, 1, 1\n"
        "from ampsweep.cli.commands import main\nmain()"
    )
    arguments = "run", write(SPEC), "--scheduler", client.scheduler.address
    with socket.create_server(("127.0.0.1", 0)) as firewall:  # it never answers
        contact = f"tcp://127.0.0.1:{firewall.getsockname()[1]}"
        options = "--listen-address", "tcp://127.0.0.1:0", "--contact-address", contact
        with worker_of(client, "walled", *options):
            client.wait_for_workers(1, timeout=60)
            with launched(sys.executable, "-c", program, *arguments) as process:
                wait_for(lambda: "Waiting for workers" in Path("log").read_text())
                assert f"walled at {contact} cannot be reached" in Path("log").read_text()
                with worker_of(client, "open"):
                    assert process.wait(100) == 0
    same_values(ampsweep.open_store("study.zarr"), run(spec(), "local.zarr"))


def test_a_cluster_closes_cleanly_while_it_tries_to_reach_a_worker():
    async def join(address, **options):
        return await distributed.Worker(address, **options, **WORKER)

    with socket.create_server(("127.0.0.1", 0)) as firewall:
        contact = f"tls://127.0.0.1:{firewall.getsockname()[1]}"
        with clusters.start(Cluster(workers=2), "study.zarr", print) as pool:
            ours, scheduler = pool.client, pool.client.cluster.scheduler
            options = {"contact_address": contact, "security": ours.security}
            ours.sync(join, scheduler.address, **options)
            watching.in_background(ours, ours.run, os.getpid, workers=[contact])
            firewall.settimeout(PROMPT)
            attempt, _ = firewall.accept()
        attempt.close()
    assert scheduler.status == distributed.Status.closed


def limited(limit, workers):
    sweep = *AMPSWEEP, "run", write(SPEC), f"--workers={workers}", "--shard=1/1", "-o", "study.zarr"
    script = f'ulimit {limit}; exec "$@"'
    return subprocess.run(
        ["bash", "-c", script, "-", *sweep], capture_output=True, text=True, timeout=200
    )


def test_a_low_soft_limit_on_descriptors_is_raised():
    assert limited("-Sn 20", workers=3).returncode == 0
    assert cells_done() == 36


def test_a_hard_limit_on_descriptors_that_is_too_low_is_refused():
    done = limited("-n 32", workers=3)
    assert (done.returncode, "ulimit -Hn" in done.stderr) == (2, True)


@pytest.mark.slow
def test_the_clients_memory_does_not_grow_with_the_workers_that_need_a_matrix():
    np.save("phi.npy", np.random.default_rng(0).standard_normal((2500, 2500)))  # 50 MB
    # No cell ends until each worker has the matrix.
    top = plugged(
        'Path(f"seen-{os.getpid()}").touch()',
        'while len(list(Path().glob("seen-*"))) < int(os.environ["WORKERS"]): time.sleep(0.1)',
    )
    problem = {"matrix": "file", "path": "phi.npy", "alpha": 0.02, "rho": 0.001}
    program = (
        "import ampsweep, os, resource\n"
        f"spec = ampsweep.Spec(trials=10, solvers=['odd'], problem={problem}, **{top})\n"
        "ampsweep.run(spec, os.environ['WORKERS'], workers=int(os.environ['WORKERS']))\n"
        "print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024)"
    )

    def peak(workers):
        for file in Path().glob("seen-*"):
            file.unlink()
        environment = os.environ | {"WORKERS": str(workers)}
        python = sys.executable, "-c", program
        return int(subprocess.check_output(python, env=environment, timeout=200))

    assert peak(5) < peak(2) + 40e6
