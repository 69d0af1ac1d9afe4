"""Real runs that are watched, signalled, killed and starved of disk."""

import os
import random
import shutil
import signal
import subprocess
import time
from pathlib import Path

import psutil
import pytest
import xarray as xr

import ampsweep
from helpers import (
    AMPSWEEP,
    LONG,
    cells_done,
    command,
    listening,
    run,
    same_values,
    started,
    wait_for,
    write,
)

#: Set KILLS=50 for a long campaign.
KILLS = int(os.environ.get("KILLS", 6))


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("undisturbed")
    return run(write(LONG, folder / "study.toml"), folder / "study.zarr", workers=2)


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_stops_the_workers_and_the_next_run_resumes(number, undisturbed):
    with started("run", write(LONG), "--workers", "2", "--set", "trials=4000") as process:
        done, workers = wait_for(cells_done), process.children()
        process.send_signal(number)
        output = process.communicate(timeout=30)[0]
    if number != signal.SIGKILL:
        assert process.returncode == 128 + number
        assert "run the same command to resume" in output
    assert len(workers) == 2
    wait_for(lambda: all(map(is_gone, workers)), 10)
    assert cells_done() >= done
    same_values(run("study.toml", workers=2).isel(trial=slice(40)), undisturbed)


def test_a_running_sweep_is_readable_exclusive_and_on_loopback():
    with started("run", write(LONG), "--workers", "2", "--set", "trials=4000") as process:
        wait_for(cells_done)
        addresses = listening(process, *process.children())
        assert {address.ip for address in addresses} == {"127.0.0.1"}
        second = command("run", "study.toml")
        assert (second.returncode, "in use by another run" in second.stderr) == (2, True)
        assert 0 < xr.open_zarr("study.zarr")["mse"].count().compute() < 140_000
        assert "of 140,000 cells done" in command("status", "study.zarr").stdout
        assert command("plot", "study.zarr", "--format", "png").returncode == 0
        assert process.poll() is None


def test_a_killed_worker_is_replaced(undisturbed):
    with started("run", write(LONG), "--workers", "2") as process:
        wait_for(cells_done)
        for worker in process.children():
            worker.kill()
        assert process.wait(100) == 0
    same_values(ampsweep.open_store("study.zarr"), undisturbed)


def stored(store):
    return ampsweep.open_store(store)["seconds"] if cells_done(store) else None


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(KILLS))
def test_kill_9_at_a_random_moment(seed, undisturbed):
    """Each kind of moment is found by watching the files, then missed by a random delay."""
    rng, moment = (
        random.Random(seed),
        ["create", "flush", "extend", "merge", "worker", "any"][seed % 6],
    )
    arguments = ["run", write(LONG), "--workers", "2"]
    if moment in ("extend", "merge"):
        run("study.toml", shard=(1, 8), workers=2)
    if moment == "extend":
        arguments += ["--set", "trials=41"]
    if moment == "merge":
        run("study.toml", "other.zarr", shard=(2, 8), workers=2)
        arguments = ["merge", "other.zarr", "-o", "study.zarr"]
    with started(*arguments) as process:
        before, end = stored("study.zarr") if moment in ("extend", "merge") else None, 0.15
        watched = Path("study.zarr/_ampsweep/next")
        if moment in ("flush", "worker", "any"):
            watched, end = Path("study.zarr/mse/c"), 0.02 if moment == "flush" else 2
        while not watched.exists() and process.poll() is None:
            time.sleep(0.001)
        time.sleep(rng.uniform(0, end))
        if moment == "any":
            before = stored("study.zarr")
        if process.poll() is None:
            rng.choice(
                process.children() or [process]
            ).kill() if moment == "worker" else process.kill()
        process.communicate()
    after = run("study.toml", workers=2).isel(trial=slice(40))
    same_values(after, undisturbed)
    if before is not None:  # the same timings show that stored cells were kept, not run again
        xr.testing.assert_equal(after["seconds"].where(before.notnull()), before)


@pytest.mark.slow
def test_a_full_disk_gets_a_message_and_the_next_run_resumes(undisturbed):
    Path("disk").mkdir()
    script = """
        mount -t tmpfs -o size=2m tmpfs disk || exit 77
        "$@" --shard 1/8 && ! cat /dev/zero > disk/filler 2> /dev/null
        "$@"; status=$?
        cp -r disk/study.zarr . && exit $status
    """
    sweep = *AMPSWEEP, "run", write(LONG), "-o", "disk/study.zarr"
    if not shutil.which("unshare"):
        pytest.skip("needs unshare, to mount a small disk")
    done = subprocess.run(
        ["unshare", "-rm", "bash", "-c", script, "-", *sweep], capture_output=True, text=True
    )
    if done.returncode == 77 or "unshare" in done.stderr:
        pytest.skip("cannot mount a small disk here")
    assert done.returncode == 1
    assert "No space left on device" in done.stderr
    assert "Traceback" not in done.stderr
    assert cells_done() == 175
    same_values(run("study.toml", workers=2), undisturbed)
