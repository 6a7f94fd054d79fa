"""A patient's views, worksheet, joins and report, without a window."""

import numpy as np
import pytest
from cohorts import read_csv
from patients import save_work, write_view
from tubes import narrowed

import napari_xa_layers as xa
from napari_xa_layers.cli import main
from napari_xa_layers.core.patients import Identity, patients_of
from napari_xa_layers.vessels.calibration.known_size import Gauge
from napari_xa_layers.workspace.open_case import OpenCase


def test_a_join_is_proposed_but_never_made_and_gives_the_gain(desk, shelve, tmp_path):
    before, after = write_view(tmp_path / "a", (128, 0.7)), write_view(tmp_path / "b", (128, 0.3))
    shelf = shelve(before, after, write_view(tmp_path / "c", (128, 0.5), patient="Roe^Jim"))
    sheet = shelf.worksheet
    assert [sheet.describe_join(line) for line in sheet.lines] == ["as 2?", "as 1?"]
    assert not sheet.joined and len(shelf.groups) == 2
    shelf.join(sheet.proposed_joins[0])
    for view, phase in zip(shelf.patient_views, ("before", "after"), strict=True):
        shelf.set([view], phase=phase)
    desk.settle()
    sheet = shelve(before, after).worksheet
    (lesion,) = sheet.joined
    assert lesion.acute_gain_mm == pytest.approx(0.4 * 3, abs=0.25)
    assert lesion.residual_stenosis_percent == pytest.approx(30, abs=6)
    assert len(sheet.lines) == 2 and not sheet.proposed_joins


def test_no_join_is_proposed_where_a_view_has_two_lesions_in_the_segment(shelve, tmp_path):
    two = write_view(tmp_path / "a", (64, 0.6), (192, 0.5))
    sheet = shelve(two, write_view(tmp_path / "b", (128, 0.6))).worksheet
    assert len(sheet.lines) == 3 and not sheet.proposed_joins


@pytest.mark.parametrize(("spacing_mm", "is_told"), [(0.27, False), (0.38, True)])
def test_calibrations_that_disagree_are_told(shelve, tmp_path, spacing_mm, is_told):
    paths = write_view(tmp_path / "a"), write_view(tmp_path / "b", spacing_mm=spacing_mm)
    assert (
        any("views 1 and 2 differ by 52 %" in c for c in shelve(*paths).worksheet.cautions)
        == is_told
    )


def test_runs_without_headers_are_grouped_and_get_one_rate(desk, shelve, tmp_path):
    paths = [tmp_path / f"{seed}.npy" for seed in range(3)]
    for seed, path in enumerate(paths):
        np.save(path, np.stack([narrowed(seed=seed), narrowed(seed=seed + 9)]))
    shelf = shelve(*paths)
    assert len(shelf.patient_views) == 1
    shelf.group(shelf.views[:2], " P  7 ")
    desk.settle()
    shelf.set_frame_rate(7.5)
    desk.settle()
    saved = [xa.open_case(path).annotations for path in paths]
    assert [(w.study_id, w.frames_per_s) for w in saved] == [("P 7", 7.5), ("P 7", 7.5), ("", None)]


def test_one_spacing_goes_to_the_runs_that_it_can_hold_for(desk, shelve, tmp_path):
    paths = [tmp_path / f"{seed}.npy" for seed in range(4)]
    for seed, path in enumerate(paths):
        frames = np.stack([narrowed(seed=seed), narrowed(seed=seed + 9)])
        np.save(path, frames[:, :100] if seed == 3 else frames)
        save_work(path, study_id="one")
    gauge = Gauge(frame=0, ends=((0, 0), (0, 40)), is_catheter=False, size=10)
    save_work(paths[2], gauge=gauge, calibration=gauge.calibration(xa.read_run(paths[2])))
    shelf = shelve(*paths)
    for spacing_mm in (0.3, 0.4):
        shelf.set_spacing(xa.Calibration.typed(spacing_mm, "patient"))
        desk.settle()
    spacings = [xa.open_case(path).run.spacing_mm for path in paths]
    assert spacings == [(0.4, 0.4), (0.4, 0.4), (0.25, 0.25), None] and not desk.user.questions
    save_work(paths[0], calibration=xa.Calibration.typed(0.5))
    shelve(*paths).set_spacing(xa.Calibration.typed(0.2))
    desk.settle()
    assert desk.user.questions and xa.open_case(paths[0]).run.spacing_mm == (0.5, 0.5)


def test_a_conclusion_is_saved_and_stays_with_its_patient(desk, shelve, tmp_path):
    paths = [write_view(tmp_path / name) for name in "abc"]
    shelf = shelve(*paths)
    for path, changes in ((paths[1], {"dominance": "left"}), (paths[0], {"conclusion": "Mild."})):
        shelf.take_in(opened := OpenCase(xa.read_run(path)))
        desk.follow(opened)
        shelf.edit_verdict(shelf.patient_views, **changes)
        desk.settle()
        opened.wait_until_saved()
    verdict = shelve(*paths).worksheet.verdict
    assert (verdict.dominance, verdict.conclusion) == ("left", "Mild.")
    shelf.ungroup(shelf.views[:1])
    desk.settle()
    assert shelf.worksheet.verdict == verdict and "come or gone" in shelf.worksheet.cautions[0]
    shelf.choose(shelf.views[0])
    desk.settle()
    assert len(shelf.worksheet.views) == 1 and not shelf.worksheet.verdict.conclusion


def test_a_study_id_outranks_the_header_and_ties_its_other_runs():
    runs = [("A", "x"), ("", "x"), ("a", None), ("", "y"), ("", None), ("B", "z")]
    keys = patients_of([Identity("", header, given=study_id) for study_id, header in runs])
    assert keys == ["id a", "id a", "id a", "y", None, "id b"]


def test_the_report_has_each_patients_lesions_and_no_patient_detail(tmp_path, capsys):
    cd, output = tmp_path / "Doe Jane", tmp_path / "out"
    write_view(cd / "a.dcm", (128, 0.7), study_id="<b>=7")
    write_view(cd / "b.dcm", (128, 0.5))
    write_view(cd / "c.dcm", patient="Roe^Jim", lesion_search="No lesion is proposed.")
    (cd / "Doe broken.dcm").write_bytes((cd / "a.dcm").read_bytes()[:900])
    command = ["report", str(cd), "-o", str(output), "--workers", "0"]
    assert main(command) == 1
    rows = read_csv(output / "findings.csv")
    lesions = [row for row in rows if row["kind"] == "lesion"]
    assert [float(row["stenosis_percent"]) for row in lesions] == pytest.approx([70, 50], abs=6)
    assert len({row["patient"] for row in lesions}) == 1 and len(rows) == 4
    page = (output / lesions[0]["patient"] / "report.html").read_text("utf-8")
    assert page.count("data:image/png") == 2 and "&lt;b&gt;=7" in page
    assert all(words in page for words in ("Proximal LAD", "RAO 30°", "0.25 mm at the patient"))
    shared = [file.read_text("utf-8") for file in output.rglob("*.*")]
    assert not any(
        name in text
        for text in (*shared, capsys.readouterr().out)
        for name in ("Doe ", "Jane", "Roe^")
    )
    assert main(command) == 1 and "already exists" in capsys.readouterr().err


def test_what_nobody_has_measured_is_proposed_marked_and_not_saved(tmp_path):
    phantom = xa.make_phantom(frame_count=6, frames_per_s=7.5, injection_at_s=-2, stenosis=0.7)
    np.save(path := tmp_path / "run.npy", phantom.run.frames)
    assert main(["report", str(path), "-o", str(tmp_path / "out"), "--workers", "0"]) == 0
    lesions = [
        row for row in read_csv(tmp_path / "out" / "findings.csv") if row["kind"] == "lesion"
    ]
    assert any(float(row["stenosis_percent"] or 0) == pytest.approx(70, abs=10) for row in lesions)
    assert {(row["reviewed"], row["proposed_by"].split()[0]) for row in lesions} == {
        ("false", "built-in")
    }
    assert "not reviewed" in (tmp_path / "out" / "patient-01" / "report.html").read_text("utf-8")
    assert "Not searched" not in (tmp_path / "out/patient-01/report.html").read_text("utf-8")
    assert not xa.open_case(path).annotations.frames
