"""The stretches of a coronary tree that two networks would outline as lesions."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage, special

from napari_xa_layers.core.filters import unbinned
from napari_xa_layers.core.frames import Array, Image, Indices
from napari_xa_layers.core.network import padded_for_network, run_network_on_batch
from napari_xa_layers.vessels.network_input import (
    LESION_MAP_STEP_PX,
    STRIP_AXIS,
    STRIP_SMOOTHING_PX,
    STRIP_STEP_PX,
    lesion_input,
    lesion_planes,
)
from napari_xa_layers.vessels.paths import evenly_spaced, lengths_along, smoothed, straight_path
from napari_xa_layers.vessels.segmentation.finder import Detection
from napari_xa_layers.vessels.tracing.syntax import Name
from napari_xa_layers.vessels.tree.frame_tree import FrameTree

#: A suspect reaches as far as the chance keeps this share of its peak.
_EDGE_SHARE = 0.5
# Lengths are in the network's cells.
_SMOOTHING = 4.0
#: How much vessel to each side goes with it, for the reference diameter.
_MARGIN = 40
#: A second peak this near to a suspect is the same one, seen from a side branch.
_SAME = 16
_STUMP_CHANCE = 0.7


@dataclass(frozen=True, eq=False)
class Suspect:
    #: (n, 2) pixels downstream, with healthy vessel to each side where there is any.
    path: Indices
    #: Indices into `path`.
    first: int
    peak: int
    last: int
    chance: float
    name: Name

    @property
    def position(self) -> Array:
        return np.asarray(self.path[self.peak])

    @property
    def stretch(self) -> Indices:
        return self.path[self.first : self.last + 1]


def _past_the_end(path: Indices, name: Name, found: Detection) -> Suspect:
    """Return a stump as a suspect, whose path goes on to where the artery is missing."""
    count = round(_SAME / found.cells_per_px.mean())
    own = path[-round(2 * _MARGIN / found.cells_per_px.mean()) :]
    beyond = found.in_picture(2 * own[-1] - own[-count:][0])
    end = len(own) - 1
    return Suspect(straight_path(np.vstack([own, beyond])), end, end, end, _STUMP_CHANCE, name)


def suspects_in(tree: FrameTree, least: float) -> list[Suspect]:
    """Return the stumps, then the stretches of at least this chance. A nameless tree has none."""
    if tree.reason:
        return []
    found = tree.tracer.found
    px_per_cell, peaks = 1 / found.cells_per_px.mean(), []
    planes = lesion_planes(found.detail, found.vessel)
    in_frame = _logits_in_frame(planes)
    for path, own_start in tree.courses():
        if len(path) - own_start < _MARGIN * px_per_cell:  # no room for a healthy stretch
            continue
        # The two err in different places: one knows the line, and the other its surroundings.
        cells = found.to_cells(path)
        chance = special.expit((_logits_along(planes, cells) + in_frame[tuple(cells.T)]) / 2)
        chance = ndimage.gaussian_filter1d(chance, _SMOOTHING * px_per_cell)
        is_peak = (chance == ndimage.maximum_filter1d(chance, 3)) & (chance >= least)
        for at in np.flatnonzero(is_peak[own_start:]) + own_start:
            stretches = ndimage.label(chance > _EDGE_SHARE * chance[at])[0]
            first, last = np.flatnonzero(stretches == stretches[at])[[0, -1]]
            start = max(first - (margin := round(_MARGIN * px_per_cell)), 0)
            name = tree.name_of(path[first : last + 1])
            own = path[start : last + margin + 1]
            first, peak, last = (int(place - start) for place in (first, at, last))
            peaks.append(Suspect(own, first, peak, last, float(chance[at]), name))
    kept = [_past_the_end(tree.path_to(at), tree.branches[at].name, found) for at in tree.stumps]
    for suspect in sorted(peaks, key=lambda suspect: -suspect.chance):
        apart = (np.hypot(*(other.stretch - suspect.position).T).min() for other in kept)
        if min(apart, default=np.inf) > _SAME * px_per_cell:
            kept.append(suspect)
    return kept


def _logits_in_frame(planes: Image) -> Image:
    batch = padded_for_network(planes, "constant")[None]
    logits = run_network_on_batch(__package__, "lesion_map.onnx", batch)[0, 0]
    return unbinned(logits, batch.shape[2:], (LESION_MAP_STEP_PX, LESION_MAP_STEP_PX))


def _logits_along(planes: Image, cells: Indices) -> Array:
    """For each cell of a course from the root: the mean over the strip and its mirror image."""
    along = lengths_along(course := smoothed(cells, STRIP_SMOOTHING_PX))
    if along[-1] < _SAME:
        return np.full(len(cells), -np.inf)
    centres = evenly_spaced(course, STRIP_STEP_PX)
    strip = padded_for_network(lesion_input(planes, centres), "constant")
    mirrored = strip[None], strip[None, ..., ::-1]
    logits = np.vstack([run_network_on_batch(__package__, "lesions.onnx", s) for s in mirrored])
    on_axis = logits[:, 0, : len(centres), STRIP_AXIS].mean(axis=(0, 2))
    return np.asarray(np.interp(along, np.linspace(0, along[-1], len(on_axis)), on_axis))
