"""Bending an earlier frame onto a later one, by a stiff optical flow (Lucas and Kanade).

The flow is smooth over about 12 mm, so that it cannot pull a rib onto a new vessel.
"""

import math

import numpy as np

from napari_xa_layers.core.filters import binned, blur, pad, unbinned
from napari_xa_layers.core.frames import Array, Image, Mask
from napari_xa_layers.core.kernels import kernel
from napari_xa_layers.separation.shifts import Shift, shifted

#: The flow has one node for each square of this many cells.
NODE_CELLS = 8
#: From coarse to fine: (cells in a texture's pixel, steps, the window's sigma in nodes).
_STAGES = ((8, 3, 1.6), (4, 3, 1.1))
#: Where the texture's squared slope is less than this, the flow follows its surroundings.
_STIFFNESS = 0.0006
#: A misfit of this size in the texture, as under a new vessel, has half the say.
_HALF_SAY_MISFIT = 0.3

Textures = tuple[Image, ...]


def textures_of(cells: Image) -> Textures:
    """The detail at each stage's size, between -1 and 1 so that no wire outvotes the lung."""
    textures = []
    for factor, _, _ in _STAGES:
        small = binned(cells, (factor, factor))
        detail = blur(small, 0.7) - blur(small, 2.5)
        strength = np.abs(detail)
        textures.append(detail / (strength + 2 * strength.mean() + np.float32(1e-9)))
    return tuple(textures)


def flow_between(before: Textures, now: Textures, pan: Shift) -> Array:
    """For each node of `now`, the (rows, columns) of cells to its place in `before`."""
    flow = np.empty((2, *now[0].shape), np.float32)
    flow[0], flow[1] = -pan[0], -pan[1]
    sums = np.empty((5, *now[0].shape), np.float32)
    for (factor, steps, window), source, target in zip(_STAGES, before, now, strict=True):
        flow /= factor
        for _ in range(steps):
            _normal_equations(source, target, flow, NODE_CELLS // factor, sums)
            _solve(blur(sums, window), blur(flow, 2 * window), flow)
        flow *= factor
    return flow


def likeliest_pan(before: Textures, now: Textures, *pans: Shift) -> Shift:
    """Choose by the middle of the frames, as the collimator's blades move with no pan."""
    middle = tuple(slice(side // 8, side - side // 8) for side in now[0].shape)

    def match(pan: Shift) -> float:
        moved = shifted(before[0], (pan[0] / NODE_CELLS, pan[1] / NODE_CELLS))
        return float((moved * now[0])[middle].sum())

    return max(pans, key=match)


def bent(cells: Image, flow: Array) -> tuple[Image, Mask]:
    """Return the earlier cells in their new places, and the places that were in view before."""
    down, right = (unbinned(part, cells.shape, (NODE_CELLS, NODE_CELLS)) for part in flow)
    moved, was_in_view = np.empty_like(cells), np.empty(cells.shape, bool)
    corners = np.empty(cells.shape[1], np.uint32)
    _resample(pad(cells, 1).ravel(), down, right, corners, moved, was_in_view)
    return moved, was_in_view


@kernel
def _normal_equations(before: Image, now: Image, flow: Array, side: int, sums: Array) -> None:
    """The means over each node of the terms whose solution is the whole flow, not a step."""
    rows, columns = now.shape
    half, scale = np.float32(0.5), np.float32(_HALF_SAY_MISFIT**-2)
    share = np.float32(1 / side**2)
    for row in range(flow.shape[1]):
        for column in range(flow.shape[2]):
            down, right = flow[0, row, column], flow[1, row, column]
            whole_down, whole_right = math.floor(down), math.floor(right)
            v, u = down - np.float32(whole_down), right - np.float32(whole_right)
            yy = xy = xx = pull_down = pull_right = np.float32(0)
            top, left = row * side, column * side
            for y in range(max(top, -whole_down), min(top + side, rows, rows - 1 - whole_down)):
                upper, lower = before[y + whole_down], before[y + whole_down + 1]
                stop = min(left + side, columns, columns - 1 - whole_right)
                for x in range(max(left, -whole_right), stop):
                    at = x + whole_right
                    a, b, c, d = upper[at], upper[at + 1], lower[at], lower[at + 1]
                    above, below = a + u * (b - a), c + u * (d - c)
                    misfit = now[y, x] - above - v * (below - above)
                    slope_y, slope_x = half * (c + d - a - b), half * (b + d - a - c)
                    weight = share / (np.float32(1) + scale * misfit * misfit)
                    wanted = weight * (misfit + slope_y * down + slope_x * right)
                    yy += weight * slope_y * slope_y
                    xy += weight * slope_y * slope_x
                    xx += weight * slope_x * slope_x
                    pull_down += slope_y * wanted
                    pull_right += slope_x * wanted
            for term, value in enumerate((yy, xy, xx, pull_down, pull_right)):
                sums[term, row, column] = value


@kernel
def _solve(sums: Array, surroundings: Array, flow: Array) -> None:
    stiffness = np.float32(_STIFFNESS)
    for row in range(flow.shape[1]):
        for column in range(flow.shape[2]):
            yy, xx = sums[0, row, column] + stiffness, sums[2, row, column] + stiffness
            xy = sums[1, row, column]
            down = sums[3, row, column] + stiffness * surroundings[0, row, column]
            right = sums[4, row, column] + stiffness * surroundings[1, row, column]
            flow[0, row, column] = (xx * down - xy * right) / (yy * xx - xy * xy)
            flow[1, row, column] = (yy * right - xy * down) / (yy * xx - xy * xy)


@kernel
def _resample(
    padded: Array, down: Image, right: Image, corners: Array, moved: Image, is_inside: Mask
) -> None:
    """Read a flat image with a margin of one cell. The shifts are overwritten."""
    rows, columns = moved.shape
    zero, last_row, last_column = np.float32(0), np.float32(rows - 1), np.float32(columns - 1)
    stride = np.int32(columns + 2)
    upper, lower = padded[stride + 1 :], padded[2 * stride + 1 :]
    for row in range(rows):
        v, u, inside, target = down[row], right[row], is_inside[row], moved[row]
        # This loop runs in vector instructions, which the scattered reads would prevent.
        for column in range(columns):
            wanted_y, wanted_x = (
                np.float32(row) + v[column],
                np.float32(np.int32(column)) + u[column],
            )
            y, x = min(max(wanted_y, zero), last_row), min(max(wanted_x, zero), last_column)
            inside[column] = abs(y - wanted_y) + abs(x - wanted_x) < np.float32(2)
            top, left = np.int32(y), np.int32(x)
            v[column], u[column] = y - np.float32(top), x - np.float32(left)
            corners[column] = top * stride + left
        for column in range(columns):
            at, beside = corners[column], corners[column] + np.uint32(1)
            above = upper[at] + u[column] * (upper[beside] - upper[at])
            below = lower[at] + u[column] * (lower[beside] - lower[at])
            target[column] = above + v[column] * (below - above)
