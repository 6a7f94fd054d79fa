"""Moving a layer so that the frames are explained better, by Gauss–Newton steps."""

from collections.abc import Sequence

import numpy as np

from napari_xa_layers.core.frames import Array, Image
from napari_xa_layers.separation.motion.fields import Motion, node_weights

#: The linearisation holds for about this far.
_LONGEST_STEP_PX = 2.0
#: Holds a layer where it is along directions in which it has no edges.
_DAMPING = 0.01
#: The layer has adapted to the present motion, so a plain step falls short.
_OVERSHOOT = 1.5


def residual_of(frames: Image, layers: Image, motions: Sequence[Motion]) -> Image:
    """What the layers leave unexplained, (T, Y, X)."""
    residual = frames.copy()
    for layer, motion in zip(layers, motions, strict=True):
        residual -= motion.warp(layer)
    return residual


def improve_motion(
    motion: Motion, layer: Image, residual: Image, weight: Image, stiffness: float
) -> Motion:
    """Return the motion after one step for every frame.

    `weight` weighs the pixels of `residual`. `stiffness` is what a difference between neighbouring
    nodes costs, relative to the same shift of the whole layer.
    """
    count, (rows, columns) = len(residual), motion.grid_shape
    by_row, by_column = map(node_weights, motion.frame_shape, motion.grid_shape)
    row_pairs, column_pairs = (
        np.einsum("pi,pk->pik", basis, basis).reshape(len(basis), -1)
        for basis in (by_row, by_column)
    )
    edges = [motion.warp(np.gradient(layer, axis=axis)) for axis in range(2)]
    normal = np.empty((count, 2, rows, columns, 2, rows, columns))
    pull = np.empty((count, 2, rows, columns))
    for a in range(2):
        weighted = weight * edges[a]
        pull[:, a] = by_row.T @ (weighted * residual) @ by_column
        for b in range(a, 2):
            block = row_pairs.T @ (weighted * edges[b]) @ column_pairs
            block = block.reshape(count, rows, rows, columns, columns).swapaxes(2, 3)
            normal[:, a, :, :, b] = normal[:, b, :, :, a] = block
    size = 2 * rows * columns
    data = normal.reshape(count, size, size)
    typical = data.sum(axis=(1, 2)).mean() / size
    if typical <= 0:
        return motion
    springs = stiffness * typical * np.kron(np.eye(2), _springs(rows, columns))
    wanted = pull.reshape(count, size) - motion.nodes.reshape(count, size) @ springs
    system = data + springs + _DAMPING * typical * np.eye(size)
    step = _OVERSHOOT * np.linalg.solve(system, wanted[..., None])[..., 0]
    step /= np.maximum(np.abs(step).max(axis=1, keepdims=True) / _LONGEST_STEP_PX, 1)
    nodes = motion.nodes + step.reshape(motion.nodes.shape).astype(np.float32)
    return Motion(nodes, motion.frame_shape)


def _springs(rows: int, columns: int) -> Array:
    """The quadratic form of the squared differences between neighbouring nodes."""
    down, right = (np.diff(np.eye(count), axis=0) for count in (rows, columns))
    return np.kron(down.T @ down, np.eye(columns)) + np.kron(np.eye(rows), right.T @ right)
