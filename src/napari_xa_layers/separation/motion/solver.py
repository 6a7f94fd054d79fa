"""Finding the layers, given their motions."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from napari_xa_layers.core.errors import InputError, validated
from napari_xa_layers.core.frames import Image
from napari_xa_layers.core.progress import Progress, ignore_progress, part_of
from napari_xa_layers.separation.motion.checks import checked_frames, checked_motions
from napari_xa_layers.separation.motion.energy import DataTerm, Energy, EnergySettings, Prior
from napari_xa_layers.separation.motion.fields import Motion, Shape, layer_shape
from napari_xa_layers.separation.motion.resample import rescale_layers, resized_all, visible_part

DEFAULT_ITERATIONS = 480
MAX_ITERATIONS = 100_000

_COARSEST_SIDE_PX = 32
#: Each finer level takes a share of the iterations of the one before, down to a least share.
_LEVEL_SHARE, _LEAST_SHARE = 0.4, 1 / 32
#: Keeps steps finite at pixels that neither a frame nor a prior holds.
_LEAST_BEND = 1e-3


def separate_motion_layers(
    frames: Any,
    motions: Any,
    data_term: DataTerm = "robust",
    prior: Prior = "bilateral-tv",
    *,
    iterations: int = DEFAULT_ITERATIONS,
    progress: Progress = ignore_progress,
    **settings: float,
) -> Image:
    """Split frames into layers that move as given.

    Parameters
    ----------
    frames : (T, Y, X) array
        Additive, about 0 to 1, with attenuation bright.
    motions : (T, N, 2, Y, X) array
        (row, column) pixels: frame t at x shows layer n at x + motions[t, n, :, x].
    data_term : "l2", "l1" or "robust"
    prior : "none", "tikhonov", "tv" or "bilateral-tv"
    iterations : int
        Steps at the coarsest resolution; each finer one takes 0.4 times as many.
    progress : callable, optional
        Takes the share done, and cancels by raising.
    **settings
        `exponent` of the robust term (0.25), `noise_level` (0.004), `smoothness` (0.012) and
        `sparsity` (0.002); see `EnergySettings`.

    Returns
    -------
    (N, Y, X) float32 array
        No frame tells how a constant is shared among layers: it goes to the stillest.

    References
    ----------
    .. [1] Fischer et al., Information Processing in Medical Imaging (2015).
       :doi:`10.1007/978-3-319-19992-4_22`

    Examples
    --------
    >>> scene, shifts = np.zeros((48, 48)), np.arange(-3, 4)
    >>> scene[20:30, 10:38] = 0.2
    >>> frames = np.stack([0.3 + np.roll(scene, -shift, axis=0) for shift in shifts])
    >>> motions = np.zeros((len(frames), 2, 2, 48, 48))
    >>> motions[:, 1, 0] = shifts[:, None, None]
    >>> still, moving = xa.separate_motion_layers(frames, motions)
    >>> bool(abs(moving - scene).mean() < 0.01)
    True
    """
    energy = validated(EnergySettings, {"data_term": data_term, "prior": prior, **settings})
    if not isinstance(iterations, int | np.integer) or not 1 <= iterations <= MAX_ITERATIONS:
        raise InputError(
            f"iterations must be a whole number from 1 to {MAX_ITERATIONS}, not {iterations!r}."
        )
    stack = checked_frames(frames)
    compact = checked_motions(motions, stack.shape)
    layers = fit_layers(stack, compact, energy, iterations, progress=progress)
    return visible_part(layers, compact[0].frame_shape).copy()


def fit_layers(
    frames: Image,
    motions: Sequence[Motion],
    settings: EnergySettings,
    iterations: int,
    trust: Image | None = None,
    progress: Progress = ignore_progress,
) -> Image:
    """Minimise the energy from coarse to fine; return the layers with their margins.

    Broad shading passes between layers very slowly, so it is settled where steps are cheap.
    """
    shapes = _pyramid(motions[0].frame_shape)
    counts = [
        max(1, round(iterations * max(_LEVEL_SHARE**level, _LEAST_SHARE)))
        for level in range(len(shapes))
    ]
    cost = np.cumsum([0, *(np.prod(shapes, axis=1) * counts)])
    for level, shape in enumerate(shapes):
        small = resized_all(frames, shape)
        moves = [motion.resized(shape) for motion in motions]
        # The data term grows with the area, total variation only with the side.
        smoothness = settings.smoothness * 0.5 ** (len(shapes) - 1 - level)
        energy = Energy(
            small,
            moves,
            settings.model_copy(update={"smoothness": smoothness}),
            None if trust is None else resized_all(trust, shape),
        )
        if level == 0:
            start = np.zeros((len(motions), *shape), np.float32)
            start[energy.stillest] = small.min(axis=0)
        zoom = np.divide(shape, shapes[max(level - 1, 0)])
        start = descend(
            energy,
            rescale_layers(start, zoom, layer_shape(moves)),
            counts[level],
            part_of(progress, cost[level] / cost[-1], cost[level + 1] / cost[-1]),
        )
    return start


def descend(
    energy: Energy, layers: Image, iterations: int, progress: Progress = ignore_progress
) -> Image:
    """Step to the bottom of each bounding parabola in turn, with Nesterov's momentum."""
    floor = np.full((len(layers), 1, 1), 0 if energy.settings.non_negative else -np.inf, np.float32)
    floor[energy.stillest] = -np.inf
    ahead = layers
    for step in range(iterations):
        progress(step / iterations)
        slope, bend = energy.slopes(ahead)
        moved = np.maximum(ahead - slope / np.maximum(bend, _LEAST_BEND), floor)
        ahead = moved + np.float32(step / (step + 3)) * (moved - layers)
        layers = moved
    return layers


def _pyramid(shape: Shape) -> list[Shape]:
    shapes = [shape]
    while max(shapes[0]) > _COARSEST_SIDE_PX:
        shapes.insert(0, (-(-shapes[0][0] // 2), -(-shapes[0][1] // 2)))
    return shapes
