"""Compressed frames: which fragments of the file make each, and whether they are whole."""

import struct
from typing import BinaryIO

import imagecodecs
from pydicom.encaps import parse_basic_offsets, parse_fragments

from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.frames import check_size
from napari_xa_layers.io import codestreams
from napari_xa_layers.io.sources import read_exactly

#: The (offset, length) of each piece of one frame.
Fragments = list[tuple[int, int]]

_DELIMITER = b"\xfe\xff\xdd\xe0"
_HEAD_BYTES = 2048
_TAIL_BYTES = 32
_RLE_HEADER = struct.Struct("<16I")


def index_frames(
    file: BinaryIO, offset: int, file_size: int, declared_count: int, *, is_rle: bool
) -> list[Fragments]:
    """Walk the fragments, trusting neither the offset table nor the declared count."""
    frames: list[Fragments] = []
    file.seek(offset)
    parse_basic_offsets(file)
    for position in parse_fragments(file)[1]:
        item = _item_at(file, position)
        length = int.from_bytes(item[4:8], "little")
        start, end = position + 8, position + 8 + length
        if end > file_size:
            raise InputError("The DICOM file is cut off inside a frame.")
        if length and (is_rle or item[8:].startswith(codestreams.STARTS)):
            frames.append([])
            check_size((len(frames), 1, 1))
        if length and not frames:
            raise InputError("The frames are damaged, or in a compression that is not read.")
        if length:
            frames[-1].append((start, length))
    item = _item_at(file, end) if frames else b""
    is_closed = item.startswith(_DELIMITER)
    if not frames or not (is_closed or (len(frames) == declared_count and len(item) < 8)):
        raise EOFError
    if len(frames) != declared_count and any(_hides_a_frame(file, frame) for frame in frames):
        raise EOFError
    return frames


def _item_at(file: BinaryIO, offset: int) -> bytes:
    file.seek(offset)
    return file.read(16)


def _hides_a_frame(file: BinaryIO, fragments: Fragments) -> bool:
    """Whether more follows an end marker: a frame whose start is damaged."""
    return any(_ends_with_marker(file, fragment) for fragment in fragments[:-1])


def _ends_with_marker(file: BinaryIO, fragment: tuple[int, int]) -> bool:
    start, length = fragment
    tail = min(length, _TAIL_BYTES)
    return codestreams.END_MARKER in read_exactly(file, start + length - tail, tail)


def read_stream(file: BinaryIO, fragments: Fragments) -> bytes:
    return b"".join(read_exactly(file, start, length) for start, length in fragments)


def check_jpeg(file: BinaryIO, fragments: Fragments, shape: tuple[int, int], index: int) -> None:
    """Refuse a frame that is cut or of another size, reading only its ends where they tell."""
    if not _ends_with_marker(file, fragments[-1]) and not _is_whole(read_stream(file, fragments)):
        raise InputError(f"Frame {index} of the DICOM file is cut off.")
    start, length = fragments[0]
    try:
        found = codestreams.frame_shape(read_exactly(file, start, min(length, _HEAD_BYTES)))
    except (ValueError, IndexError, struct.error):
        found = codestreams.frame_shape(read_stream(file, fragments))
    if found != shape:
        raise InputError(f"Frame {index} has shape {found}, but the header says {shape}.")


def _is_whole(stream: bytes) -> bool:
    return codestreams.END_MARKER in stream and codestreams.is_whole(stream)


def check_rle(file: BinaryIO, fragments: Fragments, shape: tuple[int, int], index: int) -> None:
    """RLE has no end marker, so the last segment must unpack to a whole plane."""
    start, length = fragments[0]
    count, *offsets = _RLE_HEADER.unpack(read_exactly(file, start, _RLE_HEADER.size))
    last = offsets[count - 1]
    if last >= length:
        raise InputError(f"Frame {index} of the DICOM file is cut off.")
    size = shape[0] * shape[1]
    segment = read_exactly(file, start + last, length - last)
    if len(imagecodecs.packbits_decode(segment, out=size + 1)) < size:
        raise EOFError
