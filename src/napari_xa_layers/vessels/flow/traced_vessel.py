"""Finding one traced vessel in another frame, and reading how much agent it holds there."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from napari_xa_layers.core.filters import binned
from napari_xa_layers.core.frames import Array, Image, Indices
from napari_xa_layers.vessels.paths import (
    cross_sections,
    evenly_spaced,
    lengths_along,
    normals_of,
    smoothed,
)
from napari_xa_layers.vessels.segmentation.finder import PATTERN_CELLS
from napari_xa_layers.vessels.tracking.tracker import BANKS, PIECE, Tracker, nearest_banks

# Lengths are in the grid's cells. Sections are one of the tracker's nodes apart.
#: The traced frame's depths are a running median over this many sections, to ignore crossings.
_USUAL_SECTIONS = 41
#: The sideways shifts at which the vessel's middle is sought, around the tracker's place.
_SHIFTS = np.arange(-3, 4)
_SHIFT_COSTS = 0.02 * _SHIFTS**2
#: So many shapes are kept, each this far from the others. The traced one is surest, so it leads.
_MOST_SHAPES, _NEW_SHAPE, _TRACED_LEAD = 8, 3.0, 1.0


class Sighting(NamedTuple):
    """One vessel in one frame, with a row for each of its n cross-sections."""

    #: (n, 2) cells: the vessel's middle.
    course: Array
    #: The natural logarithm of how much darker it is than its surroundings.
    density: Array
    #: How many sections from its start on hold agent.
    filled_count: int


class TracedVessel:
    """The shape, width and darkness of a vessel in the frame that it was traced in."""

    def __init__(self, picture: Image, path: Array, start: int) -> None:
        """Before its cell `start`, the path lies on the catheter."""
        course = evenly_spaced(smooth := smoothed(path, 1.5), PATTERN_CELLS)
        count, depths = len(course), []
        for bank in BANKS:
            middle, left, right = _profiles(picture, course, np.full(count, bank), np.arange(-1, 2))
            depths.append((middle - (left + right) / 2).max(axis=1))
        usual = ndimage.median_filter(depths, (1, _USUAL_SECTIONS), mode="mirror")
        choice = ndimage.median_filter(nearest_banks(usual.T), _USUAL_SECTIONS // 2, mode="mirror")
        self._banks, self._full = BANKS[choice], floored(usual[choice, range(count)])
        #: The vessel's first section. Two always follow.
        self.start = min(round(lengths_along(smooth)[start] / PATTERN_CELLS), count - 2)
        # The search holds on to the catheter's tip, and may let go of its shaft.
        self._root = max(self.start // PIECE - 1, 0)
        #: The traced shape, and then others that the heartbeat gives it.
        self._shapes = [self._shape(course)]
        self.as_traced = self._read(picture, course, count)

    def found_in(self, picture: Image, last: Sighting, is_filling: bool) -> Sighting:
        """Search around its place in the neighbouring frame, `last`.

        The search starts from the few shapes that it had when it was whole. So errors do not add
        up over the frames, and a stump need not be bent far to fit.
        """
        nodes, matches = binned(picture, (PATTERN_CELLS, PATTERN_CELLS)), []
        held = slice(PIECE * self._root, max(last.filled_count, PIECE * (self._root + 1)))
        for course, tracker in self._shapes:
            near = (last.course - course)[held].mean(axis=0)
            matches.append(tracker.match(nodes, near / PATTERN_CELLS, is_filling))
        best = np.argmax([one.score + _TRACED_LEAD * (one is matches[0]) for one in matches])
        (course, _), (move, is_found, _) = self._shapes[best], matches[best]
        course = course + PATTERN_CELLS * move.at(_to_nodes(course))
        is_found = is_found[: len(is_found) - self._root]
        found = self._read(picture, course, PIECE * (self._root + int(is_found.sum())))
        if len(self._shapes) < _MOST_SHAPES and is_found.all() and self._is_new(course):
            self._shapes.append(self._shape(smoothed(found.course, 1.0)))
        return found

    def _is_new(self, course: Array) -> bool:
        return all((course - shape).var(axis=0).sum() > _NEW_SHAPE**2 for shape, _ in self._shapes)

    def _shape(self, course: Array) -> tuple[Array, Tracker]:
        return course, Tracker.along(_to_nodes(course), self._banks, self._full, self._root)

    def _read(self, picture: Image, near: Array, filled_count: int) -> Sighting:
        """Move each section sideways onto the vessel's middle, and read the density there."""
        middle, left, right = _profiles(picture, near, self._banks, _SHIFTS)
        shares = (middle - np.maximum(left, right)) / self._full[:, None]
        scores = ndimage.gaussian_filter1d(shares.clip(0, 1), 3.0, axis=0) - _SHIFT_COSTS
        best = scores.argmax(axis=1)
        shifts = ndimage.gaussian_filter1d(_SHIFTS[best].astype(float), 2.0)
        density = (middle - (left + right) / 2)[np.arange(len(best)), best]
        return Sighting(near + shifts[:, None] * normals_of(near), density, filled_count)


def floored(densities: Array) -> Array:
    """Raise the lowest densities, since dividing by that of a tight stenosis magnifies noise."""
    return np.asarray(np.maximum(densities, max(0.4 * np.median(densities), 1e-3)))


def _to_nodes(cells: Array) -> Array:
    return (cells + 0.5) / PATTERN_CELLS - 0.5


def _profiles(picture: Image, course: Array, banks: Array, shifts: Indices) -> Array:
    """(3, n, shifts): the attenuation of the middle and of the two banks, which are in nodes."""
    offsets = np.multiply.outer([0, -1, 1], PATTERN_CELLS * banks)[..., None] + shifts
    values = cross_sections(picture, course, normals_of(course), offsets)
    return np.asarray(ndimage.gaussian_filter1d(values, 1.0, axis=1))
