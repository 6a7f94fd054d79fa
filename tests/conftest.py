"""Fixtures for every test."""

import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def user_data_folder(tmp_path_factory, monkeypatch):
    """Keep saved work out of the real user's data folder."""
    folder = tmp_path_factory.mktemp("user-data")
    monkeypatch.setenv("XA_LAYERS_HOME", str(folder))
    return folder


@pytest.fixture(scope="session")
def real_data():
    """The folder of real runs and DICOM files, which is not part of the repository."""
    folder = os.environ.get("XA_LAYERS_TEST_DATA")
    if not folder:
        pytest.skip("XA_LAYERS_TEST_DATA is not set")
    return Path(folder)
