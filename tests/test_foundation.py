import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import basic_indices

from napari_xa_layers.core.calibration import parse_spacing
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.files import atomic_files
from napari_xa_layers.core.frames import LazyFrames, infer_full_scale
from napari_xa_layers.core.kernels import THREADS_VARIABLE, run_blocks

STACK = np.arange(4 * 3 * 5).reshape(4, 3, 5)


@given(basic_indices(STACK.shape, allow_newaxis=True))
def test_lazy_frames_index_like_an_array(key):
    assert np.array_equal(LazyFrames(STACK.shape, int, STACK.__getitem__)[key], STACK[key])


@pytest.mark.parametrize(
    ("peak", "dtype", "full_scale"),
    [(40, "u1", 255), (255, "u2", 255), (800, "u2", 1023), (1900, "i2", 4095),
     (60_000, "u2", 65535), (0.7, "f4", 1), (200, "f8", 255), (3000, "f4", 4095)],
)  # fmt: skip
def test_the_full_scale_follows_the_bit_depth(peak, dtype, full_scale):
    assert infer_full_scale(np.array([[0, peak]], dtype)) == full_scale


@pytest.mark.parametrize(
    ("text", "pair"),
    [("0.28", (0.28, 0.28)), (" 0,28 mm", (0.28, 0.28)), ("0.2 x 0.4", (0.2, 0.4)),
     ("0,2×0,4", (0.2, 0.4)), ("0.2, 0.4", (0.2, 0.4)), ("0.2\\0.4", (0.2, 0.4))],
)  # fmt: skip
def test_a_spacing_is_read_as_people_type_it(text, pair):
    assert parse_spacing(text) == pair


@pytest.mark.parametrize("text", ["", "small", "-0.2", "279", "nan", "1 2 3"])
def test_an_impossible_spacing_is_refused(text):
    with pytest.raises(InputError):
        parse_spacing(text)


def test_an_interrupted_write_leaves_the_old_files_alone(tmp_path):
    (tmp_path / "a").write_text("old")
    paths = [tmp_path / "a", tmp_path / "b"]
    with pytest.raises(KeyboardInterrupt), atomic_files(paths, overwrite=True) as partials:
        partials[0].write_text("new")
        raise KeyboardInterrupt
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("a", "old")]


def loaded_by(code):
    listing = f"import sys; {code}; print(*sys.modules)"
    output = subprocess.run([sys.executable, "-c", listing], capture_output=True, check=True)
    return set(output.stdout.decode("utf-8", "replace").split())


def test_the_core_loads_neither_napari_nor_qt():
    loaded = loaded_by("import napari_xa_layers as xa; [getattr(xa, name) for name in xa.__all__]")
    assert "numba" in loaded
    assert not loaded & {"napari", "qtpy", "PyQt6", "PySide6", "magicgui"}


def test_info_and_separate_load_none_of_the_slowest_libraries():
    slow = {"scipy.signal", "scipy.stats", "scipy.interpolate", "matplotlib", "pandas", "dask"}
    code = "import napari_xa_layers.cli.info, napari_xa_layers.cli.separate"
    assert not loaded_by(code) & slow


def test_the_help_loads_no_numerics():
    assert not loaded_by("from napari_xa_layers.cli import main; main(['--help'])") & {"numpy"}


def test_work_on_blocks_may_itself_work_on_blocks(monkeypatch):
    monkeypatch.setenv(THREADS_VARIABLE, "16")  # more shares than the pool can have threads
    sums = run_blocks(lambda *_: sum(run_blocks(lambda first, stop: stop - first, 32)), 16)
    assert sums == [32] * 16
