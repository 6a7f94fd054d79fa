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
#: By NIfTI's numbers for metres, millimetres and micrometres.
_MM_PER_UNIT = {1: 1000.0, 2: 1.0, 3: 0.001}
#: NIfTI's axis from the feet to the head.
_UP = 2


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
    with _opened(path) as image:
        if len(sides := sorted(side for side in image.shape if side > 1)) not in (2, 3):
            raise InputError(f"{_SUBJECT} must hold frames, but has shape {image.shape}.")
        check_size((math.prod(sides[:-2]), *sides[-2:]))
        if math.prod(sides) * image.get_data_dtype().itemsize > MAX_IN_MEMORY_BYTES:
            raise InputError(f"{_SUBJECT} is past the limit of 4 GB.")
        values = np.atleast_3d(np.asanyarray(image.dataobj))
        axes, flipped = _axes_by_header(image, values.shape[:3])
    values = np.flip(values, tuple(flipped)).transpose(*axes, *range(3, values.ndim))
    sizes = image.header["pixdim"][1:4][axes].tolist()
    spacing = [size for size, side in zip(sizes, values.shape, strict=False) if side > 1][:2]
    mm_per_unit = _MM_PER_UNIT.get(image.header["xyzt_units"] % 8, 0) * (spacing != [1, 1])
    spacing_mm = [size * mm_per_unit for size in spacing[::-1]]
    return Run(
        np.ascontiguousarray(np.atleast_3d(values.squeeze()).T, values.dtype.newbyteorder("=")),
        plausible_calibration(spacing_mm, "unstated", "NIfTI voxel size"),
        name=stem_of(path),
        path=path.absolute(),
        files=(path.absolute(),),
    )


def _axes_by_header(image: Any, sides: tuple[int, ...]) -> tuple[list[int], list[int]]:
    """Return the stored axes of columns, rows and slices, and those of them that run backwards.

    Slices go up the body. Where the picture itself runs along the body, programs disagree on which
    way its rows and its slices go, so these stay as they are stored.
    """
    from nibabel import orientations

    turn, origin = image.affine[:3, :3], image.affine[:3, 3]
    # A script that saves a bare array gives no directions, or ones that it never chose.
    is_chosen = origin.any() or not np.array_equal(turn, np.diag(np.abs(np.diag(turn))))
    if not ((image.header["sform_code"] or image.header["qform_code"]) and is_chosen):
        return [0, 1, 2], []
    if not np.isfinite(lying := orientations.io_orientation(image.affine)).all():
        return [0, 1, 2], []
    along, is_backwards = lying[:, 0].astype(int).tolist(), lying[:, 1] < 0
    is_backwards ^= lying[:, 0] != _UP  # NIfTI counts to the right and to the front
    slices = along.index(_UP)
    if 1 in sides and sides[slices] > 1:
        slices = sides.index(1)
    elif sides[2] < sides[slices] and slices != 2:
        slices = 2
    axes = sorted(range(3), key=lambda axis: (axis == slices, along[axis]))
    return axes, [a for a in axes if is_backwards[a] and (a == slices) == (along[a] == _UP)]


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    from nibabel import Nifti1Image, Nifti2Image

    with parsing(_SUBJECT), path.open("rb") as file:
        stream = gzip.GzipFile(fileobj=file) if path.suffix.lower() == ".gz" else file
        kind = Nifti2Image if stream.read(8)[4:] == b"n+2\0" else Nifti1Image
        yield kind.from_file_map(kind.make_file_map({"image": stream}), mmap=False)
