"""The window, the commands and Python give the same rows, and each carries the run's notes."""

import csv

from cohorts import read_csv
from mask_scenes import command, write_dicom
from patients import save_work

import napari_xa_layers as xa
from napari_xa_layers.annotation.model import Calliper, trace_along
from napari_xa_layers.io.write.csv_file import table_text
from napari_xa_layers.measurement.contrast.values import MEASURES
from napari_xa_layers.vessels.lumen.result import LESION_COLUMNS
from napari_xa_layers.workspace.tool import Press

NOTE, FRAME = "The table steps or pans", 13


def cells(table):
    return list(csv.DictReader(table_text(table.to_dict("records")).splitlines()))


def assert_same(rows, others, *, but=()):
    """In all columns that both have, which must include all of `others`."""
    assert len(rows) == len(others) > 0
    for row, other in zip(rows, others, strict=True):
        assert NOTE in row["run_notes"] and NOTE in other["run_notes"]
        for name in other.keys() - set(but):
            assert row[name] == other[name], name


def of_kind(rows, kind):
    return [row for row in rows if row["kind"] == kind]


def test_every_measurement(open_dock, session, settle, choose, qtbot, tmp_path):
    phantom = xa.make_phantom(size_px=256, frame_count=14, frames_per_s=7.5, injection_at_s=0.2)
    tags = {"TableMotion": "DYNAMIC", "FrameTime": 133, "ImagerPixelSpacing": [0.56, 0.56]}
    path = write_dicom(tmp_path / "run.dcm", phantom.run.frames, **tags)
    points = phantom.artery_px("LAD", FRAME)[[15, 360]].round()
    save_work(path, lesion_search="Searched.", flow_search="Searched.")
    open_dock("Separate layers")
    session.opener.open(path)
    settle()
    session.go_to_frame(FRAME)

    def exported(name, action):
        settle()
        choose(tmp_path / name)
        action()
        settle()
        return read_csv((tmp_path / name).with_suffix(".csv"))

    for name in ("Measure flow", "Measure lumen"):
        dock = open_dock(name)
        qtbot.waitUntil(lambda dock=dock: session.tool is dock.tool)
        for point in points:
            session.click(Press(FRAME, point, 3))
        settle()
    frame = (work := session.current.annotations).frame(FRAME)
    line = trace_along(xa.trace_vessel(session.current.run, points, frame=FRAME), reviewed=True)
    calliper = Calliper(id="c", ends=((10, 10), (40, 50)))
    frame = frame.but(traces=(*frame.traces, line.but(id="contrast")), callipers=(calliper,))
    session.current.edit(work.with_frames({FRAME: frame}))
    session.current.wait_until_saved()
    findings = exported("findings.csv", dock.save_table)
    contrast = exported("contrast.csv", open_dock("Measure contrast").export)
    sheet = exported("sheet.html", open_dock("Patient views").save_report)
    assert {row["kind"] for row in findings} == {"lesion", "calliper", "flow"}

    out, case = tmp_path / "out", xa.open_case(path)
    tables = "-o", out / "contrast.csv", "--lesions", out / "lesions.csv"
    assert command("measure", path, "--method", "ms", *tables) == 0
    assert command("flow", path, "-o", out) == 0
    assert command("report", path, "-o", out, "--workers", 0) == 0
    assert_same(read_csv(out / "lesions.csv"), findings)
    assert_same(of_kind(findings, "flow"), read_csv(out / "flow.csv"))
    assert_same(read_csv(out / "patient-01" / "report.csv"), sheet)
    assert_same(sheet, findings)
    original = [row for row in read_csv(out / "contrast.csv") if row["layer"] == "original"]
    assert_same(original, contrast)

    assert_same(cells(xa.findings_table(case)), findings)
    plain_names = {one.column: name for name, one in MEASURES.items()}
    assert_same(cells(xa.contrast_table(case).rename(columns=plain_names)), contrast)
    lumen = xa.measure_lumen(case, points, frame=FRAME)
    assert tuple(lumen.lesion_row(None)) == LESION_COLUMNS
    assert_same(of_kind(findings, "lesion"), cells(lumen.to_dataframe("lesions")), but=["note"])
    flow = xa.measure_flow(case, points, frame=FRAME)
    assert_same(of_kind(findings, "flow"), cells(flow.to_dataframe()), but=["trace"])
    assert NOTE in xa.separate(case, method="ms").record.run_notes


def test_proposed_lesions(open_dock, session, settle, choose, tmp_path):
    phantom = xa.make_phantom(frame_count=4, injection_at_s=-2, stenosis=0.7)
    path = write_dicom(tmp_path / "run.dcm", phantom.run.frames, TableMotion="DYNAMIC")
    assert command("report", path, "-o", tmp_path / "out", "--workers", 0) == 0
    dock = open_dock("Patient views")
    session.opener.open(path)
    settle()
    session.shelf.propose_findings()
    settle()
    choose(tmp_path / "sheet.html")
    dock.save_report()
    settle()
    sheet = read_csv(tmp_path / "sheet.csv")
    assert_same(read_csv(tmp_path / "out" / "patient-01" / "report.csv"), sheet)
    proposed = cells(xa.find_lesions(xa.read_run(path)).to_dataframe())
    assert_same(of_kind(sheet, "lesion"), proposed, but=["note", "confidence"])
