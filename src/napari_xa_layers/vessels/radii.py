"""From a vessel's mask to its radius, and back. Only the vessel's own cells take time."""

import numpy as np

from napari_xa_layers.core.frames import Array, Image, Indices, Mask
from napari_xa_layers.core.kernels import kernel


def radii_in(mask: Mask) -> Image:
    """Return each cell's distance from the nearest one outside the mask, as SciPy's EDT does."""
    radii = np.empty(mask.shape, np.float32)
    _distances(np.ascontiguousarray(mask), np.empty_like(radii), radii)
    return radii


def tube_along(path: Indices, radii_px: Array, shape: tuple[int, ...]) -> Mask:
    """Return the union of a disc around each pixel of a path."""
    tube = np.zeros(shape, bool)
    _draw_discs(np.array(path, float, order="C").reshape(-1, 2), np.array(radii_px, float), tube)
    return tube


@kernel
def _distances(mask: Mask, upright: Image, radii: Image) -> None:
    rows, columns = mask.shape
    for row in range(rows):
        for column in range(columns):
            above = upright[row - 1, column] if row else np.float32(rows + columns)
            upright[row, column] = (above + np.float32(1)) * mask[row, column]
    for row in range(rows - 2, -1, -1):
        for column in range(columns):
            upright[row, column] = min(
                upright[row, column], upright[row + 1, column] + np.float32(1)
            )
    for row in range(rows):
        for column in range(columns):
            least, step = upright[row, column] ** 2, 1
            while step * step < least:
                beside = min(
                    upright[row, max(column - step, 0)],
                    upright[row, min(column + step, columns - 1)],
                )
                least, step = min(least, np.float32(step * step) + beside * beside), step + 1
            radii[row, column] = np.sqrt(least)


@kernel
def _draw_discs(centres: Array, radii: Array, tube: Mask) -> None:
    for at in range(len(centres)):
        y, x, radius = centres[at, 0], centres[at, 1], radii[at]
        for row in range(max(int(y - radius), 0), min(int(y + radius) + 1, len(tube))):
            for column in range(max(int(x - radius), 0), min(int(x + radius) + 1, tube.shape[1])):
                tube[row, column] |= (row - y) ** 2 + (column - x) ** 2 < radius**2
