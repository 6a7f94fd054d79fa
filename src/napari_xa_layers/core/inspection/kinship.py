"""Whether a run's frames show the same scene at all."""

import numpy as np

from napari_xa_layers.core.frames import Frames, is_blank, spread_indices

UNRELATED = (
    "Neighbouring frames have nothing in common, so their layers mean nothing. If they are "
    "separate pictures, open them as stills."
)
_PAIRS = 7
_SIDE_PX = 64
#: Neighbours in a cine correlate above 0.7, and unrelated angiograms below 0.3.
_LEAST_CORRELATION = 0.4


def are_unrelated(frames: Frames) -> bool:
    """Compare the anatomy in the middle of a few neighbouring frames."""
    from napari_xa_layers.core.filters import (  # slow to import, and `Run` imports this module
        blur,
        resized,
    )

    if frames.shape[0] < 2 or min(frames.shape[1:]) < _SIDE_PX:
        return False
    correlations = []
    for index in spread_indices(frames.shape[0] - 1, _PAIRS):
        pair = [np.asarray(frames[i]) for i in (index, index + 1)]
        if all(np.isfinite(frame).all() and not is_blank(frame) for frame in pair):
            small = [resized(frame, (_SIDE_PX, _SIDE_PX)) for frame in pair]
            first, second = (
                (blur(x, 1.0) - blur(x, 5.0))[12:-12, 12:-12].astype(float) for x in small
            )
            norms = np.linalg.norm(first) * np.linalg.norm(second)
            correlations += [np.vdot(first, second) / norms] if norms else []
    return bool(correlations and np.median(correlations) < _LEAST_CORRELATION)
