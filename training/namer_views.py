"""What the namer learns from: real and drawn frames, with all that is known of each."""

from dataclasses import dataclass, field

import cv2
import numpy as np
from drawn_angiograms import CATHETER, Course, draw_angiogram
from labelled_courses import labelled_courses
from labels import catheter_path, dilated, label_by_network, painted_over
from samples import other_organ
from scipy.spatial.distance import cdist
from scipy.special import expit
from skimage.graph import MCP_Geometric
from skimage.morphology import skeletonize

from napari_xa_layers.phantom import make_phantom
from napari_xa_layers.vessels.network_input import namer_input
from napari_xa_layers.vessels.paths import evenly_spaced, smoothed
from napari_xa_layers.vessels.segmentation.finder import detect
from napari_xa_layers.vessels.tracing.syntax import MAIN_COURSES, NAMES, OSTIAL

STORED_SIDE_PX, FRAME_SIDE_PX = 320, 512
OF_ARTERY = {
    artery: np.array([name.artery == artery for name in NAMES])
    for artery in ("RCA", "LM", "LAD", "LCx")
}
UNNUMBERED = np.array([not name.segment for name in NAMES])
#: How much a branch that the doctors left out counts, beside one that they named.
LEFT_OUT_WEIGHT = 0.25
ONE_NAME = np.eye(CATHETER + 1, dtype=bool)


@dataclass
class View:
    """Places are shares of the frame's side."""

    #: The network's three planes, and a fourth that is 1 where a vessel has no known course.
    planes: np.ndarray
    #: (n, 2) places on the vessels' axes, the names that each may have, and how much it counts.
    points: np.ndarray
    allowed: np.ndarray
    weights: np.ndarray
    courses: list[Course] = field(default_factory=list)
    ostium: np.ndarray | None = None
    angles_deg: np.ndarray = field(default_factory=lambda: np.zeros(2))
    is_coronary: bool = True


def _planes(found, unknown):
    planes = namer_input(found.detail, found.vessel, found.device, STORED_SIDE_PX)
    unknown = cv2.resize(np.float32(unknown), planes.shape[1:], interpolation=cv2.INTER_AREA)
    return np.dstack([*planes, unknown]).astype(np.float16)


def _shares(pixels):
    return (np.asarray(pixels) + 0.5) / FRAME_SIDE_PX


def _in_shares(courses):
    return [Course(_shares(c.points), c.radii_px, c.names) for c in courses]


def _or_catheter(allowed, found, pixels):
    """Allowed everywhere, the catheter's name would go to every artery that was left out."""
    return np.c_[allowed, found.device[tuple(pixels.T)] > -2]


def unlabelled_view(frame, is_coronary=True):
    found = detect(frame.astype(np.float32))
    points = np.argwhere(skeletonize(found.lumen_cells))[::2]
    allowed = _or_catheter(np.ones((len(points), CATHETER), bool), found, points)
    weights = np.ones(len(points))
    planes = _planes(found, dilated(found.tube_cells, 4))
    return View(planes, _shares(points), allowed, weights, is_coronary=is_coronary)


def labelled_view(example):
    """Name the doctors' centrelines, and narrow down the names of what they left out."""
    found = detect(example.frame.astype(np.float32))
    vessel, segments = dilated(found.lumen_cells, 1)[::2, ::2], example.segments[::2, ::2]
    named = np.argwhere(skeletonize(segments > 0))
    others = np.argwhere(skeletonize(vessel) & ~dilated(segments > 0, 4))
    points = [2 * named, 2 * others]
    allowed = [
        ONE_NAME[segments[tuple(named.T)] - 1],
        _or_catheter(allowed_names(vessel, segments, others), found, 2 * others),
    ]
    weights = [np.ones(len(named)), np.full(len(others), LEFT_OUT_WEIGHT)]
    courses, ostium = labelled_courses(example.segments), None
    if courses and NAMES[courses[0].names[0]] in OSTIAL:
        ostium = _shares(courses[0].points[0])
    path = catheter_path(example.frame, example.segments)
    if path is not None and np.mean(found.either[tuple(path.T)] > 0.3) > 0.85:
        line = evenly_spaced(smoothed(path[::-1], 2.0), 1.0)
        courses.append(Course(line, np.full(len(line), 3.5), np.full(len(line), CATHETER)))
        points.append(line[:-10:2])
        allowed.append(ONE_NAME[np.full(len(points[-1]), CATHETER)])
        weights.append(np.full(len(points[-1]), 0.4))
    known = np.zeros(example.frame.shape, np.uint8)
    for course in courses:
        for point, radius_px in zip(course.points[::3], course.radii_px[::3], strict=True):
            cv2.circle(known, np.rint(point[::-1]).astype(int).tolist(), int(radius_px) + 4, 1, -1)
    tubes = np.maximum(found.vessel, found.device) > -2.5
    planes = _planes(found, dilated((tubes | (example.segments > 0)) & (known == 0), 8))
    named = _shares(np.vstack(points)), np.vstack(allowed), np.concatenate(weights)
    return View(planes, *named, _in_shares(courses), ostium)


def empty_frame(example):
    """The frame with its vessels and its catheter painted over."""
    found = detect(example.frame.astype(np.float32))
    return painted_over(example.frame, dilated(np.maximum(found.vessel, found.device) > -2, 5))


def drawn_view(rng, ground):
    drawn = draw_angiogram(rng, ground[:, :: rng.choice([-1, 1], p=[0.2, 0.8])].astype(np.float32))
    found = detect(drawn.frame.astype(np.float32))
    points, radii_px, names = (
        np.concatenate([getattr(course, part) for course in drawn.courses])
        for part in ("points", "radii_px", "names")
    )
    weights = (names >= 0) * radii_px.clip(1, 4) * np.where(names == CATHETER, 0.3, 1)
    weights *= ((points >= 0) & (points < FRAME_SIDE_PX)).all(axis=1)
    planes = _planes(found, np.zeros(found.vessel.shape))
    courses, ostium = _in_shares(drawn.courses), _shares(drawn.courses[0].points[0])
    named = _shares(points), ONE_NAME[names], weights
    return View(planes, *named, courses, ostium, drawn.angles_deg)


def other_organ_view(rng, example):
    example.catheter = np.zeros(example.frame.shape, bool)
    label_by_network(example, expit(detect(example.frame.astype(np.float32)).vessel))
    return unlabelled_view(other_organ(rng, example), is_coronary=False)


def phantom_view(seed):
    """Beyond the left main, a place on a drawn artery may have any name of that artery."""
    phantom = make_phantom(seed=seed, injection_at_s=-2)
    view = unlabelled_view(phantom.frame(0))
    places = view.points * phantom.run.frame_shape
    main_px = phantom.artery_px("LAD", 0)
    fork = cdist(phantom.artery_px("LCx", 0)[:1], main_px).argmin()
    courses = {name: phantom.artery_px(name, 0)[30:] for name in ("D1", "D2", "LCx", "OM1", "OM2")}
    for name, course in (courses | {"LAD": main_px[fork + 30 :]}).items():
        artery = "LAD" if name in ("LAD", "D1", "D2") else "LCx"
        own = OF_ARTERY[artery] & [n.segment in MAIN_COURSES.get(name, (n.segment,)) for n in NAMES]
        view.allowed[cdist(places, course).min(axis=1) < 4] = np.r_[own, False]
    return view


def allowed_names(vessel, segments, places):
    """A left tree often has only its LAD or its circumflex marked. Without a word on the other
    one, the network would learn to give both the same name."""
    allowed = np.ones((len(places), len(NAMES)), bool)
    marked = {artery: np.r_[False, own][segments] for artery, own in OF_ARTERY.items()}
    # Segment 12 is marked with either artery, so what is left out is never that.
    intermediate = np.array([name.segment == "12" for name in NAMES])
    marked["LCx"] &= ~np.r_[False, intermediate][segments]
    if marked["RCA"].any():
        allowed &= OF_ARTERY["RCA"]
    elif segments.any():
        allowed &= ~OF_ARTERY["RCA"] & ~intermediate
    missing = [a for a in ("LAD", "LCx") if not marked[a].any() and not marked["RCA"].any()]
    present = [artery for artery in ("RCA", "LAD", "LCx") if marked[artery].any()]
    if not present:
        return allowed
    fork = dilated(marked["LM"], 9) & (segments > 0)

    def distance_from(seeds):
        if not seeds.any():
            return np.full(len(places), np.inf)
        cost = np.where(seeds | (vessel & (segments == 0)), 1.0, -1.0)
        return MCP_Geometric(cost).find_costs(np.argwhere(seeds))[0][tuple(places.T)]

    from_fork = distance_from(fork)
    radii = cv2.distanceTransform(vessel.view(np.uint8), cv2.DIST_L2, 3)[tuple(places.T)]
    distances = np.array([distance_from(marked[artery] & ~fork) for artery in present])
    unmarked = np.any([OF_ARTERY[artery] for artery in missing], axis=0) & ~intermediate
    for at, artery in enumerate(present):
        is_twig = (distances.argmin(axis=0) == at) & (distances[at] < np.minimum(from_fork, 60))
        # It may also be the other artery, crossing over, unless no way leads there from the fork.
        may_cross = (np.isfinite(from_fork) | (radii > 3))[is_twig, None]
        allowed[is_twig] = (OF_ARTERY[artery] & UNNUMBERED) | (unmarked & may_cross)
    if missing:
        is_other = np.isfinite(from_fork) & (from_fork < 3 * distances.min(axis=0) + 10)
        allowed[is_other] = unmarked & ~(UNNUMBERED & (radii[is_other, None] > 2.5))
    return allowed
