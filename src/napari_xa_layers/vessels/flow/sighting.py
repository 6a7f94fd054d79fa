"""Looking for one traced vessel near a rough course, and reading the agent in it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from napari_xa_layers.core.frames import Array, Indices, Mask
from napari_xa_layers.vessels.exposure import Exposure
from napari_xa_layers.vessels.flow.routes import best_route
from napari_xa_layers.vessels.network_input import WORKING_SIDE_PX
from napari_xa_layers.vessels.paths import evenly_spaced, normals_of, smoothed
from napari_xa_layers.vessels.strip import Strip
from napari_xa_layers.vessels.tracing import Tracer

# Lengths are in steps. A step is about 0.28 mm in a coronary run, and more across a wide vessel.
_SECTION_STEPS = 2
_WIDEST_RADIUS = 10
#: How far to its side a vessel is sought from a rough course.
_SLACK = 10
_SHIFTS = np.arange(-_SLACK, _SLACK + 1)
#: The background is read on a bank of this width on each side.
_BANK = 4
_REACH = _SLACK + _WIDEST_RADIUS + _BANK
_OFFSETS = np.arange(-_REACH, _REACH + 1.0)
#: A section that is as dark as expected gains 1. These are the costs of moving it.
_BEND_COSTS = 0.5 * (_SHIFTS[:, None] - _SHIFTS) ** 2
_SHIFT_COSTS = 0.3 * (_SHIFTS / _SLACK) ** 2
#: A section counts as seen from this share of the expected density on.
_SEEN_SHARE = 0.3
#: The agent leaves no gap, so what lies beyond one is likely to be another vessel.
_GAP_COST = 5.0
#: What a section adds to the evidence if it lies out of view or on the catheter.
_UNKNOWN_LIKENESS = -0.02
#: The vessel bends at joints that are this many sections apart.
_JOINT_SECTIONS = 36
#: Against a section's pull to its side: how a joint resists sliding, and two resist parting.
_HOLD, _STIFFNESS, _RIGIDITY = 0.1, 1.0, 0.1


@dataclass(frozen=True, eq=False)
class Scene:
    """One frame, and a function that tells which (n, 2) pixels lie on its catheter."""

    exposure: Exposure
    on_catheter: Callable[[Array], Mask]


@dataclass(frozen=True)
class Expected:
    """What the neighbouring frame says of the agent in this one."""

    #: Its density as a share of the traced frame's.
    share: float = 1.0
    #: While the vessel fills, the agent reaches from its start to this section at the most.
    front: int | None = None


@dataclass(frozen=True, eq=False)
class Sighting:
    """One vessel in one frame, section by section."""

    #: (n, 2) pixels: where it was sought, and where it was found.
    guess: Array
    course: Array
    #: The natural logarithm of how much darker it is than its banks; NaN if it is out of view
    #: or on the catheter.
    density: Array
    is_hidden: Mask
    #: The unbroken stretch that holds agent, and its density as a share of the traced frame's.
    seen: slice
    share: float
    #: How much that stretch looks like the traced vessel.
    evidence: float

    @property
    def seen_length(self) -> float:
        return len(self.course[self.seen]) / len(self.course)


class TracedVessel:
    """The shape, width and darkness of a vessel in the frame that it was traced in."""

    def __init__(self, tracer: Tracer, path: Indices) -> None:
        exposure, tube = tracer.exposure, tracer.plain_tube(path)
        radii_px = tracer.radii_px(path) if tube is None else tube.healthy / 2
        cell_px = max(max(exposure.attenuation.shape) / WORKING_SIDE_PX, 0.75)
        self._step_px = max(cell_px, float(np.median(radii_px)) / (0.7 * _WIDEST_RADIUS))
        course = smoothed(exposure.to_square(path), 1.5 * cell_px)
        self.course = exposure.from_square(evenly_spaced(course, _SECTION_STEPS * self._step_px))
        count = len(self.course)
        radii = radii_px[np.linspace(0, len(radii_px) - 1, count).astype(int)] / self._step_px
        radii = np.rint(ndimage.median_filter(radii, 21, mode="nearest")).astype(int)
        self._radii = radii.clip(2, _WIDEST_RADIUS)[:, None]
        joints = np.linspace(0, count - 1, round(count / _JOINT_SECTIONS) + 2)
        self._basis = np.transpose(
            [np.interp(range(count), joints, y) for y in np.eye(len(joints))]
        )
        self._to_joints = np.linalg.pinv(self._basis)
        depths = self._depths(self._strip(exposure, self.course), exposure)[0]
        own = depths[:, np.abs(_SHIFTS) <= 1].max(axis=1)
        full = ndimage.median_filter(own, 31, mode="mirror")
        self._full = np.maximum(full, max(0.4 * np.median(full), 1e-3))[:, None]
        #: The share of its length along which it is darker than both banks.
        self.dark_share = float(np.mean(ndimage.gaussian_filter1d(own, 2.0) > 0))
        self._is_plain = ndimage.minimum_filter1d(own / self._full[:, 0], 11) > _SEEN_SHARE

    def shaped(self, rough: Array) -> Array:
        """Return the traced course, bent smoothly to lie as near as it can to a rough one."""
        return np.asarray(self.course + self._basis @ (self._to_joints @ (rough - self.course)))

    def sighted(self, scene: Scene, guess: Array, expected: Expected) -> Sighting:
        exposure, front = scene.exposure, expected.front
        strip = self._strip(exposure, guess)
        clear, depths = self._depths(strip, exposure)
        shares, sections = clear / self._full, np.arange(len(guess))
        gains = (shares / expected.share).clip(0, 1) - _SHIFT_COSTS
        if front is not None:
            gains[front:] = -_SHIFT_COSTS
        route = best_route(gains, _BEND_COSTS)
        shifts = ndimage.gaussian_filter1d(_SHIFTS[route] * self._step_px, 2.0, mode="nearest")
        course = exposure.from_square(strip.centres + shifts[:, None] * strip.normals)
        on_catheter, is_hidden = scene.on_catheter(course), exposure.is_hidden(course)
        likeness = gains[sections, route] - _SEEN_SHARE
        likeness *= np.where((likeness < 0) & self._is_plain, _GAP_COST, 1)
        likeness[1:] -= _BEND_COSTS[route[1:], route[:-1]] / 2
        likeness[is_hidden | on_catheter] = _UNKNOWN_LIKENESS
        sums = np.r_[0, np.cumsum(likeness)]
        stop = int((sums - np.minimum.accumulate(sums) if front is None else sums).argmax())
        start = int(sums[: stop + 1].argmin()) if front is None else 0
        density = np.where(on_catheter | is_hidden, np.nan, depths[sections, route])
        # What lies beyond the frame's edge cannot be tracked, wherever the course is drawn.
        beyond = course[max(stop - 1, 0)] + _SLACK * self._step_px * np.r_[np.eye(2), -np.eye(2)]
        is_hidden[stop:] |= stop > 0 and exposure.is_hidden(beyond).any()
        seen = slice(start, stop)
        share = float(np.median(shares[sections, route][seen])) if stop else expected.share
        return Sighting(guess, course, density, is_hidden, seen, share, sums[stop] - sums[start])

    def aligned(self, sighting: Sighting) -> Array:
        """Return a better guess. A sighting moves it sideways, so bends fix it lengthwise."""
        seen, joints = sighting.seen, np.eye(self._basis.shape[1])
        normals = normals_of(smoothed(sighting.course, 3.0))[seen]
        across = (self._basis[seen, :, None] * normals[:, None]).reshape(-1, 2 * len(joints))
        misses = ((sighting.course - sighting.guess)[seen] * normals).sum(axis=1)
        parting = np.kron(np.diff(joints, axis=0), np.eye(2))
        parting = parting.T @ parting
        bent = (self._to_joints @ (sighting.guess - self.course)).ravel()
        rigidity = _RIGIDITY * sighting.seen_length**2
        moves = np.linalg.solve(
            across.T @ across + _HOLD * np.eye(len(bent)) + (_STIFFNESS + rigidity) * parting,
            across.T @ misses - rigidity * parting @ bent,
        )
        return np.asarray(sighting.guess + self._basis @ moves.reshape(-1, 2))

    def _strip(self, exposure: Exposure, course: Array) -> Strip:
        centres = exposure.to_square(course)
        return Strip(centres, normals_of(smoothed(centres, 3.0)), self._step_px)

    def _depths(self, strip: Strip, exposure: Exposure) -> tuple[Array, Array]:
        """For each section and shift: the depth below the darker bank, and below their mean."""
        values = ndimage.gaussian_filter1d(strip.read(exposure.attenuation, _OFFSETS), 1.5, axis=0)
        sums = np.zeros((len(values), len(_OFFSETS) + 1))
        np.cumsum(values, axis=1, out=sums[:, 1:])
        middles = np.arange(len(sums))[:, None] * sums.shape[1] + _REACH + _SHIFTS

        def mean(first: Indices, last: Indices) -> Array:
            total = sums.take(middles + last + 1) - sums.take(middles + first)
            return np.asarray(total / (last + 1 - first))

        core, near, far = self._radii // 2, self._radii + 1, self._radii + _BANK
        middle, left, right = mean(-core, core), mean(-far, -near), mean(near, far)
        return middle - np.maximum(left, right), middle - (left + right) / 2
