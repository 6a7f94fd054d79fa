"""How two sets of masks of one run agree."""

from collections.abc import Callable, Mapping

import numpy as np

from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.frames import Mask
from napari_xa_layers.vessels.segmentation.masks import Agreement

#: For each frame that has a mask, what gives it.
MaskSet = Mapping[int, Callable[[], Mask]]


def describe_agreement(first: MaskSet, second: MaskSet, index: int) -> str:
    """Dice and centreline Dice in one frame, and over the frames that both sets have."""
    scores = {
        i: Agreement.of(first[i](), second[i]()) for i in sorted(first.keys() & second.keys())
    }
    pairs = {i: (s.dice, s.centreline_dice) for i, s in scores.items() if s.dice is not None}
    if not pairs:
        raise InputError("No frame has a mask in both.")
    lines = {f"Frame {index}": pairs[index]} if index in pairs else {}
    if len(pairs) > len(lines):
        lines[f"Mean of {len(pairs)} frames"] = tuple(np.array([*pairs.values()]).mean(axis=0))
    return "\n".join(
        "{}: Dice {:.3f}, centreline Dice {:.3f}.".format(t, *p) for t, p in lines.items()
    )
