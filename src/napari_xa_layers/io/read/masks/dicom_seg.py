"""DICOM segmentations, which cite the frames that they mark."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from pydicom.uid import generate_uid

from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.frames import Mask
from napari_xa_layers.core.run import Run
from napari_xa_layers.io.dicom.header import Tags, read_header, recognises
from napari_xa_layers.io.read.masks.pairs_table import frame_of_copy
from napari_xa_layers.io.read.masks.stored import Shape, StoredMask, check_fits
from napari_xa_layers.io.sources import SourceFile, parsing, read_head

_SUBJECT = "The DICOM segmentation"


def highdicom() -> Any:
    try:
        import highdicom
    except ImportError:
        raise InputError(
            'DICOM SEG needs highdicom; install it with pip install "napari-xa-layers[seg]".'
        ) from None
    return highdicom


def is_segmentation(path: Path) -> bool:
    return recognises(read_head(path)) and _tags(path).text("Modality") == "SEG"


def source_tags(run: Run) -> list[Tags]:
    """The headers of a run's files; none unless it came from DICOM."""
    if not (run.files and recognises(read_head(run.files[0]))):
        return []
    return list(map(_tags, run.files))


def read_segmentation(path: Path, run: Run) -> dict[int, Callable[[], StoredMask]]:
    """The frames of this run that the file marks; none if it was made of another run."""
    first_frames: dict[str, int] = {}
    for index, source in enumerate(source_tags(run)):
        text = source.text("SOPInstanceUID")
        # What we write cites an illegal UID by a legal one that is made from it.
        first_frames[text] = first_frames[generate_uid(entropy_srcs=[text])] = index
    planes = defaultdict(list)
    for number, plane in enumerate(_tags(path).for_frames(), start=1):
        if (own := frame_of_copy(path, run)) is not None:  # an anonymised copy has other UIDs
            planes[own].append((number, plane.number("ReferencedSegmentNumber")))
            continue
        if not (sources := plane.items("SourceImageSequence")):
            raise InputError(f"{_SUBJECT} does not say which frames it marks.")
        if (first := first_frames.get(sources[0].text("ReferencedSOPInstanceUID"))) is None:
            continue
        cited = sources[0].numbers("ReferencedFrameNumber")
        if not cited and len(run.files) < run.frame_count:
            raise InputError(f"{_SUBJECT} does not say which frames it marks.")
        for index in (first + int(frame) - 1 for frame in cited or [1]):
            if index not in range(run.frame_count):
                raise InputError(f"{_SUBJECT} marks a frame that the run does not have.")
            planes[index].append((number, plane.number("ReferencedSegmentNumber")))
    return {index: partial(_read, path, own, run.frame_shape) for index, own in planes.items()}


def _read(path: Path, planes: list[tuple[int, float | None]], shape: Shape) -> StoredMask:
    with parsing(_SUBJECT), path.open("rb") as file:
        segmentation = highdicom().seg.segread(file, lazy_frame_retrieval=True)
        check_fits(shape := (segmentation.Rows, segmentation.Columns), shape)
        segments = {item.SegmentNumber: item for item in segmentation.SegmentSequence}
        half = segmentation.get("MaximumFractionalValue", 1) / 2
        parts: list[tuple[Any, Mask]] = []
        for number, segment in planes:
            values = segmentation.get_stored_frame(number)
            if segment is None:  # a label map holds all segments in one plane
                parts += [(item, values == n) for n, item in segments.items() if n]
            else:
                parts.append((segments[int(segment)], values >= half))
        stored = StoredMask.of_parts(((item.SegmentLabel, part) for item, part in parts), shape)
        is_automatic = any(item.SegmentAlgorithmType == "AUTOMATIC" for item, _ in parts)
    return replace(stored, reviewed=not is_automatic, is_lumen=True)


def _tags(path: Path) -> Tags:
    return read_header(SourceFile(path, "A DICOM file")).tags
