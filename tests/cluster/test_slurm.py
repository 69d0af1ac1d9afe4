"""Sweeps through a real Slurm, and the scripts for the batch systems that are not run."""

import re
import shlex
import stat
import subprocess
from pathlib import Path

import distributed
import psutil
import pytest

import ampsweep
from ampsweep.execution.batch_jobs import BatchJobs
from ampsweep.spec.model import Cluster
from helpers import (
    LONG,
    ROOT,
    cells_done,
    command,
    listening,
    run,
    same_values,
    started,
    wait_for,
    write,
)

AWKWARD = 'it\'s a "$(touch hacked)" folder'
SLURM = f"""
[cluster]
kind = "slurm"
jobs = 2
memory = "2GB"
host = "127.0.0.1"
folder = '''{AWKWARD}'''
"""


def queue(*options):
    return subprocess.check_output(["squeue", "-h", "-o", "%i", *options], text=True).split()


@pytest.mark.slurm
def test_a_sweep_survives_its_jobs_being_cancelled_and_lets_no_one_in():
    with started("run", write(LONG + SLURM), "--set", "trials=150") as process:
        address = re.search(r"tls://([\d.:]+)", process.stdout.readline())[1]
        wait_for(cells_done)
        jobs = wait_for(lambda: len(jobs := queue("-t", "R")) == 2 and jobs)

        (key,) = Path(AWKWARD).glob("*/key.pem")
        assert [stat.S_IMODE(path.stat().st_mode) for path in (key, key.parent)] == [0o600, 0o700]
        ours = [
            it
            for it in psutil.process_iter(["cmdline"])
            if str(key.resolve()) in it.info["cmdline"]
        ]
        assert len(ours) == 2
        family = [process, *ours, *(child for it in ours for child in it.children(True))]
        assert {each.ip for each in listening(*family)} == {"127.0.0.1"}
        for protocol, security in (("tcp", None), ("tls", distributed.Security.temporary())):
            with pytest.raises(OSError, match=r"(?i)connect|TLS|certificate"):
                distributed.Client(f"{protocol}://{address}", security=security, timeout=1)

        assert cells_done() < 5250
        subprocess.run(["scancel", *jobs], check=True)
        output = process.communicate(timeout=200)[0]
    assert (process.returncode, "submitting another" in output) == (0, True)
    wait_for(lambda: not queue())
    assert not key.exists()
    assert not Path("hacked").exists()
    local = run(ampsweep.Spec.load("study.toml", ["trials=150"]), "local.zarr", workers=2)
    same_values(ampsweep.open_store("study.zarr"), local)


@pytest.mark.slurm
def test_a_job_array_and_merge_equal_the_local_run():
    script, study = ROOT / "cluster/array.sbatch", write(LONG, "my $study.toml")
    subprocess.run(["sbatch", "--wait", "--array=1-3", script, study, "3"], check=True, timeout=300)
    shards = sorted(Path().glob("*.shard-*-of-3.zarr"))
    assert len(shards) == 3
    assert command("merge", *shards, "-o", "merged.zarr").returncode == 0
    same_values(ampsweep.open_store("merged.zarr"), run(study, workers=2))


@pytest.mark.slurm
def test_sigterm_cancels_the_jobs():
    with started("run", write(LONG + SLURM), "--set", "trials=4000") as process:
        wait_for(cells_done)
        process.terminate()
        assert process.wait(60) == 143
    wait_for(lambda: not queue(), 30)


@pytest.mark.slurm
def test_jobs_with_another_version_are_refused():
    Path("other/ampsweep").mkdir(parents=True)
    source = Path(ampsweep.__file__)
    stub = f"__version__ = '0.0.1'\n__path__ = [{str(source.parent)!r}]"
    write(stub, "other/ampsweep/__init__.py")
    prologue = f'prologue = ["export PYTHONPATH={Path("other").resolve()}"]'
    done = command("run", write(LONG + SLURM + prologue))
    assert (done.returncode, "a worker has ampsweep 0.0.1" in done.stderr) == (1, True)
    assert cells_done() == 0


@pytest.mark.parametrize(
    ("kind", "directive"), [("slurm", "#SBATCH"), ("pbs", "#PBS"), ("sge", "#$"), ("lsf", "#BSUB")]
)
def test_job_scripts_are_valid_shell_with_paths_as_text(kind, directive):
    jobs = BatchJobs(Cluster(kind=kind, host="127.0.0.1", folder=AWKWARD, queue="short"), "a.zarr")
    script = jobs.job("job0", "tls://127.0.0.1:1").job_script()
    subprocess.run(["bash", "-n"], input=script, text=True, check=True)
    assert any(line.startswith(directive) and "short" in line for line in script.splitlines())
    words = shlex.split(script.strip().splitlines()[-1])
    assert words[words.index("--tls-key") + 1] == str(jobs.folder / "key.pem")
    assert words[words.index("--dashboard-address") + 1] == "127.0.0.1:0"
