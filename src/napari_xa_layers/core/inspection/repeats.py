"""Frames that only show the exposure before them again, as in a film at a player's rate."""

from itertools import pairwise

import numpy as np

from napari_xa_layers.core.frames import Array, Frames, Indices, Mask
from napari_xa_layers.core.inspection.lettering_input import finite

#: Each exposure has its own noise, so two of them differ however still the anatomy is. Repeats
#: differ by less than this share of the changes just before and after them; a resting heart slows
#: down gradually.
_CLEAR_SHARE = 0.2
#: All that lies between two title cards or blank frames would pass for repeats. So a change counts
#: as at most this many times the frames' grain, and so many of the largest may be cuts.
_LARGEST_CHANGE_TO_GRAIN, _CUTS = 1.5, 4
#: Grain is the difference between pixels that lie this share of the picture's side apart.
_GRAIN_SHARE = 1 / 200
#: In a film with so many clear repeats, others that compression has blurred count up to this share.
_REPEATING_FILM, _BLURRED_SHARE = 0.1, 0.6
#: The most repeats that are believed at either end of a run, unless they are exact.
_LONGEST_HOLD = 8
_MOST_PIXELS = 60_000


def first_showings(frames: Frames, usable_pixels: Mask) -> Indices:
    """Return the frames that show a new exposure, in order. Frame 0 is one of them."""
    pixels, count = np.flatnonzero(usable_pixels), frames.shape[0]
    if not pixels.size or count < 3:
        return np.arange(count)
    changes, grains = _changes_and_grains(frames, pixels)
    largest = np.inf
    if (between_pictures := changes[changes * grains[1:] * grains[:-1] > 0]).size:
        uncut = np.sort(between_pictures)[-1 - _CUTS :][0]
        largest = min(uncut, _LARGEST_CHANGE_TO_GRAIN * np.median(grains[grains > 0]))
    is_repeat = _dips(changes.clip(0, largest), _CLEAR_SHARE, count)
    if is_repeat.mean() < _REPEATING_FILM:
        return np.flatnonzero(np.r_[True, ~is_repeat])
    is_repeat |= _dips(changes, _BLURRED_SHARE, _usual_hold(is_repeat))
    starts = np.flatnonzero(np.r_[True, ~is_repeat, True]).tolist()
    # A codec may still improve a picture while it is held, which splits one hold into two.
    kept, usual = starts[:1], np.median(np.diff(starts))
    for start, following in pairwise(starts[1:]):
        kept += [start] * bool(following - kept[-1] > usual)
    return np.array(kept)


def _changes_and_grains(frames: Frames, pixels: Indices) -> tuple[Array, Array]:
    """How much each frame differs from the one before, and each within itself."""
    step = max(2, round(_GRAIN_SHARE * len(pixels) ** 0.5))
    stride, changes, grains, before = len(pixels) // _MOST_PIXELS + 1, list[float](), [], None
    chosen, beside = pixels[::stride], np.roll(pixels, step)[:: 8 * stride]
    for index in range(frames.shape[0]):
        frame = finite(frames[index])
        now = frame.take(chosen).astype(np.float32)
        changes += [] if before is None else [np.abs(now - before).mean()]
        grains.append(np.abs(now[::8] - frame.take(beside)).mean())
        before = now
    return np.array(changes, float), np.array(grains, float)


def _dips(changes: Array, share: float, longest: int) -> Mask:
    """The stretches of at most this length that stay below a share of the changes around them."""
    is_dip, bounded = np.zeros(len(changes), bool), np.r_[np.inf, changes, np.inf]
    for start in range(len(changes)):
        highest = np.maximum.accumulate(changes[start : start + longest])
        around = np.minimum(bounded[start], bounded[start + 2 : start + 2 + len(highest)])
        fitting = np.flatnonzero((highest < share * around) & np.isfinite(around))
        # At the run's ends only one side shows a change, which may be the agent's arrival.
        is_open = (start == 0) | (start + fitting + 1 == len(changes))
        fitting = fitting[~is_open | (fitting < _LONGEST_HOLD) | (highest[fitting] == 0)]
        is_dip[start : start + fitting.max(initial=-1) + 1] = True
    return is_dip


def _usual_hold(is_repeat: Mask) -> int:
    """How many repeats usually follow each other."""
    edges = np.flatnonzero(np.diff(is_repeat, prepend=False, append=False))
    return int(np.ceil(np.median(edges[1::2] - edges[::2])))
