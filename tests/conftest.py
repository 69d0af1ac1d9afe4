import os

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def pytest_runtest_setup(item):
    if item.get_closest_marker("slurm") and not os.environ.get("AMPSWEEP_TEST_SLURM"):
        pytest.skip("no test Slurm here; run `sudo cluster/one-node-slurm.sh pytest -m slurm`")
