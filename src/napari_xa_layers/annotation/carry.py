"""Carrying traces to another frame: find where each piece went, then snap again."""

import numpy as np
from scipy import ndimage
from scipy.spatial.distance import cdist

from napari_xa_layers.annotation.model import Trace, trace_along
from napari_xa_layers.core.frames import Array, Mask
from napari_xa_layers.vessels.paths import pixels_of, straight_path
from napari_xa_layers.vessels.tracing.tracer import Tracer, in_frame
from napari_xa_layers.vessels.tracking.motion import VesselMotion

_SHORTEST_PIECE_PX = 10


def carry_traces(traces: tuple[Trace, ...], source: Tracer, target: Tracer) -> list[list[Trace]]:
    """Return for each trace its unreviewed proposals: one per piece that lies on a vessel."""
    shape, paths = source.image.shape, [np.array(trace.path) for trace in traces]
    carried, motion = [], VesselMotion.between(source.found, target.found, np.vstack(paths))
    for trace, path in zip(traces, paths, strict=True):
        moved = motion.moved(path)
        if trace.snapped:
            guides = _pieces(moved, in_frame(moved, shape) & ~source.doubtful(path))
            snapped = [target.follow(guide) for guide in guides]
            pieces = [piece for line in snapped for piece in _pieces(line, ~target.doubtful(line))]
            moved_on = [trace_along(p, vessel=trace.vessel, reviewed=False) for p in pieces]
        else:
            points = moved[cdist(trace.points, path).argmin(axis=1)]
            points = np.clip(points, 0, np.subtract(shape, 1))
            drawn = pixels_of(straight_path(points))
            moved_on = [
                Trace(
                    points=pixels_of(points),
                    path=drawn,
                    vessel=trace.vessel,
                    snapped=False,
                    reviewed=False,
                )
            ]
        carried.append([piece.but(mends_mask=trace.mends_mask) for piece in moved_on])
    return carried


def _pieces(path: Array, kept: Mask) -> list[Array]:
    pieces = [path[stretch] for stretch in ndimage.find_objects(ndimage.label(kept)[0])]
    return [piece for piece in pieces if len(piece) >= min(_SHORTEST_PIECE_PX, len(path))]
