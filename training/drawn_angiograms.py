"""The trees of `coronary_model`, projected at the usual angles into real frames without agent."""

from dataclasses import dataclass

import cv2
import numpy as np
from coronary_model import STEP_MM, catheter_to, coronary_tree
from drawn_arteries import Tube, as_scanned, log_uniform, shadow, wander
from samples import add_clutter

from napari_xa_layers.vessels.paths import lengths_along
from napari_xa_layers.vessels.tracing.anatomy import CATHETER
from napari_xa_layers.vessels.tracing.syntax import NAMES

SIDE_PX = 512
#: Degrees towards the patient's left and head.
_VIEWS = {
    "LM": ((-28, -24), (-5, -30), (42, -28), (35, 26), (0, 35), (-28, 30), (-15, -25), (-5, 33)),
    "RCA": ((35, 0), (40, 0), (22, 22), (0, 28), (-30, 0)),
}
#: A vessel that takes less than this share of the radiation does not show.
_FAINTEST = 0.022


@dataclass
class Course:
    """A line in the direction of flow. Each array has a value for every pixel along it."""

    points: np.ndarray
    radii_px: np.ndarray
    names: np.ndarray
    #: The share of its width that lesions take, if that is known.
    narrowed: np.ndarray | None = None


@dataclass
class Angiogram:
    frame: np.ndarray
    #: What shows of each vessel, and then the catheter. The first starts at the ostium.
    courses: list[Course]
    angles_deg: np.ndarray
    #: The mask of leads, wires and electrodes.
    clutter: np.ndarray


def _projection(angles_deg):
    """The rows give a point's way down the picture and to its right."""
    left, head = np.radians(angles_deg)
    right = np.array([np.cos(left), np.sin(left), 0])
    beam = np.array([np.sin(left) * np.cos(head), -np.cos(left) * np.cos(head), np.sin(head)])
    return np.array([np.cross(right, beam), right])


def _arrival_mm(rng, vessels):
    """How far the agent has to go to each step; infinite beyond an occlusion."""
    closed = vessels[rng.integers(3)] if rng.random() < 0.08 else None
    arrival = {}
    for vessel in vessels:
        start = arrival[id(vessel.parent)][vessel.origin] if vessel.parent else 0
        arrival[id(vessel)] = own = start + STEP_MM * np.arange(len(vessel.points))
        if vessel is closed and len(own) > 100:
            own[vessel.step_at(rng.uniform(0.15, 0.6)) :] = np.inf
    return [arrival[id(vessel)] for vessel in vessels]


def _per_pixel(points, *values):
    along = lengths_along(points)
    places = np.arange(0, along[-1], 1.0)
    return [np.interp(places, along, value) for value in (*points.T, *values)]


def draw_angiogram(rng, ground):
    vessels = coronary_tree(rng)
    views = _VIEWS[NAMES[vessels[0].names[0]].artery]
    angles_deg = views[rng.integers(len(views))] + rng.normal(0, 6, 2)
    px_per_mm = SIDE_PX / rng.uniform(95, 160)
    matrix = _projection(angles_deg) * px_per_mm
    large = np.vstack([vessel.points[vessel.diameter > 1.2] for vessel in vessels]) @ matrix.T
    ostium = matrix @ vessels[0].points[0]
    corner = (large.min(axis=0) + large.max(axis=0) - SIDE_PX) / 2 + rng.normal(0, 25, 2)
    corner = corner.clip(ostium - SIDE_PX + 50, ostium - 45)

    per_mm = log_uniform(rng, 0.08, 0.28)
    front_mm = rng.uniform(50, 150) if rng.random() < 0.15 else 400
    mouth_mm = rng.uniform(1, 6)  # the agent thins out towards the aorta
    shape, courses = (SIDE_PX, SIDE_PX), []
    total = np.zeros(shape, np.float32)
    for vessel, arrival in zip(vessels, _arrival_mm(rng, vessels), strict=True):
        if vessel.parent:  # the line leaves its parent's axis in a bend
            lead = vessel.parent.points[max(vessel.origin - 10, 0) : vessel.origin]
        else:
            lead = np.empty((0, 3))
        axis = vessel.points @ matrix.T - corner
        seen_share = np.hypot(*np.gradient(axis, axis=0).T) / px_per_mm
        seen_share /= np.linalg.norm(np.gradient(vessel.points, axis=0), axis=1)
        density = ((front_mm - arrival) / 25).clip(0, 1) * np.exp(0.1 * wander(rng, len(axis), 25))
        density *= (0.3 + arrival.clip(0, 9) / mouth_mm).clip(0, 1)
        depth = per_mm * vessel.diameter * density / seen_share.clip(0.5)
        rows, columns, width, depth, steps = _per_pixel(
            axis, vessel.diameter * px_per_mm, depth, np.arange(len(axis))
        )
        if (shown := np.flatnonzero(depth > _FAINTEST)).size < 6:
            continue
        points = np.c_[rows, columns]
        own = shadow(Tube(points, width, depth, 0 * width), np.zeros(2), shape)
        # Within its parent, a branch adds no agent.
        fork = tuple(slice(max(int(x) - 10, 0), max(int(x) + 11, 0)) for x in points[0])
        own[fork] -= np.minimum(own[fork], total[fork])
        total += own
        stop, count = shown[-1] + 1, len(lead)
        names, narrowed = (
            part[steps[:stop].astype(int)] for part in (vessel.names, vessel.narrowed)
        )
        courses.append(
            Course(
                np.vstack([lead @ matrix.T - corner, points[:stop]]),
                np.pad(width[:stop] / 2, (count, 0), "edge"),
                np.pad(names, (count, 0), constant_values=-1),
                np.pad(narrowed, (count, 0)),
            )
        )
    if not courses:
        return draw_angiogram(rng, ground)
    if rng.random() < 0.4:
        total *= _mixed_share(rng, courses[0].points, px_per_mm)

    points = np.transpose(_per_pixel(catheter_to(rng, vessels[0]) @ matrix.T - corner))
    width = np.full(len(points), rng.uniform(1.5, 2.3) * px_per_mm)
    depth = np.full(len(points), rng.uniform(0.05, 0.2) + per_mm * rng.uniform(0, 1.6))
    total += shadow(Tube(points, width, depth, 0 * width), np.zeros(2), shape)
    courses.append(Course(points, width / 2, np.full(len(points), CATHETER)))
    if rng.random() < 0.4:
        total += per_mm * _reflux(rng, points[-1], points[-25], px_per_mm)
    clutter = add_clutter(rng, total)
    return Angiogram(np.exp(-as_scanned(rng, ground, total)), courses, angles_deg, clutter)


def _mixed_share(rng, trunk, px_per_mm):
    """After a weak injection, streaks of blood run through the first stretch of the arteries."""
    way = trunk[min(40, len(trunk) - 1)] - trunk[0]
    streaks = rng.standard_normal((SIDE_PX // 6, SIDE_PX // 32), np.float32)
    streaks = cv2.resize(streaks, (SIDE_PX,) * 2, interpolation=cv2.INTER_CUBIC)
    turn = cv2.getRotationMatrix2D((SIDE_PX / 2,) * 2, -np.degrees(np.arctan2(*way)), 1)
    streaks = cv2.warpAffine(streaks, turn, (SIDE_PX,) * 2, borderMode=cv2.BORDER_REFLECT)
    offsets = np.indices((SIDE_PX,) * 2, np.float32) - np.float32(trunk[0])[:, None, None]
    near = np.exp(-((np.hypot(*offsets) / np.float32(rng.uniform(8, 30) * px_per_mm)) ** 4))
    return 1 - near * np.float32(rng.uniform(0.3, 0.7)) * (0.7 + 0.4 * streaks).clip(0, 1.2)


def _reflux(rng, tip, behind, px_per_mm):
    """Agent that has run back into the sinus, where it lines the wall below the ostium."""
    radius = rng.uniform(5, 13) * px_per_mm
    centre = tip + (behind - tip) / 25 * radius * 0.8 + rng.normal([0.5, 0], 0.25) * radius
    offsets = (np.indices((SIDE_PX,) * 2, np.float32) - np.float32(centre)[:, None, None]) / radius
    pool = np.sqrt((1 - (offsets[0] / rng.uniform(1, 1.6)) ** 2 - offsets[1] ** 2).clip(0))
    way = (tip - behind) / 25 + rng.normal([0.6, 0], 0.4)
    lining = (np.tensordot(way, offsets, 1) + rng.uniform(-0.2, 0.6)).clip(0, 1)
    return cv2.GaussianBlur(
        np.float32(pool * lining * rng.uniform(1, 4)), (0, 0), rng.uniform(1, 4)
    )
