"""Lines that were drawn over the picture: ECG traces, boxes and arrows.

A small network has learned them against wires, leads and text. docs/reference/films.md says how
well it does.
"""

import numpy as np
from scipy import ndimage

from napari_xa_layers.core.filters import binned, blur, grow
from napari_xa_layers.core.frames import Array, Mask
from napari_xa_layers.core.inspection.lettering_input import finite, lettering_input
from napari_xa_layers.core.network import padded_for_network, run_network

#: A drawing is a piece above the first logit. What its pixels have above the second is summed.
_EDGE_LOGIT, _SURE_LOGIT = -1.0, 2.5
#: That sum makes a piece a drawing; the second is enough to have every frame searched.
_LEAST_EVIDENCE, _SUSPECT_EVIDENCE = 120.0, 20.0
#: A detector's outermost lines may look drawn.
_RIM_PX = 6
#: Strokes this near to each other are one drawing, which is longer than a letter.
_JOINED_PX, _SHORTEST_PX = 3, 24
#: Larger pictures are binned to about this side.
_USUAL_SIDE_PX = 600
#: Each blur fills what the one before it did not reach.
_FILLING_SIGMAS_PX = (1.2, 3.0, 9.0)


def ink_in(picture: Array, least_evidence: float = _LEAST_EVIDENCE) -> Mask:
    """Return the pixels that are drawn on, and those beside them, which compression stains."""
    (rows, columns), factor = picture.shape, max(round(max(picture.shape) / _USUAL_SIDE_PX), 1)
    levels = lettering_input(binned(finite(picture), (factor, factor)))
    logits = run_network(__package__, "ink.onnx", padded_for_network(levels, "symmetric"))[0]
    logits = logits[: levels.shape[0], : levels.shape[1]]
    evidence = (logits - _SURE_LOGIT).clip(0)
    evidence[:_RIM_PX] = evidence[-_RIM_PX:] = evidence[:, :_RIM_PX] = evidence[:, -_RIM_PX:] = 0
    if evidence.sum() < least_evidence:
        return np.zeros(picture.shape, bool)
    pieces, count = ndimage.label(grow(is_ink := logits > _EDGE_LOGIT, _JOINED_PX))
    lengths = [max(pieces[box].shape) - 2 * _JOINED_PX for box in ndimage.find_objects(pieces)]
    is_drawing = np.bincount(pieces.ravel(), evidence.ravel(), count + 1) >= least_evidence
    is_drawing[1:] &= np.array(lengths) >= _SHORTEST_PX
    ink = grow(is_ink & is_drawing[pieces], 1)
    return np.asarray(ink.repeat(factor, 0).repeat(factor, 1)[:rows, :columns])


def may_have_ink(picture: Array) -> bool:
    return bool(ink_in(picture, _SUSPECT_EVIDENCE).any())


def without_ink(frame: Array, ink: Mask) -> Array:
    """Return the frame with these pixels filled in from those around them."""
    if not ink.any():
        return frame
    reach = round(2.5 * _FILLING_SIGMAS_PX[-1])
    around = tuple(
        slice(max(side.start - reach, 0), side.stop + reach)
        for side in ndimage.find_objects(ink.view(np.uint8))[0]
    )
    filled, is_open = np.array(frame), ink[around].copy()
    weights = (~is_open).astype(np.float32)
    known, part = finite(filled[around]).astype(np.float32) * weights, filled[around]
    for sigma_px in _FILLING_SIGMAS_PX:
        support = blur(weights, sigma_px)
        is_reached = is_open & (support > (0.1 if sigma_px < _FILLING_SIGMAS_PX[-1] else 0))
        values = blur(known, sigma_px)[is_reached] / support[is_reached]
        part[is_reached] = values if frame.dtype.kind == "f" else np.rint(values)
        if not (is_open := is_open & ~is_reached).any():
            break
    return filled
