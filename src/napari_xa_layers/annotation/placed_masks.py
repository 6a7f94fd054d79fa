"""The masks in an array that is moved, scaled or turned against its run."""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.frames import Array, Frames
from napari_xa_layers.core.run import Run
from napari_xa_layers.io.read.masks.pixels import classes_of
from napari_xa_layers.io.read.masks.stored import StoredMask


def placed_masks(
    labels: Frames, matrix: Array, offset: Array, run: Run, index: int
) -> Iterator[StoredMask]:
    """Yield the frames that have a mark. (Y, X) labels belong to frame `index`.

    The run's (frame, row, column) lies at `matrix @ (frame, row, column) + offset` in the labels.
    """
    is_stack = len(labels.shape) == 3
    is_unmoved = np.allclose(matrix, np.eye(3)[-len(matrix) :]) and np.allclose(offset, 0)
    if is_unmoved and tuple(labels.shape) not in (run.frame_shape, tuple(run.frames.shape)):
        raise InputError(
            f"The masks have shape {labels.shape}, but the run has {tuple(run.frames.shape)}."
        )
    if is_stack and not np.allclose(matrix[0, 1:], 0):
        raise InputError("The masks are tilted out of the plane of the frames.")
    for frame in range(run.frame_count) if is_stack else [index]:
        start = matrix[:, 0] * frame + offset
        if is_stack and round(start[0]) not in range(labels.shape[0]):
            continue
        if (plane := np.asarray(labels[round(start[0]) if is_stack else ...])).any():
            classes = ndimage.affine_transform(
                classes_of(plane, on_black=True),
                matrix[-2:, 1:],
                start[-2:],
                run.frame_shape,
                order=0,
                mode="grid-constant",
            )
            if classes.any():
                yield StoredMask(classes, frame=frame)
