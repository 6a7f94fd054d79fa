"""PNG, JPEG, BMP, PGM, GIF and single-page TIFF files as the frames of a run."""

import io
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import imagecodecs
import numpy as np
import PIL.ExifTags
import PIL.Image
import PIL.ImageSequence

from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.frames import Array, check_size
from napari_xa_layers.core.run import RATE_OF_PLAYER, Run
from napari_xa_layers.io import codestreams
from napari_xa_layers.io.arrays import as_viewers_show, grey_frames, to_grey
from napari_xa_layers.io.quantities import places_by_times, plausible_times
from napari_xa_layers.io.read import tiff
from napari_xa_layers.io.sources import SourceFile, read_head

SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".pgm", ".gif", ".tif", ".tiff")
_PNG_START = b"\x89PNG\r\n\x1a\n"
_PNG_END = b"IEND"
_PNG_BIT_DEPTH_AT = 24
_CMYK = 4
#: The third number of the header, between which there may be comments.
_PGM_WHITE = re.compile(rb"P[25](?:(?:\s|#[^\r\n]*+)++(\d++)){3}")


def recognises(head: bytes) -> bool:
    is_bmp = head.startswith(b"BM") and head[6:10] == bytes(4)
    is_pgm = head[:2] in (b"P2", b"P5") and head[2:3].isspace()
    return is_bmp or is_pgm or head.startswith((_PNG_START, codestreams.JPEG_START, b"GIF8"))


def holds_stack(path: Path) -> bool:
    """Only a GIF can hold a film."""
    if not read_head(path).startswith(b"GIF8"):
        return False
    with SourceFile(path).open() as file, PIL.Image.open(file) as image:
        return bool(getattr(image, "is_animated", False))


def read(path: Path) -> Run:
    return (
        _read_animation(SourceFile(path, "The GIF")) if holds_stack(path) else read_sequence([path])
    )


def _read_animation(source: SourceFile) -> Run:
    """Each frame of a GIF builds on the one before, so all are decoded at once."""
    with source.open() as file, PIL.Image.open(file) as film:
        check_size((getattr(film, "n_frames", 1), film.height, film.width))
        frames, durations_ms = zip(
            *(
                (np.array(f.convert("L")), f.info.get("duration", 0))
                for f in PIL.ImageSequence.Iterator(film)
            ),
            strict=True,
        )
    times_ms = plausible_times(np.cumsum([0, *durations_ms[:-1]]), len(frames))
    return Run(
        np.stack(frames),
        times_ms=times_ms,
        rate_source=RATE_OF_PLAYER,
        frame_places=places_by_times(times_ms),
        full_scale=255.0,
        files=(source.path,),
    )


def read_sequence(paths: Sequence[Path]) -> Run:
    """Open one file for each frame, checking that all are whole and alike."""
    check_size((len(paths), 1, 1))
    sources = [SourceFile(path, path.name if len(paths) > 1 else "The image") for path in paths]
    first, (shape, dtype) = sources[0], _layout(sources[0])
    for source in sources[1:]:
        other_shape, other_dtype = _layout(source)
        if other_shape != shape:
            raise InputError(
                f"The frames differ in size: {source.subject} has {_size(other_shape)} pixels, "
                f"{first.subject} has {_size(shape)}."
            )
        if other_dtype != dtype:
            raise InputError(
                f"The frames differ in bit depth: {source.subject} holds {other_dtype} values, "
                f"{first.subject} holds {dtype}."
            )
    frames = grey_frames((len(paths), *shape), dtype, lambda index: _decode(sources[index]))
    frames[0]  # a format that cannot be decoded is refused now
    run = Run(
        frames,
        full_scale=255.0 if dtype == np.uint8 else None,
        files=tuple(source.path for source in sources),
    )
    return as_viewers_show(run, *_look(first))


def _look(source: SourceFile) -> tuple[int, float | None]:
    """The orientation, and a pixel's height over its width."""
    with source.open() as file:
        is_tiff = tiff.recognises(file.read(4))
        file.seek(0)
        if is_tiff:
            return tiff.read_look(file)
        with suppress(PIL.UnidentifiedImageError), PIL.Image.open(file) as image:  # 12-bit JPEG
            stated = (image.info.get(name) for name in ("aspect", "jfif_density", "dpi"))
            across, down = map(float, next(filter(None, stated), (1, 1)))
            orientation = image.getexif().get(PIL.ExifTags.Base.Orientation, 1)
            return orientation, across / down if down else None
    return 1, None


def are_masks(paths: Sequence[Path]) -> bool:
    """Whether these images hold only black and one other level, as centrelines and masks do."""
    levels = {0.0}
    for path in {paths[0], paths[len(paths) // 2], paths[-1]}:
        try:
            frame = np.asarray(read(path).frames[0])
        except InputError:
            return False
        levels |= set(np.unique(frame).tolist())
        if len(levels) > 2 or frame.min() > 0:
            return False
    return len(levels) == 2


def _size(shape: tuple[int, ...]) -> str:
    return " × ".join(map(str, shape))


def _layout(source: SourceFile) -> tuple[tuple[int, ...], np.dtype[np.generic]]:
    """The size and type of a frame, without decoding it."""
    with source.open() as file:
        if tiff.recognises(file.read(4)):
            file.seek(0)
            return tiff.page_layout(file)
        file.seek(0)
        data = file.read()
        if data.startswith(codestreams.JPEG_START):
            shape = codestreams.frame_shape(data)
            is_whole, is_deep = codestreams.is_whole(data), codestreams.bit_depth(data) > 8
        elif data.startswith(_PNG_START):
            shape = int.from_bytes(data[20:24]), int.from_bytes(data[16:20])
            is_whole, is_deep = _PNG_END in data, data[_PNG_BIT_DEPTH_AT] > 8
        elif recognises(data) and not data.startswith(b"BM"):
            with PIL.Image.open(io.BytesIO(data)) as image:
                check_size((1, *(shape := (image.height, image.width))))
                is_whole, is_deep = bool(image.load()), image.mode.startswith("I")
        elif recognises(data):
            width, height = np.frombuffer(data, "<i4", 2, 18).tolist()
            shape = abs(height), width
            is_whole, is_deep = len(data) >= int.from_bytes(data[2:6], "little"), False
        else:
            raise InputError(f"{source.subject} is not a PNG, JPEG, BMP, PGM, GIF or TIFF image.")
        check_size((1, *shape))
        if not is_whole:
            raise EOFError
    return shape, np.dtype(np.uint16 if is_deep else np.uint8)


def _decode(source: SourceFile) -> Array:
    with source.open() as file:
        data = file.read()
        if tiff.recognises(data):
            return tiff.decode_single_page(io.BytesIO(data))
        if data.startswith(_PNG_START):  # Pillow cuts 16-bit colour to 8 bits
            return to_grey(imagecodecs.png_decode(data))
        if data.startswith(codestreams.JPEG_START) and codestreams.channel_count(data) != _CMYK:
            return to_grey(imagecodecs.jpeg_decode(data))
        image = PIL.Image.open(io.BytesIO(data))
        pixels = np.array(image if image.mode.startswith("I") else image.convert("L"))
        if white := _PGM_WHITE.match(data):  # Pillow stretches it to 255 or 65535
            stretched_to = 65535 if image.mode.startswith("I") else 255
            pixels = np.rint(pixels * (int(white[1]) / stretched_to)).astype(pixels.dtype)
        return pixels
