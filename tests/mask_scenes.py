"""The true masks of the run in `tubes`, and that run as files."""

import numpy as np
import pydicom
from cohorts import read_csv
from PIL import Image
from scipy import ndimage
from tubes import SPACING_MM, beating_run, lower, mask_along, upper

from napari_xa_layers.cli import main

RUN = beating_run()


def lumen(index, *courses):
    lines = sum(mask_along(course(index)) for course in courses or (upper, lower))
    return ndimage.distance_transform_edt(lines == 0) <= 4


def stack_of(index=5, dtype=np.uint8):
    stack = np.zeros(RUN.frames.shape, dtype)
    stack[index] = lumen(index)
    return stack


def save(path, pixels, **options):
    """Write a picture; a mask becomes white on black."""
    path.parent.mkdir(parents=True, exist_ok=True)
    pixels = pixels * np.uint8(255) if pixels.dtype == bool else pixels
    Image.fromarray(np.ascontiguousarray(pixels)).save(path, **options)
    return path


def write_dicom(path, frames=RUN.frames, **tags):
    dataset = pydicom.Dataset()
    dataset.SOPClassUID, dataset.Modality = pydicom.uid.XRayAngiographicImageStorage, "XA"
    dataset.StudyInstanceUID, dataset.SeriesInstanceUID = "2.25.1", "2.25.2"
    dataset.PatientName, dataset.PatientID = "Doe^Jane", "DOE-1"
    dataset.ImagerPixelSpacing, dataset.FrameTime = [SPACING_MM] * 2, 100
    dataset.set_pixel_data(frames, "MONOCHROME2", 8)
    dataset.update(tags)
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)
    return path


def command(*arguments):
    return main(list(map(str, arguments)))


def measured(folder, *arguments):
    """The rows that `measure` writes for the original frames."""
    table = folder / "measured.csv"
    assert command("measure", *arguments, "--method", "ms", "-o", table, "--overwrite") == 0
    return [row for row in read_csv(table) if row["layer"] == "original"]
