"""What lies around a pixel. The extremes are many times faster than the general filters."""

import numpy as np

from napari_xa_layers.core.frames import Array, Mask

#: The (row, column) steps of the four ways through a pixel.
STEPS_ACROSS = np.array([(0, 1), (1, 0), (1, 1), (1, -1)])


def first_beyond(area: Mask, starts: Array, step: Array, most_steps: int) -> Array:
    """Go from each of (n, 2) pixels to the first one outside an area that has a free rim."""
    strides = area.shape[1], 1
    places, flat_step, inside = (
        (starts @ strides).astype(np.intp),
        int(step @ strides),
        area.ravel(),
    )
    step_counts, going = np.zeros(len(starts), int), np.arange(len(starts))
    for done in range(most_steps):
        if not (going := going[inside[places[going] + done * flat_step]]).size:
            break
        step_counts[going] = done + 1
    return np.asarray(starts + step_counts[:, None] * step)


def local_max(image: Array, reach_rows: int, reach_columns: int | None = None) -> Array:
    """The largest value within this many rows and columns of each pixel; on a mask, a dilation."""
    return _extreme(np.maximum, image, reach_rows, reach_columns)


def local_min(image: Array, reach_rows: int, reach_columns: int | None = None) -> Array:
    return _extreme(np.minimum, image, reach_rows, reach_columns)


def _extreme(pick: np.ufunc, image: Array, reach_rows: int, reach_columns: int | None) -> Array:
    reaches = reach_rows, reach_rows if reach_columns is None else reach_columns
    result = np.pad(image, [(reach, reach) for reach in reaches], "edge")
    for reach in reaches:
        covered, wanted = 1, 2 * reach + 1
        while covered < wanted:
            shift = min(covered, wanted - covered)
            result = pick(result[:-shift], result[shift:])
            covered += shift
        result = result.T
    return result
