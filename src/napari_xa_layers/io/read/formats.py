"""The table of formats that are read."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.run import Run
from napari_xa_layers.io import dicom
from napari_xa_layers.io.provenance import Provenance
from napari_xa_layers.io.read import images, numpy_files, tiff, video
from napari_xa_layers.io.sources import read_head


@dataclass(frozen=True)
class InputFormat:
    #: Takes the first bytes of a file: names and extensions count for nothing.
    recognises: Callable[[bytes], bool]
    read: Callable[[Path], Run]
    #: Whether a file is a run by itself when it is met in a folder.
    holds_stack: Callable[[Path], bool] = lambda path: True
    read_provenance: Callable[[Path], Provenance | None] = lambda path: None


DICOM = InputFormat(dicom.recognises, dicom.read, read_provenance=dicom.read_provenance)
#: DICOM comes first, as its preamble may look like a TIFF header.
INPUT_FORMATS = (
    DICOM,
    InputFormat(tiff.recognises, tiff.read, tiff.holds_stack, tiff.read_provenance),
    InputFormat(video.recognises, video.read, read_provenance=video.read_provenance),
    InputFormat(numpy_files.recognises, numpy_files.read, numpy_files.holds_stack),
    InputFormat(images.recognises, images.read, images.holds_stack),
)


def input_format(path: Path) -> InputFormat:
    head = read_head(path)
    for kind in INPUT_FORMATS:
        if kind.recognises(head):
            return kind
    raise InputError(
        "The file is not DICOM, TIFF, PNG, JPEG, BMP, PGM, GIF, AVI, MP4 or NumPy."
        if head
        else "The file is empty."
    )


def read_file(path: Path) -> Run:
    return input_format(path).read(path)
