"""One writer at a time, on disk and on S3, and a run that outlives an outage of S3."""

import contextlib
import os
import shutil
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import fsspec
import pytest
import xarray as xr

import ampsweep
from ampsweep import InputError
from ampsweep.errors import RunError
from ampsweep.store.lease import LAPSE, Holder, Lease
from ampsweep.store.location import Location
from helpers import LONG, cells_done, cells_solved, run, same_values, spec, started, wait_for, write


def held_from_another_machine(age):
    holder = Holder.this_process("/elsewhere")._replace(host="node7")
    file = Path("study.zarr", holder.entry)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.touch()
    os.utime(file, (time.time() - age,) * 2)
    return file


def test_a_lease_from_another_machine_holds_until_it_lapses():
    run(spec(1))
    file = held_from_another_machine(LAPSE - 20)
    with pytest.raises(InputError, match=r"in use by another run .* on node7"):
        run(spec(2))
    file.unlink()
    file = held_from_another_machine(LAPSE + 5)
    assert cells_solved(spec(2)) == 12
    assert not file.exists()


def test_of_many_who_take_over_a_lapsed_lease_never_two_hold_it():
    holding, most, won = [], [], []

    def contend(start):
        start.wait()
        with contextlib.suppress(InputError), Lease(Location.of("study.zarr")) as lease:
            holding.append(1)
            most.append(len(holding))
            time.sleep(0.03)
            lease.check()
            won.append(holding.pop())

    for _ in range(5):
        held_from_another_machine(2 * LAPSE)
        start = threading.Barrier(6)
        threads = [threading.Thread(target=contend, args=[start]) for _ in range(6)]
        [thread.start() for thread in threads]
        [thread.join() for thread in threads]
    assert (max(most), len(won)) == (1, len(most))
    assert len(won) >= 5


def test_a_writer_whose_lease_was_taken_stops_and_a_copy_is_free():
    run(spec(1))
    with Lease(Location.of("study.zarr")) as lease:
        shutil.copytree("study.zarr", "copy.zarr")
        assert cells_solved(spec(2), "copy.zarr") == 12
        next(Path("study.zarr/_ampsweep").glob("lease*")).unlink()
        with pytest.raises(RunError, match="taken over"):
            lease.check()


def test_a_store_renamed_in_mid_run_ends_it_with_an_error():
    with started("run", write(LONG), "--workers", "1", "--set", "trials=4000") as process:
        done = wait_for(cells_done)
        Path("study.zarr").rename("moved.zarr")
        output = process.communicate(timeout=60)[0]
    assert (process.returncode, "was moved" in output) == (1, True)
    assert cells_done("moved.zarr") >= done


class Relay(threading.Thread):
    """A loopback port in front of another, which can be made to drop every connection."""

    def __init__(self, target):
        super().__init__(daemon=True)
        self.target, self.down, self.socket = target, False, socket.create_server(("127.0.0.1", 0))
        self.port = self.socket.getsockname()[1]

    def run(self):
        with contextlib.suppress(OSError):
            while True:
                near = self.socket.accept()[0]
                far = socket.create_connection(("127.0.0.1", self.target))
                for pair in ((near, far), (far, near)):
                    threading.Thread(target=self.pass_on, args=pair, daemon=True).start()

    def pass_on(self, source, target):
        with source, contextlib.suppress(OSError):
            while (data := source.recv(65536)) and not self.down:
                target.sendall(data)
        with contextlib.suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)


@pytest.fixture
def bucket(monkeypatch):
    with socket.socket() as spare:
        spare.bind(("127.0.0.1", 0))
        port = spare.getsockname()[1]
    relay = Relay(port)
    relay.start()
    for key, value in {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{relay.port}",
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "no_proxy": "127.0.0.1",
    }.items():
        monkeypatch.setenv(key, value)

    def is_up():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    arguments = sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)
    with subprocess.Popen(
        arguments, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as server:
        try:
            wait_for(is_up)
            fsspec.get_filesystem_class("s3").clear_instance_cache()
            fsspec.filesystem("s3").mkdir("sweeps")
            yield relay
        finally:
            server.kill()
            relay.socket.close()


def test_a_store_on_s3_is_created_extended_and_leased(bucket):
    store = "s3://sweeps/my study.zarr"
    assert cells_solved(spec(2), store) == 24
    files = fsspec.filesystem("s3")
    files.pipe({f"{store}/notes.txt": b"mine", f"{store}/mse/notes.txt": b"too"})
    assert cells_solved(spec(3), store) == 12
    assert (
        files.cat_file(f"{store}/notes.txt") + files.cat_file(f"{store}/mse/notes.txt")
        == b"minetoo"
    )
    same_values(xr.open_zarr(store).load(), run(spec()))
    with Lease(Location.of(store)), pytest.raises(InputError, match="in use"):
        run(spec(4), store)
    assert fsspec.filesystem("s3").ls("sweeps", refresh=True) == ["sweeps/my study.zarr"]


@pytest.mark.slow
def test_a_run_outlives_an_outage_of_s3(bucket):
    store = "s3://sweeps/study.zarr"
    with started(
        "run", write(LONG), "-o", store, "--workers", "1", "--set", "trials=60"
    ) as process:
        wait_for(lambda: cells_done(store))
        assert process.poll() is None
        bucket.down = True
        while "trying again" not in (line := process.stdout.readline()):
            assert line
        bucket.down = False
        output = process.communicate(timeout=200)[0]
    assert (process.returncode, "saved again" in output) == (0, True)
    assert ampsweep.open_store(store)["mse"].notnull().all()
