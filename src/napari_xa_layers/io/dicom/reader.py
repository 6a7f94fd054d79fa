"""One DICOM file as a run."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from pydicom.config import IGNORE
from pydicom.uid import UID

from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.frames import LazyFrames
from napari_xa_layers.core.run import Intensity, Run
from napari_xa_layers.io.dicom import geometry, identity
from napari_xa_layers.io.dicom.ecg import read_ecg
from napari_xa_layers.io.dicom.header import Header, Tags, read_header
from napari_xa_layers.io.dicom.mask import read_mask_plan
from napari_xa_layers.io.dicom.pixels import Layout, open_frames, read_layout
from napari_xa_layers.io.dicom.timing import read_times
from napari_xa_layers.io.provenance import Provenance, hatched_boxes, restore_plane
from napari_xa_layers.io.sources import SourceFile, parsing

_INTENSITIES: dict[str, Intensity] = {"LIN": "linear", "LOG": "log"}
_SUBJECT = "The DICOM file"
_VIEW_MOVES = "No frame can be subtracted from the others, and the magnification may change."


def read(path: Path) -> Run:
    header = read_header(SourceFile(path, _SUBJECT))
    layout, frames = open_image(header)
    frames[0]  # a compression that cannot be decoded is refused now
    with parsing(_SUBJECT):
        return describe(header, layout, frames)


def read_provenance(path: Path) -> Provenance | None:
    return provenance_of(read_header(SourceFile(path, _SUBJECT)).tags)


def provenance_of(tags: Tags) -> Provenance | None:
    return Provenance.parse(str(tags.value("ImageComments")).encode("latin-1", "replace"))


def class_names(tags: Tags) -> str:
    """What the standard calls this kind of object; empty if the header does not tell."""
    uids = [UID(tags.text(name), IGNORE) for name in ("SOPClassUID", "MediaStorageSOPClassUID")]
    return " ".join(uid.name for uid in uids if uid.type == "SOP Class")


def declares_image(tags: Tags) -> bool:
    return "Image Storage" in class_names(tags) or bool(tags.number("Rows"))


def open_image(header: Header) -> tuple[Layout, LazyFrames]:
    if header.pixel_offset is None:
        subject = header.source.subject
        if declares_image(header.tags):
            raise InputError(f"{subject} has no pixel data; it may be cut off.")
        raise InputError(f"{subject} holds no image; it is a report, an index or cut off.")
    layout = read_layout(header.tags)
    return layout, open_frames(header, layout)


def describe(header: Header, layout: Layout, frames: LazyFrames) -> Run:
    """Make a run of frames, with all that this header says about them."""
    frame_tags = list(header.tags.for_frames())
    first, provenance = frame_tags[0], provenance_of(header.tags)
    calibration = restore_plane(geometry.read_calibration(first), provenance)
    row_mm, column_mm = (
        calibration.spacing_mm if calibration else (geometry.read_pixel_aspect(first), 1)
    )
    display_rate = header.tags.number("RecommendedDisplayFrameRate") or 0
    times_ms = read_times(header.tags, frame_tags, len(frames))
    full_scale: float | None = layout.full_scale
    if provenance and (provenance.offset, provenance.step) == (0, 1):
        full_scale = provenance.full_scale  # we store every depth in 16 bits
    return Run(
        frames,
        calibration=calibration,
        detector_spacing_mm=geometry.read_detector_spacing_mm(first),
        times_ms=times_ms,
        shutter=geometry.read_shutter(first, layout.shape, row_mm / column_mm),
        full_scale=full_scale,
        hatched_boxes=hatched_boxes(provenance, frames),
        intensity=_intensity(first, layout),
        pixel_aspect=row_mm / column_mm,
        display_frames_per_s=display_rate if 1 <= display_rate <= 100 else None,
        angles_deg=None if geometry.rotates(frame_tags) else geometry.read_angles(first),
        ecg=read_ecg(header, times_ms, len(frames)),
        mask_plan=read_mask_plan(header.tags, len(frames)),
        patient_key=identity.patient_key(header.tags),
        patient_hints=identity.patient_hints(header.tags),
        study_key=identity.study_key(header.tags),
        files=(header.source.path,),
        notes=(*_notes(header.tags, len(frames), provenance), *geometry_notes(frame_tags)),
    )


def _intensity(tags: Tags, layout: Layout) -> Intensity:
    """Values that fall as the intensity rises are not proportional to it."""
    stated = _INTENSITIES.get(tags.text("PixelIntensityRelationship"), "unknown")
    is_falling = tags.number("PixelIntensityRelationshipSign") == -1
    is_turned = is_falling != (layout.photometric == "MONOCHROME1")
    return "unknown" if is_turned and stated == "linear" else stated


def biplane_side(tags: Tags) -> str | None:
    return next((kind[-1] for kind in tags.texts("ImageType") if kind[:-1] == "BIPLANE "), None)


def geometry_notes(frame_tags: Sequence[Tags]) -> Iterator[str]:
    if geometry.rotates(frame_tags):
        yield f"This is a rotational run, so it has no one angle. {_VIEW_MOVES}"
    if frame_tags[0].text("TableMotion").upper() == "DYNAMIC":
        yield f"The table steps or pans during this run. {_VIEW_MOVES}"
    sample = frame_tags[:: max(1, len(frame_tags) // 16)]
    sides = [found.spacing_mm[0] for found in map(geometry.read_calibration, sample) if found]
    if sides and np.ptp(sides) > 0.01 * sides[0]:
        yield (
            f"The pixel spacing changes during the run, between {min(sides):.3g} and "
            f"{max(sides):.3g} mm; the first frame's is used."
        )


def _notes(tags: Tags, count: int, provenance: Provenance | None) -> Iterator[str]:
    declared = int(tags.number("NumberOfFrames") or 1)
    if declared != count and tags.number("NumberOfFrames") is None:
        yield f"The header gives no number of frames; all {count} stored frames are shown."
    elif declared != count:
        yield f"The header declares {declared} frames, but {count} are stored; these are shown."
    if side := biplane_side(tags):
        yield f"This is plane {side} of a biplane run; the other plane is a run of its own."
    if provenance and provenance.offset:
        yield f"The stored values carry an offset of {provenance.offset:g}."
