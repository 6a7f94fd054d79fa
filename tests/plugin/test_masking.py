import numpy as np
import pytest
from PIL import Image
from qtpy.QtCore import Qt
from tubes import beating_run, lower, upper

import napari_xa_layers as xa
from napari_xa_layers.annotation.model import mask_of
from napari_xa_layers.core.filters import grow
from napari_xa_layers.core.layers import MASKED
from napari_xa_layers.plugin.export.dialog import PAIRS, show_export

KEY, FRAME = Qt.Key, 6


@pytest.fixture
def dock(open_dock, show_run, session, mouse, settle):
    dock = open_dock("Trace vessels")
    show_run(beating_run())
    session.go_to_frame(FRAME)
    mouse.key(KEY.Key_M)
    settle()
    return dock


def mask_in(dock):
    current = dock.session.current
    return mask_of(current.annotations.frame(FRAME).mask, current.run.frame_shape)


def is_masked(dock, point):
    return mask_in(dock)[tuple(np.rint(point).astype(int))]


def test_a_proposal_is_corrected_accepted_measured_and_exported(
    dock, session, mouse, settle, qtbot, choose, tmp_path
):
    assert session.current.annotations.unreviewed_frames == [FRAME]
    course = lower(FRAME)
    assert is_masked(dock, course[300])
    mouse.key(KEY.Key_D)
    mouse.click(course[300])
    settle()
    assert not is_masked(dock, course[300])
    assert is_masked(dock, upper(FRAME)[300])
    mouse.key(KEY.Key_V)
    for position in (150, 450):
        mouse.click(course[position])
    settle()
    assert is_masked(dock, course[300])
    mouse.key(KEY.Key_B)
    mouse.drag([(10, 20), (10, 30), (10, 40)])
    mouse.key(KEY.Key_E)
    mouse.drag([(8, 30), (10, 30), (12, 30)])
    settle()
    assert is_masked(dock, (10, 22)) and not is_masked(dock, (10, 30))
    mouse.key(KEY.Key_Z, Qt.KeyboardModifier.ControlModifier)
    assert is_masked(dock, (10, 30))
    assert dock.session.message == f"Undid the mask of frame {FRAME}."
    mouse.key(KEY.Key_A)
    qtbot.waitUntil(lambda: bool(dock.figures.table.item(0, 0).text()))

    dock.all_button.click()
    settle()
    assert session.current.annotations.unreviewed_frames == [3, 4, 5, 7, 8, 9, 10, 11]
    choose(tmp_path)
    dialog = show_export(dock.scope, PAIRS)
    settle()
    dialog.save_button.click()
    settle()
    (pair,) = xa.read_stills(tmp_path)
    assert np.array_equal(pair.mask, mask_in(dock))


def test_dragging_a_trace_inserts_a_point(dock, session, mouse, settle):
    for position in (60, 540):
        mouse.click(upper(FRAME)[position])
    settle()
    mouse.drag([upper(FRAME)[300], (30, 80), (12, 80)])
    settle()
    (trace,) = session.current.annotations.frame(FRAME).traces
    assert len(trace.points) == 3 and trace.points[1][0] < 20


def test_the_masked_view_is_named_so_and_gets_no_cnr(dock, session, settle, separate):
    separate()
    dock.view_button.click()
    shown = session.canvas.image_on_show
    assert shown.name == MASKED
    assert shown.data[FRAME][mask_in(dock)].mean() < -10 and not shown.data[FRAME][:10].any()
    settle()
    assert [row.layer.kind for row in dock.figures.table.rows] == ["original", "vessel"]


def test_a_labels_layer_is_compared_and_imported(dock, viewer, session, settle):
    labels = np.zeros(session.current.run.frames.shape, np.uint8)
    # In so small a frame the vessels are thin enough to pass for centrelines.
    labels[FRAME, :85] = grow(mask_in(dock), 1)[:85]
    expected = 2 * labels[FRAME][mask_in(dock)].sum() / (labels.sum() + mask_in(dock).sum())
    viewer.add_labels(labels, name="theirs")
    dock.other_masks.second.setCurrentText("theirs")
    dock.other_masks.compare_button.click()
    settle()
    assert f"Dice {expected:.3f}" in dock.other_masks.result.text()
    dock.files.import_button.menu().actions()[2].trigger()
    settle()
    assert np.array_equal(mask_in(dock), labels[FRAME] > 0)


def test_stills_are_browsed_one_at_a_time_with_their_masks(open_dock, session, settle, tmp_path):
    for number, frame in enumerate(beating_run().frames[5:7]):
        Image.fromarray(frame[number:]).save(tmp_path / f"{number}.png")
        Image.fromarray(frame[number:] < 115).save(tmp_path / f"{number}_gt.png")
    opener = open_dock("Separate layers").opener
    opener.open_stills(tmp_path)
    settle()
    for number in (0, 1):
        opener.show_view(session.shelf.views[number])
        settle()
        assert [run.run.frame_shape for run in session.open_cases] == [(160 - number, 160)]
        assert session.current.case.annotated_frames == [0]
