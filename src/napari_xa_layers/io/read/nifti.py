"""NIfTI files as frames."""

import gzip
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.frames import check_size
from napari_xa_layers.core.run import Run
from napari_xa_layers.io.quantities import plausible_calibration
from napari_xa_layers.io.read.numpy_files import MAX_IN_MEMORY_BYTES
from napari_xa_layers.io.sources import parsing

SUFFIXES = (".nii", ".nii.gz")
_SUBJECT = "The NIfTI file"


def is_named(path: Path) -> bool:
    return path.name.lower().endswith(SUFFIXES)


def stem_of(path: Path) -> str:
    """The name of any file without its extension, of which NIfTI may have two."""
    return Path(path.stem).stem if path.name.lower().endswith(".nii.gz") else path.stem


def frame_count(path: Path) -> int:
    with _opened(path) as image:
        return math.prod(sorted(image.shape)[:-2])


def read(path: Path) -> Run:
    """Columns run to the patient's left and rows to the back, as ITK makes NIfTI of a picture."""
    from nibabel import orientations

    with _opened(path) as image:
        if len(sides := sorted(side for side in image.shape if side > 1)) not in (2, 3):
            raise InputError(f"{_SUBJECT} must hold frames, but has shape {image.shape}.")
        check_size((math.prod(sides[:-2]), *sides[-2:]))
        if math.prod(sides) * image.get_data_dtype().itemsize > MAX_IN_MEMORY_BYTES:
            raise InputError(f"{_SUBJECT} is past the limit of 4 GB.")
        values = np.atleast_3d(np.asanyarray(image.dataobj).squeeze())
        spacing_mm = list(image.header.get_zooms()[:2])
        lying = orientations.io_orientation(image.affine)
    # A script that saves a bare array gives no directions, or ones that it never chose.
    is_placed = (image.header["sform_code"] or image.header["qform_code"]) and (
        image.affine[:3, 3].any() or (image.affine[:3, :3] < 0).any()
    )
    if is_placed and lying[2, 0] == 2 and np.isfinite(lying).all():
        wanted = orientations.axcodes2ornt("LPS")
        values = orientations.apply_orientation(values, orientations.ornt_transform(lying, wanted))
        spacing_mm = spacing_mm[:: -1 if lying[0, 0] else 1]
    is_calibrated = image.header["xyzt_units"] % 8 == 2 and spacing_mm != [1, 1]  # 2 is mm
    return Run(
        np.ascontiguousarray(values.T, values.dtype.newbyteorder("=")),
        plausible_calibration(spacing_mm[::-1], "unstated", "NIfTI voxel size")
        if is_calibrated
        else None,
        name=stem_of(path),
        path=path.absolute(),
        files=(path.absolute(),),
    )


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    from nibabel import Nifti1Image, Nifti2Image

    with parsing(_SUBJECT), path.open("rb") as file:
        stream = gzip.GzipFile(fileobj=file) if path.suffix.lower() == ".gz" else file
        kind = Nifti2Image if stream.read(8)[4:] == b"n+2\0" else Nifti1Image
        yield kind.from_file_map(kind.make_file_map({"image": stream}), mmap=False)
