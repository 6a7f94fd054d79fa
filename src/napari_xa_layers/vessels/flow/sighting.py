"""Looking for one traced vessel near a rough course, and reading the agent in it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from napari_xa_layers.core.frames import Array, Image, Indices, Mask
from napari_xa_layers.vessels.flow.chain import (
    HIDING_SHARE,
    PIECE_SECTIONS,
    best_fit,
    likeness_maps,
)
from napari_xa_layers.vessels.flow.routes import best_route
from napari_xa_layers.vessels.paths import cross_sections, evenly_spaced, normals_of, smoothed

# Lengths are in the grid's cells.
_SECTION_CELLS = 2
#: The background is read at the nearest of these banks that gives most of the vessel's depth.
_BANKS, _ENOUGH_DEPTH = np.array([4, 5, 6, 8, 10, 13]), 0.85
#: The traced frame's depths are a median over so many sections, as other vessels cross.
_USUAL_SECTIONS = 41
#: The middle is read this far to the side of a pose at the most, at these costs.
_SHIFTS = np.arange(-3, 4)
_SHIFT_COSTS, _BEND_COSTS = 0.02 * _SHIFTS**2, 0.5 * (_SHIFTS[:, None] - _SHIFTS) ** 2
#: Against a section's pull to its side: how a piece holds on to its guess and to the tree, and
#: how two resist parting.
_HOLD, _TREE_HOLD, _RIGIDITY = 0.03, 1.0, 3.0


@dataclass(frozen=True, eq=False)
class Scene:
    """One frame on the grid."""

    picture: Image
    #: False on the border, under text and on the catheter.
    is_known: Mask
    #: Where the finder sees a vessel, and where it sees no trace of one.
    is_vessel: Mask
    is_empty: Mask


@dataclass(frozen=True)
class Expected:
    """What the neighbouring frame says of the agent in this one."""

    #: Its density as a share of the traced frame's.
    share: float = 1.0
    #: While the vessel fills, the agent reaches from its start over so many pieces at the most.
    front: int | None = None


@dataclass(frozen=True, eq=False)
class Pose:
    """The traced course, smoothly bent and moved."""

    #: (n, 2) cells, and how far each section's banks lie to its side.
    cells: Array
    banks: Indices
    #: How many pieces hold agent, and how much they look like the vessel.
    filled_count: int = 0
    score: float = 0.0

    @cached_property
    def samples(self) -> Indices:
        across = normals_of(self.cells) * self.banks[:, None]
        places = np.stack([self.cells, self.cells - across, self.cells + across], axis=1)
        return np.asarray(np.rint(places), np.intp)

    @property
    def filled(self) -> slice:
        return slice(max(self.filled_count, 1) * PIECE_SECTIONS)


@dataclass(frozen=True, eq=False)
class Sighting:
    """One vessel in one frame, section by section."""

    pose: Pose
    #: (n, 2) cells: the vessel's middle.
    course: Array
    #: The natural logarithm of how much darker it is than its banks.
    density: Array
    #: That density as a share of the traced frame's.
    shares: Array
    #: From 0 to 1: how clear a section is of anything much darker.
    clearness: Array


class TracedVessel:
    """The shape, width and darkness of a vessel in the frame that it was traced in."""

    def __init__(self, picture: Image, path: Array) -> None:
        course = evenly_spaced(smoothed(path, 1.5), _SECTION_CELLS)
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
        self._full = floored(usual[choice, sections])
        self.piece_count = -(-count // PIECE_SECTIONS)
        self.pose = Pose(course, _BANKS[choice], self.piece_count)
        middles = np.minimum((np.arange(self.piece_count) + 0.5) * PIECE_SECTIONS, count) - 0.5
        hats = np.transpose([np.interp(sections, middles, y) for y in np.eye(self.piece_count)])
        #: (n, pieces): how far each section moves with each piece.
        self._basis = ndimage.gaussian_filter1d(hats, PIECE_SECTIONS / 3, axis=0, mode="nearest")
        self._to_pieces = np.linalg.pinv(self._basis)

    def moved(self, shifts: Array) -> Pose:
        """Return the traced pose, moved by one shift or smoothly by one for each section."""
        shifts = np.broadcast_to(shifts, self.pose.cells.shape)
        smooth = ndimage.gaussian_filter1d(shifts, 8, axis=0, mode="nearest")
        return replace(self.pose, cells=self.pose.cells + smooth)

    def strain(self, pose: Pose) -> float:
        """How much the filled pieces have moved against each other, in square cells."""
        shifts = (pose.cells - self.pose.cells)[pose.filled][::PIECE_SECTIONS]
        return float((np.diff(shifts, axis=0) ** 2).sum())

    def fitted(
        self, scene: Scene, guess: Pose, expected: Expected, reach: int, usual_shift: float
    ) -> Pose:
        maps = likeness_maps(
            scene.picture, scene.is_known, guess.samples, self._full, expected.share, reach
        )
        fit = best_fit(maps, usual_shift, expected.front)
        cells = guess.cells + self._basis @ fit.shifts
        return Pose(cells, guess.banks, fit.filled_count, fit.score)

    def sighted(self, scene: Scene, pose: Pose, expected: Expected) -> Sighting:
        profiles = _profiles(scene.picture, pose.cells, pose.banks, _SHIFTS)
        middle, left, right = profiles
        shares = (middle - np.maximum(left, right)) / (expected.share * self._full[:, None])
        route = best_route(shares.clip(0, 1.2) - _SHIFT_COSTS, _BEND_COSTS)
        shifts = ndimage.gaussian_filter1d(_SHIFTS[route].astype(float), 2.0)
        chosen = profiles[:, np.arange(len(route)), route]
        density = chosen[0] - chosen[1:].mean(axis=0)
        excess = (np.ptp(chosen, axis=0) / self._full - HIDING_SHARE).clip(0)
        course = pose.cells + shifts[:, None] * normals_of(pose.cells)
        return Sighting(pose, course, density, density / self._full, 1 / (1 + excess**2))

    def aligned(self, sighting: Sighting, expected: Expected, with_tree: Pose) -> Pose:
        """Return the least strained pose that lies on what was seen.

        A vessel matches anywhere along itself, so poses would creep. Its bends fix it lengthwise,
        and so do the branches around it, if `with_tree` lies on it.
        """
        pose, traced, count = sighting.pose, self.pose.cells, self.piece_count
        weights = np.sqrt((sighting.shares / expected.share).clip(0, 1) * sighting.clearness)
        weights[pose.filled.stop :] = 0
        pulls, seen = normals_of(sighting.course) * weights[:, None], KDTree(sighting.course)
        parting = np.kron(np.diff(np.eye(count), axis=0), np.eye(2))
        # The empty pieces keep the shape that they came with.
        filled, empty = np.split(parting, [2 * pose.filled_count - 2])
        keeping = _HOLD * np.eye(2 * count) + _RIGIDITY * empty.T @ empty
        agreeing = np.mean(seen.query(with_tree.cells[pose.filled])[0] < _SHIFTS[-1])
        joining = _TREE_HOLD * agreeing**4 * np.diag(np.arange(2 * count) < 2 * pose.filled_count)
        stiffness = keeping + joining + _RIGIDITY * filled.T @ filled
        kept = keeping @ (self._to_pieces @ (pose.cells - traced)).ravel()
        kept += joining @ (self._to_pieces @ (with_tree.cells - traced)).ravel()
        cells = pose.cells
        for _ in range(3):
            nearest = seen.query(cells)[1]
            across = (self._basis[:, :, None] * pulls[nearest, None]).reshape(len(cells), -1)
            misses = ((sighting.course[nearest] - traced) * pulls[nearest]).sum(axis=1)
            shifts = np.linalg.solve(across.T @ across + stiffness, across.T @ misses + kept)
            cells = traced + self._basis @ shifts.reshape(-1, 2)
        return replace(pose, cells=cells)


def floored(densities: Array) -> Array:
    """A section that never gets dark, as in a tight stenosis, must not magnify the noise."""
    return np.asarray(np.maximum(densities, max(0.4 * np.median(densities), 1e-3)))


def _profiles(picture: Image, course: Array, banks: Indices, shifts: Indices) -> Array:
    """(3, n, shifts): the attenuation of the middle and of the two banks."""
    offsets = np.multiply.outer([0, -1, 1], banks)[..., None] + shifts
    values = cross_sections(picture, course, normals_of(course), offsets)
    return np.asarray(ndimage.gaussian_filter1d(values, 1.0, axis=1))
