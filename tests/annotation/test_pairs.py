"""Whatever is exported can be corrected, imported and measured."""

import importlib.util
import json
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import nibabel
import numpy as np
import pydicom
import pytest
from cohorts import read_csv
from hypothesis import given
from hypothesis.extra.numpy import arrays
from mask_scenes import RUN, command, lumen, measured, save, write_dicom
from PIL import Image
from pycocotools.coco import COCO
from scipy.ndimage import binary_dilation
from tubes import SPACING_MM, beating_run, lower, trace_of, upper

import napari_xa_layers as xa
from napari_xa_layers.annotation import Annotations, with_masks_imported, write_pairs
from napari_xa_layers.annotation.exchange.mask_folders import export_masks
from napari_xa_layers.annotation.model import FrameAnnotation, area_of, mask_of
from napari_xa_layers.annotation.store import Store
from napari_xa_layers.io.read.masks.coco import inside
from napari_xa_layers.io.write.coco import outlines

pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation:DeprecationWarning")
needs_highdicom = pytest.mark.skipif(
    importlib.util.find_spec("highdicom") is None, reason="the extra seg is not installed"
)
WITH_FRAMES = ["png", "tiff", "coco", "nnunet", "nifti"]
FORMATS = [*WITH_FRAMES, pytest.param("dicom-seg", marks=needs_highdicom)]
OLD = Path(__file__).parents[1] / "stored" / "0.2.0"
FRAMES = {
    5: FrameAnnotation(mask=area_of(lumen(5)), traces=(trace_of(upper(5), vessel="LAD é"),)),
    7: FrameAnnotation(mask=area_of(lumen(7)), mask_reviewed=False),
}


@pytest.fixture
def run(tmp_path):
    return xa.read_run(write_dicom(tmp_path / "Doe Jane" / "run.dcm"))


def work_on(run, frames=FRAMES):
    return Annotations.empty(run).with_frames(frames)


def save_work(run, frames):
    store = Store(run)
    store.save(store.load().annotations, work_on(run, frames))


def imported(path, run):
    work = with_masks_imported(Annotations.empty(run), path, run)
    return {index: (f.mask, f.mask_reviewed, f.vessels) for index, f in work.frames.items()}


def true_cnr(index):
    mask = lumen(index)
    return xa.measure_contrast(RUN.frames[index], vessel_mask=mask, spacing_mm=SPACING_MM).local_cnr


def assert_measured(rows):
    rows = [row for row in rows if row["vessel"] == "all"]
    assert [row["reviewed"] for row in rows] == ["true", "false"]
    found = [float(row["local_cnr"]) for row in rows]
    assert found == pytest.approx([true_cnr(5), true_cnr(7)], rel=0.01)


@pytest.mark.parametrize("format", FORMATS)
def test_every_format_is_imported_and_measured(tmp_path, run, format):
    write_pairs(out := tmp_path / "out", run, work_on(run), [5, 7], format)
    assert imported(out, run) == {
        i: (f.mask, f.mask_reviewed, f.vessels) for i, f in FRAMES.items()
    }
    assert_measured(measured(tmp_path, run.path, "--centrelines", out))
    zipped = Path(shutil.make_archive(tmp_path / "pairs", "zip", tmp_path, "out"))
    assert imported(zipped, run) == imported(out, run)
    bare = shutil.copytree(out, tmp_path / "bare", ignore=shutil.ignore_patterns("masks.csv"))
    if format not in ("png", "nifti"):  # the others name their vessels themselves
        assert imported(bare, run) == imported(out, run)
    assert not imported(bare, run)[7][1]
    if format != "dicom-seg":
        assert_measured(measured(tmp_path, zipped))
        assert_measured(rows := measured(tmp_path, out))
        assert {(r["pair"][-4:], r["spacing_plane"]) for r in rows} == {
            ("0005", "detector"),
            ("0007", "detector"),
        }
        files = [path for path in out.rglob("*") if path.is_file() and "private" not in path.name]
        assert not any(b"Doe" in path.read_bytes() for path in files if path.stat().st_size < 9999)


@pytest.mark.parametrize("format", FORMATS)
def test_a_deleted_mask_leaves_the_folder(tmp_path, run, format, capsys):
    both = {5: FRAMES[5], 7: FRAMES[7].accepted()}
    export = ("segment", run.path, "-o", out := tmp_path / "out", "--frames", "reviewed")
    save_work(run, both)
    assert command(*export, "--format", format) == 0
    save_work(run, {7: both[7]})
    assert command(*export, "--format", format) == 1
    assert "--overwrite" in capsys.readouterr().err and list(imported(out, run)) == [5, 7]
    assert command(*export, "--format", format, "--overwrite") == 0
    assert list(imported(out, run)) == [7] and not list(out.rglob("*_0005*"))
    save_work(run, {})
    assert command(*export, "--format", format, "--overwrite") == 0
    assert not any(row["name"] for row in read_csv(out / "masks.csv"))
    assert not list(out.rglob("run-*"))
    save_work(run, both)
    assert command(*export, "--format", format) == 0
    assert list(imported(out, run)) == [5, 7]


@pytest.mark.parametrize("folder", ["masks", "labels"])
def test_a_correction_in_a_drawing_program_is_imported(tmp_path, run, folder):
    write_pairs(tmp_path, run, work_on(run), [5])
    (file,) = (tmp_path / folder).iterdir()
    pixels = np.array(Image.open(file).convert("RGB"))
    pixels[:, 130:], pixels[40:60, 3:6] = 0, pixels.max()
    save(file, pixels)
    expected = pixels[..., 0] > 0
    assert imported(tmp_path, run) == {5: (area_of(expected), True, ["LAD é"])}
    assert np.array_equal(xa.read_stills(tmp_path)[0].mask, expected)


def test_a_mask_that_is_rubbed_out_or_deleted_in_the_folder_does_not_come_back(tmp_path, run):
    write_pairs(out := tmp_path / "out", run, work_on(run), [5])
    file = save(out / f"masks/{run.run_id}_0005.png", np.zeros(run.frame_shape, bool))
    assert with_masks_imported(work_on(run), out, run).masked_frames == [7]
    file.unlink()
    assert xa.read_stills(out)[0].mask is None


def test_a_png_keeps_its_review_when_it_is_imported_alone(tmp_path, run):
    write_pairs(out := tmp_path / "out", run, work_on(run), [5, 7])
    (away := tmp_path / "a" / "b").mkdir(parents=True)
    for index, frame in FRAMES.items():
        file = out / f"masks/{run.run_id}_{index:04d}.png"
        assert imported(file, run)[index][1] == frame.mask_reviewed
        assert imported(Path(shutil.copy(file, away)), run)[index][1] == frame.mask_reviewed
        resaved = save(away / f"{file.stem} copy.png", lumen(index))
        assert imported(resaved, run)[index][1] is False


def test_the_table_may_be_edited_in_a_spreadsheet(tmp_path, run):
    write_pairs(tmp_path, run, work_on(run), [5, 7])
    table = tmp_path / "masks.csv"
    text = table.read_text().replace(",", ";").replace("0.3", "0,3").replace("false", "TRUE")
    table.write_text(text, encoding="utf-16")
    assert imported(tmp_path, run)[7][1] and xa.read_stills(tmp_path)[0].run.spacing_mm == (
        0.3,
        0.3,
    )
    table.write_text(text.replace("TRUE", "maybe"))
    with pytest.raises(xa.InputError, match=r"Line 3 of masks\.csv: reviewed"):
        imported(tmp_path, run)


@given(arrays(bool, (9, 11)))
def test_polygons_give_back_the_very_pixels(mask):
    found = np.zeros_like(mask)
    for polygon in outlines(mask):
        found |= inside(np.reshape(polygon, (-1, 2)), mask.shape)
    assert np.array_equal(found, mask)


def grow(folder, format):
    """Six runs of three patients, one at a time. Return each pair's patient."""
    patients = {}
    for seed, patient in enumerate("abacbc"):
        run = replace(beating_run(seed=seed, frame_count=6), patient_key=patient)
        traces = (trace_of(upper(5), vessel="LAD" if seed % 2 else "RCA"),)
        write_pairs(folder, run, work_on(run, {5: FRAMES[5].but(traces=traces)}), [5], format)
        patients[f"{run.run_id}_0005"] = patient
    return patients


def test_nnunets_folds_keep_patients_apart_and_classes_alike(tmp_path):
    patients = grow(tmp_path, "nnunet")
    folds = json.loads((tmp_path / "splits_final.json").read_text())
    assert {"".join(patients[name] for name in f["val"]) for f in folds} == {"aa", "bb", "cc"}
    assert all(sorted(fold["train"] + fold["val"]) == sorted(patients) for fold in folds)
    described = json.loads((tmp_path / "dataset.json").read_text())
    assert described["labels"] == {"background": 0, "vessel": 1, "RCA": 2, "LAD": 3}
    assert described["numTraining"] == len(list(tmp_path.glob("imagesTr/*_0000.png"))) == 6
    classes = [np.asarray(Image.open(tmp_path / f"labelsTr/{name}.png")) for name in patients]
    assert [pixels.max() for pixels in classes] == [2, 3] * 3


def test_cocos_own_library_reads_the_splits(tmp_path):
    patients, found = grow(tmp_path, "coco"), {}
    for split in ("train", "val"):
        coco = COCO(tmp_path / "annotations" / f"{split}.json")
        found[split] = sorted(patients[image["file_name"][:-4]] for image in coco.imgs.values())
        for shapes in coco.imgToAnns.values():
            assert np.array_equal(sum(map(coco.annToMask, shapes)), lumen(5))
        assert len(coco.anns) == 2 * len(coco.imgs)
    assert found == {"train": list("aacc"), "val": list("bb")}


def test_a_table_names_the_patients_of_files_that_do_not(tmp_path):
    for seed in range(3):
        save(tmp_path / f"set/{'abc'[seed]}.png", beating_run(seed=seed).frames[5][seed:])
        save(tmp_path / f"set/{'abc'[seed]}_gt.png", lumen(5)[seed:])
    (table := tmp_path / "patients.csv").write_text("run,patient\na,Doe\nb,Roe\nc,Doe\n")
    assert command("segment", tmp_path / "set", "-o", tmp_path / "png", "--cohort", table) == 0
    assert command("segment", tmp_path / "png", "-o", tmp_path / "coco", "--format", "coco") == 0
    assert "doe" not in (tmp_path / "png/masks.csv").read_text().lower()
    rows = read_csv(tmp_path / "png/masks.csv")
    assert [row["split"] for row in rows] == ["train", "val", "train"]
    converted = read_csv(tmp_path / "coco/masks.csv")
    assert sorted(row["group"] for row in converted) == sorted(row["group"] for row in rows)


def test_runs_that_were_grouped_in_the_window_share_their_fold(tmp_path):
    for seed, study_id in enumerate(["A7", "B2", "a7"]):
        run = beating_run(seed=seed)
        write_pairs(tmp_path, run, work_on(run).but(study_id=study_id), [5])
    rows = read_csv(tmp_path / "masks.csv")
    assert sorted(row["split"] for row in rows) == ["train", "train", "val"]
    assert {row["grouped_by"] for row in rows} == {"patient"}


def test_nifti_lies_as_itk_lays_it(tmp_path):
    run = replace(RUN, calibration=xa.Calibration.typed((0.25, 0.5)))
    write_pairs(tmp_path, run, work_on(run), [5], "nifti")
    frames, masks = (nibabel.load(next(tmp_path.glob(f"{k}/*"))) for k in ("images", "masks"))
    assert np.array_equal(masks.affine, np.diag([-0.5, -0.25, 1, 1]))
    assert np.array_equal(np.asarray(frames.dataobj).T, RUN.frames)
    assert np.array_equal(np.asarray(masks.dataobj).T[5] > 0, lumen(5))


@pytest.mark.parametrize("format", ["coco", "nnunet", "nifti"])
def test_text_is_covered_in_every_format(tmp_path, format):
    run = replace(RUN, covered_boxes_override=((0, 0, 20, 60),))
    write_pairs(tmp_path, run, work_on(run), [5], format)
    (file,) = tmp_path.glob("images*/*")
    frame = nibabel.load(file).dataobj[..., 5].T if format == "nifti" else Image.open(file)
    assert len(np.unique(np.asarray(frame)[:20, :60])) == 2


@needs_highdicom
@pytest.mark.parametrize("is_series", [False, True])
def test_a_segmentation_cites_its_frame_and_stays_with_its_patient(tmp_path, is_series, recwarn):
    run = xa.read_run(write_dicom(tmp_path / "run.dcm", PatientName="Doe Jane"))
    if is_series:
        for index, frame in enumerate(RUN.frames):
            write_dicom(
                tmp_path / f"series/{index}.dcm",
                frame,
                InstanceNumber=index + 1,
                PatientName="Doe Jane",
            )
        run = xa.read_run(tmp_path / "series")
    write_pairs(out := tmp_path / "out", run, work_on(run), [5], "dicom-seg")
    written = pydicom.dcmread(file := next(out.glob("*.dcm")))
    source = pydicom.dcmread(run.files[5 if is_series else 0])
    cited = written.PerFrameFunctionalGroupsSequence[0].DerivationImageSequence[0]
    cited = cited.SourceImageSequence[0]
    assert (cited.ReferencedSOPClassUID, cited.ReferencedSOPInstanceUID) == (
        source.SOPClassUID,
        source.SOPInstanceUID,
    )
    assert cited.get("ReferencedFrameNumber") == (None if is_series else 6)
    assert (written.PatientName, written.StudyInstanceUID) == ("Doe Jane", "2.25.1")
    assert not any("Doe" in str(warning.message) for warning in recwarn)
    assert np.array_equal(written.pixel_array.any(axis=0), lumen(5))
    alone = Path(shutil.copy(file, tmp_path / "SEG00001"))
    assert imported(alone, run) == {5: (FRAMES[5].mask, True, ["LAD é"])}
    with pytest.raises(xa.InputError, match="another run"):
        imported(alone, xa.read_run(write_dicom(tmp_path / "other.dcm")))
    if shutil.which("dciodvfy"):
        said = subprocess.run(["dciodvfy", file], capture_output=True, text=True).stderr
        assert "Error" not in said


def test_what_cannot_be_written_is_refused_and_nothing_is_lost(tmp_path):
    with pytest.raises(xa.InputError, match="none to cite"):
        write_pairs(tmp_path, RUN, work_on(RUN), [5], "dicom-seg")
    (tmp_path / "dataset.json").write_text("{}")
    with pytest.raises(xa.InputError, match="from elsewhere"):
        write_pairs(tmp_path, RUN, work_on(RUN), [5], "nnunet", overwrite=True)
    assert [path.name for path in tmp_path.iterdir()] == ["dataset.json"]
    write_pairs(tmp_path, RUN, work_on(RUN), [5])
    with pytest.raises(xa.InputError, match="another format"):
        write_pairs(tmp_path, RUN, work_on(RUN), [7], "coco")


def test_segment_keeps_the_masks_beside_stills_with_their_names(tmp_path, capsys):
    drawn = {"a_LAD": lumen(5, upper), "a_LCX": lumen(5, lower), "b": lumen(6).T[1:]}
    for name, mask in (drawn | {"c": np.zeros((158, 160), bool)}).items():
        save(tmp_path / f"set/masks/{name}.png", mask)
    for number, name in enumerate("abc"):
        save(tmp_path / f"set/images/{name}.png", RUN.frames[5 + number][number:])
    assert command("segment", tmp_path / "set", "-o", tmp_path / "out", "--format", "nnunet") == 0
    assert capsys.readouterr().out.count("does not lie on") == 1
    a, b, c = sorted(xa.read_stills(tmp_path / "out"), key=lambda still: -len(still.frame))
    assert all(np.array_equal(a.vessels[name], drawn[f"a_{name}"]) for name in ("LAD", "LCX"))
    assert np.array_equal(b.mask, drawn["b"]) and not c.mask.any()
    reviews = [row["reviewed"] for row in read_csv(tmp_path / "out/masks.csv")]
    assert reviews == ["true", "false", "true"]


def test_the_masks_beside_a_runs_frames_are_kept_and_measured(tmp_path):
    phantom = xa.make_phantom(size_px=256, frame_count=6, injection_at_s=-2)
    for index, frame in enumerate(phantom.run.frames):
        save(tmp_path / f"set/images/{index}.png", frame)
    save(
        tmp_path / "set/masks/4.png", mask := binary_dilation(phantom.centrelines[4], iterations=3)
    )
    assert [row["frame"] for row in measured(tmp_path, tmp_path / "set", "--spacing-mm", 1)] == [
        "4"
    ]
    assert command("segment", tmp_path / "set", "-o", tmp_path / "out", "--frames", "reviewed") == 0
    assert np.array_equal(xa.read_stills(tmp_path / "out")[0].mask, mask)


def test_exported_regions_are_measured(tmp_path, run):
    save_work(run, FRAMES)
    export_masks(xa.open_case(run), tmp_path / "out")
    assert_measured(measured(tmp_path, run.path, "--centrelines", tmp_path / "out"))


def test_what_0_2_0_exported_opens_whole_and_can_grow(tmp_path):
    run = xa.read_run(OLD / "pairs/run.npz")
    first, last = (area_of(lumen(4)), True, ["LAD"]), (area_of(lumen(6)), False, [])
    assert imported(OLD / "pairs/png", run) == {0: first, 2: last}
    assert imported(OLD / "pairs/tiff", run) == {0: first}
    work = with_masks_imported(Annotations.empty(run), OLD / "masks", run)
    frame = work.frame(0)
    assert (frame.mask, work.frame(2).mask, work.unreviewed_frames) == (first[0], last[0], [2])
    assert (frame.foreground, frame.background) == (((400, 30),), ((900, 99),))
    assert frame.left_out == ((5, 9),) and frame.traces and work.frame(2).traces
    assert [row["frame"] for row in measured(tmp_path, OLD / "pairs/tiff")] == ["0", "0"]
    grown = shutil.copytree(OLD / "pairs/png", tmp_path / "grown")
    write_pairs(grown, RUN, work_on(RUN), [5])
    assert imported(grown, run) == {0: first, 2: last}
    corrected = mask_of(first[0], run.frame_shape) & (np.arange(160) < 130)
    save(grown / f"masks/{run.run_id}_0000.png", corrected)
    assert imported(grown, run)[0] == (area_of(corrected), True, ["LAD"])
