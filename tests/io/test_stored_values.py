"""Every format gives its values as they are stored, and only damage is called damage."""

import numpy as np
import pytest
from PIL import Image

from napari_xa_layers import InputError, read_run
from napari_xa_layers.io.read import images


def every_level(white, dtype):
    return np.resize(np.arange(white + 1), (64, 80)).astype(dtype)


@pytest.mark.parametrize("white", [100, 255, 1023, 4095, 65535])
@pytest.mark.parametrize("kind", ["P5", "P2"])
def test_pgm(tmp_path, white, kind):
    frame = white - every_level(white, ">u2" if white > 255 else "u1")
    raw = frame.astype(">u2" if white > 255 else "u1").tobytes()
    body = raw if kind == "P5" else " ".join(map(str, frame.ravel())).encode()
    (path := tmp_path / "a.pgm").write_bytes(f"{kind}\n# 3 bits\n80 64\n{white}\n".encode() + body)
    assert np.array_equal(read_run(path).frames[0], frame)


def write_video(path, codec, pixel_format, luma, is_full, **options):
    av = pytest.importorskip("av")
    with av.open(str(path), "w") as film:
        stream = film.add_stream(codec, 15, options, pix_fmt=pixel_format)
        stream.height, stream.width = luma.shape
        stream.codec_context.color_range = 2 if is_full else 1
        for _ in range(2):
            frame = av.VideoFrame(luma.shape[1], luma.shape[0], pixel_format)
            frame.color_range = stream.codec_context.color_range
            for number, plane in enumerate(frame.planes):
                neutral = 1 << (frame.format.components[0].bits - 1)
                rows = np.full(
                    (plane.height, plane.line_size // luma.itemsize), neutral, luma.dtype
                )
                if number == 0 or frame.format.is_rgb:
                    rows[:, : plane.width] = luma
                plane.update(rows.tobytes())
            film.mux(stream.encode(frame))
        film.mux(stream.encode())
    return path


@pytest.mark.parametrize(
    ("name", "codec", "pixel_format", "bits"),
    [
        ("a.mp4", "libx264", "yuv420p", 8),
        ("a.mp4", "libx264", "yuvj420p", 8),
        ("a.mp4", "libx264", "gray", 8),
        ("a.mp4", "libx264", "yuv420p10le", 10),
        ("a.avi", "rawvideo", "gray", 8),
        ("a.avi", "ffv1", "gray", 8),
        ("a.avi", "ffv1", "gray10le", 10),
        ("a.avi", "ffv1", "gray12le", 12),
        ("a.avi", "ffv1", "gray16le", 16),
        ("a.avi", "ffv1", "gbrp12le", 12),
    ],
)
def test_full_range_video(tmp_path, name, codec, pixel_format, bits):
    luma = every_level(2**bits - 1, "u1" if bits == 8 else "<u2")
    lossless = {"qp": "0"} if codec == "libx264" else {}
    path = write_video(tmp_path / name, codec, pixel_format, luma, True, **lossless)
    assert np.array_equal(read_run(path).frames[1], luma)


def test_motion_jpeg_keeps_its_darkest_and_brightest_levels(tmp_path):
    luma = np.repeat(np.array([3, 12, 128, 240, 252], "u1"), 16) * np.ones((64, 1), "u1")
    path = write_video(tmp_path / "a.avi", "mjpeg", "yuvj420p", luma, True)
    assert np.abs(read_run(path).frames[0] - luma.astype(int)).max() <= 1


def test_video_range_is_spread_from_black_to_white(tmp_path):
    luma = every_level(255, "u1")
    path = write_video(tmp_path / "a.mp4", "libx264", "yuv420p", luma, False, qp="0")
    assert np.array_equal(read_run(path).frames[0], np.rint((luma - 16.0) * 255 / 219).clip(0, 255))


@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
@pytest.mark.parametrize("resolution", [300.0, 0.0])
@pytest.mark.parametrize("progressive", [False, True])
def test_a_jpeg_as_photoshop_saves_it(tmp_path, mode, resolution, progressive):
    """It has the resolution in EXIF, and no JFIF segment."""
    frame, exif, path = np.indices((64, 80)).sum(0).astype("u1"), Image.Exif(), tmp_path / "a.jpg"
    exif.update({282: resolution, 283: resolution, 296: 2})
    Image.fromarray(frame).convert(mode).save(path, quality=98, exif=exif, progressive=progressive)
    if (data := path.read_bytes())[6:10] == b"JFIF":
        path.write_bytes(data[:2] + data[4 + int.from_bytes(data[4:6]) :])
    run = read_run(path)
    assert np.abs(run.frames[0] - frame.astype(int)).max() <= 2
    assert run.pixel_aspect == 1


@pytest.mark.parametrize("error", [TypeError, ValueError, KeyError, ZeroDivisionError])
def test_an_error_of_ours_is_not_called_damage(tmp_path, monkeypatch, error):
    def fail(frame):
        raise error("DOE^JANE")

    Image.fromarray(every_level(255, "u1")).save(tmp_path / "a.png")
    monkeypatch.setattr(images, "to_grey", fail)
    with pytest.raises(InputError, match=error.__name__) as refusal:
        read_run(tmp_path / "a.png")
    assert "damaged" not in str(refusal.value)
    assert "DOE" not in str(refusal.value)
