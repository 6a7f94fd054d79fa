"""Train the network that finds drawn lines: ECG traces, boxes and arrows.

    python training/ink.py STILLS_FOLDER OUTPUT.onnx

It learns them against the devices and the text that lettering.py draws, and against the real
frames' own sharpest places. docs/reference/films.md describes the result.
"""

from pathlib import Path

import cv2
import numpy as np
import torch
from lettering import ALPHABETS, SIDE_PX, background, fonts_by_alphabet, lines_of_text
from matplotlib import get_data_path
from split_stills import training_frames
from torch.nn import functional
from train import fit, parse_arguments
from unet import UNet

from napari_xa_layers.core.inspection.lettering_input import lettering_input

BATCH, WIDTHS = 24, (8, 16, 24, 32)
#: Ink that differs less than this from what lies under it counts neither way.
FAINTEST = 0.06


def ecg(rng):
    x = np.arange(-20, SIDE_PX + 20, rng.choice([0.5, 1, 1, 2, 3]))
    beat_px, size = 30 * 9 ** rng.random(), 8 * 12 ** rng.random()
    phase, y = (x / beat_px + rng.random()) % 1, np.zeros(len(x))
    waves = (0.15, 0.15, 0.045), (-0.1, 0.29, 0.012), (1, 0.33, 0.017), (-0.3, 0.38, 0.02)
    for height, at, width in (*waves, (0.25, 0.63, 0.07)):
        y += height * rng.normal(1, 0.5) * np.exp(-(((phase - at) / width) ** 2))
    if rng.random() < 0.15:  # a pressure curve
        y = np.exp(-(((phase - 0.3) / 0.15) ** 2)) + 0.4 * np.exp(-(((phase - 0.6) / 0.2) ** 2))
    y = size * y * rng.choice([1, 1, 1, -1]) + rng.choice([0, 0, 0.5]) * rng.normal(size=len(x))
    y += rng.choice([0, 3]) * np.sin(x / 60 + rng.uniform(0, 6))
    return [x + 1j * (rng.uniform(0.2, 1) * SIDE_PX - y)], []


def box(rng, is_round=False):
    half = 9 * 12 ** rng.random() * np.exp(rng.normal(0, 0.25, 2))
    outline = np.array([1 + 1j, 1 - 1j, -1 - 1j, -1 + 1j, 1 + 1j])
    if is_round:
        outline = np.exp(1j * np.linspace(0, 2 * np.pi, 90))
    outline = half[0] * outline.real + 1j * half[1] * outline.imag
    return [outline - rng.choice(outline) + rng.uniform(20, SIDE_PX - 20, 2) @ [1, 1j]], []


def ring(rng):
    return box(rng, is_round=True)


def arrow(rng):
    """Or a plain line, as a calliper draws it."""
    turn = np.exp(1j * rng.choice([rng.uniform(0, 7), np.pi / 4 * rng.integers(8)], p=[0.7, 0.3]))
    tip, length = rng.uniform(20, SIDE_PX - 20, 2) @ [1, 1j], rng.uniform(25, 130)
    barb = min(rng.uniform(7, 26), length / 2) * np.exp(1j * rng.uniform(0.3, 0.8))
    head, kind = tip + turn * np.array([barb, 0, barb.conjugate()]), rng.random()
    if kind < 0.4:
        return [tip + turn * np.array([barb.real / 2, length])], [head]
    if kind < 0.65:
        return [tip + turn * np.array([0, length]), head], []
    return [tip + turn * np.array([-length * rng.random(), length])], []


def drawn(rng, lines, areas, width_px):
    """The ink from 0 to 1, with stepped or with smooth edges."""
    zoom = rng.choice([1, 4])
    canvas = np.zeros((zoom * SIDE_PX,) * 2, np.uint8)

    def pixels(points):
        return np.rint(zoom * np.column_stack([points.real, points.imag])).astype(np.int32)

    cv2.polylines(canvas, [*map(pixels, lines)], False, 255)
    canvas = cv2.dilate(canvas, np.ones((max(round(zoom * width_px), 1),) * 2, np.uint8))
    for area in areas:
        cv2.fillPoly(canvas, [pixels(area)], 255)
    return cv2.resize(canvas, (SIDE_PX,) * 2, interpolation=cv2.INTER_AREA).astype("f4") / 255


def real_crop(rng, frames, mistakes):
    """Many lie around a frame's sharpest places, which are mostly devices, or around a mistake."""
    frame, places = frames[rng.integers(len(frames))]
    if is_mistake := bool(mistakes) and rng.random() < 0.3:
        frame, places = mistakes[rng.integers(len(mistakes))]
    middle = places[rng.integers(len(places))] + rng.integers(-40, 41, 2)
    middle = middle if is_mistake or rng.random() < 0.5 else rng.integers(len(frame), size=2)
    side = rng.choice([SIDE_PX, SIDE_PX, int(SIDE_PX * 2 ** rng.uniform(-0.7, 1))])
    top, left = (middle - side // 2).clip(0, len(frame) - side)
    crop = cv2.resize(frame[top : top + side, left : left + side], (SIDE_PX,) * 2)
    crop, rest = np.rot90(crop, rng.integers(4)).astype("f4") / 255, frame[::4, ::4] / 255
    if rng.random() < 0.3:  # a harder window, and edge enhancement
        crop = crop + rng.uniform(0, 0.8) * (crop - cv2.GaussianBlur(crop, (0, 0), 2))
        black = rng.uniform(0, 0.3) * np.median(rest)
        crop, rest = (((x - black) / (1 - black)).clip(0, 1).astype("f4") for x in (crop, rest))
    return (1 - crop, 1 - rest) if rng.random() < 0.12 else (crop, rest)


def mistakes_of(network, frames):
    """The frames in which the network is tempted, with those places. None of them has any ink."""
    network.eval()
    with torch.no_grad(), torch.autocast("cpu", torch.bfloat16):
        inputs = (torch.tensor(lettering_input(frame))[None, None] for frame, _ in frames)
        places = [np.argwhere((network(image)[0, 0] > -1).numpy()) for image in inputs]
    network.train()
    return [(frame, own) for (frame, _), own in zip(frames, places, strict=True) if len(own) > 15]


def with_tube(rng, image):
    """A vessel as a simulation draws it, with sharp edges."""
    is_plain = rng.random() < 0.7
    if is_plain:
        image = rng.uniform(0.3, 0.9) + rng.choice([0, 0.01, 0.03]) * rng.normal(size=image.shape)
    x = np.linspace(-100, 100, 80)
    course = x + 1j * rng.choice([0, 20]) * rng.random() * np.sin(x / rng.uniform(12, 50))
    course = course * np.exp(1j * rng.choice([0, np.pi / 2, rng.uniform(0, 7)]))
    course += rng.uniform(20, SIDE_PX - 20, 2) @ [1, 1j]
    tube = drawn(rng, [course], [], rng.uniform(1 if is_plain else 5.5, 14))
    return (image * (1 + rng.choice([-1, -1, -1, 1]) * rng.uniform(0.2, 1.2) * tube)).clip(0, 1)


def with_wire(rng, image):
    """Metal can be as neat as a drawing, but it is soft, and the picture shows through."""
    turn = np.linspace(0, 2 * np.pi * rng.choice([1, 1, rng.uniform(0.4, 1)]), 120)
    half = rng.uniform(10, 60) * np.exp(rng.normal(0, 0.4, 2)) * rng.choice([1, 1, 1, 8])
    course = half[0] * np.cos(turn) + 1j * half[1] * np.sin(turn + rng.normal(0, 0.3))
    course = (course - rng.choice(course)) * np.exp(1j * rng.choice([0, rng.uniform(0, 7)]))
    course += rng.uniform(20, SIDE_PX - 20, 2) @ [1, 1j]
    wire = drawn(rng, [course], [], rng.uniform(1.2, 5))
    wire = cv2.GaussianBlur(wire, (0, 0), 0.45 + rng.exponential(0.2))
    return image * np.exp(-rng.uniform(0.2, 1.4) * wire)


def sample(rng, frames, mistakes, fonts):
    """The network's input, the ink, and where that counts."""
    image, rest = real_crop(rng, frames, mistakes)
    kind, ink, counts = rng.random(), np.zeros_like(image), np.ones_like(image)
    may_be_soft = True
    if kind < 0.22:
        image = background(rng, [frames[rng.integers(len(frames))][0]])
    if kind > 0.93:
        image = with_tube(rng, image).astype("f4")
        rest = image if rng.random() < 0.7 else rest
    elif kind > 0.73:
        image = with_wire(rng, image).astype("f4")
    elif rng.random() < 0.65:
        shape = rng.choice([ecg, box, ring, arrow], p=[0.33, 0.13, 0.06, 0.48])
        ink = drawn(rng, *shape(rng), rng.choice([1, 2, 2, 3, rng.uniform(0.6, 5)]))
        level = rng.choice([1, 1, 0, 0, rng.uniform(0.55, 1), rng.random(), rng.uniform(1, 2)])
        # A dark ring with soft edges cannot be told from a sternal wire, and is taken for one.
        may_be_soft = shape is not ring or level > 0.7
        counts[(ink > 0) & (np.abs(level - image) < FAINTEST)] = 0
        outline = cv2.dilate(ink, np.ones((3, 3))) if rng.random() < 0.08 else ink
        image = image + (outline > ink) * outline * (float(level < 0.5) - image)
        image, ink = image + (level - image) * ink, outline
    if rng.random() < 0.2:
        letters = lines_of_text(rng, fonts)[0]
        image = image + (rng.choice([1, 1, 0, rng.random()]) - image) * letters
        counts[(letters > 0) & (ink > 0)] = 0
    if may_be_soft and rng.random() < 0.25:  # the whole picture was resampled
        sigma = rng.uniform(0.4, 0.9)
        image, ink = (cv2.GaussianBlur(plane, (0, 0), sigma) for plane in (image, ink))
    if rng.random() < 0.5:
        quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(25, 96))]
        stored = cv2.imencode(".jpg", (255 * image.clip(0, 1)).astype(np.uint8), quality)[1]
        image = cv2.imdecode(stored, cv2.IMREAD_GRAYSCALE).astype("f4") / 255
    counts[(ink > 0.05) & (ink <= 0.25)] = 0
    return np.array([lettering_input(image, rest), ink > 0.25, counts], "f4")


def with_sharpest_places(path):
    frame = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)
    sharpness = np.abs(cv2.Laplacian(cv2.GaussianBlur(frame, (0, 0), 1), cv2.CV_32F))
    return frame, np.argwhere(sharpness >= np.quantile(sharpness[::3, ::3], 0.9995))


def main():
    arguments = parse_arguments(__doc__, 22_000)
    frames = [*map(with_sharpest_places, training_frames(arguments.stills))]
    fonts = fonts_by_alphabet(Path(get_data_path()) / "fonts/ttf")
    # A font that lacks an alphabet draws boxes for it, which are small enough to be letters.
    fonts = [own or fonts[0] for own, _ in zip(fonts, ALPHABETS, strict=True)]
    network, earlier, mistakes = UNet(1, 1, WIDTHS), [], []

    def loss_at(step, rng):
        if step >= 10_000 and step % 3000 == 1000:
            mistakes.extend(mistakes_of(network, frames))
        # Drawing is as slow as learning, so half of a batch is an earlier half, mirrored.
        earlier.append(
            torch.tensor(
                np.array([sample(rng, frames, mistakes, fonts) for _ in range(BATCH // 2)])
            )
        )
        del earlier[:-50]
        images, ink, counts = torch.cat([earlier[-1], earlier[0].flip(3)]).split(1, dim=1)
        with torch.autocast("cpu", torch.bfloat16):
            logits = network(images.contiguous(memory_format=torch.channels_last))
        counts = counts * (2 - ink)  # erasing a device or a vessel is the worse mistake
        return 50 * functional.binary_cross_entropy_with_logits(logits.float(), ink, counts)

    fit(network, loss_at, arguments)


if __name__ == "__main__":
    main()
