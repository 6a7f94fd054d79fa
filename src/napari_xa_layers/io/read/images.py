"""PNG, JPEG, BMP and single-page TIFF files as the frames of a run."""

import io
from collections.abc import Sequence
from pathlib import Path

import imagecodecs
import numpy as np
import PIL.Image

from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.frames import Array, check_size
from napari_xa_layers.core.run import Run
from napari_xa_layers.io import codestreams
from napari_xa_layers.io.arrays import grey_frames, to_grey
from napari_xa_layers.io.read import tiff
from napari_xa_layers.io.sources import SourceFile

SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff")
_PNG_START = b"\x89PNG\r\n\x1a\n"
_PNG_END = b"IEND"
_PNG_BIT_DEPTH_AT = 24


def recognises(head: bytes) -> bool:
    is_bmp = head.startswith(b"BM") and head[6:10] == bytes(4)
    return is_bmp or head.startswith((_PNG_START, codestreams.JPEG_START))


def read(path: Path) -> Run:
    return read_sequence([path])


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
    return Run(
        frames,
        full_scale=255.0 if dtype == np.uint8 else None,
        files=tuple(source.path for source in sources),
    )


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
        elif recognises(data):
            width, height = np.frombuffer(data, "<i4", 2, 18).tolist()
            shape = abs(height), width
            is_whole, is_deep = len(data) >= int.from_bytes(data[2:6], "little"), False
        else:
            raise InputError(f"{source.subject} is not a PNG, JPEG, BMP or TIFF image.")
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
        if data.startswith(codestreams.JPEG_START):
            return to_grey(imagecodecs.jpeg_decode(data))
        return np.array(PIL.Image.open(io.BytesIO(data)).convert("L"))
