"""Frames that only show the exposure before them again, as in a film at a player's rate."""

import numpy as np

from napari_xa_layers.core.frames import Frames, Indices, Mask

#: Each exposure has its own noise, so two of them differ however still the anatomy is. A repeat
#: differs by less than this share of that, even after lossy compression.
_REPEAT_SHARE = 0.3
#: A new exposure comes within this many frames.
_LONGEST_HOLD = 8
_MOST_PIXELS = 60_000


def first_showings(frames: Frames, usable_pixels: Mask) -> Indices:
    """Return the frames that show a new exposure, in order. Frame 0 is one of them."""
    from scipy import ndimage  # slow to import, and `Run` imports this module

    pixels, count = np.flatnonzero(usable_pixels), frames.shape[0]
    if not pixels.size or count < 3:
        return np.arange(count)
    pixels, changes = pixels[:: len(pixels) // _MOST_PIXELS + 1], np.zeros(count - 1)
    before = np.asarray(frames[0]).take(pixels).astype(np.float32)
    for index in range(1, count):
        now = np.asarray(frames[index]).take(pixels).astype(np.float32)
        changes[index - 1], before = np.nan_to_num(np.abs(now - before)).mean(), now
    # The third largest nearby, so that a flash or a cut does not make its neighbours repeats.
    usual = ndimage.rank_filter(changes, -3, 3 * _LONGEST_HOLD + 1, mode="mirror")
    return np.flatnonzero(np.r_[True, changes > _REPEAT_SHARE * usual])
