"""`xa-layers report` mixes no two patients, and passes over no run in silence."""

import shutil
import zipfile
from pathlib import Path

import numpy as np
import pydicom
import pytest
from cohorts import read_csv
from mask_scenes import command
from patients import anonymised, save_work, write_study

import napari_xa_layers as xa
from napari_xa_layers.io.read.runs import read_stack
from napari_xa_layers.measurement.patient import unattended
from napari_xa_layers.study.patients import examining, patient_report

BORN = {"PatientID": "1001", "PatientName": "Test^One", "PatientBirthDate": "19500317"}


@pytest.fixture(autouse=True)
def no_search(monkeypatch):
    """The search takes most of the time, and has tests of its own."""
    monkeypatch.setattr(unattended, "needs_search", lambda note: False)


@pytest.fixture
def cd(tmp_path):
    return tmp_path / "cd"


def report(cd, *options):
    return command("report", cd, "-o", cd.with_name("out"), "--workers", 0, "--overwrite", *options)


def labels(cd):
    rows = read_csv(xa.io.key_path(cd.with_name("out")))
    return {Path(row["path"]).name: row["patient"] for row in rows if row["patient"]}


def shared_files(cd):
    return {path: path.read_bytes() for path in cd.with_name("out").rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("both", "second", "is_offered"),
    [
        (BORN, {"PatientName": "Test^Two"}, True),
        (BORN, {"PatientBirthDate": "19710203"}, True),
        (BORN, {"IssuerOfPatientID": "Other hospital"}, True),
        (BORN, {"PatientID": "1002"}, True),
        (BORN | {"PatientBirthDate": ""}, {}, True),
        (BORN | {"PatientBirthDate": "19000101"}, {}, True),
        ({"PatientID": "REMOVED", "PatientName": "REMOVED"}, {}, True),
        ({"PatientID": "entfernt", "PatientName": "N^N", "StudyInstanceUID": ""}, {}, True),
        (BORN | {"PatientID": "ANON", "PatientName": "Anonymous"}, {}, False),
        ({"StudyInstanceUID": "2.25.1"}, {}, False),
    ],
)
def test_studies_stay_apart_unless_all_details_agree(cd, capsys, both, second, is_offered):
    write_study(cd / "a", 1, **both)
    write_study(cd / "b", 2, **both | second)
    assert report(cd) == 0
    assert len(set(labels(cd).values())) == 2
    assert ("patient-01, patient-02 may be one person" in capsys.readouterr().out) == is_offered


def test_a_report_says_that_it_joins_studies(cd):
    for number in range(2):
        write_study(cd / f"{number}.dcm", number, **BORN)
    report(cd)
    (page,) = cd.with_name("out").glob("*/report.html")
    assert "joins 2 studies" in page.read_text("utf-8")


@pytest.mark.parametrize("differing", ["PatientID", "PatientName", "SeriesNumber"])
def test_single_frames_without_uids_are_parted(cd, differing):
    for number in range(6):
        frame = np.full((16, 16), number, np.uint8)
        tags = {"StudyInstanceUID": "", "SeriesInstanceUID": "", differing: f"{1 + number // 3}"}
        write_study(cd / f"{number}.dcm", 0, frame, **tags)
    assert [xa.read_run(path).frame_count for path in xa.find_runs(cd)] == [3, 3]
    if differing != "SeriesNumber":
        with pytest.raises(xa.InputError, match="different patients"):
            read_stack(sorted(cd.iterdir()))


def test_a_label_never_passes_to_another_patient(cd):
    for number in range(3):
        write_study(cd / f"{number}.dcm", number)
    report(cd)
    before = labels(cd)
    for name in (min(before, key=before.get), max(before, key=before.get)):
        (cd / name).unlink()
    report(cd)
    write_study(cd / "new.dcm", 7)
    report(cd)
    assert labels(cd) == before | {"new.dcm": "patient-04"}
    folders = sorted(path.name for path in cd.with_name("out").iterdir())
    assert folders == ["findings.csv", "patient-02", "patient-04"]


def test_the_label_of_runs_that_turn_out_to_be_two_people_is_retired(cd, tmp_path):
    write_study(cd / "a", 1)
    write_study(cd / "b", 2)
    (table := tmp_path / "patients.csv").write_text("run,patient\na,x\nb,x\n")
    report(cd, "--cohort", table)
    report(cd)
    assert sorted(labels(cd).values()) == ["patient-02", "patient-03"]


def test_a_key_that_lies_in_the_folder_moves_out_and_its_labels_hold(cd, capsys):
    run_id, out = xa.read_run(write_study(cd / "Doe", 1)).run_id, cd.with_name("out")
    out.mkdir()
    (out / "findings.csv").write_text(f"patient,run\npatient-07,{run_id}\n")
    rows = f"run-0123456789,{cd / 'Roe'},patient-07\n{run_id},{cd / 'Doe'},patient-07\n"
    (out / "key-private.csv").write_text(f"run,path,patient\n{rows}")
    report(cd)
    assert labels(cd) == {"Doe": "patient-07"} and len(read_csv(xa.io.key_path(out))) == 2
    assert not any(b"Doe" in content for content in shared_files(cd).values())
    assert str(xa.io.key_path(out)) in capsys.readouterr().out


def test_an_interrupted_rerun_changes_no_report(cd, monkeypatch):
    for number in range(3):
        write_study(cd / f"{number}.dcm", number)
    report(cd)
    before, written = shared_files(cd), []
    for number in range(3):
        save_work(cd / f"{number}.dcm", phase="after")

    def fail_at_second(*arguments, make=patient_report.patient_report):
        if written:
            raise OSError(28, "No space left on device")
        written.append(make(*arguments))
        return written[0]

    monkeypatch.setattr(patient_report, "patient_report", fail_at_second)
    assert report(cd) == 1
    assert written and shared_files(cd) == before


def title_card():
    frames = np.zeros((2, 48, 48), np.uint8)
    frames[:, 20:28, 10:40] = 255
    return frames


@pytest.mark.parametrize(
    "blank",
    [
        np.zeros((2, 48, 48), np.uint8),
        title_card(),
        np.random.default_rng(0).integers(90, 110, (2, 48, 48), np.uint8),
    ],
)
def test_a_blank_run_on_two_discs_carries_no_study_id(cd, blank):
    for number in (1, 2):
        write_study(cd / f"run{number}", number)
        write_study(cd / f"blank{number}", number, blank)
    save_work(cd / "blank1", study_id="first", frames_per_s=5.0)
    work = xa.open_case(cd / "blank2").annotations
    assert (work.study_id, work.frames_per_s) == ("", 5.0)
    save_work(cd / "blank2", study_id="second")
    assert xa.open_case(cd / "blank1").annotations.study_id == "first"
    report(cd)
    found = labels(cd)
    assert found["run1"] == found["blank1"] != found["run2"] == found["blank2"]


def test_nor_does_the_very_same_blank_file(cd):
    first, second = cd / "one" / "blank.npy", cd / "two" / "blank.npy"
    for path in (first, second):
        path.parent.mkdir(parents=True)
        np.save(path, title_card())
    save_work(first, study_id="first", frames_per_s=5.0)
    work = xa.open_case(second).annotations
    assert (work.study_id, work.frames_per_s) == ("", 5.0)
    save_work(second, study_id="second")
    assert [xa.open_case(p).annotations.study_id for p in (first, second)] == ["first", "second"]


def test_an_anonymised_copy_is_no_second_patient(cd):
    for number, (name, copy) in enumerate([("a2", "a1"), ("b1", "b2")]):
        anonymised(write_study(cd / name, number, StudyInstanceUID="2.25.1", **BORN), cd / copy)
    assert report(cd) == 0
    assert list(labels(cd).values()) == ["patient-01"] * 2
    notes = [row["note"] for row in read_csv(cd.with_name("out") / "findings.csv")]
    assert sum("second copy" in note for note in notes) == 2


def zip_up(archive, *files):
    with zipfile.ZipFile(archive, "w") as opened:
        for file in files:
            opened.write(file, file.name)
            file.unlink()
    return archive


def cut(path, length):
    path.write_bytes(path.read_bytes()[:length])


@pytest.mark.parametrize(
    "spoil",
    [
        lambda path: cut(path, 400),
        lambda path: cut(path, 100),
        lambda path: cut(path, 0),
        lambda path: cut(path, -100),
        lambda path: (
            path.with_name("film.mkv").write_bytes(path.read_bytes()[200:]) and path.unlink()
        ),
        lambda path: cut(zip_up(path.with_name("a.zip"), path), 300),
        lambda path: zip_up(path.with_name("b.zip"), zip_up(path.with_name("a.zip"), path)),
        lambda path: cut(path, 400) or zip_up(path.with_name("a.zip"), path),
        lambda path: path.write_bytes(b"7z") and path.rename(path.with_name("a.7z")),
        lambda path: path.write_bytes(b"II*\0\xff\xff") and path.rename(path.with_name("a.tif")),
    ],
)
@pytest.mark.parametrize("place", ["IM2", "other/IM2"])
def test_what_may_be_a_run_is_listed_as_left_out(cd, spoil, place):
    write_study(cd / "IM1", 1)
    spoil(write_study(cd / place, 2))
    assert report(cd) == 1
    rows = read_csv(cd.with_name("out") / "findings.csv")
    assert [row["note"].startswith("Left out") for row in rows] == [False, True]
    assert "could not be read" in (cd.with_name("out") / "patient-01/report.html").read_text(
        "utf-8"
    )


@pytest.mark.parametrize("name", ["on a disc.zip", "first.zip", "no suffix"])
def test_no_archive_is_passed_over(cd, name):
    write_study(cd / "first" / "IM1", 1)
    zip_up(cd / name, write_study(cd / "IM1", 2))
    if "disc" in name:
        (cd / "DICOMDIR").write_bytes(bytes(128) + b"DICM")
    assert report(cd) == 0
    assert len(list(cd.with_name("out").glob("patient-*"))) == 2


def test_what_is_no_run_is_no_failure(cd):
    write_study(cd / "study" / "IM1", 1)
    shutil.make_archive(cd / "study", "zip", cd / "study")
    document = pydicom.dcmread(write_study(cd / "study" / "IM2", 2, Modality="SR"))
    document.SOPClassUID = pydicom.uid.XRayRadiationDoseSRStorage
    document.file_meta.MediaStorageSOPClassUID = document.SOPClassUID
    del document.PixelData, document.Rows
    document.save_as(cd / "study" / "IM2")
    for name in ("README", "autorun.inf", "viewer32.exe"):
        (cd / name).write_text("text")
    zip_up(cd / "letter.docx", write_study(cd / "inside", 3))
    assert report(cd) == 0
    assert len(read_csv(cd.with_name("out") / "findings.csv")) == 1


def test_a_run_that_fails_while_it_is_measured_is_told_in_its_patients_report(cd, monkeypatch):
    write_study(cd / "a", 1, **BORN)
    write_study(cd / "b", 2, **BORN)

    def fail_on_b(case):
        return 1 / 0 if case.run.path.name == "b" else case.annotations

    monkeypatch.setattr(examining, "with_findings_proposed", fail_on_b)
    reports = xa.study.report_patients(cd, cd.with_name("out"), workers=0)
    assert len(reports.left_out) == 1 and reports.worksheets["patient-01"].unread_count == 1


def test_a_runs_notes_reach_a_report_without_findings(cd, capsys):
    write_study(cd / "a", 1, TableMotion="DYNAMIC")
    report(cd)
    assert all(b"The table steps or pans" in content for content in shared_files(cd).values())
    assert "The table steps or pans" in capsys.readouterr().out
