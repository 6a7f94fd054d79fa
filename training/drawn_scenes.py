"""The parts of a synthetic run: anatomy, vessels and devices that each move in their own way.

Everything is attenuation on cells, and lengths are in cells unless a name says otherwise.
"""

import cv2
import numba
import numpy as np
from drawn_arteries import course, log_uniform, narrowing, wander

from napari_xa_layers.core.filters import blur

CELL_MM = 0.56
#: The attenuation of a millimetre of well-filled lumen.
FULL_DOSE = 0.03
#: This share of the vessels is as dense as metal, as in a flat frame whose contrast is stretched.
DENSE_SHARE = 0.07


@numba.njit(cache=False, fastmath=True)
def _stamp(axis, radii, depths, shadow, peak, weight):
    """Draw a round tube at twice the size; `weight` gives a thin one as much say as an artery."""
    for (y, x), radius, depth in zip(2 * axis + 0.5, 2 * radii, depths):  # noqa: B905
        reach = max(radius, 1.5)
        for row in range(max(int(y - reach), 0), min(int(y + reach) + 2, len(shadow))):
            for column in range(max(int(x - reach), 0), min(int(x + reach) + 2, len(shadow))):
                inside = 1 - ((row - y) ** 2 + (column - x) ** 2) / reach**2
                value = depth * radius / reach * np.sqrt(max(inside, 0))
                if value > shadow[row, column]:
                    shadow[row, column] = value
                    peak[row, column] = depth * radius / np.hypot(radius, 1.5)
                    weight[row, column] = max(2 / reach, 0.4)


class Scene:
    """Transparent layers that each move in their own way.

    Frame 0 is now, 1 and 2 are remembered, and 3 stands for all that came between.
    """

    def __init__(self, rng, stills, side):
        self.rng, self.stills, self.side = rng, stills, side
        self.grid = np.indices((side, side), np.float32)[::-1].transpose(1, 2, 0).copy()
        self.pan = rng.normal(0, 18, 2) * (rng.random() < 0.15)
        self.breath = rng.normal(0, log_uniform(rng, 0.4, 9), 2)
        self.liveliness = log_uniform(rng, 0.25, 2.0) * (rng.random() > 0.04)
        self.progress = rng.random()
        self.heart = self.motion(3.0, 1.0)

    def field(self, scale, channels=1):
        """Smooth noise with a standard deviation of about 1."""
        nodes = int(self.side / scale) + 2
        values = self.rng.standard_normal((nodes, nodes, channels), np.float32)
        return cv2.resize(values, (self.side, self.side), interpolation=cv2.INTER_CUBIC)

    def motion(self, beat, breath_share):
        """Where each cell of the three earlier frames lies now, less its own place."""
        rng, beat = self.rng, float(beat * self.liveliness)
        breath = np.float32(self.pan + breath_share * self.breath)
        shared = self.field(rng.uniform(40, 110), 2) * beat * 0.6 + breath
        own = (self.field(rng.uniform(35, 110), 2) * beat * rng.random() for _ in range(2))
        between = self.field(80, 2) * beat * 0.6 + rng.normal(0, beat, 2) + self.progress * breath
        early = (shared + part + rng.normal(0, beat / 3, 2) for part in own)
        return np.float32([*early, between])

    def moved(self, image, motion):
        maps = (self.grid + part for part in motion)
        edge = cv2.BORDER_REFLECT
        earlier = (cv2.remap(image, places, None, cv2.INTER_LINEAR, None, edge) for places in maps)
        return np.stack([image, *earlier])

    def cut(self, *parts):
        """A random piece of a random still's anatomy (0), or of its arteries and devices (1, 2)."""
        rng, images = self.rng, self.stills[self.rng.integers(len(self.stills))][list(parts)]
        step = min(log_uniform(rng, 0.7, 1.3), 1.1 * min(images.shape[1:]) / self.side)
        angle = rng.normal(0, 0.15) + rng.integers(4) * np.pi / 2 * (rng.random() < 0.3)
        turn = step * np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        turn[:, 0] *= rng.choice([-1, 1])
        size = np.array(images.shape[:0:-1])
        centre = size / 2 + rng.uniform(-0.5, 0.5, 2) * np.maximum(size - step * self.side, 0)
        matrix = np.c_[turn, centre - turn @ [self.side / 2, self.side / 2]]
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        image = np.ascontiguousarray(images.transpose(1, 2, 0))
        return cv2.warpAffine(image, matrix, (self.side,) * 2, None, flags, cv2.BORDER_REFLECT)

    def tube(self, axis, diameters_mm, depths):
        """Return the tube's shadow, the attenuation of its middle, and its weight."""
        maps = np.zeros((3, 2 * self.side, 2 * self.side), np.float32)
        every = max(1, int(diameters_mm.min() / 2))
        _stamp(axis[::every], diameters_mm[::every] / CELL_MM / 2, depths[::every], *maps)
        shadow, weight = (cv2.resize(m, None, fx=0.5, fy=0.5) for m in maps[::2])
        peak = cv2.dilate(maps[1], np.ones((2, 2)), anchor=(0, 0))[::2, ::2]
        return blur(shadow, self.rng.uniform(0.25, 0.55)), peak, weight

    def axis(self, length, winding, wave):
        """Points half a cell apart, which pass near the middle of the frame."""
        rng, count = self.rng, int(2 * length)
        headings = rng.uniform(0, 7) + winding * wander(rng, count, 2 * wave)
        axis = course(np.zeros(2), headings) / 2
        return axis - axis[count // 2] + rng.uniform(0.12, 0.88, 2) * self.side

    def vessel(self, diameter_mm, depth, tip=None):
        rng = self.rng
        length = rng.uniform(45, 200) + 3 * diameter_mm
        wave = log_uniform(rng, 5, 22) + 1.2 * diameter_mm
        axis = self.axis(length, rng.uniform(0.12, 0.7), wave)
        if tip is not None:  # it goes on from a catheter
            turn = rng.uniform(0.12, 0.7) * wander(rng, len(axis), 2 * wave)
            heading = np.arctan2(*(tip[-1] - tip[0])) + rng.normal(0, 0.6)
            axis = tip[rng.integers(len(tip))] + course(0, heading + turn - turn[0]) / 2
        along = np.arange(len(axis)) / 2 * CELL_MM / max(diameter_mm, 2)
        size = np.linspace(1, rng.choice([1, rng.uniform(0.5, 1)]), len(axis))
        for _ in range(rng.poisson(2) if 1.5 < diameter_mm < 7 and depth > 0.035 else 0):
            size *= 1 - rng.uniform(0.55, 0.9) * narrowing(
                rng, along, rng.uniform(0, along[-1]), (0.7, 3)
            )
        size = np.maximum(size, 0.12)
        shadow, peak, weight = self.tube(axis, diameter_mm * size, depth * size)
        # A throat is short, and matters most.
        return shadow, peak, np.where(peak < 0.25 * depth, 3.5 * weight, weight)

    def anatomy(self):
        """Bone that hardly moves, lung that does, and mottle that no motion explains."""
        rng = self.rng
        share = (rng.uniform(0, 1.5) + 0.6 * self.field(90)).clip(0, np.pi / 2)
        bone, lung = (blur(self.cut(0), rng.uniform(0.45, 1.1)) for _ in range(2))
        # Only the earlier frames tell the edge of a rib, or a lung vessel, from an artery.
        lines = np.zeros_like(bone)
        for _ in range(rng.integers(7)):
            axis = self.axis(rng.uniform(20, 140), rng.uniform(0, 0.4), rng.uniform(10, 50))
            ones = np.ones(len(axis))
            lines += self.tube(
                axis, rng.uniform(0.8, 4) * ones, log_uniform(rng, 0.006, 0.035) * ones
            )[0]
        lines = blur(lines, 0.7) * (1 + 0.5 * self.field(15)).clip(0)
        bone, lung = (bone + lines, lung) if rng.random() < 0.7 else (bone, lung + lines)
        bone, lung = (
            blur(layer, 10.0) * 0.7 + (layer - blur(layer, 10.0)) * gain
            for layer, gain in ((bone, np.cos(share)), (lung, np.sin(share)))
        )
        for _ in range(rng.integers(5) * (rng.random() < 0.5)):
            bone += self.bone_edge()
        frames = self.moved(bone, self.motion(0.3, rng.uniform(-0.5, 0.5) * rng.random()))
        frames += self.moved(lung, self.heart)
        mottle = blur(self.cut(0), rng.uniform(1, 2))
        mottle = (mottle - blur(mottle, 8)) * (self.field(70) + 0.3).clip(0, 1.3)
        frames += np.float32(max(rng.uniform(-0.3, 1.1), 0)) * self.moved(
            mottle, self.motion(5.0, 2.0)
        )
        if rng.random() < 0.4:  # a diaphragm or the edge of the heart
            across = self.grid @ np.float32(rng.normal(0, 1, 2) / 1.4) + 12 * self.field(90)
            across -= across[tuple(rng.integers(self.side, size=2))]
            dome = np.tanh(across.clip(0) / log_uniform(rng, 2, 25)) * rng.uniform(0.03, 0.2)
            frames += self.moved(blur(dome, 1.0), self.motion(3.0, rng.uniform(1, 3)))
        blush = (self.field(log_uniform(rng, 10, 40)) * self.field(60).clip(0)).clip(-0.5, 2)
        frames[0] += rng.uniform(0, 0.012) * blush + rng.uniform(0, 0.025) * self.field(70)
        return frames

    def bone_edge(self):
        """The dense rim of a vertebra or a rib, with bone on one side of it."""
        rng = self.rng
        axis = self.axis(rng.uniform(35, 130), rng.uniform(0, 0.3), rng.uniform(25, 70))
        taper = np.sin(np.linspace(0.1, 3.04, len(axis))) ** 0.5
        depths = log_uniform(rng, 0.015, 0.05) * taper
        rim = self.tube(axis, rng.uniform(1, 3.5) * taper, depths)[0]
        way = (axis[-1] - axis[0])[::-1] * [1, -1]
        width_mm = rng.uniform(6, 18)
        beside = axis + way / np.hypot(*way) * width_mm / CELL_MM / 2
        body = self.tube(beside, np.full(len(axis), width_mm), rng.uniform(0.2, 1) * depths)[0]
        return blur(rim, rng.uniform(0.5, 1.2)) * (1 + 0.35 * self.field(12)).clip(0) + body

    def wires(self):
        """Sternal wires with their twisted ends, clips and leads. They lie on the chest."""
        rng, shadow = self.rng, np.zeros((self.side, self.side), np.float32)
        diameter_mm, depth = rng.uniform(0.6, 1.25), log_uniform(rng, 0.06, 0.55)
        for _ in range(rng.integers(4)):
            turn = np.linspace(0, rng.uniform(1.2, 2.2) * np.pi, 400) + rng.uniform(0, 7)
            loop = np.c_[np.sin(turn), np.cos(turn)] * rng.uniform([2, 8], [14, 26])
            loop += np.c_[wander(rng, 400, 60), wander(rng, 400, 60)] * rng.uniform(0, 1.5)
            loop = loop @ np.linalg.qr(rng.normal(size=(2, 2)))[0] + rng.uniform(0, self.side, 2)
            shadow += self.tube(loop, np.full(400, diameter_mm), np.full(400, depth))[0]
            if rng.random() < 0.6:
                twist = loop[0] + course(0, np.full(rng.integers(12, 36), rng.uniform(0, 7))) / 2
                size = 1.7 + 0.3 * np.sin(np.arange(len(twist)) * rng.uniform(0.6, 1.2))
                shadow += self.tube(twist, diameter_mm * size, 0.7 * depth * size)[0]
        for _ in range(rng.poisson(0.7)):
            length = rng.uniform(6, 14) if rng.random() < 0.3 else 2.2 * self.side
            ones = np.ones(
                len(axis := self.axis(length, rng.uniform(0, 0.6), rng.uniform(40, 100)))
            )
            depth = log_uniform(rng, 0.02, 0.25)
            shadow += self.tube(axis, rng.uniform(0.5, 1.2) * ones, depth * ones)[0]
        return self.moved(shadow, self.on_chest())

    def on_chest(self):
        stir = self.rng.normal(0, self.rng.uniform(0, 0.5), (3, 1, 1, 2))
        return self.motion(0.15, self.rng.uniform(0, 0.6) * self.rng.random()) + np.float32(stir)

    def catheter(self):
        """Return its shadows in the four frames, and the last points of its axis."""
        rng = self.rng
        axis = np.ones((1, 2))
        # It comes in from outside, and it ends near the middle or crosses the frame.
        while np.abs(axis[0] - self.side / 2).max() <= self.side / 2:
            axis = self.axis(2.4 * self.side, rng.uniform(0.05, 1.0), rng.uniform(28, 80))
            axis = axis[: int(len(axis) * rng.choice([0.5, 0.5, rng.uniform(0.3, 1)]))]
        ones, diameter_mm = np.ones(len(axis)), rng.uniform(rng.choice([0.6, 1.5, 1.5]), 2.8)
        outer = self.tube(axis, diameter_mm * ones, log_uniform(rng, 0.04, 0.22) * ones)[0]
        inner = self.tube(axis, 0.7 * diameter_mm * ones, 0.6 * outer.max() * ones)[0]
        motion = self.motion(5.0, 1.0)
        emptiness = np.float32([rng.random() * (rng.random() < 0.3), *rng.random(3)])
        frames = self.moved(outer, motion) - emptiness[:, None, None] * self.moved(inner, motion)
        return frames, axis[-14:]

    def metal(self):
        """Electrodes and clips."""
        rng, metal = self.rng, np.zeros((4 * self.side, 4 * self.side), np.uint8)
        for _ in range(rng.integers(1, 3)):
            centre, reach = rng.integers(len(metal), size=2), rng.uniform(5, 50)
            for _ in range(rng.integers(1, 5)):
                at = (centre + rng.normal(0, reach / 2, 2)).astype(int).tolist()
                radii = (log_uniform(rng, 5, 45) * rng.uniform(0.3, 1, 2)).astype(int).tolist()
                thickness, shade = (
                    int(rng.choice([-1, *rng.integers(3, 12, 3)])),
                    rng.uniform(90, 255),
                )
                cv2.ellipse(metal, at, radii, rng.uniform(0, 180), 0, 360, shade, thickness)
        metal = cv2.resize(metal, (self.side,) * 2, interpolation=cv2.INTER_AREA)
        metal = blur(metal * np.float32(log_uniform(rng, 0.04, 0.7) / 255), 0.5)
        motion = self.on_chest() if rng.random() < 0.6 else self.motion(rng.uniform(0.2, 2), 0.7)
        return self.moved(metal, motion)

    def blades(self):
        rng, shade = self.rng, np.zeros((self.side, self.side), np.float32)
        for _ in range(rng.poisson(0.5)):
            inwards = np.rot90(self.grid[..., 0], rng.integers(4)) - rng.uniform(0, 22)
            step = 0.5 - 0.5 * np.tanh(inwards / log_uniform(rng, 0.7, 7))
            shade = np.maximum(shade, log_uniform(rng, 0.08, 0.9) * step)
        return shade

    def noise(self, sd):
        noise = self.rng.standard_normal((4 * self.side, self.side), np.float32)
        noise = blur(noise, self.rng.uniform(0.2, 0.7)).reshape(4, self.side, self.side)
        return noise * np.float32(sd / noise.std()) * np.exp(0.25 * self.field(80))

    def filling(self, chance):
        """How full a vessel is in each frame; by this chance it is there from the start."""
        rng, earlier = self.rng, [0, 0]
        if rng.random() < chance:
            earlier = [1, 1] if rng.random() < 0.65 else np.sort(rng.uniform(-0.4, 1.2, 2).clip(0))
        return np.float32([1, *earlier, max(earlier[1], rng.random())])[:, None, None]

    def graft(self):
        """At times, a vessel that is as smooth as a lead, is filled from the start, and rests."""
        rng, maps = self.rng, np.zeros((3, self.side, self.side), np.float32)
        if rng.random() < 0.5:
            axis = self.axis(rng.uniform(90, 300), rng.uniform(0, 0.5), rng.uniform(25, 90))
            ones, diameter_mm = np.ones(len(axis)), log_uniform(rng, 1.45, 5)
            depth = max(FULL_DOSE * diameter_mm * rng.uniform(0.6, 1.7), 0.05)
            maps = self.tube(axis, diameter_mm * ones, depth * ones)
        motion = self.on_chest() if rng.random() < 0.7 else self.motion(3.0, 1.0)
        return self.moved(maps[0], motion * (rng.random() < 0.6)), *maps[1:]

    def added_vessels(self, is_first_frame, tip):
        """Return their shadows in the four frames, and the peak and weight that they have now."""
        rng, drawn = self.rng, []
        for _ in range(rng.integers(2, 6)):
            diameter_mm = log_uniform(rng, 0.4, 14)
            dose = log_uniform(rng, 0.7 if diameter_mm < 1 else 0.3, 1.3)
            if rng.random() < 0.4:  # pale vessels are the hardest to tell from mottle
                diameter_mm, dose = rng.uniform(2, 4.5), rng.uniform(0.17, 0.35)
            depth = min(FULL_DOSE * dose * diameter_mm, 0.3)
            if diameter_mm > 5:  # a wide and faint shadow is blush, or bone
                depth = max(depth, 0.01 * diameter_mm)
            if rng.random() < DENSE_SHARE:
                depth = rng.uniform(0.25, 0.8)
            is_plain = depth > 0.04 and diameter_mm > 1.5
            if is_plain or not is_first_frame:
                drawn.append(
                    (
                        self.vessel(diameter_mm, depth),
                        (0.15 + 0.3 * (depth > 0.25)) if is_plain else 0.03,
                    )
                )
        if tip is not None:
            diameter_mm = rng.uniform(1.8, 5.5)
            depth = FULL_DOSE * diameter_mm * rng.uniform(0.5, 1.5)
            drawn.append((self.vessel(diameter_mm, depth, tip), 0.1))
        frames, peak, weight = self.graft()
        for (shadow, own_peak, own_weight), chance in drawn:
            frames[0] += shadow
            if (filling := self.filling(chance))[1:3].any():
                motion = self.motion(rng.choice([0, 5.0]), rng.random())
                frames[1:] += (filling * self.moved(shadow, motion))[1:]
            peak, weight = np.maximum(peak, own_peak), np.maximum(weight, own_weight)
        return frames, peak, weight
