from fractions import Fraction

import dask.array
import numpy as np
import pytest
import tifffile
from built_files import ramp

from napari_xa_layers import InputError, read_run
from napari_xa_layers.io import run_from_array

GREY = ramp(5, dtype=np.uint8)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"metadata": None},
        {"compression": "lzw", "predictor": True},
        {"byteorder": ">", "bigtiff": True},
        {"tile": (16, 16)},
        {"imagej": True, "truncate": True, "byteorder": ">"},
        {"ome": True},
    ],
    ids=str,
)
def test_tiff_layouts(tmp_path, options):
    tifffile.imwrite(tmp_path / "run", ramp(5), photometric="minisblack", **options)
    run = read_run(tmp_path / "run")
    assert np.array_equal(run.frames, ramp(5))
    assert (run.spacing_mm, run.times_ms) == (None, None)


def test_tiff_colour_palette_and_white_zero(tmp_path):
    inverse = np.tile(np.arange(255, -1, -1, np.uint16) * 257, (3, 1))
    tifffile.imwrite(tmp_path / "a", np.stack([GREY] * 3, axis=-1))
    tifffile.imwrite(tmp_path / "b", 255 - GREY, photometric="palette", colormap=inverse)
    tifffile.imwrite(tmp_path / "c", 255 - GREY, photometric="miniswhite")
    assert all(np.array_equal(read_run(tmp_path / name).frames, GREY) for name in "abc")


def test_four_frames_that_tifffile_took_for_colour_planes(tmp_path):
    tifffile.imwrite(tmp_path / "run", ramp(), photometric="rgb", planarconfig="separate")
    assert np.array_equal(read_run(tmp_path / "run").frames, ramp())


@pytest.mark.parametrize(("unit", "per_mm"), [("mm", 1), ("cm", 0.1), ("micron", 1000)])
def test_imagej_units(tmp_path, unit, per_mm):
    metadata = {"axes": "ZYX", "unit": unit, "finterval": 0.04}
    resolution = 1 / (0.4 * per_mm), 1 / (0.2 * per_mm)
    tifffile.imwrite(tmp_path / "a", GREY, imagej=True, resolution=resolution, metadata=metadata)
    run = read_run(tmp_path / "a")
    assert run.spacing_mm == pytest.approx((0.2, 0.4))
    assert run.frame_interval_ms == pytest.approx(40)


def test_ome_scales(tmp_path):
    metadata = {
        "axes": "TYX",
        "PhysicalSizeX": 400,
        "PhysicalSizeY": 0.2,
        "PhysicalSizeYUnit": "mm",
        "Plane": {"DeltaT": [1, 1.1, 1.2, 1.4, 1.5]},
    }
    tifffile.imwrite(tmp_path / "run.ome.tif", GREY, metadata=metadata)
    run = read_run(tmp_path / "run.ome.tif")
    assert run.spacing_mm == pytest.approx((0.2, 0.4))
    assert run.times_ms == pytest.approx([0, 100, 200, 400, 500])


def test_channels_are_not_shuffled_into_frames(tmp_path):
    tifffile.imwrite(
        tmp_path / "a", np.stack([GREY] * 2, 1), imagej=True, metadata={"axes": "TCYX"}
    )
    with pytest.raises(InputError, match="channels"):
        read_run(tmp_path / "a")


@pytest.mark.parametrize(
    "array",
    [GREY, np.asfortranarray(GREY), GREY.astype(">f8"), np.stack([GREY] * 3, -1), GREY[:, None]],
    ids=["plain", "fortran", "big-endian", "rgb", "spare axis"],
)
def test_numpy_files_and_arrays(tmp_path, array):
    np.save(tmp_path / "a.npy", array)
    np.savez_compressed(tmp_path / "a.npz", times=np.arange(5), cine=array)
    runs = [read_run(tmp_path / "a.npy"), read_run(tmp_path / "a.npz"), run_from_array(array)]
    assert all(np.array_equal(run.frames, GREY) for run in runs)


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.full((2, 8, 8), None), "grey levels"),
        (np.zeros(9), "shape"),
        (np.zeros((2, 2, 8, 8)), "shape"),
        (np.zeros((0, 8, 8)), "shape"),
    ],
)
def test_arrays_that_are_no_run(tmp_path, array, cause):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(InputError, match=cause):
        read_run(tmp_path / "a.npy")
    with pytest.raises(InputError, match=cause):
        run_from_array(array)


def test_a_lazy_array_is_read_one_frame_at_a_time():
    computed = []

    def note(block):
        computed.append(block)
        return block

    lazy = dask.array.from_array(GREY, chunks=(1, -1, -1)).map_blocks(note, meta=GREY[:0])
    run = run_from_array(lazy, name="layer", spacing_mm=0.3)
    assert not computed
    assert np.array_equal(run.frames[3], GREY[3])
    assert (len(computed), run.name, run.spacing_mm) == (1, "layer", (0.3, 0.3))


def write_video(path, codec, pixel_format, count=40, **options):
    av = pytest.importorskip("av")
    frames = np.stack([np.full((32, 48), 20 + 5 * index, np.uint8) for index in range(count)])
    frames[:, 8:16] //= 2
    with av.open(str(path), "w", options={"movflags": "faststart"}) as container:
        stream = container.add_stream(codec, Fraction(15, 2), options)
        stream.width, stream.height, stream.pix_fmt = 48, 32, pixel_format
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="gray")))
        container.mux(stream.encode())
    return frames


REORDERED = {"g": "9", "bf": "2", "crf": "5", "x264-params": "b-adapt=0:scenecut=0"}
VIDEOS = [
    ("a.avi", "rawvideo", "gray", {}),
    ("a.avi", "mjpeg", "yuvj420p", {}),
    ("a.avi", "mpeg4", "yuv420p", {"g": "7", "qmax": "2"}),
    ("a.avi", "libx264", "yuv420p", REORDERED),
    ("a.mp4", "libx264", "yuv420p", REORDERED),
]


@pytest.mark.parametrize(("name", "codec", "pixel_format", "options"), VIDEOS)
def test_videos_give_each_frame_in_any_order(tmp_path, name, codec, pixel_format, options):
    frames = write_video(tmp_path / name, codec, pixel_format, **options)
    run = read_run(tmp_path / name)
    assert run.frame_interval_ms == pytest.approx(1000 / 7.5)
    assert np.abs(np.asarray(run.frames, float) - frames).mean(axis=(1, 2)).max() < 2
    for index in (39, 27, 26, 18, 9, 8):
        assert np.array_equal(read_run(tmp_path / name).frames[index], run.frames[index])
    jumping = read_run(tmp_path / name).frames
    for index in (2, 3, 7, 12, 11, 30, 33, 5, 39, 20):
        assert np.array_equal(jumping[index], run.frames[index])


@pytest.mark.parametrize(("name", "codec", "pixel_format", "options"), VIDEOS)
def test_cut_videos_are_refused(tmp_path, name, codec, pixel_format, options):
    write_video(tmp_path / name, codec, pixel_format, **options)
    data = (tmp_path / name).read_bytes()
    for length in np.linspace(0, len(data) - 700, 25, dtype=int):
        (tmp_path / name).write_bytes(data[:length])
        with pytest.raises(InputError):
            read_run(tmp_path / name)
