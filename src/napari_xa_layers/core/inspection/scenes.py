"""Where one scene ends in frames that keep coming, as when the next view is filmed."""

from collections import deque

import numpy as np

from napari_xa_layers.core.filters import blur, resized
from napari_xa_layers.core.frames import Array
from napari_xa_layers.core.inspection.neighbourhoods import local_max, local_min

#: A picture is reduced to this side, and loses what is narrower than twice this reach: its vessels.
_SIDE_PX, _VESSEL_REACH_PX, _RIM_PX = 64, 2, 6
#: Shapes that are fainter than this share of the grey level are noise.
_FAINTEST = 0.003
#: A frame is compared with so many before it, of which one shows the heart in a like phase.
_KEPT_FRAMES = 8
#: Unlikeness is one minus a correlation. A cut has this many times that of the last few frames,
#: within these limits; and this much, if the scene has only one frame yet.
_CUT_TO_USUAL, _USUAL_FRAMES, _CUT_LIMITS, _FIRST_CUT = 2.0, 4, (0.2, 0.6), 0.4


class Scenes:
    """Remembers the anatomy in the last few frames."""

    def __init__(self) -> None:
        self._sketches: deque[Array] = deque(maxlen=_KEPT_FRAMES)
        self._unlikeness: deque[float] = deque(maxlen=_USUAL_FRAMES)

    def starts_with(self, picture: Array, *, after_gap: bool = False) -> bool:
        """Take in the next picture, and return whether it is the first of a scene."""
        sketch, usual = _sketch(picture), max(self._unlikeness, default=None)
        unlikeness = min((np.square(sketch - x).sum() / 2 for x in self._sketches), default=np.inf)
        limit = _FIRST_CUT if usual is None else np.clip(_CUT_TO_USUAL * usual, *_CUT_LIMITS)
        self._unlikeness.append(unlikeness)
        # While frames were missed, the heart and the table have moved on.
        if is_first := bool(unlikeness > (_CUT_LIMITS[1] if after_gap else limit)):
            self._sketches.clear()
            self._unlikeness.clear()
        self._sketches.append(sketch)
        return is_first


def _sketch(picture: Array) -> Array:
    small = resized(picture, (_SIDE_PX, _SIDE_PX))
    small = np.ascontiguousarray(local_min(local_max(small, _VESSEL_REACH_PX), _VESSEL_REACH_PX))
    shapes = (blur(small, 1.0) - blur(small, 8.0))[_RIM_PX:-_RIM_PX, _RIM_PX:-_RIM_PX].astype(float)
    shapes -= shapes.mean()
    noise = shapes.size * (_FAINTEST * float(small.mean())) ** 2
    return np.asarray(shapes / (np.sqrt(np.square(shapes).sum() + noise) or 1))
