"""Carrying traces to another frame: find where each piece went, then snap again."""

from collections.abc import Sequence

import numpy as np
from scipy import fft, ndimage
from scipy.spatial.distance import cdist

from napari_xa_layers.annotation.model import Trace, trace_along
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.filters import binned
from napari_xa_layers.core.frames import Array, Image, Mask
from napari_xa_layers.vessels.paths import pixels_of, straight_path
from napari_xa_layers.vessels.tracing import Tracer, in_frame

_SHORTEST_PIECE_PX = 10
_NODE_STEP_MM = 3.0
_MOST_NODES = 2500
#: The furthest that a vessel is looked for, and half the side of the patch that is compared.
_REACH_MM = 16.0
_PATCH_MM = 7.0
#: Nodes within each distance are taken to move alike, give or take the slack; both in mm.
_NEIGHBOURHOODS = ((4.0, 0.0), (12.0, 1.2), (35.0, 3.0))


def carry_traces(traces: tuple[Trace, ...], source: Tracer, target: Tracer) -> list[list[Trace]]:
    """Return for each trace its unreviewed proposals: one per piece that lies on a vessel."""
    shape, paths = source.image.shape, [np.array(trace.path) for trace in traces]
    carried = []
    for trace, path, moved in zip(traces, paths, moved_paths(paths, source, target), strict=True):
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


def moved_paths(paths: Sequence[Array], source: Tracer, target: Tracer) -> list[Array]:
    """Return roughly where each point of these paths lies in the target's frame."""
    pixel_mm = np.array(source.spacing_mm)
    step = max(1, round(_NODE_STEP_MM / pixel_mm.mean()))
    picks = [np.linspace(0, len(path) - 1, len(path) // step + 2).astype(int) for path in paths]
    nodes = np.concatenate([path[at] for path, at in zip(paths, picks, strict=True)])
    if len(nodes) > _MOST_NODES:
        raise InputError("This frame has too many traces to carry; delete the short ones.")
    shifts = _shifts_mm(nodes, source, target) / pixel_mm
    moved = []
    for path, at, shift in zip(
        paths, picks, np.split(shifts, np.cumsum([*map(len, picks)])[:-1]), strict=True
    ):
        even = ndimage.median_filter(shift, (5, 1), mode="mirror")
        moved.append(
            path + np.transpose([np.interp(np.arange(len(path)), at, side) for side in even.T])
        )
    return moved


def _pieces(path: Array, kept: Mask) -> list[Array]:
    pieces = [path[stretch] for stretch in ndimage.find_objects(ndimage.label(kept)[0])]
    return [piece for piece in pieces if len(piece) >= min(_SHORTEST_PIECE_PX, len(path))]


def _shifts_mm(pixels: Array, source: Tracer, target: Tracer) -> Array:
    """Return how far the vessel at each of (n, 2) pixels has moved."""
    nodes = source.found.to_cells(pixels) // 2
    cell_mm = 2 * np.divide(source.spacing_mm, source.found.cells_per_px)
    reach, patch = (np.ceil(mm / cell_mm).astype(int) for mm in (_REACH_MM, _PATCH_MM))
    before, after = (binned(tracer.likelihood, (2, 2)) for tracer in (source, target))
    patches, areas = _cut(before, nodes, patch), _cut(after, nodes, patch + reach)
    likeness = _correlations(patches, areas)
    apart_mm = cdist(nodes * cell_mm, nodes * cell_mm)
    offsets_mm = (np.indices(likeness.shape[1:]).reshape(2, -1).T - reach) * cell_mm
    support = -0.1 * (np.hypot(*offsets_mm.T) / _REACH_MM) ** 2
    for distance_mm, slack_mm in _NEIGHBOURHOODS:
        lenient = ndimage.maximum_filter(
            likeness, (1, *(2 * np.rint(slack_mm / cell_mm).astype(int) + 1))
        ).reshape(len(nodes), -1)
        weights = np.exp(-0.5 * (apart_mm / distance_mm) ** 2)
        support = support + weights / weights.sum(axis=1, keepdims=True) @ lenient
    return np.asarray(offsets_mm[support.argmax(axis=1)])


def _cut(image: Image, centres: Array, half: Array) -> Array:
    windows = np.lib.stride_tricks.sliding_window_view(
        np.pad(image, [(side, side) for side in half], "constant"), tuple(2 * half + 1)
    )
    return np.asarray(windows[tuple(centres.T)])


def _correlations(patches: Array, areas: Array) -> Array:
    """Return each patch's normalised correlation with every place in its area."""
    patches = patches - patches.mean(axis=(1, 2), keepdims=True)
    _, rows, columns = patches.shape
    inner = np.s_[:, rows // 2 : -(rows // 2) or None, columns // 2 : -(columns // 2) or None]
    mean, square = (ndimage.uniform_filter(a, (1, rows, columns))[inner] for a in (areas, areas**2))
    own = patches.var(axis=(1, 2), keepdims=True)
    # The patch's own variance keeps a flat place from scoring by chance.
    spread = np.sqrt(own * (np.maximum(square - mean**2, 0) + 0.3 * own))
    size = [fft.next_fast_len(side, real=True) for side in areas.shape[1:]]
    spectra = fft.rfft2(areas, size) * fft.rfft2(patches, size).conj()
    products = fft.irfft2(spectra, size)[:, : mean.shape[1], : mean.shape[2]]
    return np.asarray(products / (rows * columns) / np.where(spread > 0, spread, np.inf))
