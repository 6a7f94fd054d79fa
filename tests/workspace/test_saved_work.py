import shutil

import numpy as np
import pytest
from tubes import beating_run, lower, trace_of, upper

import napari_xa_layers as xa
from napari_xa_layers.annotation import with_saved_work
from napari_xa_layers.annotation.editing import with_trace_replaced
from napari_xa_layers.annotation.store import KEPT_REVISIONS
from napari_xa_layers.core.record import MethodChoice
from napari_xa_layers.workspace.open_case import OpenCase

RUN = beating_run(calibrated=False)
LAD, RCA = trace_of(upper(5)), trace_of(lower(5))


def add(window, trace, index=5):
    window.edit(with_trace_replaced(window.annotations, index, None, trace))
    window.wait_until_saved()


def notices_of(window):
    notices = []
    window.saving_noticed.connect(notices.append)
    window.check_saving()
    return notices


def test_work_follows_the_bytes_and_not_the_path(tmp_path):
    np.save(tmp_path / "a.npy", RUN.frames)
    window = OpenCase(xa.read_run(tmp_path / "a.npy"))
    add(window, LAD)
    window.calibrate(xa.Calibration.typed(0.25, "patient"))
    window.set(frames_per_s=7.5)
    window.set(bright_contrast=True)
    window.remember_choice(MethodChoice(method="cf", parameters={"rank": 3}))
    window.close()
    copy = xa.read_run(shutil.copy(tmp_path / "a.npy", tmp_path / "é b.npy"))
    again = OpenCase(copy)
    assert again.annotations == window.annotations
    assert again.last_choice.parameters == {"rank": 3}
    for run in (again.run, with_saved_work(copy)):
        assert (run.spacing_mm, run.bright_contrast) == ((0.25, 0.25), True)
        assert run.frames_per_s == pytest.approx(7.5)
    assert not OpenCase(beating_run(seed=1)).annotations.frames


def test_looking_saves_nothing_and_saving_names_no_one(user_data_folder):
    window = OpenCase(RUN)
    window.close()
    assert not list(user_data_folder.iterdir())
    add(window, LAD)
    assert "Doe" not in window.store.revisions()[0].read_text()


def test_undo_and_redo_cover_traces_and_calibration_but_not_the_separation():
    window, spacings = OpenCase(RUN), []
    window.run_changed.connect(lambda: spacings.append(window.run.spacing_mm))
    add(window, LAD)
    window.calibrate(xa.Calibration.typed(0.25))
    window.remember_choice(MethodChoice(method="cf"))
    window.undo()
    window.undo()
    assert (window.annotations.frames, window.can_undo) == ({}, False)
    assert window.last_choice.method == "cf"
    window.redo()
    window.close()
    assert spacings == [(0.25, 0.25), None]
    assert OpenCase(RUN).annotations.frame(5).traces == (LAD,)


def test_a_refused_change_leaves_no_mark():
    window = OpenCase(RUN)
    with pytest.raises(xa.InputError, match="frame rate"):
        window.set(frames_per_s=0)
    assert not window.can_undo
    assert not window.store.revisions()


def test_a_change_from_the_background_keeps_what_happened_meanwhile():
    window = OpenCase(RUN)
    start = window.annotations
    add(window, LAD)
    window.edit(with_trace_replaced(start, 5, None, RCA), start)
    assert window.annotations.frame(5).traces == (LAD, RCA)
    window.close()


def test_two_windows_keep_each_others_work_and_say_so():
    first, second = OpenCase(RUN), OpenCase(RUN)
    add(first, LAD)
    assert not notices_of(first)
    add(second, RCA)
    assert "Another window" in notices_of(second)[0]
    assert second.annotations.frame(5).traces == (LAD, RCA)
    second.undo()
    second.close()
    add(first, RCA, 6)
    saved = OpenCase(RUN).annotations
    assert (saved.frame(5).traces, saved.frame(6).traces) == ((LAD,), (RCA,))


def test_the_other_windows_calibration_stays_as_a_revision():
    first, second = OpenCase(RUN), OpenCase(RUN)
    first.calibrate(xa.Calibration.typed(0.123))
    first.close()
    second.calibrate(xa.Calibration.typed(0.2))
    for index in range(10):
        add(second, LAD, index)
    assert notices_of(second)
    assert OpenCase(RUN).run.spacing_mm == (0.2, 0.2)
    revisions = second.store.revisions()
    assert len(revisions) == KEPT_REVISIONS + 1
    assert "0.123" in revisions[-1].read_text()


def test_a_damaged_revision_gives_way_to_the_one_before():
    window = OpenCase(RUN)
    add(window, LAD)
    add(window, RCA)
    window.store.revisions()[0].write_text("{")
    again = OpenCase(RUN)
    assert again.annotations.frame(5).traces == (LAD,)
    assert "earlier revision" in notices_of(again)[0]
    assert "earlier revision" in with_saved_work(RUN).notes[-1]


def test_failing_to_save_is_told_and_made_up_for(user_data_folder):
    obstacle = user_data_folder / "annotations"
    obstacle.touch()
    window = OpenCase(RUN)
    add(window, LAD)
    window.wait_until_saved()
    assert "could not be" in window.saving_problem
    obstacle.unlink()
    window.close()
    assert OpenCase(RUN).annotations.frame(5).traces == (LAD,)


def test_work_survives_the_folder_being_emptied():
    window = OpenCase(RUN)
    add(window, LAD)
    shutil.rmtree(window.store.folder)
    add(window, RCA)
    assert OpenCase(RUN).annotations.frame(5).traces == (LAD, RCA)


def test_work_on_a_run_of_another_length_does_not_make_all_pixels_be_read():
    add(window := OpenCase(RUN), LAD)
    window.set(frames_per_s=9.0)
    window.close()
    shorter = xa.Run(RUN.frames[:-1])
    assert with_saved_work(shorter) is shorter
    assert "pixel_digest" not in vars(shorter._facts)
    assert with_saved_work(xa.Run(RUN.frames.astype(float))).frames_per_s == pytest.approx(9)
