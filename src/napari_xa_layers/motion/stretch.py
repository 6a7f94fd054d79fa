"""A long run is fitted in stretches; here they are put together again."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from napari_xa_layers.frames import Image
from napari_xa_layers.motion.attenuation import GreyScale
from napari_xa_layers.motion.background import Background
from napari_xa_layers.motion.fields import Motion, Shape, regrid
from napari_xa_layers.motion.resample import enlarge, visible_part


@dataclass(frozen=True, eq=False)
class Stretch:
    """The fitted background of some frames, at the layers' own resolution."""

    #: The frames that it was fitted to; blank ones are left out.
    indices: list[int]
    background: Background
    scale: GreyScale


def joined_motions(stretches: Sequence[Stretch], frame_count: int, shape: Shape) -> list[Motion]:
    """The moving layers' motions over the whole run, with no mean shift at its start.

    A layer rests in blank frames, and in stretches that have fewer layers.
    """
    joined = []
    for number in range(1, max((len(s.background.motions) for s in stretches), default=0)):
        parts = [
            (stretch.indices, stretch.background.motions[number].resized(shape))
            for stretch in stretches
            if number < len(stretch.background.motions)
        ]
        rows, columns = np.max([motion.grid_shape for _, motion in parts], axis=0)
        known, nodes, reached = [], [], np.zeros(2, np.float32)
        for indices, motion in parts:
            offset = reached - motion.shifts_px[0]
            known += indices
            nodes.append(regrid(motion.nodes, (rows, columns)) + offset[:, None, None])
            reached = motion.shifts_px[-1] + offset
        latest = np.maximum(np.searchsorted(known, np.arange(frame_count), "right") - 1, 0)
        joined.append(Motion(np.concatenate(nodes)[latest], shape))
    return joined


def replay(stretches: Sequence[Stretch], number: int, index: int, shape: Shape) -> Image:
    """The grey levels that a frame would have if this layer were all that it showed."""
    stretch = next((s for s in stretches if index <= s.indices[-1]), stretches[-1])
    background = stretch.background
    if number >= len(background.layers) or index not in stretch.indices:
        return np.full(shape, stretch.scale.typical, np.float32)
    middle = visible_part(background.layers[number], background.motions[0].frame_shape).mean()
    layer = background.layer_in_frame(number, stretch.indices.index(index)) - middle
    return enlarge(stretch.scale.grey(layer), shape)
