"""JPEG, JPEG-LS and JPEG 2000 streams: their size, whether they are whole, and their pixels."""

import struct

import imagecodecs
import numpy as np

from napari_xa_layers.core.frames import Array

END_MARKER = b"\xff\xd9"
JPEG_START = b"\xff\xd8\xff"
_JPEG_2000_START = b"\xff\x4f\xff\x51"
_JP2_BOX_START = b"\x00\x00\x00\x0cjP  "
STARTS = (JPEG_START, _JPEG_2000_START, _JP2_BOX_START)

_JPEG_LS_FRAME = 0xF7
_START_OF_SCAN = 0xDA
_FRAME_MARKERS = {*range(0xC0, 0xD0), _JPEG_LS_FRAME} - {0xC4, 0xC8, 0xCC}


def _find_segment(stream: bytes, markers: set[int]) -> int:
    """Step over JPEG segments, which may hold a whole thumbnail, to the first of these markers."""
    position = 2
    while True:
        position = stream.index(0xFF, position)
        marker = stream[position + 1]
        if marker in markers:
            return position
        is_fill = marker == 0xFF
        position += 1 if is_fill else 2 + struct.unpack_from(">H", stream, position + 2)[0]


def frame_shape(stream: bytes) -> tuple[int, int]:
    """The (rows, columns) that a stream declares."""
    if stream.startswith(JPEG_START):
        rows, columns = struct.unpack_from(">HH", stream, _find_segment(stream, _FRAME_MARKERS) + 5)
        return rows, columns
    right, bottom, left, top = struct.unpack_from(">4I", stream, stream.index(_JPEG_2000_START) + 8)
    return bottom - top, right - left


def bit_depth(jpeg: bytes) -> int:
    return jpeg[_find_segment(jpeg, _FRAME_MARKERS) + 4]


def channel_count(jpeg: bytes) -> int:
    return jpeg[_find_segment(jpeg, _FRAME_MARKERS) + 9]


def is_whole(stream: bytes) -> bool:
    """Whether the end marker follows the pixels: decoders make up what is missing, silently."""
    is_jpeg = stream.startswith(JPEG_START)
    return stream.find(END_MARKER, _find_segment(stream, {_START_OF_SCAN}) if is_jpeg else 0) >= 0


def decode(stream: bytes) -> Array:
    """Return (Y, X), or (Y, X, 3) with its channels as they were coded."""
    if not stream.startswith(JPEG_START):
        return np.asarray(imagecodecs.jpeg2k_decode(stream))
    start = _find_segment(stream, _FRAME_MARKERS)
    if stream[start + 1] == _JPEG_LS_FRAME:
        return np.asarray(imagecodecs.jpegls_decode(stream))
    unconverted = "RGB" if stream[start + 9] == 3 else None
    return np.asarray(
        imagecodecs.jpeg_decode(stream, colorspace=unconverted, outcolorspace=unconverted)
    )
