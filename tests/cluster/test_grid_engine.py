"""Sweeps and jobs on a real Grid Engine."""

import re
import subprocess
from pathlib import Path

import pytest

import ampsweep
from ampsweep.errors import RunError
from helpers import SPEC, command, run, same_values, wait_for, write

pytestmark = pytest.mark.sge

SGE = """
[cluster]
kind = "sge"
cores = 2
memory = "1GB"
walltime = "1-00:00:30"
folder = '''it's a "$(touch hacked)" folder'''
prologue = 'echo $NSLOTS $FROM_THE_RUN >seen; qstat -j $JOB_ID | grep resource_list >>seen'
"""


def queue():
    return re.findall(r"^ *(\d+) ", subprocess.check_output(["qstat"], text=True), re.MULTILINE)


def test_a_sweep_gets_its_cores_memory_time_and_environment(monkeypatch):
    monkeypatch.setenv("FROM_THE_RUN", "inherited")
    assert command("run", write(SPEC + SGE)).returncode == 0
    slots, variable, *_, resources = Path("seen").read_text().split()
    assert (slots, variable) == ("2", "inherited")
    assert set(resources.split(",")) == {"mem_free=477M", "h_rt=86430"}
    assert not Path("hacked").exists()
    wait_for(lambda: not queue(), 30)
    same_values(ampsweep.open_store("study.zarr"), run("study.toml", "local.zarr"))


def test_queued_jobs_are_kept_found_replaced_and_cancelled(wrap, batch):
    lost = "error: failed receiving gdi request response for mid=1 (got syncron message timeout)."
    submissions = wrap("qsub", "echo 'Down on 12 March'; real", f"real >/dev/null; fail '{lost}'")
    watched = batch(kind="sge", jobs=2, directives=["-h", "-N mine"])
    watched.until(lambda: "submitted after all" in watched.said)
    first, second = queue()
    subprocess.run(["qdel", first], check=True)
    watched.until(lambda: len(queue()) == 2)
    assert (queue()[0], submissions()) == (second, 3)
    assert re.findall(r"Job (\d+) ended", watched.said) == [first]

    subprocess.run(["qdel", second], check=True)  # so that closing meets a job that has gone
    watched.jobs.close()
    assert (queue(), "Could not cancel" in watched.said) == ([], False)


def test_a_job_in_the_error_state_is_replaced(batch):
    watched = batch(kind="sge", directives="-wd /no/such/folder")
    (job,) = watched.until(queue)
    watched.until(lambda: (jobs := queue()) and job not in jobs)
    assert f"Job {job} ended before a worker connected (Eqw)" in watched.said


def test_a_refusal_ends_the_run_with_grid_engines_message(batch):
    watched = batch(kind="sge", queue="nowhere")
    with pytest.raises(RunError, match='unknown queue "nowhere"'):
        watched.until(lambda: False, 10)
