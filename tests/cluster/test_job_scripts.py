"""What is sent to each batch system, and how its answers are read.

PBS and LSF cannot be run here, so commands that print their messages stand in for them.
"""

import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from ampsweep import InputError
from ampsweep.errors import RunError
from ampsweep.execution import job_queue
from ampsweep.execution.batch_jobs import BatchJobs
from ampsweep.execution.batch_systems import SYSTEMS
from ampsweep.execution.batch_systems.base import JobId
from ampsweep.execution.batch_systems.commands import CommandError
from ampsweep.execution.job_folder import JobFolder
from ampsweep.spec.model import Cluster

AWKWARD = 'it\'s a "$(touch hacked)" folder'
REQUEST = {"cores": 4, "memory": "8GiB", "walltime": "1-02:30:20", "queue": "q", "account": "lab"}


def system(kind, **settings):
    return SYSTEMS[kind](Cluster(kind=kind, **settings))


def options(kind, **settings):
    return {line.split(maxsplit=1)[1] for line in system(kind, **settings).header("job0")}


def script(kind, **settings):
    batch_system = system(kind, folder=AWKWARD, **settings)
    folder = JobFolder(batch_system.settings, "study.zarr")
    address = "tls://127.0.0.1:1"
    return folder.write_script("job0", system=batch_system, host="127.0.0.1", address=address)


@pytest.mark.parametrize(
    ("kind", "prefix", "expected"),
    [
        (
            "pbs",
            "#PBS",
            "-N ampsweep; -q q; -A lab; -l select=1:ncpus=4:mem=8192mb; -l walltime=26:30:20; "
            "-S /bin/bash; -V; -j oe; -o /dev/null; -m n",
        ),
        (
            "sge",
            "#$",
            "-N ampsweep; -q q; -P lab; -pe smp 4; -l mem_free=2048M; -l h_rt=26:30:20; "
            "-S /bin/bash; -V; -cwd; -j y; -o /dev/null",
        ),
        (
            "lsf",
            "#BSUB",
            '-J ampsweep; -Jd job0; -q q; -P lab; -n 4; -R "span[hosts=1]"; '
            '-R "rusage[mem=8192MB]"; -M 8192MB; -W 26:31; -o /dev/null',
        ),
    ],
)
def test_directives_come_first_and_take_the_manuals_forms(kind, prefix, expected):
    header = script(kind, **REQUEST).read_text().split("\n\n")[0].splitlines()
    assert header == ["#!/bin/bash", *(f"{prefix} {option}" for option in expected.split("; "))]


@pytest.mark.parametrize(
    ("kind", "theirs", "replaced"),
    [
        ("slurm", "--mem-per-cpu=2G", {"--mem=8192M"}),
        ("slurm", "--mem-bind=local --time-min=5 --no-requeue", set()),
        ("pbs", "-l nodes=1:ppn=4", {"-l select=1:ncpus=4:mem=8192mb"}),
        ("pbs", "-l place=scatter", set()),
        ("sge", "-pe threads 4", {"-pe smp 4"}),
        ("sge", "-l h_vmem=4G,h_rt=600", {"-l h_rt=26:30:20"}),
        ("lsf", '-R "rusage[mem=2048]"', {'-R "rusage[mem=8192MB]"'}),
        ("lsf", "-J mine", {"-J ampsweep"}),
    ],
)
def test_a_users_directive_replaces_only_its_rival(kind, theirs, replaced):
    plain, changed = options(kind, **REQUEST), options(kind, directives=theirs, **REQUEST)
    assert (plain - changed, changed - plain) == (replaced, {theirs})


@pytest.mark.parametrize(
    ("kind", "walltime", "option"),
    [
        ("slurm", "90", "--time=01:30:00"),
        ("slurm", "10:30", "--time=00:10:30"),
        ("slurm", "2-3", "--time=51:00:00"),
        ("slurm", "0", "--time=00:00:00"),
        ("pbs", "3600", "-l walltime=01:00:00"),
        ("sge", "10:30", "-l h_rt=00:10:30"),
        ("lsf", "01:00:00", "-W 1:00"),
        ("lsf", "10:30", "-W 10:30"),
        ("lsf", "90", "-W 1:30"),
    ],
)
def test_a_short_walltime_means_what_it_does_to_its_system(kind, walltime, option):
    assert option in options(kind, walltime=walltime)


@pytest.mark.parametrize("walltime", ["", "1:", "1-2-3", "1:2:3:4", "2h", "00:00:00", "1\n"])
def test_a_walltime_that_is_no_duration_is_refused(walltime):
    with pytest.raises(InputError, match="walltime: should be"):
        Cluster(kind="pbs", walltime=walltime)


@pytest.mark.parametrize("kind", SYSTEMS)
def test_a_script_passes_paths_as_text_and_ends_at_once_after_its_run(kind, monkeypatch):
    python = Path("my python").resolve()
    python.write_text('#!/bin/sh\nprintf "%s\\n" "$@"')
    python.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(python))
    monkeypatch.setenv("PBS_O_WORKDIR", str(Path.cwd()))
    path = script(kind)
    key, log = path.with_name("key.pem"), path.with_suffix(".log")
    assert (subprocess.run(["bash", path]).returncode, log.exists()) == (1, False)
    key.touch()
    subprocess.run(["bash", path], check=True)
    words = log.read_text().splitlines()
    assert words[words.index("--tls-key") + 1] == str(key)
    assert not Path("hacked").exists()


@pytest.mark.parametrize(
    ("setting", "complaint"),
    [({"folder": "a\n#$ -q other"}, "line break"), ({"interface": "none0"}, "one of .*lo")],
)
def test_a_folder_or_interface_that_cannot_work_is_refused(setting, complaint):
    settings = {"kind": "sge", "host": None if "interface" in setting else "127.0.0.1"} | setting
    with pytest.raises(InputError, match=complaint):
        BatchJobs(Cluster(**settings), "study.zarr")


@pytest.mark.parametrize(
    ("kind", "printed", "expected"),
    [
        ("slurm", "Submitted batch job 41 on cluster west", JobId("41", "west")),
        ("slurm", "41;west", JobId("41", "west")),
        ("pbs", "41.pbs-01.example", JobId("41.pbs-01.example")),
        ("sge", 'Your job 41 ("job 7") has been submitted', JobId("41")),
        ("sge", "41", JobId("41")),
        ("lsf", "Job <41> is submitted to default queue <normal>.", JobId("41")),
    ],
)
def test_the_id_is_read_past_a_banner(kind, printed, expected):
    assert system(kind).read_id(f"You have 300 hours left of\n5000\n{printed}\n") == expected


@pytest.mark.parametrize(
    ("message", "passes"),
    [
        ("Scratch is temporary\nsbatch: error: Invalid account or account/partition", False),
        ("Report invalid logins\nsbatch: error: Resource temporarily unavailable", True),
        (
            "AssocMaxSubmitJobLimit\nJob violates accounting/QOS policy (job submit limit, ...)",
            True,
        ),
        ("QOSMaxWallDurationPerJobLimit\nJob violates accounting/QOS policy (job submit l", False),
        ("Required partition not available (inactive or drain)", True),
        ("qsub: would exceed queue generic's per-user limit", True),
        ("qsub: Job exceeds queue resource limits", False),
        ("job rejected: only 5 jobs are allowed per user (current job count: 5)", True),
        ("User <me>: Pending job threshold reached. Retrying in 60 seconds...", True),
        ("short: No such queue. Job not submitted.", False),
    ],
)
def test_faults_that_pass_are_told_from_refusals(message, passes):
    error = CommandError(message)
    assert (error.transient, error.permanent) == (passes, not passes)


def printing(output, errors="", status=0):
    return f"echo {shlex.quote(output)}; echo {shlex.quote(errors)} >&2; exit {status}"


def test_pbs_tells_jobs_that_ended_from_a_server_that_is_down(wrap):
    queued = "Job Id: 1.pbs.example\n    job_state = Q\n    Submit_arguments = /a/jo\n\tb0_ab.sh\n"
    gone = "qstat: 2.pbs Job has finished, use -x or -H\nqstat: Unknown Job Id 3.pbs"
    answer = printing(f"{queued}\nJob Id: 4.pbs\n    job_state = C", gone, status=153)
    wrap("qstat", "fail 'qstat: cannot connect to server pbs (errno=111)'", then=answer)
    wrap("qselect", then="echo 1.pbs")
    pbs, ids = system("pbs"), [JobId(f"{number}.pbs") for number in range(1, 5)]
    with pytest.raises(CommandError, match="cannot connect"):
        pbs.ended(ids)
    assert list(pbs.ended(ids)) == ids[1:]
    assert "job0_ab" in pbs.listing()[JobId("1.pbs.example")]


def test_lsf_gets_scripts_on_standard_input_and_jobs_that_ended_are_replaced(wrap, batch):
    submitted = 'cat >script$N; echo "Job <$N> is submitted to queue <normal>."'
    submissions = wrap("bsub", then=f"N=$(wc -l <bin/bsub.calls); {submitted}")
    answer = printing("1 PEND\n2 EXIT", "Job <3> is not found", status=255)
    wrap("bjobs", answer, then=printing("1 PEND\n4 PEND\n5 PEND"))
    wrap("bkill", then="echo $@ >>killed; fail 'Job <2>: Job has already finished'")
    watched = batch(kind="lsf", jobs=3)
    watched.until(lambda: submissions() == 5)
    watched.jobs.close()
    assert "#BSUB -W 1:00\n" in Path("script1").read_text()
    assert (watched.said.count("another"), "Could not" in watched.said) == (2, False)
    assert sorted(Path("killed").read_text().split()) == ["1", "2", "3", "4", "5"]


def test_a_refusal_in_a_sites_own_words_is_tried_a_few_times_and_then_shown(
    wrap, batch, monkeypatch
):
    monkeypatch.setattr(job_queue, "FIRST_PAUSE", 0.01)
    submissions = wrap("bsub", then="fail 'Request aborted by esub. Job not submitted.'")
    wrap("bjobs", then="fail 'No unfinished job found'")
    watched = batch(kind="lsf")
    with pytest.raises(RunError, match="lsf refused a job: Request aborted by esub"):
        watched.until(lambda: False)
    assert submissions() == 5


def test_jobs_that_cannot_be_cancelled_are_named(wrap, batch, monkeypatch):
    monkeypatch.setattr(job_queue, "_CLOSING_SECONDS", 1)
    submissions = wrap("qsub", then="echo 7.pbs")
    wrap("qdel", then="sleep 600")
    watched = batch(kind="pbs")
    watched.until(submissions)
    watched.jobs.close()
    assert "Could not cancel the jobs 7.pbs: qdel timed out" in watched.said
