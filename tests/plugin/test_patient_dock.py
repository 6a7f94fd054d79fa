"""From a CD to a report, in a real viewer."""

import numpy as np
import pytest
from cohorts import read_csv
from patients import save_work, write_view
from qtpy.QtCore import Qt

from napari_xa_layers.plugin.export.dialog import show_export
from napari_xa_layers.workspace.recent import recent_paths


@pytest.fixture
def rest(settle, qtbot):
    """The dock follows the work a moment later."""

    def wait():
        for _ in range(2):
            settle()
            qtbot.wait(120)

    return wait


@pytest.fixture
def dock(viewer, open_dock, session, rest, tmp_path):
    write_view(tmp_path / "cd" / "IM1", (128, 0.7))
    write_view(tmp_path / "cd" / "IM2", (100, 0.5))
    open_dock("Separate layers")
    session.opener.open(tmp_path / "cd")
    rest()
    return next(d for name, d in viewer.window.dock_widgets.items() if "Patient" in name)


def test_a_cd_is_listed_read_joined_and_reported(
    dock, viewer, session, rest, qtbot, choose, tmp_path
):
    items = [dock.thumbnails.list.item(row).text() for row in range(2)]
    assert items[0].startswith("1. RAO 30 CRA 20") and "measured" in items[1]
    assert recent_paths() == [tmp_path / "cd"]
    cell = dock.table.visualItemRect(dock.table.item(1, 2)).center()
    qtbot.mouseClick(dock.table.viewport(), Qt.MouseButton.LeftButton, pos=cell)
    rest()
    assert (session.current.run.path.name, session.frame_index) == ("IM2", 1)
    assert session.tools.lumen.reading.lesion.stenosis_percent == pytest.approx(50, abs=6)
    assert (
        "Frame 1" in viewer.canvas.overlays.text.text
        and "RAO 30°" in viewer.canvas.overlays.text.text
    )

    dock.propose_button.click()
    rest()
    other = viewer.layers["other run"]
    assert session.current.run.path.name == "IM1" and other.translate[1] > 256 * 0.25
    dock.beside.slider.setValue(2)
    rest()
    assert (
        np.array_equal(other.data, dock.shelf.views[1].opened.run.frames[2])
        and session.frame_index == 1
    )
    dock.join_button.click()
    rest()
    dock.tabs.setCurrentIndex(1)
    dock.summary.clear["LAD"].click()
    dock.summary.clear["RCA"].click()
    dock.summary.dominance.activated.emit(1)
    qtbot.keyClicks(dock.summary.conclusion, "One vessel.")
    choose(tmp_path / "report.html")
    dock.report_button.click()
    rest()
    first = read_csv(tmp_path / "report.csv")[0]
    said = [first[name] for name in ("clear_segments", "dominance", "conclusion")]
    assert said == ["1 2 3", "right", "One vessel."]
    assert [row["joined_as"] for row in read_csv(tmp_path / "report.csv")] == ["A", "A"]
    assert (tmp_path / "report.html").read_text("utf-8").count("data:image/png") == 2


def test_each_view_keeps_its_frame_and_so_does_a_visit_to_3d(dock, viewer, session, rest):
    for view, index in zip(dock.shelf.views, (2, 0), strict=True):
        session.opener.show_view(view)
        rest()
        session.go_to_frame(index)
    session.opener.show_view(dock.shelf.views[0])
    assert session.frame_index == 2
    viewer.dims.ndisplay = 3
    viewer.dims.ndisplay = 2
    assert session.frame_index == 2


def test_the_export_preview_shows_each_panel_and_the_overlays(dock, session, separate, rest, qtbot):
    dock.go_to(dock.table.lines[0])
    rest()
    separate("ms")
    dialog = show_export(dock.scope)
    qtbot.waitUntil(lambda: not dialog.preview.picture.pixmap().isNull(), timeout=120_000)
    image = dialog.preview.picture.pixmap().toImage()
    colours = [image.pixelColor(x, y) for x in range(image.width()) for y in range(image.height())]
    is_wall = np.reshape([c.red() - c.blue() > 25 for c in colours], (image.width(), -1)).any(
        axis=1
    )
    assert is_wall[: image.width() // 2].any() and is_wall[image.width() // 2 :].any()
    dialog.reject()


def test_a_report_has_what_another_window_has_just_saved(dock, session, rest, choose, tmp_path):
    session.opener.show_view(dock.shelf.views[0])
    rest()
    for name in ("IM1", "IM2"):
        save_work(tmp_path / "cd" / name, phase="after")
    choose(tmp_path / "report.html")
    dock.report_button.click()
    rest()
    assert [row["phase"] for row in read_csv(tmp_path / "report.csv")] == ["after", "after"]


def test_group_takes_only_the_folders_runs_and_ungroup_undoes_it(
    open_dock, session, rest, tmp_path
):
    for number, name in enumerate(["elsewhere.npy", "films/a.npy", "films/b.npy"]):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        np.save(tmp_path / name, np.full((2, 32, 32), number, np.uint8))
    (tmp_path / "films" / "IM3").touch()
    dock = open_dock("Patient views")
    for path in ("elsewhere.npy", "films"):
        session.opener.open(tmp_path / path)
        rest()
    session.opener.open_phantom()
    rest()
    session.shelf.choose(session.shelf.views[0])
    rest()
    dock.group_button.click()
    rest()
    assert [view.name for view in dock.thumbnails.views] == ["a.npy", "b.npy"]
    assert "could not be read" in dock.cautions.text()
    dock.ungroup_button.click()
    rest()
    assert list(dock.thumbnails.titles.values()) == ["Not grouped (4 runs)", "Phantom (1 run)"]
