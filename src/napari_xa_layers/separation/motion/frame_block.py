"""A long run is fitted in blocks; here they are put together again."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from napari_xa_layers.core.filters import resized
from napari_xa_layers.core.frames import Image
from napari_xa_layers.separation.attenuation import GreyScale
from napari_xa_layers.separation.motion.background import Background
from napari_xa_layers.separation.motion.fields import Motion, Shape, regrid
from napari_xa_layers.separation.motion.resample import visible_part


@dataclass(frozen=True, eq=False)
class FrameBlock:
    """The fitted background of some frames, at the layers' own resolution."""

    #: The frames that it was fitted to; blank ones are left out.
    indices: list[int]
    background: Background
    scale: GreyScale


def joined_motions(blocks: Sequence[FrameBlock], frame_count: int, shape: Shape) -> list[Motion]:
    """The moving layers' motions over the whole run, with no mean shift at its start.

    A layer rests in blank frames, and in blocks that have fewer layers.
    """
    joined = []
    for number in range(1, max((len(s.background.motions) for s in blocks), default=0)):
        parts = [
            (block.indices, block.background.motions[number].resized(shape))
            for block in blocks
            if number < len(block.background.motions)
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


def replay(blocks: Sequence[FrameBlock], number: int, shape: Shape, index: int) -> Image:
    """The grey levels that a frame would have if this layer were all that it showed."""
    block = next((s for s in blocks if index <= s.indices[-1]), blocks[-1])
    background = block.background
    if number >= len(background.layers) or index not in block.indices:
        return np.full(shape, block.scale.typical, np.float32)
    middle = visible_part(background.layers[number], background.motions[0].frame_shape).mean()
    layer = background.layer_in_frame(number, block.indices.index(index)) - middle
    return resized(block.scale.grey(layer), shape)
