"""A kernel cache that is damaged or cannot be written costs a compilation and nothing else."""

import resource
import signal
from pathlib import Path

import numba
import pytest

from ampsolvers.kernels.compiling import compile_cached


def double(x):
    return 2 * x


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))


def was_loaded():
    """Get the kernel as a new process would, and say whether it came from the cache."""
    kernel = compile_cached(numba.njit, double, "f8(f8)")
    assert kernel(21.0) == 42
    return bool(kernel.stats.cache_hits)


def zero_some_code(data):
    """The file still unpickles."""
    code = data.index(b"\x7fELF")
    return data[:code] + bytes(512) + data[code + 512 :]


@pytest.mark.parametrize(
    ("suffix", "damage", "checksums"),
    [
        ("nbi", lambda data: data[:20], True),
        ("nbi", lambda data: b"", False),
        ("nbc", lambda data: data[: len(data) // 2], False),
        ("nbc", zero_some_code, True),
    ],
)
def test_a_damaged_entry_is_compiled_again_and_repaired(suffix, damage, checksums):
    assert [was_loaded(), was_loaded()] == [False, True]
    (file,) = Path("cache").rglob(f"*.{suffix}")
    file.write_bytes(damage(file.read_bytes()))
    if not checksums:  # as after a kill that came before they were written
        for record in Path("cache").rglob("*.sha256"):
            record.unlink()
    assert [was_loaded(), was_loaded()] == [False, True]


def test_a_save_that_fails_is_made_up_for_once_there_is_room():
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, limits[1]))  # the index fits; the data do not
    try:
        loaded = [was_loaded(), was_loaded()]
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert [*loaded, was_loaded(), was_loaded()] == [False, False, False, True]


def test_a_folder_that_cannot_be_made_is_done_without():
    Path("cache").touch()
    assert [was_loaded(), was_loaded()] == [False, False]
