"""Whether a run shows the contrast agent dark or bright.

The agent draws lines of one sign, while noise and anatomy draw both, so the strongest lines tell
the polarity. Lines that come, go or move count before those that stay, which may be lettering.
"""

import numpy as np

from napari_xa_layers.core.frames import Array, Frames, Mask, is_blank, sample_frames

_SAMPLED_FRAMES = 9
_WORKING_SIDE_PX = 256
_SMALLEST_SIDE_PX = 40
#: For each width of line: how far away its sides are read, and the smoothing before that.
_REACHES_AND_SIGMAS_PX = ((1, 0.6), (2, 0.7), (4, 1.3))
#: Lines count for less in this outer share of the field, where blades draw bright rims.
_RIM_SHARE = 0.15
#: Lines are measured against the clutter in a square this wide, so the lungs do not dominate.
_CLUTTER_SIDE_PX = 41
#: The least clutter, as a share of the brightest grey level.
_FAINTEST = 1e-5
#: Responses are capped here, so that a few very strong pixels cannot outvote a vessel tree.
_CAP_PERCENTILE = 99.9
#: How many times one kind of line must outweigh the other; more where the lines never change.
_DECISIVE_RATIO = 1.5
_DECISIVE_RATIO_UNCHANGING = 2.0


def contrast_is_bright(frames: Frames, usable_pixels: Mask) -> bool:
    """Return True where bright lines clearly outweigh dark ones; in doubt, the agent is dark."""
    responses = _line_responses(frames, usable_pixels)
    if responses.size == 0:
        return False
    change = np.ptp(responses, axis=0)
    is_still = not change.any()
    trials = [
        (np.inf if is_still else change, _DECISIVE_RATIO),
        (np.inf, _DECISIVE_RATIO_UNCHANGING),
    ]
    for limit, ratio in trials:
        dark, bright = _weights(responses, limit)
        if max(dark, bright) > ratio * min(dark, bright):
            return bright > dark
    return False


def _line_responses(frames: Frames, usable_pixels: Mask) -> Array:
    """A row for each sampled frame: positive on dark lines, at all scales and usable places."""
    from scipy import ndimage  # slow to import, and `Run` imports this module

    from napari_xa_layers.core.filters import binned, blur

    factor = max(1, min(usable_pixels.shape) // _WORKING_SIDE_PX)
    images = [
        binned(frame, (factor, factor))
        for frame in sample_frames(frames, _SAMPLED_FRAMES)
        if np.isfinite(frame).all() and not is_blank(frame)
    ]
    if not images or min(usable_pixels.shape) < _SMALLEST_SIDE_PX:
        return np.empty((0, 0))
    stack = np.stack(images)
    stack /= np.abs(stack).max() or 1
    usable = binned(usable_pixels, (factor, factor)) > 0.999
    inset = ndimage.distance_transform_cdt(np.pad(usable, 1))[1:-1, 1:-1].astype(np.float32)
    responses = []
    for reach, sigma in _REACHES_AND_SIGMAS_PX:
        lines = np.stack([_lines(blur(image, sigma), reach) for image in stack])
        margin = inset[reach:-reach, reach:-reach] - 2 * reach - 1
        weight = np.clip(margin / (_RIM_SHARE * len(usable)), 0, 1)
        size = np.abs(lines).mean(axis=0) * weight
        total, support = ndimage.uniform_filter(
            [size, weight], (1, _CLUTTER_SIDE_PX, _CLUTTER_SIDE_PX)
        )
        clutter = np.maximum(total, 0) / (support + 1e-3) + _FAINTEST
        responses.append((lines * (weight / clutter))[:, weight > 0])
    return np.concatenate(responses, axis=1)


def _lines(smooth: Array, reach: int) -> Array:
    """How far both sides lie above a pixel, or below it, where the line itself stays level."""
    rows, columns = smooth.shape

    def at(down: int, right: int) -> Array:
        top, left = reach + down, reach + right
        return smooth[top : top + rows - 2 * reach, left : left + columns - 2 * reach]

    def depth(down: int, right: int) -> Array:
        one, other = at(down, right) - at(0, 0), at(-down, -right) - at(0, 0)
        return np.asarray(np.minimum(np.maximum(np.minimum(one, other), 0), np.maximum(one, other)))

    slant = round(reach / 2**0.5)
    depths = np.stack([depth(reach, 0), depth(0, reach), depth(slant, slant), depth(slant, -slant)])
    deepest, highest = depths.max(axis=0), depths.min(axis=0)
    spread = deepest - highest  # nothing for a spot, which is as deep in every direction
    return np.asarray(np.minimum(np.maximum(deepest + highest, -spread), spread))


def _weights(responses: Array, limit: Array | float) -> tuple[float, float]:
    """How much the dark lines weigh, and the bright ones, with each response held to `limit`."""
    strongest = np.clip([responses.max(axis=0), -responses.min(axis=0)], 0, limit)
    capped = np.minimum(strongest, np.percentile(strongest, _CAP_PERCENTILE), dtype=np.float64)
    dark, bright = np.sum(capped**4, axis=1)
    return float(dark), float(bright)
