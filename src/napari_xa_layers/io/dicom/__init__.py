"""DICOM: pydicom parses the header, and imagecodecs decodes one frame at a time."""

from napari_xa_layers.io.dicom.header import recognises
from napari_xa_layers.io.dicom.reader import read, read_provenance
from napari_xa_layers.io.dicom.series import Series, find_series, is_part

__all__ = ["Series", "find_series", "is_part", "read", "read_provenance", "recognises"]
