"""Masks as DICOM segmentations, which stay with the patient and study of their run."""

import re
from pathlib import Path
from typing import Any

import numpy as np
from pydicom import uid
from pydicom.dataset import Dataset

from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.run import Run
from napari_xa_layers.core.version import __version__
from napari_xa_layers.io.dicom.header import Tags
from napari_xa_layers.io.dicom.series import frame_sources
from napari_xa_layers.io.read.masks.stored import ANY_VESSEL, UNNAMED, StoredMask
from napari_xa_layers.io.write.dicom_source import copy_identity, copy_lossiness, legal_uid

_SERIES_NUMBER = 950
_PROGRAM = "napari-xa-layers"


def _highdicom() -> Any:
    try:
        import highdicom
    except ImportError:
        raise InputError(
            'DICOM SEG needs highdicom; install it with pip install "napari-xa-layers[seg]".'
        ) from None
    return highdicom


class SegmentationSeries:
    """One file for each frame: highdicom takes no more of an image with no place in space."""

    def __init__(self, run: Run) -> None:
        self._frame_sources = frame_sources(run)
        sources = list(dict.fromkeys(source for source, _ in self._frame_sources))
        if not (sources and all(source.text("SOPInstanceUID") for source in sources)):
            raise InputError(
                "DICOM SEG cites its run's DICOM file, and this run has none to cite; choose "
                "another format."
            )
        self._library, self._series_uid = _highdicom(), uid.generate_uid(None)
        self._is_multi_frame = len(sources) < run.frame_count
        # highdicom is given a plain frame of nobody. A real header often breaks rules that it holds
        # to, and its warnings would quote the patient's name.
        self._image = image = Dataset()
        copy_identity(Tags(), image)
        copy_lossiness(sources, image)
        image.SOPClassUID, image.Modality = uid.SecondaryCaptureImageStorage, "XA"
        image.SeriesInstanceUID = legal_uid(sources[0].text("SeriesInstanceUID"))
        image.Rows, image.Columns = run.frame_shape

    def write(self, path: Path, stored: StoredMask) -> None:
        from pydicom.sr.codedict import codes

        library, (source, frame_number) = self._library, self._frame_sources[stored.frame]
        self._image.SOPInstanceUID = legal_uid(source.text("SOPInstanceUID"))
        numbers = np.unique(stored.classes[stored.mask]).tolist() or [UNNAMED]
        finder = library.AlgorithmIdentificationSequence(
            _PROGRAM, codes.cid7162.ArtificialIntelligence, __version__
        )
        segments = [
            library.seg.SegmentDescription(
                position,
                re.sub(r"[\\\x00-\x1f]", " ", stored.names.get(number, ANY_VESSEL))[:64],
                codes.SCT.AnatomicalStructure,
                codes.SCT.BloodVessel,
                "SEMIAUTOMATIC" if stored.reviewed else "AUTOMATIC",
                finder,
            )
            for position, number in enumerate(numbers, start=1)
        ]
        segmentation = library.seg.Segmentation(
            [self._image],
            stored.classes[None, ..., None] == numbers,
            "BINARY",
            segments,
            series_instance_uid=self._series_uid,
            series_number=_SERIES_NUMBER,
            sop_instance_uid=uid.generate_uid(None),
            instance_number=stored.frame + 1,
            manufacturer=_PROGRAM,
            manufacturer_model_name=_PROGRAM,
            software_versions=__version__,
            device_serial_number="0",
            series_description="XA Layers vessel masks",
            specific_character_set="ISO_IR 192",
            omit_empty_frames=False,
        )
        source_class = source.text("SOPClassUID") or uid.XRayAngiographicImageStorage
        for element in list(segmentation.iterall()):
            if element.keyword == "ReferencedSOPClassUID":
                element.value = legal_uid(source_class)
            elif element.keyword == "DerivationImageSequence" and self._is_multi_frame:
                element.value[0].SourceImageSequence[0].ReferencedFrameNumber = frame_number
        copy_identity(source, segmentation)
        segmentation.PatientOrientation = None
        segmentation.save_as(path, enforce_file_format=True)
