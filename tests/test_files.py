"""Outputs are whole or absent, leave nothing behind, and keys stay with their owner."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from tubes import beating_run

from napari_xa_layers import InputError
from napari_xa_layers.annotation.model import Annotations
from napari_xa_layers.annotation.store import Store
from napari_xa_layers.core.files import atomic_files, refuse_inputs
from napari_xa_layers.io.write.key_file import write_key

_KILLED = """
import os, pathlib, sys
from napari_xa_layers.core.files import atomic_file
with atomic_file(pathlib.Path(sys.argv[1])) as partial:
    partial.write_text("Doe Jane")
    os._exit(1)
"""


def write_all(paths, text):
    with atomic_files(paths, overwrite=True) as partials:
        for partial in partials:
            partial.write_text(text)


def test_one_file_that_is_open_elsewhere_keeps_them_all_as_they_were(tmp_path, monkeypatch):
    paths, replace = [tmp_path / name for name in ("a.tif", "b.tif", "c.tif")], Path.replace
    write_all(paths, "old")

    def as_on_windows(source, target):
        if paths[1] in (source, target):
            raise PermissionError
        return replace(source, target)

    if os.name != "nt":
        monkeypatch.setattr(Path, "replace", as_on_windows)
    with paths[1].open(), pytest.raises(InputError, match=r"b\.tif cannot be replaced"):
        write_all(paths, "new")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"] * 3


def test_what_a_killed_command_left_goes_with_the_next(tmp_path):
    subprocess.run([sys.executable, "-c", _KILLED, str(tmp_path / "a.dcm")], check=False)
    assert len(list(tmp_path.iterdir())) == 1
    write_all([tmp_path / "b.tif"], "new")
    assert [path.name for path in tmp_path.iterdir()] == ["b.tif"]


def test_another_name_for_the_source_is_not_replaced(tmp_path):
    (source := tmp_path / "IM1.DCM").touch()
    if not (twin := tmp_path / "im1.dcm").exists():
        twin.hardlink_to(source)
    with pytest.raises(InputError, match="run's own file"):
        refuse_inputs([twin], [source])


@pytest.mark.skipif(os.name == "nt", reason="Windows gives a file its folder's rights")
def test_keys_and_saved_work_are_for_their_owner_only(tmp_path):
    for name in ("first", "second"):
        key = write_key(tmp_path, [{"run": name, "path": "D:/IM1"}])
    assert "first" in key.read_text()
    store, empty = Store(run := beating_run()), Annotations.empty(run)
    store.save(empty, empty.but(frames_per_s=15.0))
    for path in (key, store.folder.parent, *store.revisions()):
        assert not path.stat().st_mode & 0o077
