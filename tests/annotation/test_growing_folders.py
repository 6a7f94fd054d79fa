"""A training folder keeps each patient in one fold, and each covered text covered."""

import json
import zlib
from hashlib import sha256

import numpy as np
import pytest
from cohorts import read_csv
from mask_scenes import RUN, command, lumen, measured, write_dicom
from patients import anonymised, save_work, write_study
from pycocotools.coco import COCO

import napari_xa_layers as xa
from napari_xa_layers.annotation import write_pairs
from napari_xa_layers.annotation.model import FrameAnnotation, area_of
from napari_xa_layers.io.read.masks.exported_copies import read_picture
from napari_xa_layers.io.write.csv_file import write_csv

WITH_FRAMES = ["png", "tiff", "coco", "nnunet", "nifti"]


def export(folder, path, format="png", mask=None, index=1, **options):
    case = xa.open_case(path)
    mask = np.eye(48, dtype=bool) if mask is None else mask
    work = case.annotations.with_frames({index: FrameAnnotation(mask=area_of(mask))})
    write_pairs(folder, case.run, work, [index], format, **options)
    return case.run.run_id


def folds(folder):
    return {row["run"]: row["fold"] for row in read_csv(folder / "masks.csv")}


def as_of_0_3_1(folder):
    rows = read_csv(folder / "masks.csv")
    rows = [{k: v for k, v in row.items() if k not in ("pixels", "study_tag")} for row in rows]
    write_csv(folder / "masks.csv", rows, overwrite=True)


def test_a_folder_of_0_3_1_keeps_a_patients_fold_even_in_doubt(tmp_path):
    out = tmp_path / "out"
    ids = [export(out, write_study(tmp_path / f"{n}.dcm", n)) for n in range(3)]
    as_of_0_3_1(out)
    before, key = folds(out), sha256(b"id P1").hexdigest()[:16]
    assert read_csv(out / "masks.csv")[1]["group"] == f"group-{zlib.crc32(key.encode()) % 100:02d}"
    again = export(out, write_study(tmp_path / "again.dcm", 9, PatientID="P1"))
    assert folds(out) == before | {again: before[ids[1]]} and len(set(before.values())) == 3


@pytest.mark.parametrize("is_old", [False, True])
@pytest.mark.parametrize("format", WITH_FRAMES)
def test_an_anonymised_copy_takes_its_originals_masks_and_fold(tmp_path, format, is_old):
    original, out = write_dicom(tmp_path / "run.dcm"), tmp_path / "out"
    copy = anonymised(original, tmp_path / "copy.dcm")
    export(out, original, format, lumen(5), 5)
    if is_old:
        as_of_0_3_1(out)
    (own,), (taken,) = (measured(tmp_path, run, "--centrelines", out) for run in (original, copy))
    assert own["local_cnr"] == taken["local_cnr"] and own["run"] != taken["run"]
    other = write_dicom(tmp_path / "other.dcm", RUN.frames[::-1].copy())
    assert command("measure", other, "--centrelines", out, "-o", tmp_path / "other.csv") == 1
    export(out, copy, format, lumen(5), 5)
    assert list(folds(out).values()) == ["1", "1"]


@pytest.mark.filterwarnings("ignore:__array__ implementation:DeprecationWarning")
def test_an_anonymised_copy_takes_its_originals_dicom_segmentation(tmp_path):
    pytest.importorskip("highdicom")
    original, out = write_dicom(tmp_path / "run.dcm"), tmp_path / "out"
    export(out, original, "dicom-seg", lumen(5), 5)
    (row,) = measured(tmp_path, anonymised(original, tmp_path / "copy.dcm"), "--centrelines", out)
    assert row["frame"] == "5"


def test_a_copy_that_ties_two_folds_brings_them_together(tmp_path):
    out, first = tmp_path / "out", write_study(tmp_path / "first.dcm", 1)
    export(out, first, "coco")
    export(out, anonymised(write_study(tmp_path / "second.dcm", 2), tmp_path / "x2.dcm"), "coco")
    assert list(folds(out).values()) == ["1", "0"]
    export(out, anonymised(first, tmp_path / "x1.dcm"), "coco")
    assert list(folds(out).values()) == ["1", "1", "1"]
    train, val = (COCO(out / "annotations" / f"{split}.json") for split in ("train", "val"))
    assert (len(train.imgs), len(train.anns), len(train.imgToAnns), len(val.imgs)) == (3, 3, 3, 0)


def test_a_study_id_ties_files_that_name_different_patients(tmp_path):
    for number in range(2):
        save_work(path := write_study(tmp_path / f"{number}.dcm", number), study_id="S1")
        export(tmp_path / "out", path)
    assert list(folds(tmp_path / "out").values()) == ["1", "1"]


@pytest.mark.parametrize("count", [1, 2, 3, 4, 5])
def test_nnunet_always_gets_five_folds_of_whole_patients(tmp_path, count):
    for number in range(2 * count):
        path = write_study(tmp_path / f"{number}.dcm", number, PatientID=f"P{number // 2}")
        export(tmp_path / "out", path, "nnunet")
    names = [row["name"] for row in read_csv(tmp_path / "out" / "masks.csv")]
    patients = [names[at : at + 2] for at in range(0, len(names), 2)]
    splits = json.loads((tmp_path / "out" / "splits_final.json").read_text())
    assert len(splits) == 5 and all(sorted(s["train"] + s["val"]) == sorted(names) for s in splits)
    assert {tuple(s["val"]) for s in splits} == ({*map(tuple, patients)} if count > 1 else {()})


@pytest.mark.parametrize(
    ("earlier", "later"), [("png", "png"), ("coco", "coco"), ("nnunet", "nnunet"), ("tiff", "png")]
)
def test_a_new_cover_reaches_the_runs_earlier_pictures(tmp_path, earlier, later):
    path, out = write_dicom(tmp_path / "run.dcm", RUN.frames[4:6]), tmp_path / "out"
    assert command("segment", path, "-o", out, "--format", earlier) == 0
    masks = {file: file.read_bytes() for file in out.glob("[ml]*/*_0000.png")}
    frames = {1: FrameAnnotation(mask=area_of(lumen(5)))}
    save_work(path, covered_boxes=((2, 2, 20, 60),), frames=frames)
    again = "segment", path, "-o", out, "--format", later, "--frames", "reviewed"
    assert command(*again) == 1 and command(*again, "--overwrite") == 0
    pictures = [*out.glob("images*/*.png"), *out.glob("*.tif")]
    assert len(pictures) == 2
    for file in pictures:
        assert len(np.unique(read_picture(file, 0)[2:20, 2:60])) <= 2
    assert all(file.read_bytes() == content for file, content in masks.items())
