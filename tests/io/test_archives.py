"""A zip archive opens like its folder."""

import pickle
import shutil
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import pytest
import tifffile
from built_files import ramp, write_dicom, write_images
from pydicom import uid

from napari_xa_layers import InputError, find_runs, io, read_run
from napari_xa_layers.cli import main
from napari_xa_layers.io import archives
from napari_xa_layers.io.read.listing import list_runs

FRAMES = ramp(6, 96, 128)


def zipped(folder, method=zipfile.ZIP_DEFLATED, separator="/"):
    with zipfile.ZipFile(path := folder.with_suffix(".zip"), "w", method) as archive:
        for file in sorted(folder.rglob("*")):
            if file.is_file():
                archive.writestr(separator.join(file.relative_to(folder).parts), file.read_bytes())
    return path


@pytest.fixture
def study(tmp_path):
    folder = tmp_path / "study"
    write_dicom(folder / "DICOM/IM1", FRAMES)
    write_dicom(folder / "DICOM/IM2", FRAMES + 1, uid.JPEGLSLossless)
    for number, frame in enumerate(FRAMES, 1):
        write_dicom(folder / f"series/{number}.dcm", frame[None], InstanceNumber=number)
    for name in ("a{}.png", "b{}.png"):
        write_images(folder / "Müller", FRAMES + len(name), name)
    write_images(folder / "own/frames", FRAMES + 3)
    tifffile.imwrite(folder / "stack.tif", FRAMES + 4, imagej=True)
    np.savez(folder / "array.npz", frames=FRAMES + 5)
    (folder / "README.TXT").write_text("Exported study")
    return folder


@pytest.mark.parametrize(
    ("method", "separator"),
    [(zipfile.ZIP_DEFLATED, "/"), (zipfile.ZIP_STORED, "\\"), (zipfile.ZIP_LZMA, "/")],
)
def test_the_runs_are_those_of_the_folder(study, method, separator):
    archive = zipped(study, method, separator)
    plain, packed = find_runs(study), find_runs(archive)
    assert len(plain) == 8
    assert [p.relative_to(archive) for p in packed] == [p.relative_to(study) for p in plain]
    for one, other in zip(plain, pickle.loads(pickle.dumps(packed)), strict=True):
        expected = read_run(one)
        for run in (read_run(other), read_run(str(other))):
            assert (run.run_id, run.name) == (expected.run_id, expected.name)
            assert np.array_equal(run.frames, expected.frames)
    with pytest.raises(InputError, match="holds 8 runs"):
        read_run(archive)


def test_separating_leaves_no_copy_and_a_key_that_opens(study, tmp_path, monkeypatch):
    archive = zipped(study / "DICOM").rename(tmp_path / "export")
    shutil.rmtree(study)
    (scratch := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    run = read_run(archive / "IM1")
    assert np.array_equal(run.frames, FRAMES)
    assert sorted(tmp_path.rglob("*")) == [archive, scratch]
    out = tmp_path / "out"
    assert not main(["separate", str(archive), "--method=ms", "--format=dicom", "-o", str(out)])
    for line in io.key_path(out).read_text().splitlines()[1:]:
        run_id, path, *_ = line.split(",")
        assert read_run(path).run_id == io.read_record(out / run_id / "vessel.dcm").run_id


def test_archives_in_a_folder_count_unless_they_lie_unpacked_beside_themselves(study, tmp_path):
    archive = zipped(study)
    assert len(find_runs(tmp_path)) == 8
    shutil.rmtree(study)
    (tmp_path / "torn.zip").write_bytes(archive.read_bytes()[:-300])
    *sound, torn = list_runs(tmp_path)
    assert sound == find_runs(archive)
    with pytest.raises(InputError, match="zip archive is damaged"):
        read_run(torn)


def test_a_changed_pixel_is_noticed_on_opening(tmp_path):
    write_dicom(tmp_path / "study/IM1", FRAMES)
    archive = zipped(tmp_path / "study", zipfile.ZIP_STORED)
    data = bytearray(archive.read_bytes())
    data[-5000] ^= 1
    archive.write_bytes(data)
    with pytest.raises(InputError, match="damaged"):
        read_run(archive)


def test_an_archive_that_is_gone_is_an_input_error(tmp_path):
    write_dicom(tmp_path / "study/IM1", FRAMES)
    run = read_run(archive := zipped(tmp_path / "study"))
    Path(archive).unlink()
    with pytest.raises(InputError, match="no longer be read"):
        run.frames[2]


@pytest.mark.parametrize(
    "limit", ["MAX_FILES", "MAX_FILE_BYTES", "MAX_TOTAL_BYTES", "_MAX_LIST_BYTES"]
)
def test_limits(study, monkeypatch, limit):
    monkeypatch.setattr(archives, limit, 25)
    with pytest.raises(InputError, match="past the limit"):
        find_runs(zipped(study))


def test_a_password_is_named_as_the_cause(study):
    data = bytearray((archive := zipped(study)).read_bytes())
    data[data.rindex(b"PK\x01\x02") + 8] |= 1
    archive.write_bytes(data)
    with pytest.raises(InputError, match="password"):
        read_run(archive)
