"""Sweeps and jobs on a real Slurm."""

import contextlib
import os
import re
import shutil
import signal
import socket
import ssl
import stat
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import distributed
import psutil
import pytest

import ampsweep
from ampsweep.errors import RunError
from ampsweep.execution import batch_jobs, job_queue
from ampsweep.execution.batch_systems import commands
from helpers import (
    AMPSWEEP,
    LONG,
    ROOT,
    SPEC,
    cells_done,
    command,
    listening,
    run,
    same_values,
    started,
    wait_for,
    write,
)

pytestmark = pytest.mark.slurm

#: Found before any test hides it.
SQUEUE = shutil.which("squeue")
AWKWARD = 'it\'s a "$(touch hacked)" folder'
SLURM = f"""
[cluster]
kind = "slurm"
memory = "1GB"
folder = '''{AWKWARD}'''
"""
ON_LOOPBACK = SLURM + 'host = "127.0.0.1"\n'
TIMED_OUT = "sbatch: error: Batch job submission failed: Socket timed out on send/recv operation"
NO_CONTROLLER = "error: Unable to contact slurm controller (connect failure)"
#: Addresses from the range kept for documentation, on a link between two of our own namespaces.
LOGIN, NODE = "192.0.2.1", "192.0.2.2"


def queue(*options, folder=None):
    """The jobs that were submitted from a folder, by default this test's."""
    rows = subprocess.check_output([SQUEUE, "-h", "-o", "%i %Z", *options], text=True)
    jobs = (row.split(maxsplit=1) for row in rows.splitlines())
    return sorted(job for job, where in jobs if Path(where) == (folder or Path.cwd()))


@pytest.fixture(scope="module", autouse=True)
def out_of_time(request, tmp_path_factory):
    """A run whose jobs get a minute, Slurm's least. The other tests go on while that passes."""
    if not any("out_of_time" in item.name for item in request.session.items):
        yield None
        return
    folder = tmp_path_factory.mktemp("out-of-time")
    study = write(LONG + ON_LOOPBACK + 'walltime = "1"', folder / "study.toml")
    with contextlib.ExitStack() as stack:
        with contextlib.chdir(folder):
            process = stack.enter_context(started("run", study, "--set", "trials=20000"))
        yield process, folder


def test_queued_jobs_are_known_by_id_whatever_their_name_and_whatever_sbatch_prints(wrap, batch):
    banner = "echo 'Maintenance on 12 March'; echo 2027"
    wrap("sbatch", f"{banner}; real", 'echo "$(real) on cluster west"', then="real; echo 99")
    polls = wrap("squeue")
    watched = batch(kind="slurm", jobs=3, directives=["--hold", "--job-name=mine"])
    jobs = watched.until(lambda: len(jobs := queue("--name=mine")) == 3 and jobs)
    asked = polls()
    watched.until(lambda: polls() >= asked + 2)
    assert (queue(), "submitting another" in watched.said) == (jobs, False)

    subprocess.run(["scancel", jobs[0]], check=True)
    watched.until(lambda: len(queue()) == 3)
    assert f"Job {jobs[0]} ended before a worker connected (CANCELLED)" in watched.said
    assert set(jobs[1:]) < set(queue())
    watched.jobs.close()
    assert queue() == []


def test_failing_and_hanging_commands_are_retried_and_leak_no_job(wrap, batch, monkeypatch):
    monkeypatch.setattr(commands, "FIRST_TIMEOUT", 2)
    submissions = wrap(
        "sbatch",
        f"fail '{TIMED_OUT}'",
        f"real >/dev/null; fail '{TIMED_OUT}'",
        "real >/dev/null; sleep 600",
        "real",
        "fail 'sbatch: error: QOSMaxSubmitJobPerUserLimit'",
    )
    watched = batch(kind="slurm", jobs=4, directives="--hold")
    jobs = watched.until(lambda: len(jobs := queue()) == 4 and jobs)
    polls = wrap("squeue", f"fail '{NO_CONTROLLER}'", "sleep 600")
    watched.until(lambda: polls() >= 3 and "squeue timed out" in watched.said)
    assert (queue(), submissions()) == (jobs, 6)
    for report in ("Socket timed out", "sbatch timed out", "PerUserLimit", "connect failure"):
        assert report in watched.said
    assert re.findall(r"again in (\d+) s", watched.said)[:3] == ["1", "2", "4"]
    assert watched.longest_call < 1

    wrap("scancel", f"fail '{NO_CONTROLLER}'")
    watched.jobs.close()
    assert queue() == []


def test_a_job_that_appears_after_its_submission_was_repeated_is_cancelled(
    wrap, batch, monkeypatch
):
    monkeypatch.setattr(job_queue, "_LONGEST_POLL", 2)
    wrap("sbatch", f"fail '{TIMED_OUT}'", "real >late; real")
    watched = batch(kind="slurm", directives="--hold")
    watched.until(lambda: len(queue()) == 2)
    (kept,) = watched.until(lambda: len(jobs := queue()) == 1 and jobs)
    assert kept != Path("late").read_text().split()[-1]
    assert "submitting another" not in watched.said


def test_closing_is_quick_and_cancels_the_job_of_a_submission_that_hangs(wrap, batch):
    wrap("sbatch", "real", "real; sleep 600")
    watched = batch(kind="slurm", jobs=3, directives="--hold")
    watched.until(lambda: len(queue()) == 2)
    start = time.monotonic()
    watched.jobs.close()
    watched.jobs.close()
    assert time.monotonic() - start < 5
    assert (queue(), list(Path().glob("jobs/*/*.pem"))) == ([], [])


def test_a_refusal_ends_the_run_with_slurms_message(wrap):
    submissions = wrap("sbatch")
    done = command("run", write(SPEC + ON_LOOPBACK + 'queue = "nowhere"'))
    assert (done.returncode, submissions()) == (1, 1)
    assert "Invalid partition name" in done.stderr
    assert "Traceback" not in done.stderr


def test_a_run_off_the_main_thread_outlasts_a_bad_node_and_leaves_the_handlers_alone(capfd):
    # The third job is to avoid the node, which is the only one here.
    dies_twice = "echo >>tries; [ $(wc -l <tries) -gt 2 ] || { echo no scratch disk; exit 1; }"
    study = write(SPEC + ON_LOOPBACK + f'prologue = "{dies_twice}"')
    handlers = [signal.getsignal(number) for number in signal.valid_signals()]
    with ThreadPoolExecutor() as thread:
        ds = thread.submit(ampsweep.run, study, "study.zarr").result()
    assert [signal.getsignal(number) for number in signal.valid_signals()] == handlers
    assert re.findall(r"no scratch disk; .* in (\d+) s", capfd.readouterr().err) == ["1", "2"]
    same_values(ds, run(study, "local.zarr"))


def test_jobs_try_to_avoid_a_bad_node_and_end_the_run_if_they_die_anywhere(
    wrap, batch, monkeypatch
):
    monkeypatch.setattr(batch_jobs, "_MOST_DEATHS", 3)
    wrap("sbatch", then='grep -c -e --exclude= "$1" >>excluded; real')
    watched = batch(kind="slurm", prologue="echo no such module; exit 1")
    with pytest.raises(RunError, match="before their workers connect: no such module"):
        watched.until(lambda: False)
    # Slurm refuses a job that avoids its only node.
    assert Path("excluded").read_text().split() == ["0", "0", "1", "0"]


def test_a_job_is_replaced_once_all_its_workers_are_discarded(batch):
    watched = batch(kind="slurm", cores=2)
    first, second = watched.until(lambda: len(names := watched.workers()) == 2 and names)
    (job,) = queue()
    workers = [psutil.Process(pid) for pid in watched.client.run(os.getpid).values()]
    assert {each.ip for each in listening(*workers, workers[0].parent())} == {"127.0.0.1"}
    watched.jobs.discard(first)
    assert "submitting another" not in watched.said
    watched.jobs.discard(second)
    watched.until(lambda: (jobs := queue()) and job not in jobs)
    watched.jobs.discard(second)
    assert watched.said.count("submitting another") == 1


@pytest.fixture
def other_node():
    """A network namespace joined to Slurm's by a link. Gives the words that run a command in it."""
    with subprocess.Popen(["unshare", "--net", "cat"], stdin=subprocess.PIPE) as holder:
        space = Path(f"/proc/{holder.pid}/ns/net")
        wait_for(lambda: space.readlink() != Path("/proc/self/ns/net").readlink())
        there = f"nsenter --net={space}"
        script = f"""
            ip link add name docker0 type bridge
            ip addr add 172.17.0.1/16 dev docker0
            ip link add name decoy master docker0 up type veth peer name decoy-peer
            ip link set decoy-peer up
            ip link set docker0 up
            ip link add name eth1 up type veth peer name eth1 netns {holder.pid}
            ip addr add {LOGIN}/24 dev eth1
            {there} ip addr add {NODE}/24 dev eth1
            {there} ip link set eth1 up
            {there} ip link set lo up
        """
        subprocess.run(["bash", "-ec", script], check=True)
        yield there
        for link in ("eth1", "decoy", "docker0"):
            subprocess.run(["ip", "link", "delete", link], check=True)


def open_ports(prefix=""):
    """The ports that listen beyond loopback in a network namespace."""
    rows = subprocess.check_output(f"{prefix} ss -Hltn", shell=True, text=True).splitlines()
    places = (row.split()[3].rpartition(":") for row in rows)
    return {int(port) for host, _, port in places if not host.startswith("127.")}


def assert_needs_the_key(place):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    with (
        socket.create_connection(place, timeout=20) as plain,
        pytest.raises((ssl.SSLError, ConnectionResetError)) as refusal,
        context.wrap_socket(plain, suppress_ragged_eofs=False) as secured,
    ):
        secured.recv(1)
    assert "WRONG_VERSION_NUMBER" not in str(refusal.value)  # what HTTP or plain Dask would cause


def test_jobs_on_another_node_reach_a_host_named_as_loopback_and_survive_being_cancelled(
    other_node,
):
    move = f"[ -v MOVED ] || MOVED=1 exec {other_node} bash $0"
    study = write(LONG + SLURM + f'jobs = 2\nprologue = "{move}"')
    write(f"127.0.0.1 localhost\n127.0.1.1 {socket.gethostname()}\n", "hosts")
    as_debian = [
        "unshare",
        "--mount",
        "sh",
        "-c",
        'mount --bind hosts /etc/hosts && exec "$@"',
        "-",
    ]
    arguments = [*as_debian, *AMPSWEEP, "run", study, "--set", "trials=150"]
    with contextlib.ExitStack() as stack:
        process = stack.enter_context(psutil.Popen(arguments, stderr=subprocess.PIPE, text=True))
        stack.callback(lambda: process.poll() is None and process.terminate())
        address = re.search(r"tls://([\d.:]+)", process.stderr.readline())[1]
        assert address.startswith(f"{LOGIN}:")
        wait_for(cells_done)
        jobs = wait_for(lambda: len(jobs := queue("-t", "R")) == 2 and jobs)

        (key,) = Path(AWKWARD).glob("*/key.pem")
        assert [stat.S_IMODE(path.stat().st_mode) for path in (key, key.parent)] == [0o600, 0o700]
        for host, ports in ((LOGIN, open_ports()), (NODE, open_ports(other_node))):
            assert ports
            for port in ports:
                assert_needs_the_key((host, port))
        stranger = distributed.Security.temporary()
        with pytest.raises(OSError, match=r"(?i)connect|TLS|certificate"):
            distributed.Client(f"tls://{address}", security=stranger, timeout=1)

        assert cells_done() < 5250
        subprocess.run(["scancel", *jobs], check=True)
        output = process.communicate(timeout=200)[1]
    assert (process.returncode, "submitting another" in output) == (0, True)
    wait_for(lambda: not queue())
    assert not key.exists()
    assert not Path("hacked").exists()
    local = run(ampsweep.Spec.load(study, ["trials=150"]), "local.zarr", workers=2)
    same_values(ampsweep.open_store("study.zarr"), local)


def test_a_job_out_of_time_is_replaced_and_ctrl_c_then_saves_and_cleans_up(out_of_time):
    process, folder = out_of_time
    store = folder / "study.zarr"
    wait_for(lambda: queue("--states=TIMEOUT", folder=folder), 120)
    wait_for(lambda: queue("--states=RUNNING", folder=folder))
    time.sleep(3)  # longer than results wait to be saved, so that any more are the new job's
    before = cells_done(store)
    assert before > 0
    wait_for(lambda: cells_done(store) > before)

    process.send_signal(signal.SIGINT)
    output = process.communicate(timeout=60)[0]
    assert process.returncode == 130
    assert re.search(r"has ended \(TIMEOUT on .*\); submitting another", output)
    assert f"{cells_done(store):,} of " in output
    assert list(folder.glob("*/*/*.pem")) == []
    wait_for(lambda: not queue(folder=folder), 30)


def test_a_job_array_and_merge_equal_the_local_run():
    script, study = ROOT / "cluster/array.sbatch", write(LONG, "my $study.toml")
    subprocess.run(["sbatch", "--wait", "--array=1-3", script, study, "3"], check=True, timeout=300)
    shards = sorted(Path().glob("*.shard-*-of-3.zarr"))
    assert len(shards) == 3
    assert command("merge", *shards, "-o", "merged.zarr").returncode == 0
    same_values(ampsweep.open_store("merged.zarr"), run(study, workers=2))


def test_sigterm_cancels_the_jobs():
    with started("run", write(SPEC + ON_LOOPBACK + 'jobs = 2\ndirectives = "--hold"')) as process:
        wait_for(lambda: len(queue()) == 2)
        process.terminate()
        assert process.wait(60) == 143
    assert queue() == []


def test_jobs_with_another_version_are_refused():
    Path("other/ampsweep").mkdir(parents=True)
    source = Path(ampsweep.__file__)
    stub = f"__version__ = '0.0.1'\n__path__ = [{str(source.parent)!r}]"
    write(stub, "other/ampsweep/__init__.py")
    prologue = f'prologue = ["export PYTHONPATH={Path("other").resolve()}:$PYTHONPATH"]'
    done = command("run", write(LONG + ON_LOOPBACK + prologue))
    assert (done.returncode, "a worker has ampsweep 0.0.1" in done.stderr) == (1, True)
    assert ("submitting another" in done.stderr, cells_done()) == (False, 0)
