"""Arteries of known width, with lesions, branches and overlaps, drawn into real frames.

Lengths along an artery are in its own healthy diameters, as the network sees every size alike.
"""

from dataclasses import dataclass

import cv2
import numba
import numpy as np
from scipy.spatial import KDTree

from napari_xa_layers.vessels.paths import normals_of
from napari_xa_layers.vessels.walls.strip import FINEST_STEP_PX, OFFSETS, STEPS_PER_DIAMETER, Strip

SECTIONS = 224
#: The rows of a sample's truth. The first three are in steps, and the others are 0 or 1.
CENTRE, WIDTH, HEALTHY, ON_VESSEL, COVERED, LARGE_FORK = range(6)


@dataclass
class Tube:
    """Each array has a value for every pixel along the axis."""

    axis: np.ndarray
    width: np.ndarray
    #: The attenuation through its middle, as the thickness of fully dense agent.
    thickness: np.ndarray
    #: How far the lumen lies to one side of the axis.
    aside: np.ndarray


def log_uniform(rng, low, high):
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def wander(rng, count, scale):
    """Smooth noise with a standard deviation of about 1."""
    waves = scale * 2 * np.pi * np.exp(rng.uniform(-0.8, 0.8, (4, 1)))
    phases = 2 * np.pi * (np.arange(count) / waves + rng.random((4, 1)))
    return np.sin(phases).sum(axis=0) / np.sqrt(2)


def ramp(values):
    return 0.5 + 0.5 * np.tanh(values)


def course(start, headings):
    return start + np.cumsum(np.stack([np.sin(headings), np.cos(headings)], 1), axis=0)


def plain_tube(rng, start, heading, length, width, density=1.0, turn=0.0):
    """A branch or a neighbour. It turns by `turn` radians soon after its start."""
    count = max(int(length), 4)
    along = np.arange(count)
    headings = rng.uniform(0, 0.5) * wander(rng, count, rng.uniform(1, 5) * max(width, 5))
    headings += heading - headings[0] + turn * (1 - np.exp(-along / (3 * width + 5)))
    widths = width * np.linspace(1, rng.uniform(0.5, 1), count)
    widths *= 1 + rng.uniform(-0.6, 0.6) * np.exp(-((along / (1.5 * width + 4)) ** 2))
    return Tube(course(start, headings), widths, density * widths, np.zeros(count))


def narrowing(rng, along, at, half_lengths=(0.3, 3.0)):
    """A lesion's shape, from 0 to 1: smooth or abrupt, and not alike on both sides."""
    half = log_uniform(rng, *half_lengths) * np.exp(rng.normal(0, 0.35, 2))
    away = np.abs(along - at) / np.where(along < at, *half)
    if rng.random() < 0.35:
        return np.cos(np.pi / 2 * np.minimum(away / 1.6, 1)) ** 2
    return np.exp(-(np.minimum(away, 9) ** np.where(along < at, *rng.uniform(1.3, 5, 2))))


class Scene:
    """One artery, which runs downstream along its axis, and all that lies around it."""

    def __init__(self, rng, diameter, length):
        self.rng, self.diameter, self.count = rng, diameter, int(length)
        self.along = np.arange(self.count) / diameter
        #: A plain scene has a round, even artery and little else.
        self.is_plain = rng.random() < 0.35
        self.on_vessel, self.large_fork = np.ones(self.count), np.zeros(self.count)
        self.joined, self.apart = [], []
        kind = rng.random()
        self.ostium = int(rng.uniform(0.1, 0.4) * self.count) if kind < 0.22 else None
        #: A left main is short, and ends in a fork into near equals.
        self.main_fork = 0
        if kind < 0.14:
            self.main_fork = min(
                self.ostium + int(diameter * rng.uniform(1.8, 5.5)), self.count - 1
            )
        forks = self._lay_out()
        self._add_disease(forks)
        for at, width, heading in forks:
            self._add_branch(at, width, heading)
        if self.ostium is not None:
            self._add_ostium()
        elif kind < 0.31:
            self._leave_vessel()
        elif kind < 0.35:
            self._remove(np.ones(self.count))
            self.joined = []
        for _ in range(rng.poisson(0.15 if self.is_plain else 1.0)):
            self._add_neighbour()

    def _lay_out(self):
        """Set the axis and the healthy width, and return the branches' places and sizes."""
        rng, count, diameter, along = self.rng, self.count, self.diameter, self.along
        headings = rng.uniform(0, 2 * np.pi) + rng.uniform(0, 0.6) * wander(
            rng, count, 4 * diameter
        )
        if rng.random() < 0.25:  # tortuous
            wave = np.sin(2 * np.pi * along / rng.uniform(5, 12) + rng.uniform(0, 7))
            headings += rng.uniform(0.3, 1.4) * np.tanh(rng.uniform(1, 2.5) * wave)
        self.foreshortening = np.zeros(count)
        for _ in range(rng.poisson(0.1 if self.is_plain else 0.8)):
            away = (along - rng.uniform(0, along[-1])) / log_uniform(rng, 0.2, 1.2)
            turn = rng.normal(0, 1.2)
            headings += turn * ramp(away)
            if rng.random() < 0.4:  # it runs along the beam, and comes out to one side
                headings -= turn * rng.uniform(0.6, 1.2) * ramp(away - rng.uniform(1.5, 4))
            self.foreshortening += rng.uniform(0, 1.3) * np.exp(-((away - rng.random()) ** 2) / 2)
        healthy, turns = np.exp(-rng.uniform(-0.002, 0.018) * along), []
        places = rng.integers(count, size=rng.poisson(0.2 if self.is_plain else 3)).tolist()
        if self.main_fork:
            places = [self.main_fork, *(at for at in places if at > self.main_fork)]
        for at in sorted(places):
            share, side = rng.uniform(0.15, 0.5), rng.choice([-1, 1])
            if rng.random() < 0.3:
                share = rng.uniform(0.5, 0.93)
            if rng.random() < 0.08:  # the trace turns into a thin branch
                share = rng.uniform(0.92, 0.985)
            if at == self.main_fork:
                share = rng.uniform(0.6, 0.88)
            kept = (1 - share**2.5) ** 0.4 * np.exp(rng.normal(0, 0.08 * share))
            angle, away = side * rng.uniform(0.3, 1.6), along - along[at]
            way, turn = headings[at] + angle * (1 - share**3), -angle * share**3
            if rng.random() < 0.06:  # the trace comes up one branch and goes down the other
                turn, kept = side * rng.uniform(1.2, 2.8), np.exp(rng.normal(0, 0.25))
                way = headings[at] + (turn - side * np.pi) / 2 + rng.normal(0, 0.3)
                share = max(kept, 1) * rng.uniform(1, 1.3)
            turns.append((at, share, way))
            self.large_fork[np.abs(away - 0.2) < 0.8] += share > 0.55
            headings += turn * ramp(away / rng.uniform(0.2, 0.6))
            healthy *= 1 - (1 - kept) * ramp((away - 0.2) / rng.uniform(0.3, 0.9))
        self.healthy = healthy * diameter / np.percentile(healthy, 65)
        self.axis, self.headings = course(np.zeros(2), headings), headings
        return [
            (at, share * self.healthy[max(at - int(diameter), 0)], way) for at, share, way in turns
        ]

    def _add_disease(self, forks):
        rng, count, along = self.rng, self.count, self.along
        uneven = 0 if self.is_plain else 1
        share = np.exp(uneven * rng.uniform(0, 0.07) * wander(rng, count, 0.8 * self.diameter))
        deep, aside = share.copy(), np.zeros(count)
        for number in range(rng.choice(4, p=[0.15, 0.42, 0.31, 0.12])):
            at, half_lengths = rng.uniform(0, along[-1]), (0.3, 3.0)
            if self.main_fork and not number and rng.random() < 0.6:
                at, half_lengths = along[self.main_fork] - rng.uniform(0.2, 1.2), (0.35, 1.1)
            elif forks and rng.random() < 0.4:
                at = along[forks[rng.integers(len(forks))][0]] + rng.normal(0.2, 1.0)
            taken = narrowing(rng, along, at, half_lengths) * rng.uniform(0.15, 0.92)
            taken *= 1 + uneven * rng.uniform(0, 0.12) * wander(rng, count, 0.4 * self.diameter)
            if rng.random() < 0.05:  # an occlusion
                taken = 1.6 * narrowing(rng, along, at)
            left = (1 - taken).clip(0, 1)
            share *= left
            deep *= left ** np.exp(uneven * rng.normal(0, 0.25))
            aside += uneven * rng.uniform(-0.5, 0.5) * (1 - left)
        if rng.random() < 0.4 * uneven:  # diffuse disease
            taken = narrowing(rng, along, rng.uniform(0, along[-1]), (3, 8)) * rng.uniform(0.1, 0.6)
            left = 1 - taken * (1 + 0.2 * np.tanh(wander(rng, count, 0.8 * self.diameter)))
            share, deep = share * left, deep * left
        if rng.random() < 0.14:  # an aneurysm
            gain = narrowing(rng, along, rng.uniform(0, along[-1]), (0.5, 2.2))
            gain *= rng.uniform(0.3, 1.9)
            share, deep = share * (1 + gain), deep * (1 + gain)
            aside += rng.uniform(-0.4, 0.4) * gain
        density = uneven * rng.uniform(0, 0.17) * wander(rng, count, 2.5 * self.diameter)
        density += uneven * rng.normal(0, 0.02) * (along - along.mean())
        self.density = np.exp(density) * (1 + self.foreshortening)
        self.artery = Tube(
            self.axis,
            self.healthy * share,
            self.healthy * deep * self.density,
            self.healthy * aside,
        )

    def _add_branch(self, at, width, heading):
        rng = self.rng
        length, density = (
            self.diameter * rng.uniform(3, 10),
            self.density[at] * rng.uniform(0.6, 1.3),
        )
        back = (self.headings[at] - heading) * rng.uniform(-0.3, 1)
        start = self.axis[at] - width / 2 * np.array([np.sin(heading), np.cos(heading)])
        branch = plain_tube(rng, start, heading, length, width, density, back)
        rounded = np.sqrt(1 - (1 - 2 * np.arange(len(branch.axis)) / width).clip(0) ** 2)
        branch.width *= rounded
        branch.thickness *= rounded
        self.joined.append(branch)

    def _remove(self, share):
        """Take the artery away where `share` is 1. A trace there lies on no vessel."""
        self.artery.thickness *= 1 - share
        self.on_vessel *= share < 0.5

    def _add_ostium(self):
        """Upstream of the artery's mouth lie only the catheter and a cloud of agent."""
        rng, diameter, at = self.rng, self.diameter, self.ostium
        away = self.along - self.along[at]
        if rng.random() < (0.2 if self.main_fork else 0.5):
            left = 1 - rng.uniform(0.3, 0.85) * narrowing(rng, away, rng.uniform(0, 1))
            self.artery.width *= left
            self.artery.thickness *= left
        self._remove(ramp(-away / 0.2))
        back = self.headings[at] + np.pi
        width = diameter * rng.uniform(0.35, 0.8)
        catheter = plain_tube(rng, self.axis[at], back, 10 * diameter, width, turn=rng.normal(0, 1))
        if rng.random() < 0.5:
            catheter = Tube(self.axis[: at + 3], *np.zeros((3, at + 3)))
        catheter.width[:], catheter.thickness[:] = width, diameter * rng.uniform(0.4, 1.5)
        self.apart.append(catheter)
        if rng.random() < 0.6:
            size = diameter * rng.uniform(1.5, 4)
            start = self.axis[max(at - int(size / 2), 0)]
            way = back + rng.choice([-1.4, 1.4])
            self.apart.append(plain_tube(rng, start, way, size, size, rng.uniform(0.1, 0.5)))

    def _leave_vessel(self):
        """The artery turns off, and the trace goes on over background, maybe to another one."""
        rng = self.rng
        first = int(rng.uniform(0.1, 0.8) * self.count)
        last = first + int(self.diameter * log_uniform(rng, 1, 16))
        gap = np.zeros(self.count)
        gap[first:last] = 1
        for at, way in ((first, 0), (last, np.pi)):
            if at < self.count:
                heading = self.headings[at] + way + rng.choice([-1, 1]) * rng.uniform(0.6, 2)
                self._add_branch(at, self.healthy[at], heading)
                if rng.random() < 0.4:
                    self._add_branch(at, self.healthy[at], heading + np.pi)
        self._remove(cv2.GaussianBlur(gap[:, None], (1, 0), 0, sigmaY=0.15 * self.diameter)[:, 0])

    def _add_neighbour(self):
        """A vessel, wire or catheter that crosses the artery, or runs beside it."""
        rng, diameter = self.rng, self.diameter
        at, width = rng.integers(self.count), diameter * rng.uniform(0.15, 1.2)
        heading, start = rng.uniform(0, np.pi), self.axis[at] + rng.normal(0, 0.5 * diameter, 2)
        if rng.random() < 0.4:
            heading = self.headings[at] + rng.normal(0, 0.25)
            across = np.array([np.cos(heading), -np.sin(heading)]) * rng.choice([-1, 1])
            start = self.axis[at] + across * (self.healthy[at] + width) * rng.uniform(0.35, 0.9)
        density = rng.uniform(0.5, 1.3) if width > 0.3 * diameter else log_uniform(rng, 0.6, 6)
        one, other = (
            plain_tube(rng, start, heading + way, diameter * rng.uniform(4, 10), width)
            for way in (0, np.pi)
        )
        axis = np.vstack([other.axis[::-1], start, one.axis])
        widths = width * np.exp(0.08 * wander(rng, len(axis), 2 * diameter))
        self.apart.append(Tube(axis, widths, density * widths, 0 * widths))

    def shadows(self, corner, shape):
        """Return the thickness of all agent along each ray, and that of all but the artery."""
        total, others = shadow(self.artery, corner, shape), np.zeros(shape, np.float32)
        if not self.is_plain:  # poorly mixed agent
            size = np.maximum(np.divide(shape[::-1], 0.6 * self.diameter), 2).astype(int)
            blotches = self.rng.standard_normal(size[::-1], np.float32)
            blotches = cv2.resize(blotches, shape[::-1], interpolation=cv2.INTER_CUBIC)
            total *= 1 + np.float32(self.rng.uniform(0, 0.12)) * blotches
        for tubes, are_joined in ((self.joined, True), (self.apart, False)):
            for tube in tubes:
                own = shadow(tube, corner, shape)
                shared = min(self.rng.uniform(0.2, 1.5), 1) if are_joined else 0
                total += own - np.float32(shared) * np.minimum(own, total)
                others += own
        return total, others


def shadow(tube, corner, shape):
    image = np.zeros(shape, np.float32)
    axis = tube.axis - corner
    _cast(image, axis, normals_of(axis), tube.width / 2, tube.thickness, tube.aside)
    return image


@numba.njit(fastmath=True)
def _cast(image, axis, normals, radii, thickness, aside):
    """Give each pixel the chord of the section that it lies in."""
    rows, columns = image.shape
    for k in range(len(axis) - 1):
        reach = max(radii[k], radii[k + 1]) + abs(aside[k]) + 2
        for row in range(max(int(axis[k, 0] - reach), 0), min(int(axis[k, 0] + reach) + 1, rows)):
            for column in range(
                max(int(axis[k, 1] - reach), 0), min(int(axis[k, 1] + reach) + 1, columns)
            ):
                down, right = row - axis[k, 0], column - axis[k, 1]
                past = right * normals[k, 0] - down * normals[k, 1]
                short = (row - axis[k + 1, 0]) * normals[k + 1, 1]
                short -= (column - axis[k + 1, 1]) * normals[k + 1, 0]
                if past < 0 or short < 0:
                    continue
                on = past / (past + short + 1e-9)
                radius = radii[k] + on * (radii[k + 1] - radii[k]) + 1e-6
                across = down * normals[k, 0] + right * normals[k, 1]
                across -= aside[k] + on * (aside[k + 1] - aside[k])
                chord = 0.0
                for ray in (-0.4, -0.2, 0.0, 0.2, 0.4):
                    chord += np.sqrt(max(1 - ((across + ray) / radius) ** 2, 0)) / 5
                chord *= thickness[k] + on * (thickness[k + 1] - thickness[k])
                image[row, column] = max(image[row, column], chord)


def background(rng, frames, points, shape):
    """A part of a real frame: of a few, that with the fewest real vessels under the points."""
    choices = []
    for _ in range(rng.choice([2, 6, 12])):
        frame, clutter = frames[rng.integers(len(frames))]
        if rng.random() < 0.5:
            frame, clutter = frame.T, clutter.T
        rows, columns = (
            np.abs((np.arange(size) + rng.integers(max(512 - size, 1)) + 511) % 1022 - 511)
            for size in shape
        )
        choices.append(
            (clutter[rows[points[:, 0]], columns[points[:, 1]]].mean(), frame, rows, columns)
        )
    _, frame, rows, columns = min(choices, key=lambda choice: choice[0])
    return frame[rows][:, columns].astype(np.float32)


def anatomy(rng, shape):
    """The attenuation of a few ribs or borders of the heart, with edges from sharp to soft."""
    rows, columns = np.ogrid[: shape[0], : shape[1]]
    total = np.zeros(shape, np.float32)
    for _ in range(rng.poisson(0.7)):
        radius, way = log_uniform(rng, 60, 600), rng.uniform(0, 2 * np.pi)
        centre = rng.uniform(0.2, 0.8, 2) * shape + radius * np.array([np.sin(way), np.cos(way)])
        inside = np.hypot(rows - centre[0], columns - centre[1], dtype=np.float32) - radius
        soft = log_uniform(rng, 1.5, 12)
        depth, rim = rng.uniform(0.03, 0.3), max(rng.uniform(-0.1, 0.12), 0.0)
        total += depth * ramp(inside / soft) + rim * np.exp(-((inside / soft - 1) ** 2))
    return total


def as_scanned(rng, ground, absorbance):
    """Return the attenuation, after some scanner's blur, edge enhancement, noise and tone curve."""

    def blurred(image, sigma):
        return cv2.GaussianBlur(image, (0, 0), sigma)

    absorbance = blurred(absorbance, log_uniform(rng, 0.4, 1.6))
    if rng.random() < 0.6:
        absorbance += rng.uniform(0, 0.9) * (
            absorbance - blurred(absorbance, rng.uniform(1.2, 3.5))
        )
    if rng.random() < 0.4:
        broad = cv2.blur(
            cv2.blur(absorbance, (size := int(rng.uniform(9, 35)) | 1, size)), (size, size)
        )
        absorbance -= rng.uniform(0, 0.6) * broad
    ground = ground + 4
    if rng.random() < 0.15:  # smooth or flat, as in a filtered or a subtracted picture
        kept = max(rng.uniform(-0.3, 1), 0.0)
        ground = ground.mean() + kept * (blurred(ground, rng.uniform(0.6, 4)) - ground.mean())
    elif rng.random() < 0.4:
        ground = ground.mean() * (ground / ground.mean()) ** np.float32(rng.uniform(1, 2))
    image = ground * np.exp(-absorbance)
    if rng.random() < 0.25:  # the tone curve is logarithmic in part
        share = np.float32(rng.random())
        image += share * (
            np.maximum(ground - 0.8 * ground.mean() * absorbance, 0.3 * image) - image
        )
    noise = blurred(rng.standard_normal(image.shape, np.float32), rng.uniform(0.3, 1.1))
    image += noise * np.float32(log_uniform(rng, 0.003, 0.045) * ground.mean() / noise.std())
    if rng.random() < 0.3:
        quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.uniform(65, 95))]
        stored = cv2.imencode(".jpg", image.clip(0, 255).astype(np.uint8), quality)[1]
        image = cv2.imdecode(stored, cv2.IMREAD_GRAYSCALE).astype(np.float32)
    return -np.log(np.maximum(image, 0) + 2)


def sample(rng, frames):
    """Return the network's input, and the truth of each section."""
    diameter = log_uniform(rng, 6, 22) if rng.random() < 0.93 else rng.uniform(22, 45)
    step_px = max(
        diameter / STEPS_PER_DIAMETER * np.exp(np.clip(rng.laplace(0, 0.15), -0.6, 0.6)),
        FINEST_STEP_PX,
    )
    scene = Scene(rng, diameter, 1.3 * SECTIONS * step_px)
    artery = scene.artery
    middle = artery.axis + artery.aside[:, None] * normals_of(artery.axis)
    # A first trace strays from the middle; the one that the network has centred hardly does.
    stray = log_uniform(rng, 0.01, 0.25) * wander(rng, scene.count, rng.uniform(0.7, 2) * diameter)
    if rng.random() < 0.3:
        stray += rng.normal(0, 0.35) * narrowing(rng, scene.along, rng.uniform(0, scene.along[-1]))
    trace = middle + (stray * scene.healthy)[:, None] * normals_of(artery.axis)
    whole = Strip.along(trace, step_px, log_uniform(rng, 2.5, 8))
    first = max((len(whole.centres) - SECTIONS) // 2, 0)
    centres, normals = (part[first : first + SECTIONS] for part in (whole.centres, whole.normals))
    if len(centres) < SECTIONS:
        return sample(rng, frames)
    margin = step_px * OFFSETS[-1] + 4
    corner = np.floor(centres.min(axis=0) - margin)
    shape = tuple((centres.max(axis=0) + margin - corner).astype(int).tolist())
    total, others = scene.shadows(corner, shape)
    absorbance = total * np.float32(
        log_uniform(rng, 0.085, 0.7) * (diameter / 12) ** 0.5 / diameter
    )
    ground = background(rng, frames, (centres[::4] - corner).astype(int), shape)
    ground *= np.exp(-anatomy(rng, shape))
    strip = Strip(centres - corner, normals, step_px)

    at = KDTree(middle).query(centres)[1]
    offset = ((middle[at] - centres) * normals).sum(axis=1)
    walls = [
        centres + (offset + side * artery.width[at] / 2)[:, None] * normals for side in (-1, 1)
    ]
    pixels = np.rint(walls - corner).astype(int).clip(0, np.subtract(shape, 1))
    is_covered = others[pixels[..., 0], pixels[..., 1]].max(axis=0) > 0.25 * scene.healthy[at]
    lengths = np.array([offset, artery.width[at], scene.healthy[at]])
    truth = np.vstack(
        [lengths / step_px, scene.on_vessel[at], is_covered, scene.large_fork[at] > 0]
    )
    return strip.network_input(as_scanned(rng, ground, absorbance)), truth.astype(np.float32)
