"""Motions in compact form, and the warps that they define."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from napari_xa_layers.core.frames import Array, Box, Image
from napari_xa_layers.separation.motion import loops

Shape = tuple[int, int]

#: A compact motion departs from the dense one by no more than this.
_TOLERANCE_PX = 0.02


def node_weights(length: int, node_count: int) -> Image:
    """The (length, node_count) matrix that interpolates linearly from end to end."""
    position = np.linspace(0, node_count - 1, length)[:, None]
    return np.asarray(np.maximum(1 - np.abs(position - np.arange(node_count)), 0), np.float32)


def regrid(values: Array, shape: Shape) -> Image:
    """Interpolate the last two axes onto another grid with the same corners."""
    for axis, length in zip((-2, -1), shape, strict=True):
        known = values.shape[axis]
        if known != length:
            position = np.linspace(0, known - 1, length)
            before = position.astype(int)
            share = (position - before).astype(np.float32).reshape(-1, *[1] * (-1 - axis))
            low = values.take(before, axis)
            values = low + share * (values.take(np.minimum(before + 1, known - 1), axis) - low)
    return np.ascontiguousarray(values, np.float32)


@dataclass(frozen=True, eq=False)
class Motion:
    """How one layer moves: frame t at x shows the layer at x + displacement(t, x).

    `nodes`, (T, 2, rows, columns), holds (row, column) displacements in pixels on a regular grid
    from corner to corner of the frame; between nodes they are interpolated bilinearly.
    """

    nodes: Image
    frame_shape: Shape

    @classmethod
    def from_shifts(cls, shifts_px: Array, frame_shape: Shape) -> Self:
        """A translation by (T, 2) displacements."""
        return cls(regrid(shifts_px[:, :, None, None], (2, 2)), frame_shape)

    @classmethod
    def still(cls, frame_count: int, frame_shape: Shape) -> Self:
        return cls.from_shifts(np.zeros((frame_count, 2)), frame_shape)

    @classmethod
    def from_dense(cls, fields: Array) -> Self:
        """Keep (T, 2, Y, X) displacements on the coarsest grid that reproduces them."""
        shape = fields.shape[2], fields.shape[3]
        cells = 1
        while True:
            grid = max(2, min(cells + 1, shape[0])), max(2, min(cells + 1, shape[1]))
            if cells + 1 >= max(shape) or all(
                np.abs(regrid(regrid(field, grid), shape) - field).max() <= _TOLERANCE_PX
                for field in fields
            ):
                return cls(np.stack([regrid(field, grid) for field in fields]), shape)
            cells *= 2

    @property
    def grid_shape(self) -> Shape:
        return self.nodes.shape[2], self.nodes.shape[3]

    @property
    def reach_px(self) -> Image:
        """The largest displacement along rows and along columns."""
        return np.asarray(np.abs(self.nodes).max(axis=(0, 2, 3)))

    @property
    def shifts_px(self) -> Image:
        """The mean displacement in each frame, (T, 2). The layer is seen to move the other way."""
        return np.asarray(self.nodes.mean(axis=(2, 3)))

    @property
    def is_still(self) -> bool:
        return bool((self.nodes == self.nodes[0]).all())

    def dense(self, index: int) -> Image:
        """The (2, Y, X) displacements of one frame."""
        return regrid(self.nodes[index], self.frame_shape)

    def of_frames(self, chosen: Array | slice) -> Self:
        return type(self)(np.ascontiguousarray(self.nodes[chosen]), self.frame_shape)

    def centred(self) -> Self:
        """The same motion of a layer that is shifted to the middle of its travel."""
        shifts = self.shifts_px
        middle = (shifts.min(axis=0) + shifts.max(axis=0)) / 2
        return type(self)(self.nodes - middle[:, None, None], self.frame_shape)

    def resized(self, frame_shape: Shape) -> Self:
        """The same motion, for frames resampled to another size."""
        zoom = np.divide(frame_shape, self.frame_shape).astype(np.float32)[:, None, None]
        grid = np.clip(frame_shape, 2, self.grid_shape)
        return type(self)(regrid(self.nodes, (grid[0], grid[1])) * zoom, frame_shape)

    def within(self, box: Box) -> Self:
        """The same motion, for frames that are cut to a box or, beyond their edges, widened."""
        if box == (0, 0, *self.frame_shape):
            return self
        from scipy.interpolate import make_interp_spline  # slow to import

        nodes = self.nodes
        for axis, side, first, stop in zip((2, 3), self.frame_shape, box[:2], box[2:], strict=True):
            cells = nodes.shape[axis] - 1
            start, end = (place * cells / max(side - 1, 1) for place in (first, stop - 1))
            finer = np.linspace(start, end, 2 * math.ceil(end - start) + 1).clip(0, cells)
            # One cell is a straight line, which goes on. Other grids need nodes in between.
            places = [start, end] if cells == 1 else finer
            nodes = make_interp_spline(np.arange(cells + 1), nodes, k=1, axis=axis)(places)
        return type(self)(
            np.ascontiguousarray(nodes, np.float32), (box[2] - box[0], box[3] - box[1])
        )

    def warp(self, layer: Image) -> Image:
        """Return (T, Y, X): the layer as each frame shows it. A margin must be even all round."""
        frames = np.zeros((len(self.nodes), *self.frame_shape), np.float32)
        loops.add_warped(np.ascontiguousarray(layer, np.float32), self.nodes, frames)
        return frames


def layer_shape(motions: Sequence[Motion]) -> Shape:
    """The frame with a margin for what moves into view, of up to one frame on each side."""
    reach_px = np.max([motion.reach_px for motion in motions], axis=0)
    rows, columns = (
        side + 2 * (min(math.ceil(reach), side) + 1)
        for side, reach in zip(motions[0].frame_shape, reach_px, strict=True)
    )
    return rows, columns


def stacked_nodes(motions: Sequence[Motion]) -> Image:
    """Return (T, N, 2, rows, columns): all motions on the finest of their grids."""
    rows, columns = np.max([motion.grid_shape for motion in motions], axis=0)
    return np.stack([regrid(motion.nodes, (rows, columns)) for motion in motions], axis=1)
