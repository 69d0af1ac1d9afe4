import os

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def pytest_runtest_setup(item):
    for system in ("slurm", "sge"):
        if item.get_closest_marker(system) and f"AMPSWEEP_TEST_{system.upper()}" not in os.environ:
            pytest.skip(f"run `sudo cluster/one-node-{system}.sh pytest -m {system}`")
