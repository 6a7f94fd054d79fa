"""Finding one traced vessel in another frame, and reading how much agent it holds there."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from napari_xa_layers.core.frames import Array, Image, Indices, Mask
from napari_xa_layers.vessels.flow.chain import PIECE_SECTIONS, best_fit, likeness_maps
from napari_xa_layers.vessels.paths import cross_sections, evenly_spaced, normals_of, smoothed

# Lengths are in the grid's cells.
_SECTION_CELLS = 2
#: The background is read on both sides, at the least of these distances that shows this share
#: of the vessel's depth.
_BANKS, _ENOUGH_DEPTH = np.array([4, 5, 6, 8, 10, 13]), 0.85
#: The traced frame's depths are a running median over this many sections, to ignore crossings.
_USUAL_SECTIONS = 41
#: The sideways shifts at which the vessel's middle is sought, once the chain has been fitted.
_SHIFTS = np.arange(-3, 4)
_SHIFT_COSTS = 0.02 * _SHIFTS**2
#: Relative to the cost of missing the vessel's middle: the cost of different shifts in
#: neighbouring pieces, and that of leaving the chain's fit.
_RIGIDITY, _DAMPING = 3.0, 0.03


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

    def __init__(self, picture: Image, path: Array) -> None:
        self._course = course = evenly_spaced(smoothed(path, 1.5), _SECTION_CELLS)
        count, sections = len(course), np.arange(len(course))
        depths = []
        for bank in _BANKS:
            middle, left, right = _profiles(picture, course, np.full(count, bank), np.arange(-1, 2))
            depths.append((middle - (left + right) / 2).max(axis=1))
        usual = ndimage.median_filter(depths, (1, _USUAL_SECTIONS), mode="mirror")
        is_enough = usual >= _ENOUGH_DEPTH * usual.max(axis=0)
        choice = ndimage.median_filter(
            is_enough.argmax(axis=0), _USUAL_SECTIONS // 2, mode="mirror"
        )
        self._banks, self._full = _BANKS[choice], floored(usual[choice, sections])
        piece_count = -(-count // PIECE_SECTIONS)
        middles = np.minimum((np.arange(piece_count) + 0.5) * PIECE_SECTIONS, count) - 0.5
        hats = np.transpose([np.interp(sections, middles, y) for y in np.eye(piece_count)])
        #: (n, pieces): how far each section moves with each piece.
        self._basis = ndimage.gaussian_filter1d(hats, PIECE_SECTIONS / 3, axis=0, mode="nearest")
        self._stiffness = _stiffness(np.linalg.pinv(self._basis) @ course)
        self.as_traced = self._read(picture, course, count)

    def found_in(
        self, picture: Image, is_known: Mask, last: Sighting, is_filling: bool
    ) -> Sighting:
        """Search around its place in the neighbouring frame, `last`.

        The search always starts from the traced shape, so errors do not add up over the frames.
        """
        offset = (last.course - self._course)[: max(last.filled_count, PIECE_SECTIONS)].mean(axis=0)
        across = normals_of(self._course) * self._banks[:, None]
        samples = np.rint(offset + self._course + np.multiply.outer([0, -1, 1], across))
        maps = likeness_maps(picture, is_known, samples.astype(np.intp).swapaxes(0, 1), self._full)
        shifts, filled_pieces = best_fit(maps, is_filling)
        shifts, filled_count = shifts + offset, filled_pieces * PIECE_SECTIONS
        rough = self._read(picture, self._course + self._basis @ shifts, filled_count)
        return self._read(picture, self._unstretched(rough, shifts), filled_count)

    def _read(self, picture: Image, near: Array, filled_count: int) -> Sighting:
        """Move each section sideways onto the vessel's middle, and read the density there."""
        middle, left, right = _profiles(picture, near, self._banks, _SHIFTS)
        shares = (middle - np.maximum(left, right)) / self._full[:, None]
        scores = ndimage.gaussian_filter1d(shares.clip(0, 1), 3.0, axis=0) - _SHIFT_COSTS
        best = scores.argmax(axis=1)
        shifts = ndimage.gaussian_filter1d(_SHIFTS[best].astype(float), 2.0)
        density = (middle - (left + right) / 2)[np.arange(len(best)), best]
        return Sighting(near + shifts[:, None] * normals_of(near), density, filled_count)

    def _unstretched(self, seen: Sighting, shifts: Array) -> Array:
        """Return the least deformed copy of the traced course that lies on the one seen.

        A straight piece matches anywhere along its vessel, so the chain may have slid lengthwise.
        This least-squares fit counts only sideways misses, and so lets the bends decide.
        """
        weights = np.sqrt((seen.density / self._full).clip(0, 1))
        weights[seen.filled_count :] = 0
        normals = normals_of(seen.course) * weights[:, None]
        across = (self._basis[:, :, None] * normals[:, None]).reshape(len(normals), -1)
        misses = ((seen.course - self._course) * normals).sum(axis=1)
        fitted = np.linalg.solve(
            across.T @ across + self._stiffness, across.T @ misses + _DAMPING * shifts.ravel()
        )
        return np.asarray(self._course + self._basis @ fitted.reshape(-1, 2))


def floored(densities: Array) -> Array:
    """Raise the lowest densities, since dividing by that of a tight stenosis magnifies noise."""
    return np.asarray(np.maximum(densities, max(0.4 * np.median(densities), 1e-3)))


def _stiffness(pieces: Array) -> Array:
    """The cost of shifting the pieces at these places, as a quadratic form of the shifts."""
    steps = np.diff(pieces, axis=0)
    differences = np.kron(np.diff(np.eye(len(pieces)), axis=0), np.eye(2))
    # The whole vessel may shrink and turn at no cost, as it does in systole.
    free = np.c_[steps.ravel(), (steps[:, ::-1] * [1, -1]).ravel()]
    differences -= free @ (free.T @ differences) / (np.sum(steps**2) + 1e-9)
    return np.asarray(_RIGIDITY * differences.T @ differences + _DAMPING * np.eye(pieces.size))


def _profiles(picture: Image, course: Array, banks: Indices, shifts: Indices) -> Array:
    """(3, n, shifts): the attenuation of the middle and of the two banks."""
    offsets = np.multiply.outer([0, -1, 1], banks)[..., None] + shifts
    values = cross_sections(picture, course, normals_of(course), offsets)
    return np.asarray(ndimage.gaussian_filter1d(values, 1.0, axis=1))
