import errno
import json
import re
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pydicom
import pytest
import tifffile
from built_files import burn_in, item, ramp, write_dicom, write_images
from pydicom import uid

from napari_xa_layers import Calibration, InputError, Layers, Run, io, make_phantom, read_run
from napari_xa_layers.core.layers import PARTS
from napari_xa_layers.core.record import SeparationRecord
from napari_xa_layers.io.write import tiff as tiff_writer

NAME = "Zzyzx"
FORMATS = ["tiff", "dicom", "mp4"]


def record_of(run, first_frame=0, frame_count=None):
    return SeparationRecord(
        method="sw-cf",
        parameters={"rank": 5},
        run_id=run.run_id,
        calibration=run.working_calibration,
        frame_interval_ms=run.frame_interval_ms,
        full_scale=run.full_scale,
        bright_contrast=False,
        first_frame=first_frame,
        frame_count=frame_count or run.frame_count,
        warm_up_frames=0,
    )


def layers_of(run, indices=None):
    for index in indices or range(run.frame_count):
        frame = np.asarray(run.frames[index], np.float32)
        yield Layers(frame + 0.25, frame / 8, -frame / 4)


def write_all(folder, run, kind, layers=None, **options):
    if kind == "mp4":
        pytest.importorskip("av")
    layers = layers_of(run) if layers is None else layers
    return io.write_layers(folder, run, record_of(run), layers, format=kind, **options)


def write_original(path, run, **options):
    io.write_stack(path, run, run.frames, role="original", record=None, **options)
    return path


@pytest.fixture
def run(tmp_path):
    facts = {"ImagerPixelSpacing": [0.2, 0.4], "FrameTime": 133.333333, "PatientName": f"{NAME}^Jo"}
    return read_run(write_dicom(tmp_path / NAME / f"{NAME}.dcm", ramp(6, 33, 47), **facts))


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def test_tiff_holds_the_values_and_what_fiji_needs(run, out):
    record = record_of(run, 2, 3)
    paths = io.write_layers(out, run, record, layers_of(run, range(2, 5)))
    assert sorted(paths) == sorted(out.iterdir()) == sorted(io.layer_paths(out))
    assert (
        SeparationRecord.load(out / "settings.json") == io.read_record(out / "static.tif") == record
    )
    with tifffile.TiffFile(out / "vessel.tif") as tiff:
        assert np.array_equal(tiff.asarray(), run.frames[2:5] / -4)
        described = tiff.imagej_metadata
        assert tiff.pages.first.resolution == pytest.approx((2.5, 5))
    assert (described["unit"], described["frames"]) == ("mm", 3)
    assert described["finterval"] == pytest.approx(0.133333)
    assert -420 < described["min"] < -380 < -100 < described["max"]
    saved = io.read_layer(out / "vessel.tif")
    assert (saved.role, saved.first_frame, saved.record) == ("vessel", 2, record)
    assert np.array_equal(saved.run.frames, run.frames[2:5] / -4)


@pytest.mark.parametrize("suffix", [".tif", ".dcm"])
@pytest.mark.parametrize("plane", ["patient", "detector", "unstated"])
@pytest.mark.parametrize("from_dicom", [True, False])
def test_plane_and_uneven_times_survive(run, out, suffix, plane, from_dicom):
    run = replace(
        run,
        calibration=Calibration.typed((0.21, 0.27), plane),
        times_ms=np.array([0, 33, 100, 133, 200, 350.5]),
        files=run.files if from_dicom else (),
    )
    again = read_run(write_original(out / f"a{suffix}", run))
    assert (again.calibration, again.full_scale) == (run.calibration, 4095)
    assert again.times_ms == pytest.approx(run.times_ms)
    assert np.array_equal(again.frames, run.frames)


@pytest.mark.parametrize("kind", FORMATS)
def test_nothing_assumed_is_written_as_known(run, out, kind):
    path = write_all(out, replace(run, calibration=None, times_ms=None), kind)[0]
    again = read_run(path)
    assert (again.spacing_mm, again.times_ms) == (None, None)
    assert io.read_record(path).calibration.plane == "assumed"


def test_a_scale_changed_in_fiji_outranks_ours(run, out):
    path = write_original(out / "a.tif", run)
    with tifffile.TiffFile(path, mode="r+") as tiff:
        tiff.pages.first.tags["XResolution"].overwrite((10, 1))
    calibration = read_run(path).calibration
    assert (calibration.spacing_mm, calibration.plane) == ((0.2, 0.1), "unstated")


def test_tiff_past_its_offsets_describes_one_frame_and_holds_all(run, out, monkeypatch):
    monkeypatch.setattr(tiff_writer, "FULLY_INDEXED_BYTES", 1000)
    path = write_original(out / "a.tif", run)
    with tifffile.TiffFile(path) as tiff:
        assert (len(tiff.pages), tiff.imagej_metadata["images"]) == (1, 6)
    assert np.array_equal(read_run(path).frames, run.frames)


def test_foreign_files_have_no_record(run):
    assert io.read_record(run.path) is io.read_layer(run.path) is io.read_layer(run.path.parent)
    assert io.read_record(run.path) is None


def test_derived_dicom_stays_with_its_patient(run, out):
    images = [pydicom.dcmread(path) for path in write_all(out, run, "dicom")[:3]]
    source, vessel = pydicom.dcmread(run.path), images[2]
    assert (vessel.PatientName, vessel.StudyInstanceUID) == (source.PatientName, "1.2.3")
    assert vessel.SourceImageSequence[0].ReferencedSOPInstanceUID == source.SOPInstanceUID
    assert len({image.SeriesInstanceUID for image in [source, *images]}) == 4
    assert vessel.ImageType[0] == "DERIVED"
    assert vessel.pixel_array - 32768.0 == pytest.approx(run.frames[:] / -4, abs=0.5)
    assert "RescaleIntercept" not in vessel
    in_window = np.abs(vessel.pixel_array - vessel.WindowCenter) <= vessel.WindowWidth / 2
    assert in_window.mean() > 0.8
    assert np.array_equal(read_run(out / "vessel.dcm").frames, vessel.pixel_array)


@pytest.mark.parametrize(
    ("low", "high", "error"), [(-90, 40, 0.5), (0, 65535, 0.5), (-6e4, 6e4, 1), (-0.3, 1, 1e-4)]
)
def test_dicom_clips_no_range_of_values(out, low, high, error):
    frames = np.linspace(low, high, 600, dtype=np.float32).reshape(2, 15, 20)
    io.write_stack(out / "a.dcm", Run(frames), frames, role="vessel", record=None)
    assert np.abs(io.read_layer(out / "a.dcm").run.frames[:] - frames).max() <= error


def assert_valid_dicom(path):
    if not (shutil.which("dciodvfy") and shutil.which("dcmdjpeg")):
        pytest.skip("dicom3tools or dcmtk is not installed")
    report = subprocess.run(["dciodvfy", path], capture_output=True, text=True, errors="replace")
    assert "Image" in report.stderr
    assert [line for line in report.stderr.splitlines() if line.startswith("Error")] == []
    subprocess.run(["dcmdjpeg", path, path.with_suffix(".copy")], check=True)
    subprocess.run(["dcm2pnm", "--all-frames", "+Wi", "1", path, path.with_suffix("")], check=True)
    assert np.array_equal(read_run(path.with_suffix(".copy")).frames, read_run(path).frames)


SOURCES = {
    "bare": {"FrameTime": None, "PatientID": None, "StudyInstanceUID": None},
    "uneven": {"FrameTime": None, "FrameTimeVector": [0, 30, 60, 45]},
    "geometry": {
        "ImagerPixelSpacing": [0.3, 0.3],
        "DistanceSourceToDetector": 1111,
        "DistanceSourceToPatient": 777,
        "PositionerPrimaryAngle": -30,
        "PositionerSecondaryAngle": 20,
        "PositionerMotion": "DYNAMIC",
        "ShutterShape": ["CIRCULAR", "POLYGONAL"],
        "CenterOfCircularShutter": [8, 12],
        "RadiusOfCircularShutter": 7,
        "CollimatorShape": "POLYGONAL",
        "VerticesOfThePolygonalCollimator": [1, 1, 1, 20, 16, 20],
        "ImageType": ["ORIGINAL", "PRIMARY", "BIPLANE A"],
    },
    "old": {
        "StudyDate": "1994.10.16",
        "StudyTime": "08:30:00",
        "StudyInstanceUID": "999.01",
        "PatientSex": "female",
        "AccessionNumber": "1234567890" * 3,
        "SpecificCharacterSet": "ISO_IR 100",
        "PatientName": "Müller^Zoë",
        "IconImageSequence": [item(Rows=2)],
    },
}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("count", [1, 4])
def test_derived_xa_is_valid(tmp_path, out, source, count):
    frames = ramp(dtype=np.uint8)
    run = read_run(write_dicom(tmp_path / "a", frames, uid.JPEGBaseline8Bit, **SOURCES[source]))
    path = write_original(out / "a.dcm", run, frame_range=range(count))
    image, again = pydicom.dcmread(path), read_run(path)
    assert image.LossyImageCompression == "01"
    assert image.PatientName == SOURCES[source].get("PatientName", "Phantom^Ramp")
    assert np.array_equal(again.field_of_view, run.field_of_view)
    assert (again.calibration, again.angles_deg) == (run.calibration, run.angles_deg)
    assert_valid_dicom(path)


@pytest.mark.parametrize("count", [1, 4])
@pytest.mark.parametrize("is_described", [True, False])
def test_secondary_captures_are_valid(tmp_path, out, count, is_described):
    write_images(tmp_path / "run", ramp(count, dtype=np.uint8), "{}.jpg")
    run = read_run(tmp_path / "run")
    if is_described:
        run = replace(run.with_frame_rate(7.5), calibration=Calibration.typed(0.3, "patient"))
    paths = write_all(out, run, "dicom")[:3]
    assert len({pydicom.dcmread(path).StudyInstanceUID for path in paths}) == 1
    assert "Secondary Capture" in pydicom.dcmread(paths[2]).SOPClassUID.name
    assert_valid_dicom(paths[2])


def test_layers_of_unit_floats_are_valid(out):
    assert_valid_dicom(write_all(out, Run(ramp() / np.float32(1000)), "dicom")[2])


def test_layers_of_real_files_are_valid(real_data, out):
    for pattern in ("cine*", "rf*", "spacing*", "*2000_lossy*"):
        for source in (real_data / "dicom/real").glob(pattern):
            run = read_run(source)
            indices = range(min(2, run.frame_count))
            record, layers = record_of(run, 0, len(indices)), layers_of(run, indices)
            paths = io.write_layers(out, run, record, layers, format="dicom", overwrite=True)
            assert_valid_dicom(paths[2])


def test_a_film_has_the_true_rate_and_even_sides(run, out):
    av = pytest.importorskip("av")
    run = replace(run, calibration=None, pixel_aspect=1)
    path = write_original(out / "a.mp4", run, window=(0, 2040))
    with av.open(str(path)) as container:
        stream = container.streams.video[0]
        assert (stream.codec.name, stream.pix_fmt) == ("h264", "yuv420p")
        assert (stream.average_rate, stream.frames) == (7.5, 6)
        assert (stream.height, stream.width) == (34, 48)
    assert np.abs(read_run(path).frames[:, :33, :47] - run.frames[:] / 8).mean() < 1.5


def test_a_film_keeps_uneven_times_and_makes_pixels_square(run, out):
    av = pytest.importorskip("av")
    run = replace(run, times_ms=np.array([0, 33, 100, 133, 200, 350.0]))
    panels = [io.Panel(label, run.frames, (0, 2040), record_of(run)) for label in ("a", "b")]
    io.write_film(out / "a.mp4", run, panels, frame_range=range(1, 6))
    again = read_run(out / "a.mp4")
    assert again.times_ms == pytest.approx([0, 67, 100, 167, 317], abs=0.1)
    assert again.frame_shape[1] == 2 * 2 * 47
    with av.open(str(out / "a.mp4")) as container:
        assert json.loads(container.metadata["comment"])[1]["record"]["method"] == "sw-cf"


def test_without_the_video_extra_nothing_is_computed(run, out, monkeypatch):
    monkeypatch.setitem(sys.modules, "av", None)
    layers = layers_of(run)
    with pytest.raises(InputError, match="video extra"):
        io.write_layers(out, run, record_of(run), layers, format="mp4")
    assert len(list(layers)) == 6


@pytest.mark.parametrize(("is_known", "indices"), [(True, [1]), (True, [0, 5]), (False, [2])])
def test_a_figure_has_a_scale_bar_only_with_a_known_spacing(run, out, is_known, indices):
    run = run if is_known else replace(run, calibration=None)
    panels = [io.Panel("a <b> $x^$", run.frames, (0, 2040), record_of(run))] * 2
    io.write_figure(out / "a.svg", run, panels, indices)
    drawing = (out / "a.svg").read_text(encoding="utf-8")
    assert ("<!-- 2 mm at the detector -->" in drawing) == is_known
    assert "<b>" not in drawing


@pytest.mark.parametrize(
    ("name", "window", "indices", "cause"),
    [
        ("a.pdf", (0, 1), [0], r"\.png or"),
        ("a.png", (1, 1), [0], "grey-level range"),
        ("a.png", (0, 1), [6], "no frame 6"),
        ("a.png", (0, 1), [], "between 1 and"),
    ],
)
def test_impossible_figures(run, out, name, window, indices, cause):
    with pytest.raises(InputError, match=cause):
        io.write_figure(out / name, run, [io.Panel("a", run.frames, window)], indices)


@pytest.mark.parametrize("kind", FORMATS)
def test_nothing_is_overwritten_unasked_nor_computed_in_vain(run, out, kind):
    out.mkdir()
    (out / "settings.json").write_text("mine")
    layers = layers_of(run)
    with pytest.raises(InputError, match=r"settings\.json already exists"):
        write_all(out, run, kind, layers)
    assert [path.read_text() for path in out.iterdir()] == ["mine"]
    assert len(write_all(out, run, kind, layers, overwrite=True)) == 4


def test_a_run_is_never_replaced_by_its_own_layer(run):
    with pytest.raises(InputError, match="own file"):
        write_original(run.path, run, overwrite=True)


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize("stop", [KeyboardInterrupt, None])
def test_an_interrupted_or_short_stream_leaves_the_old_files(run, out, kind, stop):
    before = {path: path.read_bytes() for path in write_all(out, run, kind)}

    def stopped():
        yield from layers_of(run, range(3))
        if stop:
            raise stop

    with pytest.raises(stop or InputError):
        write_all(out, run, kind, stopped(), overwrite=True)
    assert {path: path.read_bytes() for path in out.iterdir()} == before


@pytest.mark.parametrize("name", ["a.tif", "a.dcm", "a.mp4", "a.png", "tiff", "dicom", "mp4"])
def test_a_full_disk_leaves_nothing(run, out, name):
    resource = pytest.importorskip("resource")
    pytest.importorskip("av")
    pytest.importorskip("matplotlib.backends.backend_agg")  # it writes a cache when first loaded
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1200, limits[1]))
    try:
        with pytest.raises(OSError) as error:
            if name in FORMATS:
                write_all(out, run, name)
            elif name == "a.png":
                io.write_figure(out / name, run, [io.Panel("a", run.frames, (0, 1))], [0])
            else:
                write_original(out / name, run)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert error.value.errno == errno.EFBIG
    assert list(out.iterdir()) == []


def test_a_planted_name_reaches_nothing_that_is_shared(tmp_path, out):
    pytest.importorskip("av")
    clean = make_phantom(size_px=128, frame_count=6).run.frames
    frames, letters = burn_in(clean, f"{NAME} Jo")
    run = read_run(write_dicom(tmp_path / NAME / NAME, frames, PatientName=NAME))
    panels = [io.Panel(f"{run.name} original", run.frames, (0, 255))]
    write_all(out, run, "tiff")
    write_all(out, run, "mp4", overwrite=True)
    write_original(out / "capture.dcm", replace(run, files=()))
    io.write_film(out / "film.mp4", run, panels)
    for suffix in ("png", "svg"):
        io.write_figure(out / f"figure.{suffix}", run, panels, [3])
    rows, columns = (slice(axis.min(), axis.max() + 1) for axis in np.nonzero(letters))
    for path in out.iterdir():
        words = re.sub(rb'base64,[^"]*', b"", path.read_bytes())
        assert NAME.lower().encode() not in words.lower()
        if path.stem in (*PARTS, "capture"):
            patch = read_run(path).frames[:, rows, columns]
            # Hatching is the same all along a diagonal.
            along = np.abs(patch[:, 1:, :-1].astype(float) - patch[:, :-1, 1:])
            assert along.mean() <= 4 * (path.suffix == ".mp4")
    for name in ("figure.png", "film.mp4"):
        assert not shows_letters(read_run(out / name))
    assert np.array_equal(read_run(out / "vessel.tif").frames[:, 45:], clean[:, 45:] / -4)


def shows_letters(picture):
    """Whether the upper left of the frame has white in it: the anatomy there is darker."""
    frame = picture.frames[0]
    rows, columns = frame.shape
    return (frame[rows // 7 : rows // 4, columns // 8 : columns // 2] > 245).any()
