"""Random coronary trees in three dimensions, with their SYNTAX names and their catheter.

Lengths are in millimetres. The axes point to the patient's left, back and head.
"""

from dataclasses import dataclass

import numpy as np
from drawn_arteries import log_uniform, narrowing, wander
from scipy.interpolate import CubicSpline

from napari_xa_layers.vessels.tracing.syntax import NAMES, Name

STEP_MM = 0.4
_INDEX = {name.segment or name.artery: at for at, name in enumerate(NAMES)}


@dataclass
class Vessel:
    """Each array has a value for every step downstream."""

    points: np.ndarray
    diameter: np.ndarray
    #: Indices into `NAMES`.
    names: np.ndarray
    parent: "Vessel | None" = None
    #: The parent's step at which it leaves.
    origin: int = 0
    #: The share of its width that lesions take.
    narrowed: np.ndarray | None = None

    def step_at(self, share):
        return int(np.clip(share, 0, 1) * (len(self.points) - 1))

    def rename(self, first_step, name):
        self.names[first_step:] = _INDEX[name]


def spline(knots):
    """Points a step apart on a smooth curve through the knots."""
    along = np.r_[0, np.cumsum(np.linalg.norm(np.diff(knots, axis=0), axis=1) + 1e-3)]
    return CubicSpline(along, knots, bc_type="natural")(np.arange(0, along[-1] + STEP_MM, STEP_MM))


def unit(vector):
    return vector / (np.linalg.norm(vector) + 1e-9)


class Heart:
    """The ventricles as half an egg, on which a place is an angle and a depth.

    The angle is 0° in the front groove, 90° on the left wall and 180° in the groove below.
    The depth is 0 at the valves and 1 at the apex.
    """

    def __init__(self, rng):
        self.rng = rng
        turn, dip, roll = np.radians(rng.normal([45, 26, 0], [9, 9, 11]))
        self.apex = np.array(
            [np.sin(turn) * np.cos(dip), -np.cos(turn) * np.cos(dip), -np.sin(dip)]
        )
        top = unit(np.array([0, 0, 1]) - self.apex[2] * self.apex)
        left = np.cross(top, self.apex)
        self.top = np.cos(roll) * top + np.sin(roll) * left
        self.left = np.cross(self.top, self.apex)
        self.size = np.array([42, 54, 88]) * np.exp(rng.normal(0, 0.08, 3))
        self.tortuosity = log_uniform(rng, 0.35, 1.7)
        self.vessels = []

    def at(self, angle, depth, height=1.0):
        """A point on the surface, or under it where `height` is less than 1."""
        angle, depth = np.radians(angle), min(depth, 1)
        girth = height * np.sqrt(1 - abs(depth) ** 2.4)
        return (
            self.top * self.size[0] * girth * np.cos(angle)
            + self.left * (self.size[1] * girth * np.sin(angle) - 16 * (1 - depth))
            + self.apex * self.size[2] * depth
        )

    def place_of(self, point):
        depth = np.clip(point @ self.apex / self.size[2], -0.3, 0.97)
        across = (point @ self.left + 16 * (1 - depth)) / self.size[1]
        return np.degrees(np.arctan2(across, point @ self.top / self.size[0])), depth

    def add(self, knots, diameters, name, parent=None, origin=0, wiggle=1.0):
        rng = self.rng
        knots = np.array(knots)
        gaps = np.linalg.norm(np.diff(knots, axis=0), axis=1)[:, None]
        knots[1:] += rng.normal(0, 1, knots[1:].shape) * np.minimum(0.1 * gaps, 2.2)
        points = spline(knots)
        count = len(points)
        diameter = np.interp(np.arange(count), np.linspace(0, count, len(diameters)), diameters)
        wave_mm = rng.uniform(1.6, 3.2) + 0.6 * diameter.mean()
        sway = np.transpose([wander(rng, count, wave_mm / STEP_MM) for _ in range(3)])
        size = wiggle * self.tortuosity * 0.3 * wave_mm * np.exp(0.5 * wander(rng, count, 40))
        points += sway * (size * (1 - np.exp(-np.arange(count) * STEP_MM / 14)))[:, None]
        diameter *= np.exp(0.05 * wander(rng, count, 8))
        healthy = diameter.copy()
        for _ in range(rng.poisson(count / 250)):
            along = np.arange(count) * STEP_MM / diameter.mean()
            lesion = narrowing(rng, along, rng.uniform(0, along[-1]))
            diameter *= 1 - rng.uniform(0.2, 0.88) * lesion
        names = np.full(count, _INDEX[name])
        vessel = Vessel(points, diameter, names, parent, origin, 1 - diameter / healthy)
        self.vessels.append(vessel)
        return vessel

    def branch(self, parent, origin, turn, deeper, diameter, name):
        """Add a branch on the surface that ends `turn` degrees round and `deeper` on."""
        start = parent.points[origin]
        angle, depth = self.place_of(start)
        deeper, bow = min(deeper, 0.96 - depth), self.rng.uniform(0.45, 1.1)
        offset = start - self.at(angle, depth)
        knots = [
            self.at(angle + turn * share**bow, depth + deeper * share) + offset * (1 - share)
            for share in (0, 0.25, 0.5, 0.75, 1)
        ]
        return self.add(knots, (diameter, 0.8 * diameter, 0.5), name, parent, origin)

    def septal(self, parent, origin, way, length, diameter):
        start = parent.points[origin]
        way = unit(way + self.rng.normal(0, 0.2, 3))
        knots = [start, start + way * length / 2, start + (way + 0.3 * self.apex) * length]
        artery = NAMES[parent.names[origin]].artery
        return self.add(knots, (diameter, 0.35), artery, parent, origin, wiggle=0.35)

    def add_twigs(self):
        """Small branches of every vessel, and of these in turn while they are wide enough."""
        rng = self.rng
        plenty = log_uniform(rng, 0.4, 1.8)
        for parent in self.vessels:
            count = rng.poisson(plenty * len(parent.points) / 70) * (parent.diameter.max() > 1)
            for origin in rng.integers(len(parent.points) // 4, len(parent.points), count):
                artery = NAMES[parent.names[origin]].artery
                diameter = min(
                    parent.diameter[origin] * rng.uniform(0.5, 0.95), rng.uniform(0.6, 1.6)
                )
                if artery == "LM" or diameter < 0.5:
                    continue
                start, length = parent.points[origin], diameter * rng.uniform(12, 34)
                onward = unit(start - parent.points[max(origin - 8, 0)])
                outward = unit(start - self.at(0, self.place_of(start)[1] - 0.2, 0))
                aside = np.cross(onward, outward) * rng.choice([-1, 1])
                way = unit(onward * rng.uniform(0, 1.3) + aside + rng.normal(0, 0.2, 3))
                end = start + unit(way + 0.4 * self.apex - 0.3 * outward) * length
                knots = [start, start + way * length / 2, end]
                self.add(knots, (diameter, 0.35), artery, parent, origin)


def left_tree(heart):
    rng, at = heart.rng, heart.at
    fork = at(rng.normal(22, 6), rng.normal(0.02, 0.03), rng.uniform(0.88, 1))
    way = unit(np.array([1, rng.normal(0.05, 0.35), rng.normal(0.1, 0.3)]))
    calibre = rng.uniform(0.75, 1.2)
    ostium = fork - way * log_uniform(rng, 4, 20)
    main = heart.add([ostium, fork], np.array([4.6, 4.4]) * calibre, "5", wiggle=0.3)
    last, fork = len(main.points) - 1, main.points[-1]

    drift = rng.normal(-15, 12)
    knots = [fork, *(at(17 + drift * d, d, 1.04) for d in (0.2, 0.42, 0.65, 0.85, 0.97))]
    knots += [at(170, d) for d in (0.985, 0.9)][: rng.integers(3)]
    lad = heart.add(knots, np.array([3.7, 2.9, 2.2, 1.7, 0.8]) * calibre, "6", main, last)
    septal = lad.step_at(rng.uniform(0.12, 0.26))
    lad.rename(septal, "7")
    lad.rename((septal + len(lad.points)) // 2 - 20, "8")
    for origin in (septal, *rng.integers(septal, lad.step_at(0.7), rng.integers(2, 7))):
        length = rng.uniform(25, 50) * (1.1 - origin / len(lad.points))
        heart.septal(lad, origin, -heart.top, length, 0.4 + length * rng.uniform(0.012, 0.03))
    shares = rng.uniform([0.07, 0.25, 0.42], [0.24, 0.42, 0.6])
    for share, name, chance in zip(shares, ("9", "10", "10a"), (0.95, 0.75, 0.35), strict=True):
        if rng.random() < chance:
            size = rng.uniform(0.45, 1) * (1.1 - share)
            course = rng.uniform(28, 62), 0.15 + 0.6 * size
            heart.branch(lad, lad.step_at(share), *course, 2.8 * size * calibre, name)
    if rng.random() < 0.25:
        course = rng.uniform(35, 60), rng.uniform(0.45, 0.85)
        heart.branch(main, last, *course, rng.uniform(1.3, 2.7) * calibre, "12")

    is_dominant = rng.random() < 0.15
    end = rng.uniform(165, 180) if is_dominant else rng.uniform(105, 160)
    sag = rng.uniform(-0.05, 0.16)
    knots = [fork, *(at(a, sag * np.sin(np.radians(a))) for a in np.linspace(50, end, 4))]
    if is_dominant:
        knots += [at(182, 0.2), at(182, rng.uniform(0.45, 0.7))]
    elif rng.random() < 0.6:  # it ends as a branch on the wall
        knots += [at(end + 8, sag + 0.17), at(end + 10, sag + rng.uniform(0.3, 0.55))]
    distal = 2.8 if is_dominant else rng.uniform(1.1, 2.6)
    diameters = np.array([rng.uniform(2.7, 3.8), distal + 0.4, 0.85 * distal, 0.7]) * calibre
    lcx = heart.add(knots, diameters, "11", main, last, wiggle=0.8)
    marginal = rng.uniform(0.15, 0.38)
    lcx.rename(lcx.step_at(marginal), "13")
    if is_dominant:
        lcx.rename(lcx.step_at(0.68), "15")
    shares = marginal + np.r_[0, np.cumsum(rng.uniform(0.07, 0.17, 3))]
    for share, name, chance in zip(
        shares, ("12a", "12b", "14", "14a"), (1, 0.55, 0.55, 0.3), strict=True
    ):
        if rng.random() < chance:
            size = rng.uniform(0.45, 1.1) * (1.15 - share)
            course = rng.uniform(5, 40) * (1 - share), 0.15 + 0.7 * size
            heart.branch(lcx, lcx.step_at(share), *course, 2.9 * size * calibre, name)
    if rng.random() < 0.6:  # to the atrium
        course = rng.uniform(-20, 60), -rng.uniform(0.2, 0.4)
        heart.branch(
            lcx, lcx.step_at(rng.uniform(0.05, 0.4)), *course, rng.uniform(0.7, 1.4), "LCx"
        )


def right_tree(heart):
    rng, at = heart.rng, heart.at
    calibre, is_dominant = rng.uniform(0.7, 1.25), rng.random() < 0.9
    ostium = at(rng.normal(-14, 6), rng.normal(0.02, 0.04), rng.uniform(0.68, 0.95))
    knots = [ostium, *(at(a, rng.normal(0.08, 0.04)) for a in (-36, -62, -92, -122, -150))]
    if not is_dominant:
        rca = heart.add(knots[:5], np.array([2.6, 1.8, 0.6]) * calibre, "1")
        rca.rename(rca.step_at(0.4), "2")
        margin = len(rca.points) - 1
    else:
        crux, end = at(-180, 0.02), -rng.uniform(200, 245)
        knots += [crux, at(-192, -0.05, 0.88), at(end, 0.02), at(end - 8, rng.uniform(0.1, 0.5))]
        rca = heart.add(knots, np.array([3.9, 3.5, 3.2, 2.8, 2, 0.7]) * calibre, "1", wiggle=0.8)
        margin, fork = (
            int(np.linalg.norm(rca.points - place, axis=1).argmin())
            for place in (knots[4], at(-rng.uniform(158, 182), 0.02))
        )
        rca.rename(int(0.45 * margin), "2")
        rca.rename(margin, "3")
        rca.rename(fork, "16")
        rca.diameter[fork:] *= rng.uniform(0.6, 1)
        course = rng.normal(-5, 8), rng.uniform(0.45, 0.85)
        pda = heart.branch(rca, fork, *course, rng.uniform(1.5, 2.6) * calibre, "4")
        for origin in rng.integers(len(pda.points) * 3 // 4, size=rng.integers(5)):
            heart.septal(pda, origin, heart.top, rng.uniform(8, 20), rng.uniform(0.5, 0.9))
        beyond = np.sort(rng.uniform(0.15, 0.75, rng.integers(4))) * (len(rca.points) - fork)
        for origin, name in zip(fork + beyond.astype(int), ("16a", "16b", "16c"), strict=False):
            size = rng.uniform(0.4, 1)
            heart.branch(rca, origin, rng.normal(-8, 10), 0.6 * size, 2 * size * calibre, name)
    # To the conus, the sinus node and the right ventricle.
    for share, turn, deeper, chance in (
        (rng.uniform(0.02, 0.2), 25, 0.3, 0.6),
        (rng.uniform(0.08, 0.35), 30, -0.5, 0.6),
        (rng.uniform(0.3, 0.6), -5, 0.55, 0.8),
        (rng.uniform(0.55, 0.85), -10, 0.6, 0.5),
        (rng.uniform(0.8, 1), -15, 0.7, 0.6),
    ):
        if rng.random() < chance:
            size = rng.uniform(0.45, 1.1)
            course = turn + rng.normal(0, 15), deeper * size
            heart.branch(rca, int(share * margin), *course, 1.7 * size * calibre, "RCA")


def catheter_to(rng, artery):
    """Return the points of a catheter that comes down the aorta and ends in the artery's mouth."""
    ostium, inward = (
        artery.points[0],
        unit(artery.points[min(8, len(artery.points) - 1)] - artery.points[0]),
    )
    up = unit(np.array([-0.25, -0.1, 1]) + rng.normal(0, 0.13, 3))
    across = unit(-inward + (inward @ up) * up + rng.normal(0, 0.25, 3))
    if NAMES[artery.names[0]] == Name("LM", "5"):
        reach, dip = rng.uniform(22, 38), rng.uniform(-6, 22)
    else:
        reach, dip = rng.uniform(8, 24), rng.uniform(-8, 6) + 14 * (rng.random() < 0.15)
    wall = ostium + across * reach
    knots = [
        ostium + inward * rng.uniform(-1, 3),
        ostium - inward * 3 + across * 2 - up * dip * rng.uniform(0, 0.3),
        ostium + across * reach * 0.6 - up * dip,
        wall + up * (12 - dip / 2),
        wall + up * 45 + rng.normal(0, 3, 3),
        wall + up * 70 + [8, 0, 20] + rng.normal(0, 5, 3),
    ]
    if rng.random() < 0.4:  # from the groin, over the arch
        descending = np.array([rng.normal(0, 10), rng.normal(70, 10), 0])
        knots += [descending * 0.5 + [0, 0, 135], np.add(descending, [0, 0, 90]), descending]
        knots += [np.add(descending, [rng.normal(-10, 10), 0, -160])]
    else:
        knots += [knots[-1] + [rng.normal(-10, 15), 0, 90]]
    return spline(np.array(knots))[::-1]


def coronary_tree(rng):
    """Return the vessels of a left or a right tree, each after its parent."""
    heart = Heart(rng)
    (left_tree if rng.random() < 0.68 else right_tree)(heart)
    heart.add_twigs()
    return heart.vessels
