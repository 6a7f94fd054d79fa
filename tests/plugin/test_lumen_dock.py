import numpy as np
import pytest
from cohorts import read_csv
from mouse import RIGHT
from qtpy.QtCore import Qt
from tubes import narrowed

import napari_xa_layers as xa
from napari_xa_layers.annotation.model import FrameAnnotation, LesionLabel
from napari_xa_layers.core.run import Ecg
from napari_xa_layers.plugin.widgets.review import show_next_proposal


@pytest.fixture
def dock(open_dock, show_run, session, mouse, settle):
    dock = open_dock("Measure lumen")
    frames = np.stack([narrowed((128, 0.5), seed=seed) for seed in range(5)])
    ecg = Ecg(np.arange(5.0), np.arange(5.0), (1, 4))
    show_run(xa.Run(frames, xa.Calibration.typed(0.25), bright_contrast_override=False, ecg=ecg))
    session.go_to_frame(2)
    mouse.click((80, 25))
    mouse.click((80, 230))
    settle()
    settle()
    return dock


def shown(dock, row, column=1):
    return float(dock.figures.cells[row][column].text().split()[0])


def test_two_clicks_give_the_figures_the_heartbeat_a_page_and_a_table(
    dock, settle, choose, tmp_path
):
    assert shown(dock, 1) == pytest.approx(50, abs=5)
    assert (shown(dock, 2), shown(dock, 3)) == pytest.approx((1.5, 3), abs=0.15)
    assert "unstated plane" in dock.notes.text()
    dock.beat_button.click()
    settle()
    assert (shown(dock, 0, 2), shown(dock, 1, 2)) == (5, pytest.approx(50, abs=5))
    for action, name in zip(
        dock.export_button.menu().actions(), ("page.pdf", "all.csv"), strict=False
    ):
        choose(tmp_path / name)
        action.trigger()
        settle()
    assert (tmp_path / "page.pdf").read_bytes().startswith(b"%PDF")
    (row,) = read_csv(tmp_path / "all.csv")
    assert float(row["stenosis_percent"]) == pytest.approx(shown(dock, 1), abs=0.5)
    assert float(row["heartbeat_median_stenosis_percent"]) == pytest.approx(
        shown(dock, 1, 2), abs=1
    )


def test_edits_are_marked_and_undone(dock, viewer, mouse, settle, qtbot):
    before = shown(dock, 2)
    mouse.drag([(83, 128), (90, 128), (81, 128)])
    settle()
    assert shown(dock, 2) == pytest.approx(1, abs=0.15)
    assert "Edited" in dock.notes.text()
    qtbot.waitUntil(lambda: viewer.layers["lengths"].text.values[0].endswith("%, edited"))
    dock.plot.stretches[-1].setRegion((15, 35))
    settle()
    assert shown(dock, 4) == pytest.approx(20, abs=0.3)
    for _ in range(2):
        mouse.key(Qt.Key.Key_Z, Qt.KeyboardModifier.ControlModifier)
    settle()
    assert (shown(dock, 2), dock.session.message) == (
        before,
        "Undid the edit of the lumen of frame 2.",
    )


def test_the_calliper_and_the_end_diastolic_frames(dock, viewer, session, mouse, qtbot):
    dock.calliper_button.click()
    mouse.click((20, 20))
    mouse.click((50, 60))
    (calliper,) = session.current.annotations.frame(2).callipers
    assert calliper.length(session.current.run) == pytest.approx(12.5, abs=0.2)
    qtbot.waitUntil(lambda: len(viewer.layers["lengths"].data) == 2)
    mouse.click((50, 60), RIGHT)
    assert not session.current.annotations.frame(2).callipers
    dock.diastole_button.click()
    qtbot.waitUntil(lambda: session.frame_index == 4)
    assert "from the ECG" in session.message
    qtbot.waitUntil(lambda: not len(viewer.layers["lumen"].data))


def test_the_same_trace_in_another_run_is_measured_afresh(dock, show_run, session, settle):
    first, traced = session.source, session.current.annotations.frames
    frames = np.stack([narrowed((128, 0.75), seed=seed) for seed in range(5)])
    other = show_run(xa.Run(frames, xa.Calibration.typed(0.25), bright_contrast_override=False))
    session.go_to_frame(2)
    other.edit(other.annotations.with_frames(traced))
    settle()
    assert shown(dock, 1) == pytest.approx(75, abs=5)
    session.choose(first)
    settle()
    assert shown(dock, 1) == pytest.approx(50, abs=5)


def test_another_fit_shows_the_accepted_values_until_it_is_accepted(
    dock, show_run, session, settle
):
    traced, accepted = session.current.annotations.frames, dock.figures.cells[2][1].text()
    assert dock.changes.isHidden() and not dock.accept_button.isEnabled()
    frames = np.stack([narrowed((128, 0.75), seed=seed) for seed in range(5)])
    other = show_run(xa.Run(frames, xa.Calibration.typed(0.25), bright_contrast_override=False))
    session.go_to_frame(2)
    other.edit(other.annotations.with_frames(traced))
    settle()
    assert f"minimal diameter {accepted}" in dock.changes.text()
    assert dock.lesions.currentText().endswith("(changed)")
    dock.accept_button.click()
    settle()
    assert dock.changes.isHidden() and not dock.accept_button.isEnabled()


def test_a_trace_on_no_vessel_says_why_it_has_no_number(dock, mouse, settle):
    mouse.click((135, 25))
    mouse.click((135, 230))
    settle()
    settle()
    assert dock.lesions.currentText() == "Not measurable here"
    assert dock.notes.text().startswith("Not measurable here: the trace lies on no filled vessel.")
    assert dock.figures.cells[1][1].text() == "–"


def test_measuring_leaves_the_mask_alone_and_mending_it_measures_nothing(
    dock, open_dock, session, mouse, settle
):
    current, mask = session.current, ((0, 300),)
    current.edit(current.annotations.with_frames({2: FrameAnnotation(mask=mask)}))
    mouse.click((80, 40))
    mouse.click((80, 210))
    settle()
    (measured,) = current.annotations.frame(2).lumen_traces
    assert current.annotations.frame(2).mask == mask
    open_dock("Trace vessels")
    for point in ((80, 10), (80, 60)):
        mouse.click(point)
    settle()
    frame = current.annotations.frame(2)
    assert frame.mask != mask and len(frame.traces) == 2 and frame.lumen_traces == (measured,)


def test_a_failed_calibration_leaves_its_tool_in_hand(dock, session, mouse, settle):
    before = session.current.run.calibration
    dock.calibration.find_button.click()
    settle()
    assert "two clicks" in session.message and session.current.run.calibration == before
    work = session.current.annotations
    for point in ((20, 60), (40, 60)):  # no catheter lies here
        mouse.click(point)
    settle()
    assert session.is_complaint and session.current.annotations == work
    dock.calibration.french.setCurrentText("9 F")
    for point in ((70, 60), (90, 60)):
        mouse.click(point)
    settle()
    assert session.current.annotations.frames == work.frames and session.current.annotations.gauge
    assert session.tool is session.tools.lumen


def test_retyping_a_spacing_keeps_its_plane(dock, session):
    form = dock.calibration.facts
    form.plane.value = "patient"
    form.spacing.value = "0.3"
    form.spacing.native.editingFinished.emit()
    assert session.current.run.calibration == xa.Calibration.typed(0.3, "patient")


def test_no_button_moves_when_a_note_grows(dock, qtbot):
    heading = dock.calibration.widget.heading
    place = heading.mapTo(dock, heading.rect().topLeft())
    dock.notes.setText("A long note. " * 80)
    qtbot.wait(50)
    assert heading.mapTo(dock, heading.rect().topLeft()) == place


def test_review_zooms_in_and_takes_no_verdict_on_what_is_not_on_show(dock, session, settle):
    opened = session.current
    (trace,) = opened.annotations.frame(2).traces
    label = LesionLabel(place=(80, 128), segment="7")
    proposal = trace.but(reviewed=False, accepted=None, labels=(label,), proposed_by="built-in")
    opened.set(frames={index: FrameAnnotation(traces=(proposal,)) for index in (3, 4)})
    show_next_proposal(session)
    assert dock.lesions.currentText() == dock.hint.text() == "Measuring…"
    dock.accept_button.click()
    assert "Nothing was accepted" in session.message
    settle()
    top, left, bottom, right = session.canvas.part_on_show()
    assert top < 80 < bottom and 0 < left < 128 < right < 256
    for _ in range(2):  # a double-click
        dock.accept_button.click()
    settle()
    assert opened.annotations.unreviewed_frames == [4] and "Nothing was accepted" in session.message
    dock.reject_button.click()
    settle()
    assert not opened.annotations.has_proposed_lesion and session.canvas.part_on_show() is None


def test_a_catheter_s_fitted_edges_are_drawn(dock, viewer, session, mouse, settle, qtbot):
    dock.calibration.french.setCurrentText("9 F")
    dock.calibration.catheter_button.click()
    mouse.click((70, 60))
    mouse.click((90, 60))
    settle()
    assert session.current.run.spacing_mm[0] == pytest.approx(0.25, rel=0.04)
    assert "±" in dock.session.message
    qtbot.waitUntil(lambda: "marks" in viewer.layers)
    assert np.abs(viewer.layers["marks"].data[:, 0, 0] - 80) == pytest.approx(6, abs=0.5)
    session.go_to_frame(3)
    qtbot.waitUntil(lambda: not len(viewer.layers["marks"].data))
