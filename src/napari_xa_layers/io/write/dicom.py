"""Derived XA images, or secondary captures where the source is not DICOM."""

import math
import struct
from datetime import datetime
from fractions import Fraction
from pathlib import Path

import numpy as np
from pydicom import uid
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.tag import Tag

from napari_xa_layers.core.calibration import Calibration
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.frames import Frames, checked_frame
from napari_xa_layers.core.layers import PARTS
from napari_xa_layers.core.progress import Progress
from napari_xa_layers.core.version import __version__
from napari_xa_layers.io import codestreams
from napari_xa_layers.io.dicom import geometry
from napari_xa_layers.io.dicom.header import Tags, recognises
from napari_xa_layers.io.dicom.series import frame_sources
from napari_xa_layers.io.quantities import Times, are_even
from napari_xa_layers.io.read import video
from napari_xa_layers.io.sources import read_head
from napari_xa_layers.io.write import dicom_source as inheritance
from napari_xa_layers.io.write.dicom_source import decimal
from napari_xa_layers.io.write.export import Export, each_frame, find_window
from napari_xa_layers.io.write.privacy import blank_text, may_show_text

#: Added to a layer's values, since XA has no negative ones.
OFFSET = 32768
_LARGEST_STORED = 65535
_MAX_PIXEL_BYTES = 2**32 - 2
#: A value with an explicit VR of DS holds 64 kB.
_MAX_VECTOR_BYTES = 2**16 - 2
#: Of a value with the VR LT. A mask and a shift for each of many frames can take more.
_MAX_COMMENT_LENGTH = 10240
_FIRST_SERIES_NUMBER = 900


def check(export: Export) -> None:
    if 2 * math.prod(export.shape) > _MAX_PIXEL_BYTES:
        raise InputError("A DICOM file holds at most 4 GB; choose fewer frames, or TIFF.")


def write(path: Path, export: Export, frames: Frames, progress: Progress) -> None:
    head = read_head(export.run.files[0]) if export.run.files else b""
    sources = _sources(export) if recognises(head) else []
    offset, step = _encoding(export, frames, lambda share: progress(share / 2))
    # A capture names no patient, so its pixels must not either. A derived XA image does, and
    # hatches only what was filled in.
    is_hatched = not sources or export.record is not None or bool(export.run.simulated_alpha)
    image = _derived_xa(export, sources) if sources else _secondary_capture(export, frames, head)
    _describe_series(image, export, offset, step, is_hatched)
    _describe_pixels(image, export)
    black, white = find_window(export, frames)
    if sources:  # in XA a rescale would lead back to the beam's intensity, so viewers skip it
        black, white = black / step + offset, white / step + offset
    else:
        image.RescaleIntercept, image.RescaleSlope = decimal(0 - offset * step), decimal(step)
        image.RescaleType = "US"
    # DICOM's linear window is at least one grey level wide.
    image.WindowCenter, image.WindowWidth = decimal((black + white) / 2), decimal(white - black)
    if white - black < 1:
        image.VOILUTFunction = "LINEAR_EXACT"
    with path.open("wb") as file:
        image.save_as(file, enforce_file_format=True)
        file.write(struct.pack("<HH2sxxI", 0x7FE0, 0x0010, b"OW", 2 * math.prod(export.shape)))
        for frame in each_frame(frames, lambda share: progress((1 + share) / 2)):
            shown = blank_text(frame, export.run) if is_hatched else frame
            stored = np.rint(shown.astype(np.float64) / step + offset)
            file.write(np.clip(stored, 0, _LARGEST_STORED).astype("<u2").tobytes())


def _sources(export: Export) -> list[Tags]:
    """The headers of the files that the written frames came from."""
    used = frame_sources(export.run)[export.indices.start : export.indices.stop]
    return [next(tags.for_frames()) for tags in dict.fromkeys(tags for tags, _ in used)]


def _encoding(export: Export, frames: Frames, progress: Progress) -> tuple[float, float]:
    """The offset and step with which the whole layer fits 16 bits, so that nothing is clipped."""
    low, high = math.inf, -math.inf
    for index, frame in zip(export.indices, each_frame(frames, progress), strict=True):
        values = checked_frame(frame, f"Frame {index}")
        low, high = min(low, float(values.min())), max(high, float(values.max()))
    peak = max(-low, high, export.provenance().full_scale or 0)
    is_fractional = export.dtype.kind == "f" and 0 < peak < 32
    step = 2.0 ** math.ceil(math.log2(peak / (OFFSET - 1))) if is_fractional else 1.0
    while True:
        for offset in (*([0] if export.dtype.kind == "u" else []), OFFSET, -round(low / step)):
            if round(low / step) + offset >= 0 and round(high / step) + offset <= _LARGEST_STORED:
                return offset, step
        step *= 2


def _derived_xa(export: Export, sources: list[Tags]) -> Dataset:
    image, source, run = Dataset(), sources[0], export.run
    image.SOPClassUID, image.Modality = uid.XRayAngiographicImageStorage, "XA"
    image.ImageType = ["DERIVED", "SECONDARY", "SINGLE PLANE"]
    image.PixelIntensityRelationship = "DISP"
    inheritance.copy_identity(source, image)
    inheritance.copy_acquisition(source, image)
    inheritance.copy_lossiness(sources, image)
    inheritance.cite(sources, image)
    if len(run.files) == 1:
        inheritance.copy_frame_references(source, image, export.indices)
    angles = map(decimal, export.run.angles_deg) if export.run.angles_deg else (None, None)
    image.PositionerPrimaryAngle, image.PositionerSecondaryAngle = angles
    is_declared = any(tags.text("BurnedInAnnotation") == "YES" for tags in sources)
    if is_declared or run.covered_boxes or run.overlays.text_boxes:
        image.BurnedInAnnotation = "YES"
    if (source.number("Rows"), source.number("Columns")) != export.run.frame_shape:
        source = Tags()  # its geometry is that of another pixel grid
    inheritance.copy_shutters(source, image, export.run.frame_shape)
    _describe_xa_spacing(image, export.calibration, source)
    if len(export.indices) > 1:
        image.NumberOfFrames = len(export.indices)
        _describe_times(image, export.times_ms)
    return image


def _describe_xa_spacing(image: Dataset, calibration: Calibration | None, source: Tags) -> None:
    """Any reader that follows the standard then finds the spacing that was used here."""
    if calibration is None:
        return
    spacing = list(map(decimal, calibration.spacing_mm))
    if calibration.plane == "detector":
        image.ImagerPixelSpacing = spacing
        return
    image.PixelSpacing = spacing
    if calibration.plane == "patient":
        is_stated = calibration == geometry.read_calibration(source)
        is_fiducial = source.text("PixelSpacingCalibrationType") == "FIDUCIAL"
        is_measured = is_fiducial if is_stated else not calibration.is_typed
        image.PixelSpacingCalibrationType = "FIDUCIAL" if is_measured else "GEOMETRY"
        image.PixelSpacingCalibrationDescription = calibration.source[:64]
        imager = source.numbers("ImagerPixelSpacing")
        if len(imager) == 2 and imager[0] > 1.001 * calibration.spacing_mm[0] and imager[1] > 0:
            image.ImagerPixelSpacing = list(map(decimal, imager))
        inheritance.copy_distances(source, image)


def _secondary_capture(export: Export, frames: Frames, source_head: bytes) -> Dataset:
    image = Dataset()
    image.SOPClassUID = uid.MultiFrameGrayscaleWordSecondaryCaptureImageStorage
    image.Modality, image.ConversionType = "XA", "WSD"
    image.ImageType = ["DERIVED", "SECONDARY"]
    # Anonymisers trust NO, and pass such pixels on unseen.
    image.BurnedInAnnotation = "YES" if may_show_text(export, frames) else "NO"
    image.PresentationLUTShape = "IDENTITY"
    inheritance.copy_identity(Tags(), image)
    image.PatientID = export.run.run_id
    image.StudyInstanceUID = inheritance.legal_uid(export.run.fingerprint)  # one for all layers
    if source_head.startswith(codestreams.JPEG_START) or video.recognises(source_head):
        image.LossyImageCompression = "01"
    if export.calibration:
        image.PixelSpacing = list(map(decimal, export.calibration.spacing_mm))
    image.NumberOfFrames = count = len(export.indices)
    if export.times_ms is not None:
        _describe_times(image, export.times_ms)
    elif count > 1:
        image.FrameIncrementPointer = Tag("PageNumberVector")
        image.PageNumberVector = list(range(1, count + 1))
    return image


def _describe_times(image: Dataset, times_ms: Times | None) -> None:
    """Times of zero say that they are unknown."""
    if times_ms is None:
        times_ms = np.zeros(image.NumberOfFrames)
    increments = [f"{step:.7g}" for step in np.diff(times_ms, prepend=0)]
    if are_even(times_ms) or len("\\".join(increments)) > _MAX_VECTOR_BYTES:
        image.FrameIncrementPointer = Tag("FrameTime")
        image.FrameTime = decimal(times_ms[-1] / (len(times_ms) - 1))
    else:
        image.FrameIncrementPointer, image.FrameTimeVector = Tag("FrameTimeVector"), increments


def _describe_series(
    image: Dataset, export: Export, offset: float, step: float, is_hatched: bool
) -> None:
    now = datetime.now()
    method = f"{export.record.method} " if export.record else ""
    role = "".join(letter for letter in export.role if letter.isprintable() and letter != "\\")
    provenance = export.provenance().model_copy(update={"offset": offset, "step": step})
    if not is_hatched:
        provenance = provenance.model_copy(update={"covered_boxes": ()})
    if provenance.record and len(provenance.model_dump_json()) > _MAX_COMMENT_LENGTH:
        shorter = provenance.record.model_copy(update={"inputs": {"too_long_to_store": True}})
        provenance = provenance.model_copy(update={"record": shorter})
    image.SpecificCharacterSet = "ISO_IR 192"
    image.SOPInstanceUID, image.SeriesInstanceUID = uid.generate_uid(None), uid.generate_uid(None)
    image.SeriesNumber = _FIRST_SERIES_NUMBER + (PARTS.index(role) + 1 if role in PARTS else 0)
    image.InstanceNumber = 1
    image.SeriesDescription = f"XA Layers {method}{role}"[:64]
    image.ContentDate, image.ContentTime = f"{now:%Y%m%d}", f"{now:%H%M%S}"
    image.Manufacturer = None
    for keyword in ("PatientOrientation", "Laterality"):
        image.setdefault(keyword, None)
    image.ManufacturerModelName, image.SoftwareVersions = "napari-xa-layers", __version__
    image.DerivationDescription = (
        f"The {method}{role[:64]} layer of frames {export.indices.start} to "
        f"{export.indices.stop - 1}, counted from 0, by napari-xa-layers {__version__}. "
        f"Grey level = (stored value - {offset:g}) * {step:g}. Parameters are in Image Comments."
    )
    image.ImageComments = provenance.model_dump_json()
    image.file_meta = FileMetaDataset()
    image.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian


def _describe_pixels(image: Dataset, export: Export) -> None:
    image.Rows, image.Columns = export.run.frame_shape
    image.SamplesPerPixel, image.PhotometricInterpretation = 1, "MONOCHROME2"
    image.BitsAllocated, image.BitsStored, image.HighBit, image.PixelRepresentation = 16, 16, 15, 0
    if export.calibration is None and export.run.pixel_aspect != 1:
        image.PixelAspectRatio = list(
            Fraction(export.run.pixel_aspect).limit_denominator(1000).as_integer_ratio()
        )
