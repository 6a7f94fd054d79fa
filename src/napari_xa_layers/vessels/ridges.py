"""How much each pixel looks like the middle of a vessel."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import ndimage

from napari_xa_layers.core.frames import Array, Image, Mask

#: Frames with finer pixels are binned to about this size, so that the work depends on the field.
FINE_CELL_MM = 0.28
_SCALES_MM = (0.45, 0.75, 1.2, 1.8)
_WIDEST_VESSEL_MM = 9.5
#: The flank of an edge curves as a line does, but only the middle of a line has no slope.
_SLOPE_PENALTY = 0.3
_FEWEST_CELLS = 16


@dataclass(frozen=True)
class Grid:
    """A frame's pixels, binned into cells."""

    frame_shape: tuple[int, ...]
    #: Pixels per cell, (row, column).
    bins: tuple[int, int]
    cell_mm: tuple[float, float]

    @classmethod
    def near(
        cls, cell_mm: float, frame_shape: tuple[int, ...], spacing_mm: tuple[float, float]
    ) -> Self:
        rows, columns = (
            max(1, min(int(cell_mm / side + 0.25), count // _FEWEST_CELLS))
            for side, count in zip(spacing_mm, frame_shape, strict=True)
        )
        return cls(frame_shape, (rows, columns), (rows * spacing_mm[0], columns * spacing_mm[1]))

    def cells_in(self, length_mm: float) -> Array:
        """Return a length in cells, (row, column)."""
        return np.asarray(length_mm / np.array(self.cell_mm))

    def box(self, reach_mm: float) -> Array:
        """Return the size of a filter that reaches this far to each side."""
        return np.asarray(2 * np.rint(self.cells_in(reach_mm)).astype(int) + 1)

    def binned(self, image: Array) -> Image:
        (rows, columns), (high, wide) = self.bins, self.frame_shape
        whole = np.pad(image, ((0, -high % rows), (0, -wide % columns)), "edge")
        parts = (whole[r::rows, c::columns] for r in range(rows) for c in range(columns))
        return np.asarray(sum(parts, np.zeros((1, 1), np.float32)) / (rows * columns), np.float32)

    def unbinned(self, mask: Mask) -> Mask:
        whole = mask.repeat(self.bins[0], axis=0).repeat(self.bins[1], axis=1)
        return whole[: self.frame_shape[0], : self.frame_shape[1]]

    def to_cells(self, pixels: Array) -> Array:
        return np.asarray(np.rint(pixels).astype(int) // self.bins)

    def to_pixels(self, cells: Array) -> Array:
        return np.clip((cells + 0.5) * self.bins - 0.5, 0, np.subtract(self.frame_shape, 1))


def depth_below_surroundings(image: Image, grid: Grid) -> Image:
    """Return how much darker each cell is than what is too wide to be a vessel."""
    smooth = ndimage.gaussian_filter(image, grid.cells_in(FINE_CELL_MM))
    return np.asarray(ndimage.grey_closing(smooth, size=grid.box(_WIDEST_VESSEL_MM / 2)) - image)


def ridge_strength(depth: Image, grid: Grid) -> Image:
    """Return the greatest scale-normalised curvature across a bright line, in grey levels."""
    strongest = np.zeros_like(depth)
    smooth, reached_mm = depth, 0.0
    for scale_mm in _SCALES_MM:
        step = grid.cells_in(np.sqrt(scale_mm**2 - reached_mm**2))
        smooth, reached_mm = ndimage.gaussian_filter(smooth, step, truncate=3), scale_mm
        np.maximum(strongest, _line_response(smooth, *grid.cells_in(scale_mm)), out=strongest)
    return strongest


def _line_response(smooth: Image, row_scale: float, column_scale: float) -> Array:
    sy, sx = np.float32(row_scale), np.float32(column_scale)
    padded = np.pad(smooth, 1, "edge")
    across = padded[:, 2:] - padded[:, :-2]
    yy = (padded[2:, 1:-1] + padded[:-2, 1:-1] - 2 * smooth) * (sy * sy / 2)
    xx = (padded[1:-1, 2:] + padded[1:-1, :-2] - 2 * smooth) * (sx * sx / 2)
    xy = (across[2:] - across[:-2]) * (sy * sx / 4)
    slope = np.sqrt(((padded[2:, 1:-1] - padded[:-2, 1:-1]) * sy) ** 2 + (across[1:-1] * sx) ** 2)
    return np.asarray(np.sqrt((yy - xx) ** 2 + xy**2) - yy - xx - _SLOPE_PENALTY / 2 * slope)
