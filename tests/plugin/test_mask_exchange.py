"""Masks in and out through the dock."""

import numpy as np
import pytest
from mask_scenes import RUN, lumen, save, stack_of

import napari_xa_layers as xa
from napari_xa_layers.annotation.model import area_of

MASK = lumen(5)


@pytest.fixture
def dock(open_dock, show_run):
    dock = open_dock("Trace vessels")
    show_run(RUN)
    return dock


@pytest.fixture
def press(settle):
    def trigger(button, title):
        next(action for action in button.menu().actions() if title in action.text()).trigger()
        settle()

    return trigger


def test_a_labels_layer_is_imported_where_it_is_shown(dock, viewer, session, press):
    scale, stack = np.array(session.source.scale), stack_of()
    placements = [
        (
            np.roll(stack, (-1, -10, 6), (0, 1, 2)),
            {"scale": scale, "translate": scale * (1, 10, -6)},
        ),
        (np.roll(stack, -10, 1), {"translate": (0, 10, 0)}),
        (stack[5, 20:, 2:], {"scale": scale[1:], "translate": scale[1:] * (20, 2)}),
        (stack[:, ::-1], {"scale": scale * (1, -1, 1), "translate": scale * (0, 159, 0)}),
        (stack.repeat(3, 1), {"scale": scale / (1, 3, 1), "translate": -scale * (0, 1 / 3, 0)}),
    ]
    for labels, placement in placements:
        layer = viewer.add_labels(labels, **placement)
        session.go_to_frame(5)
        press(dock.files.import_button, "Labels")
        work, expected = session.current.annotations, MASK.copy()
        if placement["translate"][-1] < 0:  # these columns were rolled off the frame
            expected[:, -6:] = False
        assert work.masked_frames == [5] and work.frame(5).accepted_mask == area_of(expected)
        session.current.edit(work.but(frames={}))
        viewer.layers.remove(layer)


def test_a_misplaced_mask_is_shown_as_a_proposal_with_the_reason(
    dock, session, choose, press, tmp_path
):
    save(tmp_path / "004.png", lumen(4))
    save(tmp_path / "005.png", MASK.T)
    choose(tmp_path)
    press(dock.files.import_button, "folder")
    assert session.current.annotations.unreviewed_frames == [5] == [session.frame_index]
    assert session.current.case.annotated_frames == [4]
    assert "fits better when transposed" in dock.session.message


def test_masks_go_out_as_coco_and_come_back(dock, session, choose, press, questions, tmp_path):
    choose(save(tmp_path / "005.png", MASK))
    press(dock.files.import_button, "file")
    work = session.current.annotations
    choose(tmp_path / "out")
    press(dock.files.data_set_button, "COCO")
    assert np.array_equal(xa.read_stills(tmp_path / "out")[0].mask, MASK)
    press(dock.files.data_set_button, "COCO")
    assert len(questions.texts) == 1
    session.current.edit(work.but(frames={}))
    press(dock.files.import_button, "folder")
    assert session.current.annotations.frames == work.frames
    choose(tmp_path / "seg")
    press(dock.files.data_set_button, "SEG")
    assert "none to cite" in dock.session.message


def test_a_stills_misplaced_mask_opens_as_a_proposal(open_dock, session, settle, tmp_path):
    for name in "ab":
        save(tmp_path / f"{name}.png", RUN.frames[5])
    save(tmp_path / "a_gt.png", MASK.T)
    dock = open_dock("Separate layers")
    dock.opener.open_stills(tmp_path)
    settle()
    dock.opener.show_view(session.shelf.views[0])
    settle()
    assert session.current.annotations.unreviewed_frames == [0]
    assert "transposed" in dock.session.message
