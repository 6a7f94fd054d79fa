import csv

import numpy as np
import pytest
from mouse import Mouse
from qtpy.QtCore import QPointF, Qt
from qtpy.QtWidgets import QApplication, QFileDialog
from tubes import beating_run, lower, trace_of, upper

import napari_xa_layers as xa
from napari_xa_layers.annotation.model import FrameAnnotation, centreline_of, mask_of
from napari_xa_layers.annotation.regions import PAPER_REGIONS
from napari_xa_layers.measurement.contrast.summary import FrameScore, summarise
from napari_xa_layers.measurement.contrast.table import describe_figure, describe_mean

FRAMES = (4, 7, 10)


@pytest.fixture
def dock(open_dock):
    return open_dock("Measure contrast")


@pytest.fixture
def current(dock, show_run, session):
    opened = show_run(beating_run())
    frames = {
        index: FrameAnnotation(
            traces=(
                trace_of(upper(index), vessel="LAD"),
                trace_of(lower(index), reviewed=index != 7),
            )
        )
        for index in FRAMES
    }
    opened.edit(opened.annotations.but(region_settings=PAPER_REGIONS).with_frames(frames))
    session.go_to_frame(4)
    return opened


def cell(table, title, figure="local_cnr"):
    return next((row.cells[figure][0] for row in table.rows if row.layer.title == title), None)


def cnr(current, stack, index):
    line = centreline_of(current.annotations.frame(index).traces, current.run.frame_shape)
    return xa.measure_contrast(stack[index], line, current.run.spacing_mm).local_cnr


def mean_text(values):
    return describe_mean(
        summarise([FrameScore(0, {"local_cnr": v}, {}) for v in values]), "local_cnr"
    )


def copied(dock, settle):
    dock.copy_button.click()
    settle()
    return list(csv.DictReader(QApplication.clipboard().text().splitlines(), delimiter="\t"))


def test_the_table_follows_frame_beta_and_calibration(
    dock, current, session, settle, qtbot, separate
):
    def shows(title, text, table=dock.frame.table):
        qtbot.waitUntil(lambda: cell(table, title) == text)

    frames = current.run.frames
    shows("original", describe_figure(cnr(current, frames, 4)))
    shows("original", mean_text(cnr(current, frames, i) for i in FRAMES), dock.run_table)
    assert "1 unreviewed" in dock.run_caption.text()
    separate("sw-cf", range(9))
    vessel = current.results["sw-cf"].stacks["vessel"]
    shows("sw-cf vessel", describe_figure(cnr(current, vessel, 4)))
    assert "Warm-up" in dock.frame.caption.text()
    assert cell(dock.frame.table, "sw-cf vessel", "corrected_local_cnr")
    assert not cell(dock.frame.table, "original", "corrected_local_cnr")
    session.results.set_beta(2.5)
    shows("sw-cf enhanced", describe_figure(cnr(current, frames + 2.5 * vessel, 4)))
    session.go_to_frame(10)
    shows("sw-cf vessel", "undefined")
    assert dock.frame.table.item(1, 0).text() == "–"
    assert "not separated yet" in dock.frame.caption.text()
    current.calibrate(xa.Calibration.typed(0.6))
    shows("original", describe_figure(cnr(current, frames, 10)))
    assert {row["stale"] for row in copied(dock, settle) if row["method"]} == {"true"}


def test_a_users_layer_is_scored_without_leaking_a_name(viewer, dock, current, settle, qtbot):
    mine = current.run.frames / 2.0
    layer = viewer.add_image(mine, name="my filter")
    viewer.add_image(mine, name="blurred Doe Jane")
    qtbot.waitUntil(lambda: cell(dock.frame.table, "my filter", "retention") == "0.50")
    layer.data = mine / 2
    qtbot.waitUntil(lambda: cell(dock.frame.table, "my filter", "retention") == "0.25")
    dock.vessel.setCurrentText("LAD")
    dock.tables.setCurrentIndex(1)
    rows = copied(dock, settle)
    assert [row["layer"] for row in rows] == ["original", "my filter", "other-1"]
    assert (rows[0]["vessel"], rows[0]["frames"], rows[0]["reviewed_frames"]) == ("LAD", "3", "2")
    viewer.layers.remove(layer)
    qtbot.waitUntil(lambda: len(dock.frame.table.rows) == 2)


def test_plots_lead_to_frames_and_can_be_saved(
    viewer, dock, current, session, settle, qtbot, tmp_path, monkeypatch
):
    plots = dock.plots
    qtbot.waitUntil(lambda: plots.over_frames.chart is not None)
    (curves,) = plots.over_frames.chart.curves
    np.testing.assert_allclose(curves.y, [cnr(current, current.run.frames, i) for i in FRAMES])
    assert curves.hollow.tolist() == [False, True, False]
    qtbot.wait(100)
    view = plots.over_frames.widget
    at = view.mapFromScene(view.getViewBox().mapViewToScene(QPointF(9.6, curves.y.mean())))
    qtbot.mouseClick(view.viewport(), Qt.MouseButton.LeftButton, pos=at)
    assert session.frame_index == 10
    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(tmp_path / "plot.svg"), ""))
    dock.save_plot_button.click()
    settle()
    assert "unreviewed" in (tmp_path / "plot.svg").read_text()

    plots.tabs.setCurrentIndex(1)
    qtbot.waitUntil(lambda: plots.histograms.chart is not None)
    assert [line.y.sum() for line in plots.histograms.chart.curves] == pytest.approx(
        [100] * 3, abs=1
    )
    plots.tabs.setCurrentIndex(2)
    plots.draw_button.click()
    Mouse(viewer).click(upper(10)[300] - (25, 0))
    qtbot.waitUntil(lambda: plots.curve.chart is not None, timeout=60_000)
    work = current.annotations
    assert work.curve_frame == session.frame_index
    curve = xa.region_curve(
        current.case, mask_of(work.curve_region, work.frame_shape), work.curve_frame
    )
    np.testing.assert_allclose(plots.curve.chart.curves[0].y, curve.values)
    assert np.isfinite(curve.values).any() and plots.curve_figures.text() == curve.describe()


def test_one_click_compares_the_chosen_methods(dock, current, session, settle, qtbot):
    def tick(*names):
        for name, box in dock.comparison.boxes.items():
            box.setChecked(name in names)

    tick("ms", "mc-ms")
    dock.comparison.button.click()
    settle()
    for name in ("ms", "mc-ms"):
        vessel = xa.separate(current.run, method=name).vessel
        expected = mean_text(cnr(current, vessel, index) for index in FRAMES)
        qtbot.waitUntil(
            lambda n=name, e=expected: cell(dock.run_table, f"{n} vessel") == e, timeout=60_000
        )
    assert current.last_choice is None
    assert [layer for layer in session.images_of(current) if layer.visible] == [session.source]
    assert session.frame_index == 4
    earlier = current.results["ms"]
    tick("ms", "rpca", "rpca-window")
    # Cancel before the layers are added, during which so small a run can be finished.
    cancel = dock.status_area.cancel_button
    session.separations.started.connect(lambda: cancel.click(), priority=1)
    dock.comparison.button.click()
    settle()
    assert current.results["ms"] is earlier
    assert "rpca-window" not in current.results


def test_with_nothing_to_measure_it_says_what_to_do(dock, show_run):
    dock.export_button.click()
    assert "Open a run" in dock.session.message
    current = show_run(beating_run(calibrated=False))
    dock.export_button.click()
    assert "Nothing is marked" in dock.session.message
    current.edit(
        current.annotations.with_frames({4: FrameAnnotation(traces=(trace_of(upper(4)),))})
    )
    dock.export_button.click()
    assert "pixel spacing" in dock.session.message
