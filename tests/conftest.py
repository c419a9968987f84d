import gc
import os
from pathlib import Path

import pytest
from hypothesis import settings

import shiftaudit  # noqa: F401  Turns telemetry off before a test imports Prefect.

# Test processes run side by side, where the libraries' threads would only wait on each other.
os.environ |= {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
gc.set_threshold(50_000, 10, 100)  # Searching torch's lasting objects for cycles is slow.

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def public_data():
    if "SHIFTAUDIT_TEST_DATA" not in os.environ:
        pytest.skip("SHIFTAUDIT_TEST_DATA is not set")
    return Path(os.environ["SHIFTAUDIT_TEST_DATA"])


@pytest.fixture(scope="session", autouse=True)
def private_data_folder(tmp_path_factory):
    """Keep `compare` out of the developer's own data folder."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SHIFTAUDIT_HOME", str(tmp_path_factory.mktemp("home") / "shiftaudit"))
        yield


@pytest.fixture
def all_text_shown(monkeypatch):
    """For tests with a handful of images, whose names would otherwise get neutral labels."""
    monkeypatch.setattr("shiftaudit.store.disclosure.FEWEST_PATIENTS", 1)
