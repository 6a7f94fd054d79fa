"""Stacks as NIfTI, laid out as ITK lays out a run, so that ITK-SNAP and Slicer show it upright."""

import gzip
from pathlib import Path

import numpy as np

from napari_xa_layers.core.frames import Array


def write_nifti(path: Path, stack: Array, spacing_mm: tuple[float, float] | None) -> None:
    """Write (T, Y, X) values, compressed."""
    from nibabel.nifti1 import Nifti1Image

    row_mm, column_mm = spacing_mm or (1, 1)
    affine = np.diag([-column_mm, -row_mm, 1.0, 1.0])
    image = Nifti1Image(stack.T, affine, dtype=stack.dtype)
    image.set_qform(affine, "aligned")
    image.header.set_xyzt_units("mm" if spacing_mm else None)
    with path.open("wb") as file, gzip.GzipFile("", "wb", 3, file, mtime=0) as packed:
        image.to_stream(packed)
