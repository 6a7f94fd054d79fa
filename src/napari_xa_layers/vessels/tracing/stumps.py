"""An open artery thins out. A closed one ends while it is still wide and dark."""

import numpy as np
from scipy import ndimage

from napari_xa_layers.core.frames import Array
from napari_xa_layers.vessels.paths import evenly_spaced, smoothed
from napari_xa_layers.vessels.segmentation.finder import FAINT_LOGIT
from napari_xa_layers.vessels.tracing.tracer import Tracer

ENDS_ABRUPTLY = "the artery ends abruptly, which may be an occlusion"

# Lengths are in the network's cells.
#: Over this length, and up to the second from its end, a stump has this share of a trunk's depth.
_LENGTH, _ROUNDED_END, _DARK_SHARE = 26, 4, 0.55
#: So far ahead and to the sides of its end there is no tube, however faint.
_CLEARANCE = 13
_AHEAD = np.exp(1j * np.radians(np.arange(-120, 121, 4)))


def stump_at_end(tracer: Tracer, path: Array) -> int | None:
    """Return the index of the place where a path's vessel ends abruptly, if it does."""
    found = tracer.found
    cells = found.to_cells(path)
    last = int(np.flatnonzero(found.lumen_cells[tuple(cells.T)]).max(initial=0))
    if last < _LENGTH / 2:
        return None
    axis = evenly_spaced(smoothed(cells[: last + 1], 2.0), 1.0)[-_LENGTH:-_ROUNDED_END]
    way = np.exp(1j * np.arctan2(*(axis[-1] - axis[-_CLEARANCE:][0])))
    arc = axis[-1] + _CLEARANCE * np.c_[(way * _AHEAD).imag, (way * _AHEAD).real]
    tubes = [
        ndimage.map_coordinates(p, arc.T, order=1, cval=1) for p in (found.vessel, found.device)
    ]
    if np.max(tubes) > FAINT_LOGIT or tracer.exposure.is_hidden(found.to_pixels(arc)).any():
        return None
    depths = ndimage.map_coordinates(tracer.depth_shares, axis.T, order=1)
    return last if depths.min() >= _DARK_SHARE else None
