"""The compiled loops: bilinear warps, their adjoints, and the two parts of the energy.

A layer is stored with a margin on every side, and a motion as displacements at the nodes of a
regular grid from corner to corner of the frame. Neither a matrix nor a dense field is ever built.
"""

import numpy as np
from numpy.typing import NDArray

from napari_xa_layers.core.frames import Image
from napari_xa_layers.core.kernels import kernel

Indices = NDArray[np.uint32]

_ONE = np.float32(1)
_NEXT = np.uint32(1)


@kernel
def _locate_row(
    nodes: Image, y: int, rows: int, height: int, width: int, corners: Indices, shares: Image
) -> None:
    """Find where row `y` of a frame lies in a `height` × `width` layer.

    `corners` gets each pixel's upper left neighbour, `shares` its distance down and right of it.
    """
    columns = len(corners)
    _, node_rows, node_columns = nodes.shape
    position = y * (node_rows - 1) / max(rows - 1, 1)
    above = min(int(position), node_rows - 2)
    below = np.float32(position - above)
    down, right = shares[0], shares[1]
    cell_px = max(columns - 1, 1) / (node_columns - 1)
    for axis in range(2):
        upper, lower, out = nodes[axis, above], nodes[axis, above + 1], shares[axis]
        if node_columns == columns:
            for x in range(columns):
                out[x] = upper[x] + below * (lower[x] - upper[x])
            continue
        for cell in range(node_columns - 1):
            start = upper[cell] + below * (lower[cell] - upper[cell])
            end = upper[cell + 1] + below * (lower[cell + 1] - upper[cell + 1])
            slope = np.float32((end - start) / cell_px)
            edge = np.float32(cell * cell_px)
            stop = (
                columns if cell == node_columns - 2 else min(int((cell + 1) * cell_px) + 1, columns)
            )
            for x in range(np.uint32(np.ceil(edge)), np.uint32(stop)):
                out[x] = start + slope * (np.float32(x) - edge)
    first_row = np.float32(y + (height - rows) // 2)
    first_column = np.float32((width - columns) // 2)
    for x in range(columns):
        row = min(max(first_row + down[x], np.float32(0)), np.float32(height - 1))
        column = first_column + np.float32(x) + right[x]
        column = min(max(column, np.float32(0)), np.float32(width - 1))
        top = min(np.floor(row), np.float32(height - 2))
        left = min(np.floor(column), np.float32(width - 2))
        down[x], right[x] = row - top, column - left
        corners[x] = np.int32(top) * np.int32(width) + np.int32(left)


@kernel
def _gather_row(flat: Image, width: int, corners: Indices, shares: Image, out: Image) -> None:
    below = np.uint32(width)
    for x in range(len(out)):
        at, down, right = corners[x], shares[0, x], shares[1, x]
        upper = flat[at] + right * (flat[at + _NEXT] - flat[at])
        lower = flat[at + below] + right * (flat[at + below + _NEXT] - flat[at + below])
        out[x] += upper + down * (lower - upper)


@kernel
def _scatter_row(pairs: Image, width: int, corners: Indices, shares: Image, flat: Image) -> None:
    """The adjoint of `_gather_row`, for two rows at once: `flat` interleaves two layers."""
    below, two, three = np.uint32(2 * width), np.uint32(2), np.uint32(3)
    for x in range(len(corners)):
        at, down, right = two * corners[x], shares[0, x], shares[1, x]
        first, second = pairs[0, x], pairs[1, x]
        for start, share in ((at, _ONE - down), (at + below, down)):
            on_right = share * right
            on_left = share - on_right
            flat[start] += on_left * first
            flat[start + _NEXT] += on_left * second
            flat[start + two] += on_right * first
            flat[start + three] += on_right * second


@kernel
def add_warped(layer: Image, nodes: Image, frames: Image) -> None:
    """Add to each frame the layer as that frame shows it; `nodes` is (T, 2, rows, columns)."""
    count, rows, columns = frames.shape
    height, width = layer.shape
    corners, shares = np.empty(columns, np.uint32), np.empty((2, columns), np.float32)
    flat = layer.reshape(-1)
    for t in range(count):
        for y in range(rows):
            _locate_row(nodes[t], y, rows, height, width, corners, shares)
            _gather_row(flat, width, corners, shares, frames[t, y])


@kernel
def _weigh_row(residual: Image, exponent: float, scale: float, out: Image) -> None:
    """ρ′(r)/r, the weight of iteratively reweighted least squares."""
    inverse = np.float32(1 / scale)
    for x in range(len(out)):
        out[x] = _ONE / (_ONE + (residual[x] * inverse) ** 2)
    if exponent == 0.25:  # square roots are many times faster than a general power
        for x in range(len(out)):
            root = np.sqrt(out[x])
            out[x] = inverse * root * np.sqrt(root)
    elif exponent == 0.5:
        for x in range(len(out)):
            out[x] = inverse * np.sqrt(out[x])
    else:
        for x in range(len(out)):
            out[x] = inverse * out[x] ** np.float32(1 - exponent)


@kernel
def add_data_slopes(
    layers: Image,
    nodes: Image,
    moves: NDArray[np.bool_],
    frames: Image,
    trust: Image,
    exponent: float,
    scale: float,
    sums: Image,
) -> None:
    """Warp, compare and warp back in one pass.

    `sums`, (N, height, width, 2), gains Wᵀρ′(r) and Wᵀ(ρ′(r)/r). `nodes` is (T, N, 2, …), and
    `trust` weighs the pixels of each frame, or of all frames if it holds only one.
    """
    count, rows, columns = frames.shape
    layer_count, height, width = layers.shape
    corners = np.empty((layer_count, columns), np.uint32)
    shares = np.empty((layer_count, 2, columns), np.float32)
    pairs = np.empty((2, columns), np.float32)
    residual, weight = pairs[0], pairs[1]
    flat_layers, flat_sums = layers.reshape(layer_count, -1), sums.reshape(layer_count, -1)
    for t in range(count):
        for y in range(rows):
            start = (y + (height - rows) // 2) * width + (width - columns) // 2
            frame_row, trust_row = frames[t, y], trust[t % len(trust), y]
            for x in range(columns):
                residual[x] = -frame_row[x]
            for n in range(layer_count):
                if moves[n]:
                    _locate_row(nodes[t, n], y, rows, height, width, corners[n], shares[n])
                    _gather_row(flat_layers[n], width, corners[n], shares[n], residual)
                else:
                    still_row = flat_layers[n][start:]
                    for x in range(columns):
                        residual[x] += still_row[x]
            _weigh_row(residual, exponent, scale, weight)
            for x in range(columns):
                weight[x] *= trust_row[x]
                residual[x] *= weight[x]
            for n in range(layer_count):
                if moves[n]:
                    _scatter_row(pairs, width, corners[n], shares[n], flat_sums[n])
                else:
                    still_sums = flat_sums[n][2 * start :]
                    for x in range(columns):
                        still_sums[2 * x] += residual[x]
                        still_sums[2 * x + 1] += weight[x]


@kernel
def add_pair_slopes(
    layer: Image, down: int, right: int, weight: float, knee: float, slope: Image, bend: Image
) -> None:
    """Add the gradient and a curvature bound of weight · Σ √((L(x + d) − L(x))² + knee²)."""
    height, width = layer.shape
    first, stop = max(0, -right), width - max(0, right)
    factor, floor = np.float32(weight), np.float32(knee * knee)
    pull, stiffness = np.empty((2, max(stop - first, 0)), np.float32)
    for y in range(height - down):
        here, there = layer[y, first:stop], layer[y + down, first + right :]
        for x in range(len(pull)):
            step = there[x] - here[x]
            stiffness[x] = factor / np.sqrt(step * step + floor)
            pull[x] = stiffness[x] * step
        for row, column, sign in ((y, first, -_ONE), (y + down, first + right, _ONE)):
            slope_row, bend_row = slope[row, column:], bend[row, column:]
            for x in range(len(pull)):
                slope_row[x] += sign * pull[x]
                bend_row[x] += stiffness[x] + stiffness[x]
