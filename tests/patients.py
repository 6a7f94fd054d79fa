"""A patient's DICOM views, with lesions that are measured and saved."""

import numpy as np
import pydicom
from mask_scenes import write_dicom
from tubes import narrowed, trace_of

import napari_xa_layers as xa
from napari_xa_layers.annotation.model import FrameAnnotation, LesionLabel
from napari_xa_layers.measurement.lumen.accepting import with_values_accepted
from napari_xa_layers.workspace.open_case import OpenCase


def write_view(path, *lesions, patient="Doe^Jane", spacing_mm=0.25, **work):
    """A DICOM run with an accepted trace through each lesion, all in segment 6 of the LAD."""
    dataset = pydicom.Dataset()
    dataset.SOPClassUID = pydicom.uid.XRayAngiographicImageStorage
    dataset.Modality, dataset.PatientName, dataset.PatientID = "XA", patient, patient[::-1]
    dataset.StudyInstanceUID = pydicom.uid.generate_uid(entropy_srcs=[patient])
    dataset.PositionerPrimaryAngle, dataset.PositionerSecondaryAngle = -30, 20
    frames = [narrowed(*lesions, seed=sum(path.name.encode()) + index) for index in range(3)]
    dataset.set_pixel_data(np.stack(frames), "MONOCHROME2", 8)
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)
    traces = tuple(
        trace_of([(80, column - 50), (80, column + 50)], vessel="LAD", is_for_lesion=True).but(
            labels=(LesionLabel(place=(80, column), segment="6"),)
        )
        for column, _ in lesions
    )
    opened = OpenCase(xa.read_run(path))
    opened.set(
        calibration=xa.Calibration.typed(spacing_mm, "patient"), bright_contrast=False, **work
    )
    traces = tuple(with_values_accepted(opened.case, 1, trace) for trace in traces)
    opened.edit(opened.annotations.with_frames({1: FrameAnnotation(traces=traces)}))
    opened.close()
    return path


def write_study(path, number, frames=None, **tags):
    """A tiny run in which nothing is found, with pixels and a study of its own."""
    if frames is None:
        noise = np.random.default_rng(number).normal(0, 3, (2, 48, 48))
        frames = np.uint8(100 + np.arange(48) + noise)
    details = {"PatientID": f"P{number}", "PatientName": f"Test^{number}"}
    return write_dicom(path, frames, **details | {"StudyInstanceUID": f"2.25.1{number}"} | tags)


def anonymised(path, copy):
    dataset = pydicom.dcmread(path)
    dataset.PatientName, dataset.PatientID = "Subject^X", "X-99"
    dataset.StudyInstanceUID, dataset.SOPInstanceUID = "2.25.77", "2.25.78"
    copy.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(copy)
    return copy


def save_work(path, **values):
    opened = OpenCase(xa.read_run(path))
    opened.set(**values)
    opened.close()
