"""Training crops: ARCADE's frames with drawn branches and devices, as other scanners show them."""

import cv2
import numpy as np
from labels import BACKGROUND, DEVICE, UNSURE, VESSEL, Example

from napari_xa_layers.vessels.network_input import network_input


def sample(rng: np.random.Generator, example: Example, side_px: int):
    """Return the network's input and each pixel's class."""
    frame, without_agent, classes = _cropped(rng, example, side_px)
    log, clear = np.log(frame + 8), np.log(without_agent + 8)
    kind = rng.random()
    if kind < 0.15:
        log = clear
        classes[(classes == VESSEL) | (classes == UNSURE)] = BACKGROUND
    elif kind < 0.5:
        log = clear + rng.uniform(0.25, 1) * (log - clear)
    if rng.random() < 0.1:  # subtracted
        log -= rng.uniform(0.6, 1) * (cv2.GaussianBlur(clear, (0, 0), 3) - clear.mean())
    drawn = np.zeros_like(log)
    _add_devices(rng, drawn, classes)
    if rng.random() < 0.2:
        _add_electrode(rng, drawn, classes)
    if kind < 0.04:
        _add_tree(rng, drawn, classes)
    elif rng.random() < 0.6 and (vessel := classes == VESSEL).any():
        _add_branches(rng, drawn, classes, np.argwhere(vessel), float((clear - log)[vessel].mean()))
    if rng.random() < 0.5:
        drawn += _ribs(rng, len(drawn))
    image = np.exp(log - cv2.GaussianBlur(drawn, (0, 0), rng.uniform(0.6, 1.3)))
    return network_input(_as_scanned(rng, image, classes)), classes


def _cropped(rng, example, side_px):
    centre = rng.uniform(0.2, 0.8, 2) * example.frame.shape
    if rng.random() < 0.5 and (on_tree := np.argwhere(example.labelled[::8, ::8])).size:
        centre = (centre + 8 * rng.choice(on_tree)) / 2
    turn = rng.uniform(-180, 180) if rng.random() < 0.3 else rng.uniform(-20, 20)
    warp = cv2.getRotationMatrix2D((0, 0), turn, np.exp(rng.uniform(-0.35, 0.4)))
    warp[:, 0] *= rng.choice([-1, 1], p=[0.3, 0.7])
    warp[:, 2] = side_px / 2 - warp[:, :2] @ centre[::-1]

    def warped(image, order):
        return cv2.warpAffine(image, warp, (side_px,) * 2, None, order, cv2.BORDER_REFLECT)

    frames = (example.frame, example.without_agent)
    return (
        *(warped(frame, cv2.INTER_LINEAR).astype(np.float32) for frame in frames),
        warped(example.classes, cv2.INTER_NEAREST),
    )


def _curve(rng, start, heading, length_px, bend, wave_px):
    """Points a pixel apart, whose heading wanders by `bend` radians about every `wave_px`."""
    along = np.arange(max(int(length_px), 2))
    for share in (1, 0.43, 2.3):
        phase = rng.uniform(0, 2 * np.pi)
        wave = np.sin(2 * np.pi * along / (share * wave_px) + phase) - np.sin(phase)
        heading = heading + bend * rng.random() * min(share, 1) * wave
    return start + np.cumsum(np.stack([np.sin(heading), np.cos(heading)], 1), 0)


def _chord(points, radius_px, shape):
    """The thickness of a round tube along each pixel's ray."""
    reach = int(np.max(radius_px)) + 1
    offsets = np.mgrid[-reach : reach + 1, -reach : reach + 1].reshape(2, 1, -1)
    rows, columns = np.rint(points.T[..., None]).astype(int) + offsets
    half = np.reshape(radius_px, (-1, 1)) ** 2
    half = half - (rows - points[:, :1]) ** 2 - (columns - points[:, 1:]) ** 2
    inside = (half > 0) & (rows >= 0) & (rows < shape[0]) & (columns >= 0) & (columns < shape[1])
    chord = np.zeros(shape[0] * shape[1], np.float32)
    thickness = 2 * np.sqrt(half[inside], dtype=np.float32)
    np.maximum.at(chord, (rows * shape[1] + columns)[inside], thickness)
    return chord.reshape(shape)


def _add_vessel(rng, drawn, classes, start, radius_px, length_px, density):
    points = _curve(
        rng, start, rng.uniform(0, 2 * np.pi), length_px, rng.uniform(0.2, 1), rng.uniform(40, 160)
    )
    radii = np.linspace(radius_px, max(rng.uniform(0.3, 0.8) * radius_px, 0.9), len(points))
    if rng.random() < 0.3:  # a stenosis
        at = (np.arange(len(points)) - rng.uniform(0, len(points))) / rng.uniform(5, 15)
        radii = np.maximum(radii * (1 - rng.uniform(0.3, 0.8) * np.exp(-(at**2))), 0.8)
    drawn += density * _chord(points, radii, drawn.shape) * np.where(classes == VESSEL, 0.3, 1)
    classes[_chord(points, radii + 0.3, drawn.shape) > 0] = VESSEL
    return points


def _add_branches(rng, drawn, classes, on_tree, depth):
    density = np.clip(depth / 7, 0.008, 0.06)
    for _ in range(rng.integers(1, 5)):
        size = rng.uniform(1.2, 3), rng.uniform(30, 170), density * rng.uniform(0.6, 1.4)
        _add_vessel(rng, drawn, classes, rng.choice(on_tree), *size)


def _ribs(rng, side_px):
    """Broad arcs side by side. Their dense rims look like thin arteries that never wind."""
    radius_px, way = np.exp(rng.uniform(np.log(250), np.log(2500))), rng.uniform(0, 2 * np.pi)
    rows, columns = np.indices((side_px,) * 2, np.float32) - side_px / 2
    across = np.hypot(rows - radius_px * np.sin(way), columns - radius_px * np.cos(way)) - radius_px
    places, profile = np.arange(-side_px, side_px, 0.5), np.zeros(4 * side_px)
    start = rng.uniform(-0.8, 0.3) * side_px
    for _ in range(rng.integers(1, 5)):
        edges, soft_px = start + np.array([0, rng.uniform(22, 70)]), rng.uniform(1, 4)
        steps = np.tanh((places - edges[:, None]) / soft_px)
        profile += rng.uniform(0, 0.1) * (steps[0] - steps[1])
        for edge in (edges[0] + soft_px, edges[1] - soft_px):
            rim = np.exp(-(((places - edge) / rng.uniform(1.5, 6)) ** 2))
            profile += max(rng.uniform(-0.03, 0.13), 0) * rim
        start = edges[1] + rng.uniform(15, 90)
    strength = cv2.resize(np.float32(rng.uniform(0.3, 1.2, (3, 3))), (side_px,) * 2)
    return strength * np.interp(across, places, profile).astype(np.float32)


def _add_tree(rng, drawn, classes):
    radius_px, density = rng.uniform(3, 10), rng.uniform(0.012, 0.05)
    start = rng.uniform(0.3, 0.7, 2) * drawn.shape
    trunk = _add_vessel(rng, drawn, classes, start, radius_px, 300, density)
    for _ in range(rng.integers(2, 6)):
        size = max(radius_px * rng.uniform(0.25, 0.7), 1.2), rng.uniform(60, 250), density
        _add_vessel(rng, drawn, classes, rng.choice(trunk[:120]), *size)


def other_organ(rng, example):
    """Return a frame whose coronary tree gave way to a leg's, a brain's or a graft's vessels."""
    log, clear = (np.log(frame + np.float32(8)) for frame in (example.frame, example.without_agent))
    drawn, classes = np.zeros_like(log), np.zeros(log.shape, np.uint8)
    side, density = len(log), rng.uniform(0.015, 0.06)
    kind = rng.choice(["leg", "brain", "graft", "other"])
    if kind == "graft":
        # The native tree fills only around the place where the graft joins it.
        joint = np.argwhere(example.labelled)[-rng.integers(example.labelled.sum() // 2) - 1]
        distance = np.hypot(*(np.indices(log.shape) - joint[:, None, None]))
        clear += (log - clear) * (rng.uniform(4, 8) - distance / 20).clip(0, 1).astype(np.float32)
        course = _curve(rng, joint, -np.pi / 2 + rng.normal(0, 0.4), side, 0.5, 700)
        drawn += density * _chord(course, rng.uniform(4, 9), log.shape)
    elif kind == "other":
        _add_tree(rng, drawn, classes)
    else:
        is_leg = kind == "leg"
        start = np.array([0 if is_leg else side, rng.uniform(0.3, 0.7) * side])
        heading = (1 if is_leg else -1) * np.pi / 2 + rng.normal(0, 0.15)
        bend, wave_px, spread = (0.15, 400, 0.5) if is_leg else (0.9, 130, 0.9)
        growing = [(start, heading, rng.uniform(4, 11), side * (1.2 if is_leg else 0.6))]
        for _ in range(rng.integers(3, 14) if is_leg else rng.integers(12, 50)):
            start, heading, radius_px, length_px = growing.pop(0)
            course = _curve(rng, start, heading, length_px, bend, wave_px)
            radii_px = np.linspace(radius_px, 0.7 * radius_px, len(course)).clip(1)
            drawn = np.maximum(drawn, density * _chord(course, radii_px, log.shape))
            for at in rng.integers(len(course) // 3, len(course), 3):
                size = radii_px[at] * rng.uniform(0.4, 0.8), length_px * rng.uniform(0.4, 0.8)
                growing.append((course[at], heading + rng.normal(0, spread), *size))
    image = np.exp(clear - cv2.GaussianBlur(drawn, (0, 0), rng.uniform(0.6, 1.3)))
    return _as_scanned(rng, image.astype(np.float32), classes)


def add_clutter(rng, drawn):
    """At times add leads, sternal wires or an electrode to an attenuation; return their mask."""
    classes = np.zeros(drawn.shape, np.uint8)
    if rng.random() < 0.5:
        _add_devices(rng, drawn, classes)
    if rng.random() < 0.15:
        _add_electrode(rng, drawn, classes)
    return classes == DEVICE


def _add_devices(rng, drawn, classes):
    """Catheters and leads keep their width and bend gently; sternal wires are tight loops."""
    side = len(drawn)
    for _ in range(rng.choice(3, p=[0.6, 0.3, 0.1])):
        kind, heading = rng.random(), rng.uniform(0, 2 * np.pi)
        start = rng.uniform(0.1, 0.9, 2) * side
        if kind < 0.2:
            turn = np.linspace(0, 2 * np.pi, 160)[:, None] + rng.uniform(0, 2 * np.pi, 2)
            points = start + rng.uniform(6, 24, 2) * np.sin(turn)
            radius_px, depth = rng.uniform(1, 2), rng.uniform(0.2, 0.8)
        else:
            start -= rng.uniform(0, side) * np.array([np.sin(heading), np.cos(heading)])
            points = _curve(rng, start, heading, 2.5 * side, rng.uniform(0.05, 0.6), 900)
            radius_px = rng.uniform(2.5, 4.5) if kind < 0.65 else rng.uniform(0.9, 2.2)
            depth = np.exp(rng.uniform(np.log(0.06), np.log(0.7)))
        chord = _chord(points, radius_px, drawn.shape)
        classes[(chord > 0) & (classes != VESSEL) & (classes != UNSURE)] = DEVICE
        if radius_px > 2.5 and rng.random() < 0.4:  # empty
            chord -= rng.uniform(0.5, 1) * _chord(points, 0.7 * radius_px, drawn.shape)
        drawn += depth * chord / (2 * radius_px)


def _add_electrode(rng, drawn, classes):
    """A clip or a press stud: a knot of rings and bars with a straight lead, often on an artery."""
    centre, size_px = rng.uniform(0, len(drawn), 2), rng.uniform(8, 24)
    if rng.random() < 0.5 and (on_tree := np.argwhere(classes[::4, ::4] == VESSEL)).size:
        centre = 4 * rng.choice(on_tree) + rng.normal(0, size_px, 2)
    heading, parts = rng.uniform(0, 2 * np.pi), []
    for _ in range(rng.integers(1, 4)):
        turn = np.linspace(0, rng.uniform(1.2, 2.6) * np.pi, 160) + rng.uniform(0, 2 * np.pi)
        ring = np.stack([np.sin(turn), np.cos(turn)], 1) @ (np.eye(2) + rng.normal(0, 0.2, (2, 2)))
        ring = ring * size_px * rng.uniform(0.3, 1) + rng.normal(0, size_px / 5, 2)
        parts.append((centre + ring, rng.uniform(0.8, 3.5)))
    end = centre
    for _ in range(rng.integers(4)):
        bar = _curve(rng, end, heading + rng.normal(0, 0.8), rng.uniform(10, 32), 0.1, 100)
        parts.append((bar, rng.uniform(1.5, 6)))
        end = bar[-1]
    if rng.random() < 0.7:
        parts.append(
            (_curve(rng, end, heading, rng.uniform(30, 300), 0.2, 500), rng.uniform(0.8, 2))
        )
    depth = np.exp(rng.uniform(np.log(0.15), np.log(1.2)))
    for points, radius_px in parts:
        chord = _chord(points, radius_px, drawn.shape)
        classes[(chord > 0) & (classes != VESSEL) & (classes != UNSURE)] = DEVICE
        # Metal is opaque up to its edge, where agent in a vessel fades.
        drawn += depth * rng.uniform(0.4, 1) * np.minimum(chord / radius_px, 1)


def _as_scanned(rng, image, classes):
    """Another dose, sharpness, tone curve and field of view."""
    image = (image / image.max()) ** np.float32(np.exp(rng.uniform(-0.6, 0.5)))
    if rng.random() < 0.5:
        noise = rng.standard_normal(image.shape, np.float32)
        noise = cv2.GaussianBlur(noise, (0, 0), rng.uniform(0.3, 1.3))
        image += noise * np.float32(rng.uniform(0, 0.025) / noise.std()) * np.sqrt(image)
    if (sharpness := rng.random()) < 0.35:
        image = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.5, 2))
    elif sharpness < 0.5:
        image += rng.uniform(0, 1.2) * (image - cv2.GaussianBlur(image, (0, 0), rng.uniform(1, 4)))
    if rng.random() < 0.25:
        side, field = len(image), np.zeros(image.shape, np.uint8)
        if rng.random() < 0.5:
            centre = (rng.uniform(0.2, 0.8, 2) * side).astype(int).tolist()
            cv2.circle(field, centre, int(rng.uniform(0.55, 0.9) * side), 1, -1)
        else:
            top, left, bottom, right = rng.uniform(-0.2, 0.2, 4) * side + [0, 0, side, side]
            cv2.rectangle(field, (int(left), int(top)), (int(right), int(bottom)), 1, -1)
        classes[field == 0] = BACKGROUND
        share = cv2.GaussianBlur(field.astype(np.float32), (0, 0), rng.uniform(0.5, 3))
        image = share * image + (1 - share) * np.float32(rng.uniform(0, 0.6) * np.median(image))
    return np.rint(image * np.float32(rng.uniform(120, 255))).astype(np.float32)


def targets_and_weights(classes):
    """For the two outputs, vessel and device: what they should be, and how much that counts."""
    targets = np.stack([classes == VESSEL, classes == DEVICE], 1)
    #                    background, vessel, device, unsure, stray
    weights = np.float32([[1, 1, 2, 0, 0.3], [0.3, 0.3, 1, 0, 0]])[:, classes].swapaxes(0, 1)
    return targets.astype(np.float32), weights
