"""DICOM segmentations, which cite the frames that they mark."""

import zlib
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from pydicom.dataset import Dataset
from pydicom.encaps import get_frame
from pydicom.uid import generate_uid

from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.frames import Array, Mask
from napari_xa_layers.core.run import Run
from napari_xa_layers.io.dicom.header import UNDEFINED_LENGTH, Header, Tags, read_header, recognises
from napari_xa_layers.io.dicom.pixels import open_frames, read_layout
from napari_xa_layers.io.dicom.series import frame_sources
from napari_xa_layers.io.read.masks.pairs_table import frame_of_copy
from napari_xa_layers.io.read.masks.stored import Shape, StoredMask, check_fits
from napari_xa_layers.io.sources import SourceFile, parsing, read_exactly, read_head

_SUBJECT = "The DICOM segmentation"
_DEFLATED_FRAMES = "1.2.840.10008.1.2.8.1"

#: Each plane's position in the file, and its segment; None where it holds all of them.
Planes = list[tuple[int, float | None]]


def is_segmentation(path: Path) -> bool:
    return recognises(read_head(path)) and _header(path).tags.text("Modality") == "SEG"


def read_segmentation(path: Path, run: Run) -> dict[int, Callable[[], StoredMask]]:
    """The frames of this run that the file marks; none if it was made of another run."""
    frames_of: dict[str, list[int]] = defaultdict(list)
    for index, (source, _) in enumerate(frame_sources(run)):
        for text in map(source.text, ("SOPInstanceUID", "SOPInstanceUIDOfConcatenationSource")):
            # What we write cites an illegal UID by a legal one that is made from it.
            for uid in (text, generate_uid(entropy_srcs=[text])) if text else ():
                frames_of[uid].append(index)
    header = _header(path)
    planes: dict[int, Planes] = defaultdict(list)
    for position, plane in enumerate(header.tags.for_frames()):
        if (copied := frame_of_copy(path, run)) is not None:  # an anonymised copy has other UIDs
            planes[copied].append((position, plane.number("ReferencedSegmentNumber")))
            continue
        if not (sources := plane.items("SourceImageSequence")):
            raise InputError(f"{_SUBJECT} does not say which frames it marks.")
        for source in sources:
            if not (frames := frames_of[source.text("ReferencedSOPInstanceUID")]):
                continue
            if not (cited := source.numbers("ReferencedFrameNumber")) and len(frames) > 1:
                raise InputError(f"{_SUBJECT} does not say which frames it marks.")
            for number in map(int, cited or [1]):
                if not 1 <= number <= len(frames):
                    raise InputError(f"{_SUBJECT} marks a frame that the run does not have.")
                segment = plane.number("ReferencedSegmentNumber")
                planes[frames[number - 1]].append((position, segment))
    if not planes:
        return {}
    rows, columns = (int(header.tags.number(name) or 0) for name in ("Rows", "Columns"))
    check_fits((rows, columns), run.frame_shape)
    with parsing(_SUBJECT):
        read = partial(_read, header.tags, _plane_reader(header, (rows, columns)), (rows, columns))
    return {index: partial(read, own) for index, own in planes.items()}


def _read(
    tags: Tags, read_plane: Callable[[int], Array], shape: Shape, planes: Planes
) -> StoredMask:
    with parsing(_SUBJECT):
        segments = {item.SegmentNumber: item for item in tags.datasets[0].SegmentSequence}
        half = (tags.number("MaximumFractionalValue") or 1) / 2
        background = tags.number("PixelPaddingValue") or 0
        parts: list[tuple[Any, Mask]] = []
        for position, segment in planes:
            values = read_plane(position)
            if segment is None:
                parts += [(item, values == n) for n, item in segments.items() if n != background]
            else:
                parts.append((segments[int(segment)], values >= half))
        stored = StoredMask.of_parts(((item.SegmentLabel, part) for item, part in parts), shape)
        is_automatic = any(item.SegmentAlgorithmType == "AUTOMATIC" for item, _ in parts)
    return replace(stored, reviewed=not is_automatic, is_lumen=True)


def _plane_reader(header: Header, shape: Shape) -> Callable[[int], Array]:
    """Planes of single bits and deflated planes are unpacked here, and others as a run's frames."""
    tags, count, start = header.tags, shape[0] * shape[1], header.pixel_offset
    bits = int(tags.number("BitsAllocated") or 1)
    if start is None:
        raise EOFError

    def unpacked(data: bytes, first_bit: int = 0) -> Array:
        if bits > 1:
            return np.frombuffer(data, f"<u{bits // 8}", count).reshape(shape)
        pixels = np.unpackbits(np.frombuffer(data, np.uint8), bitorder="little")
        return pixels[first_bit : first_bit + count].reshape(shape)

    def inflated(position: int) -> Array:
        with header.open() as file:
            file.seek(start)
            data = get_frame(file, position, number_of_frames=int(tags.text("NumberOfFrames")))
            return unpacked(zlib.decompressobj(-zlib.MAX_WBITS).decompress(data, 2 * count))

    def packed(position: int) -> Array:
        """A plane starts where the one before it ends, which may be within a byte."""
        first_byte, first_bit = divmod(position * count, 8)
        with header.open() as file:
            length = -(-(first_bit + count) // 8)
            return unpacked(read_exactly(file, start + first_byte, length), first_bit)

    if tags.text("TransferSyntaxUID") == _DEFLATED_FRAMES:
        return inflated
    if bits == 1 and header.pixel_length != UNDEFINED_LENGTH:
        return packed
    as_numbers = Dataset()  # a label map's palette would turn its numbers into colours
    as_numbers.PhotometricInterpretation, as_numbers.BitsAllocated = "MONOCHROME2", max(bits, 8)
    return open_frames(header, read_layout(Tags(as_numbers, *tags.datasets))).__getitem__


def _header(path: Path) -> Header:
    return read_header(SourceFile(path, "A DICOM file"))
