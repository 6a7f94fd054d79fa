"""Lines that were drawn over the picture: ECG traces, boxes and arrows.

A small network has learned them against wires, leads and text. docs/reference/films.md says how
well it does.
"""

import numpy as np
from scipy import ndimage

from napari_xa_layers.core.filters import binned, grow
from napari_xa_layers.core.frames import Array, Mask
from napari_xa_layers.core.inspection.lettering_input import finite, lettering_input
from napari_xa_layers.core.inspection.neighbourhoods import STEPS_ACROSS, first_beyond
from napari_xa_layers.core.network import padded_for_network, run_network

#: A drawing is a piece above the first logit. What its pixels have above the second is summed.
_EDGE_LOGIT, _SURE_LOGIT = -1.0, 2.5
#: That sum makes a piece a drawing; the second is enough to have every frame searched.
_LEAST_EVIDENCE, _SUSPECT_EVIDENCE = 120.0, 20.0
#: A drawing has one grey, and a wire's follows what lies behind it. So in a piece whose grey has
#: less than this deviation, the sum starts at this lower logit.
_EVEN_GREY, _LIKELY_LOGIT = 0.1, 1.25
#: A line goes on in pixels of its own grey, as the network sees it, down to this logit.
_SAME_GREY, _ALIKE_LOGIT = 0.05, -5.0
#: A detector's outermost lines may look drawn.
_RIM_PX = 6
#: Strokes this near to each other are one drawing, which is longer than a letter or an
#: electrode's ring.
_JOINED_PX, _SHORTEST_PX = 3, 28
#: Larger pictures are binned to about this side.
_USUAL_SIDE_PX = 600
#: Evidence and lengths hold for this side. In a larger picture, an electrode is larger too.
_PLAIN_SIDE_PX = 512
#: An arrow's head is no wider.
_WIDEST_PX = 32


def ink_in(picture: Array, least_evidence: float = _LEAST_EVIDENCE) -> Mask:
    """Return the pixels that are drawn on, and those beside them, which compression stains."""
    (rows, columns), factor = picture.shape, max(round(max(picture.shape) / _USUAL_SIDE_PX), 1)
    levels = lettering_input(binned(finite(picture), (factor, factor)))
    logits = run_network(__package__, "ink.onnx", padded_for_network(levels, "symmetric"))[0]
    logits = logits[: levels.shape[0], : levels.shape[1]]
    zoom = max(max(levels.shape) / _PLAIN_SIDE_PX, 1)
    least_evidence *= zoom**2
    evidence = (logits - _LIKELY_LOGIT).clip(0)
    evidence[:_RIM_PX] = evidence[-_RIM_PX:] = evidence[:, :_RIM_PX] = evidence[:, -_RIM_PX:] = 0
    if evidence.sum() < least_evidence:
        return np.zeros(picture.shape, bool)
    pieces, count = ndimage.label(grow(is_ink := logits > _EDGE_LOGIT, _JOINED_PX))
    lengths = [max(pieces[box].shape) - 2 * _JOINED_PX for box in ndimage.find_objects(pieces)]
    owners, likely = pieces[is_likely := evidence > 0], evidence[is_likely]
    with np.errstate(invalid="ignore"):  # of a piece without likely pixels
        spreads = ndimage.standard_deviation(levels[is_likely], owners, range(count + 1))
    doubt = np.where(spreads < _EVEN_GREY, 0, _SURE_LOGIT - _LIKELY_LOGIT)
    is_drawing = np.bincount(owners, (likely - doubt[owners]).clip(0), count + 1) >= least_evidence
    is_drawing[1:] &= np.array(lengths) >= zoom * _SHORTEST_PX
    if (ink := is_ink & is_drawing[pieces]).any():
        own_grey = np.median(levels[ink & is_likely])
        is_alike = (np.abs(levels - own_grey) < _SAME_GREY) & (logits > _ALIKE_LOGIT)
        ink = grow(ndimage.binary_propagation(ink, np.ones((3, 3)), ink | is_alike), 1)
    return np.asarray(ink.repeat(factor, 0).repeat(factor, 1)[:rows, :columns])


def may_have_ink(picture: Array) -> bool:
    return bool(ink_in(picture, _SUSPECT_EVIDENCE).any())


def without_ink(frame: Array, ink: Mask) -> Array:
    """Return the frame with these pixels filled in from both sides of their line.

    Short ways count most, and those whose ends are alike, so a vessel goes on through the line.
    """
    if not ink.any():
        return frame
    pixels, levels = np.argwhere(ink), np.pad(finite(frame), 1, "edge")
    is_inked, is_known = np.pad(ink, 1), np.pad(~ink, 1)
    values, weights = [], []
    for step in STEPS_ACROSS:
        ends = [first_beyond(is_inked, pixels + 1, way, _WIDEST_PX) for way in (step, -step)]
        nearness = [is_known[*end.T] / np.hypot(*(end - pixels - 1).T) + 1e-9 for end in ends]
        one, other = (levels[*end.T].astype(float) for end in ends)
        values.append(np.average([one, other], axis=0, weights=nearness))
        unlikeness = np.abs(one - other)
        unlikeness += 0.5 * unlikeness.mean() + 1e-9
        weights.append((np.prod(nearness, axis=0) + 1e-3 * np.sum(nearness, axis=0)) / unlikeness)
    filled, mean = np.array(frame), np.average(values, axis=0, weights=np.square(weights))
    filled[ink] = mean if frame.dtype.kind == "f" else np.rint(mean)
    return filled
