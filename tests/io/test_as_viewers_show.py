"""Files whose pixels lie otherwise than they are shown."""

import struct
from fractions import Fraction

import numpy as np
import pytest
import tifffile
from built_files import write_dicom
from PIL import Image, ImageOps

import napari_xa_layers as xa
from napari_xa_layers import io
from napari_xa_layers.io.read.runs import read_stack
from napari_xa_layers.io.sources import parsing
from napari_xa_layers.io.write.film import film_pictures

FRAMES = xa.make_phantom(size_px=96, frame_count=6).run.frames[:, :80]


def write_video(path, frames, prepare=lambda stream: None):
    av = pytest.importorskip("av")
    with av.open(str(path), "w") as film:
        stream = film.add_stream("libx264", 15, {"crf": "4"}, pix_fmt="yuv420p")
        stream.height, stream.width = frames.shape[1:]
        prepare(stream)
        for frame in frames:
            film.mux(
                stream.encode(av.VideoFrame.from_ndarray(np.dstack([frame] * 3), format="rgb24"))
            )
        film.mux(stream.encode())
    return path


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", [".png", ".jpg"])
def test_a_picture_is_turned_as_its_exif_says(tmp_path, orientation, suffix):
    exif, path = Image.Exif(), tmp_path / f"a{suffix}"
    exif[0x0112] = orientation
    Image.fromarray(FRAMES[0]).save(path, exif=exif)
    with Image.open(path) as picture:
        expected = np.asarray(ImageOps.exif_transpose(picture))
    assert np.abs(xa.read_run(path).frames[0] - expected.astype(int)).max() <= 1


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_a_turned_video(tmp_path, turns):
    path = write_video(tmp_path / "a.mp4", FRAMES)
    data, cos, sin = (
        path.read_bytes(),
        *np.rint([f(turns * np.pi / 2) for f in (np.cos, np.sin)]).astype(int),
    )
    at = data.index(b"tkhd") + 44
    matrix = struct.pack(">5i", *(2**16 * np.array([cos, sin, 0, -sin, cos])))
    path.write_bytes(data[:at] + matrix + data[at + 20 :])
    assert np.abs(xa.read_run(path).frames[3] - np.rot90(FRAMES[3], -turns).astype(int)).mean() < 2


def test_oblong_pixels_keep_their_shape_without_a_spacing(tmp_path):
    Image.fromarray(FRAMES[0]).save(tmp_path / "a.png", dpi=(200, 100))
    paths = [
        tmp_path / "a.png",
        write_dicom(tmp_path / "a.dcm", FRAMES, PixelAspectRatio=[2, 1]),
        write_video(
            tmp_path / "a.mp4",
            FRAMES,
            lambda s: setattr(s.codec_context, "sample_aspect_ratio", Fraction(1, 2)),
        ),
    ]
    for run in map(xa.read_run, paths):
        assert run.spacing_mm is None
        assert np.divide(*run.working_calibration.spacing_mm) == pytest.approx(2, rel=1e-3)
    for suffix in (".tif", ".dcm"):
        io.write_stack(tmp_path / f"b{suffix}", run, run.frames, role="original", record=None)
        assert xa.read_run(tmp_path / f"b{suffix}").pixel_aspect == pytest.approx(2)


def test_an_avi_with_a_palette(tmp_path):
    av = pytest.importorskip("av")
    palette = np.repeat(np.arange(256, dtype=np.uint8)[::-1, None], 4, axis=1)
    with av.open(str(tmp_path / "a.avi"), "w") as film:
        stream = film.add_stream("rawvideo", 15, pix_fmt="pal8", height=80, width=96)
        for frame in FRAMES:
            film.mux(
                stream.encode(av.VideoFrame.from_ndarray((255 - frame, palette), format="pal8"))
            )
    assert np.array_equal(xa.read_run(tmp_path / "a.avi").frames[4], FRAMES[4])


def test_black_bars_do_not_change_the_assumed_spacing():
    square = xa.make_phantom(size_px=128, frame_count=4).run.frames
    plain, barred = (xa.Run(np.pad(square, [(0, 0), (0, 0), (side, side)])) for side in (0, 50))
    assert barred.working_calibration.spacing_mm == pytest.approx(
        plain.working_calibration.spacing_mm
    )


@pytest.mark.parametrize("save", [np.save, tifffile.imwrite])
@pytest.mark.parametrize(
    "stored",
    [
        np.moveaxis(FRAMES, 0, -1),
        np.moveaxis(FRAMES, 0, -1)[:, :, None],
        FRAMES[..., None],
        FRAMES[:, None],
    ],
    ids=["YXT", "YX1T", "TYX1", "T1YX"],
)
def test_other_orders_of_axes(tmp_path, save, stored):
    save(path := tmp_path / ("a.npy" if save is np.save else "a.tif"), stored)
    assert np.array_equal(xa.read_run(path).frames[:], FRAMES)


@pytest.mark.parametrize(
    ("angles", "times", "counts"),
    [
        ([0, 0, 40, 40], ["100000", "100000.1", "100005", "100005.1"], [2, 2]),
        ([0, 0, 0, 0], ["100000", "100300", "100300.5", "100301"], [1, 3]),
        ([0, 2, 4, 6], ["235959.8", "235959.9", "000000.0", "000000.1"], [4]),
    ],
)
def test_separate_exposures_are_no_cine(tmp_path, angles, times, counts):
    for n, (angle, time) in enumerate(zip(angles, times, strict=True)):
        tags = {
            "PositionerPrimaryAngle": angle,
            "PositionerSecondaryAngle": 0,
            "AcquisitionTime": time,
        }
        write_dicom(tmp_path / f"IM{n}", FRAMES[n : n + 1], InstanceNumber=n + 1, **tags)
    assert sorted(xa.read_run(path).frame_count for path in xa.find_runs(tmp_path)) == counts


def test_chosen_single_frames_open_as_one_stack(tmp_path):
    paths = [
        write_dicom(tmp_path / f"IM{n}", FRAMES[n : n + 1], InstanceNumber=n) for n in (2, 0, 1)
    ]
    (run,) = read_stack(paths)
    assert np.array_equal(run.frames[:], FRAMES[:3])


def test_a_view_that_moves_is_recognised(tmp_path):
    angles = {"PositionerPrimaryAngle": 0, "PositionerSecondaryAngle": 0}
    spin = xa.read_run(write_dicom(tmp_path / "a", FRAMES, PositionerMotion="DYNAMIC", **angles))
    assert spin.angles_deg is None and "rotational" in spin.notes[0]
    assert (
        "table steps"
        in xa.read_run(write_dicom(tmp_path / "b", FRAMES, TableMotion="DYNAMIC")).notes[0]
    )


@pytest.mark.parametrize(
    ("converted", "full_scale"), [(FRAMES, 255), (FRAMES * np.uint16(256), None)]
)
def test_our_tiff_that_fiji_converted_has_no_stale_full_scale(tmp_path, converted, full_scale):
    run = xa.Run(FRAMES * np.float32(16), full_scale=4095)
    io.write_stack(tmp_path / "a.tif", run, run.frames, role="original", record=None)
    with tifffile.TiffFile(tmp_path / "a.tif") as ours:
        info = ours.imagej_metadata["Info"]
    tifffile.imwrite(
        tmp_path / "b.tif", converted, imagej=True, metadata={"Info": info, "axes": "TYX"}
    )
    assert xa.read_run(tmp_path / "b.tif").full_scale == full_scale


def test_an_animated_gif(tmp_path):
    first, *rest = map(Image.fromarray, FRAMES)
    first.save(tmp_path / "a.gif", save_all=True, append_images=rest, duration=100)
    run = xa.read_run(tmp_path / "a.gif")
    assert np.array_equal(run.frames, FRAMES) and run.frames_per_s == 10


def test_a_programming_error_is_not_called_damage():
    with pytest.raises(xa.InputError, match=r"does not expect \(TypeError"), parsing("The file"):
        int("1", radix=2)
    with (
        pytest.raises(xa.InputError, match=r"does not expect \(AttributeError"),
        parsing("The file"),
    ):
        np.no_such_function()


def test_a_film_takes_a_part_and_slow_motion(tmp_path):
    pytest.importorskip("av")
    run = xa.Run(FRAMES).with_frame_rate(15)
    panels = [io.Panel("original", FRAMES, (0, 255))] * 2
    options = {"crop": (20, 0, 60, 48), "slowed_by": 4, "footer": False}
    io.write_film(tmp_path / "a.mp4", run, panels, frame_range=range(1, 5), **options)
    film = xa.read_run(tmp_path / "a.mp4")
    assert (film.frame_count, film.frames_per_s) == (4, pytest.approx(3.75))
    assert np.abs(film.frames[0][-80::2, :96:2] - FRAMES[1, 20:60, :48].astype(int)).mean() < 4


def test_a_film_has_the_scale_bar_and_the_footer_of_its_preview(tmp_path):
    av = pytest.importorskip("av")
    run = xa.Run(np.full((2, 200, 200), 100, np.uint8), xa.Calibration.typed(0.5, "patient"))
    panels, options = [io.Panel("original", run.frames, (0, 255))], {"crop": None, "slowed_by": 1}
    io.write_film(tmp_path / "a.mp4", run, panels)
    with av.open(str(tmp_path / "a.mp4")) as container:
        saved = next(container.decode(video=0)).to_ndarray(format="gray").astype(int)
    preview, bare = (
        np.asarray(next(film_pictures(run, panels, range(2), scale_bar=on, footer=on, **options)))
        for on in (True, False)
    )
    assert np.abs(saved[: len(preview)] - preview).mean() < 2
    assert (preview[: len(bare)] != bare).any() and preview[len(bare) :].max() > 100
    assert (preview[-len(bare) // 3 :] == 255).sum(axis=1).max() == 40  # 20 mm


def test_a_picture_has_the_chosen_size(tmp_path):
    style = io.PictureStyle(width_mm=85, dpi=600, colour_bar=False, footer=False)
    io.write_figure(
        tmp_path / "a.png",
        xa.Run(FRAMES),
        [io.Panel("original", FRAMES, (0, 255))],
        [2],
        style=style,
    )
    with Image.open(tmp_path / "a.png") as picture:
        assert (picture.width, picture.info["dpi"][0]) == pytest.approx(
            (85 / 25.4 * 600, 600), abs=1
        )
    with pytest.raises(xa.InputError, match="300 dpi"):
        io.PictureStyle(dpi=72)
