"""Fixtures for every test."""

import ctypes
import os
import runpy
from pathlib import Path

import pytest
from hypothesis import settings

import napari_xa_layers  # noqa: F401  (turns onnxruntime's telemetry off before any test loads it)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")

IS_WINE = os.name == "nt" and hasattr(ctypes.windll.ntdll, "wine_get_version")
collect_ignore = ["plugin"] if IS_WINE else []


def pytest_addoption(pluginmanager):
    """Qt does not load under Wine, and every process there needs some help."""
    if IS_WINE:
        pluginmanager.set_blocked("pytest-qt")
        folder = Path(__file__).with_name("wine")
        runpy.run_path(str(folder / "sitecustomize.py"))
        os.environ["PYTHONPATH"] = os.pathsep.join([str(folder), os.environ.get("PYTHONPATH", "")])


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
