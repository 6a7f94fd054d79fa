import numpy as np
import pydicom
import pytest
import tifffile
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QFileDialog, QMessageBox

import napari_xa_layers as xa
from napari_xa_layers.io import read_record
from napari_xa_layers.plugin import hooks
from napari_xa_layers.plugin.export.dialog import show_export
from napari_xa_layers.plugin.widgets.controls import ask_file, ask_new_file


@pytest.fixture
def dock(open_dock, show_run, small_phantom, settle, viewer):
    """Frames 2 to 9 are separated, and the layers bear a patient's name."""
    dock = open_dock("Separate layers")
    show_run(small_phantom.run)
    viewer.layers[0].name = "Doe Jane"
    dock.form.method.value = "sw-cf"
    dock.first_frame.value, dock.last_frame.value = 2, 9
    dock.separate()
    settle()
    return dock


def export(dock, kind, settle):
    dialog = show_export(dock.scope, kind)
    settle()
    dialog.picture.frames.setText("5, 9")
    dialog.save_button.click()
    settle()
    return dialog


def test_the_dialog_writes_each_format_without_the_layers_names(
    dock, viewer, settle, tmp_path, monkeypatch
):
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(tmp_path))
    for kind, name in (("tiff", ""), ("dicom", ""), ("mp4", "film"), ("picture", "figure.svg")):
        monkeypatch.setattr(
            QFileDialog, "getSaveFileName", lambda *_, n=name: (str(tmp_path / n), "")
        )
        export(dock, kind, settle)
        assert dock.session.message.startswith("Saved")
    (vessel,) = tmp_path.glob("run-*_sw-cf_vessel.tif")
    assert np.array_equal(tifffile.imread(vessel), viewer.layers[-1].data[2:10])
    assert read_record(vessel).method == "sw-cf"
    assert pydicom.dcmread(vessel.with_suffix(".dcm")).NumberOfFrames == 8
    assert xa.read_run(tmp_path / "film.mp4").frame_count == 8
    assert len(list(tmp_path.iterdir())) == 6
    assert not any(
        b"Doe" in path.name.encode() + path.read_bytes()[:4000] for path in tmp_path.iterdir()
    )

    vessel.write_text("mine")
    monkeypatch.setattr(QMessageBox, "question", lambda *_: QMessageBox.StandardButton.No)
    export(dock, "tiff", settle).reject()
    assert vessel.read_text() == "mine"


def test_frames_that_are_not_separated_cannot_be_drawn(dock, settle):
    dialog = show_export(dock.scope)
    settle()
    dialog.kind.setCurrentIndex(dialog.kind.findData("dicom"))
    assert "patient" in dialog.note.text()
    dialog.kind.setCurrentIndex(dialog.kind.findData("picture"))
    dialog.picture.frames.setText("12")
    dialog.save_button.click()
    assert "from 2 to 9" in dialog.note.text()
    for index in range(dialog.layers.count()):
        dialog.layers.item(index).setCheckState(Qt.CheckState.Unchecked)
    dialog.save_button.click()
    assert "at least one layer" in dialog.note.text()
    dialog.reject()


def test_file_save_and_open_keep_values_and_millimetres(dock, viewer, tmp_path, settle):
    layer, path = viewer.layers[-1], tmp_path / "vessel.tif"
    assert layer.save(str(path), plugin="napari-xa-layers") == [str(path)]
    (again,) = viewer.open(path, plugin="napari-xa-layers")
    assert np.array_equal(again.data, layer.data[2:10])
    assert np.allclose(again.scale, layer.scale)
    assert again.units == layer.units


def test_someone_elses_image_is_saved_untouched(tmp_path):
    image = np.arange(12, dtype=np.uint8).reshape(3, 4)
    hooks.write_layer(str(tmp_path / "plain.tif"), image, {"metadata": {}})
    assert np.array_equal(tifffile.imread(tmp_path / "plain.tif"), image)


def test_the_reader_leaves_foreign_files_alone(tmp_path):
    (tmp_path / "README").write_text("No image.")
    assert hooks.get_reader(str(tmp_path / "README")) is None
    assert hooks.get_reader(str(tmp_path)) is None


def test_the_sample_is_the_phantom_in_millimetres(viewer):
    (layer,) = viewer.open_sample("napari-xa-layers", "phantom")
    assert layer.data.shape == (60, 512, 512)
    assert layer.scale[1] * 512 == pytest.approx(143)
    assert layer.metadata["frames_per_s"] == pytest.approx(15)


def test_a_box_that_the_user_adds_is_covered_and_saved_with_the_run(
    dock, session, settle, tmp_path, monkeypatch
):
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(tmp_path))
    dialog = show_export(dock.scope, "tiff")
    assert not dialog.save_button.isEnabled()
    settle()
    dialog.cover.add((10, 20, 30, 90))
    dialog.save_button.click()
    settle()
    assert "rows 10–29, columns 20–89" in dock.session.message
    assert (
        len(np.unique(tifffile.imread(next(tmp_path.glob("*original.tif")))[3, 10:30, 20:90])) == 2
    )
    session.current.wait_until_saved()
    assert session.current.store.load().annotations.covered_boxes == ((10, 20, 30, 90),)


def test_new_boxes_make_the_layers_anew_before_they_are_written(
    dock, session, settle, tmp_path, monkeypatch
):
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(tmp_path))
    dock.separate()
    settle()
    dialog = show_export(dock.scope, "tiff")
    settle()
    dialog.cover.add((10, 20, 30, 90))
    dialog.save_button.click()
    settle()
    (result,) = session.current.results.values()
    assert result.done_range == result.record.frames
    assert read_record(next(tmp_path.glob("*vessel.tif"))).covered_boxes == ((10, 20, 30, 90),)
    shown = session.results.layers(session.current, result)["subtraction"]
    assert len(np.unique(shown.data[9][10:30, 20:90])) == 2
    session.current.undo()
    settle()
    (result,) = session.current.results.values()
    assert result.record.covered_boxes == ()


def test_a_save_dialog_does_not_start_beside_the_data(dock, tmp_path, monkeypatch):
    starts = []
    monkeypatch.setattr(QFileDialog, "getOpenFileName", lambda *_: (str(tmp_path / "cd/IM1"), ""))
    monkeypatch.setattr(
        QFileDialog, "getSaveFileName", lambda *given: starts.append(given[2]) or ("", "")
    )
    ask_file(dock, "Open")
    ask_new_file(dock, "Save", "a.png", "*.png")
    assert str(tmp_path) not in starts[0]
