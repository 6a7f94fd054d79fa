"""Rebuild the network that finds burnt-in text, from ARCADE's frames, on one core of a CPU.

    python training/lettering.py ARCADE_FOLDER src/napari_xa_layers/core/inspection/lettering.onnx

Text, devices and borders are all drawn here. docs/privacy.md describes the result.
"""

import argparse
import string
from functools import cache
from pathlib import Path

import cv2
import matplotlib
import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont
from torch import nn
from train import export, steppers_for

from napari_xa_layers.core.inspection.lettering_input import CELL_PX, lettering_input

SIDE_PX, BATCH = 128, 24
FONTS = [
    path
    for pattern in ("DejaVu*.ttf", "STIXGeneral*.ttf", "cmr10.ttf", "cmss10.ttf", "cmtt10.ttf")
    for path in sorted(Path(matplotlib.get_data_path(), "fonts/ttf").glob(pattern))
    if "Display" not in path.name
]
ALPHABETS = (
    string.ascii_uppercase + "   ,^",
    string.ascii_lowercase + "aeinAMS   .",
    string.digits + "0119-./: ",
    string.ascii_letters + string.digits + "    :",
)


@cache
def font(number, size_px):
    if number < len(FONTS):
        return ImageFont.truetype(FONTS[number], size_px)
    return ImageFont.load_default(size_px) if number % 2 else ImageFont.load_default_imagefont()


def lines_of_text(rng):
    """The ink from 0 to 1, and a box around each line."""
    zoom = rng.choice([1, 1, 1, 1, 2, 3])  # consoles enlarge small fonts pixel by pixel
    size = int(rng.integers(7, 15)) if zoom > 1 else int(7 * 7 ** (rng.random() ** 1.5))
    face, side = font(int(rng.integers(len(FONTS) + 4)), size), SIDE_PX // zoom + 1
    ink, boxes = Image.new("L", (side, side)), Image.new("L", (side, side))
    pen = ImageDraw.Draw(ink)
    pen.fontmode = "1" if rng.random() < 0.3 else "L"
    left, top = rng.uniform(-0.3, 0.7) * side, rng.uniform(0, 0.8) * side
    for _ in range(rng.integers(1, 4)):
        letters = list(ALPHABETS[rng.integers(len(ALPHABETS))])
        words = " ".join("".join(rng.choice(letters, rng.integers(3, 16))).split()) or "R"
        pen.text((left, top), words, 255, face)
        ImageDraw.Draw(boxes).rectangle(pen.textbbox((left, top), words, face), 255)
        top += max(size, 10) * rng.uniform(1.1, 2)
    turns = rng.choice([0] * 10 + [1, 3])
    return [
        np.rot90(np.asarray(x, "f4").repeat(zoom, 0).repeat(zoom, 1)[:SIDE_PX, :SIDE_PX], turns)
        / 255
        for x in (ink, boxes)
    ]


def device(rng):
    """A stent, wires, markers, clips, a coil or a waveform, from 0 to 1."""
    canvas = np.zeros((2 * SIDE_PX, 2 * SIDE_PX), np.uint8)
    angle = rng.choice([0, np.pi / 2, rng.uniform(0, np.pi)])
    turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    centre, width = rng.uniform(50, 200, 2), int(rng.integers(1, 6))
    pitch, height, kind = rng.uniform(8, 50), rng.uniform(5, 28), rng.integers(7)
    circle = np.exp(1j * np.linspace(0, 2 * np.pi, 24))

    def draw(points):
        pixels = np.column_stack([np.real(points), np.imag(points)]) @ turn + centre
        cv2.polylines(canvas, [pixels.astype(np.int32)], False, 255, width, cv2.LINE_AA)

    for x in pitch * np.arange(-rng.integers(1, 9), rng.integers(1, 9)):
        jitter = rng.normal(0, 4, 6) + 1j * rng.normal(0, 4, 6)
        if kind <= 1:  # struts that cross, or zigzag
            draw([x - 1j * height, x + pitch / (kind + 1) + 1j * height])
            draw([x + pitch * kind / 2 + 1j * height, x + pitch - 1j * height])
        elif kind == 2:  # a loop with twisted ends
            draw(
                2 * x
                + jitter[0]
                + height * circle.real * rng.uniform(0.3, 1)
                + 1j * height * circle.imag
            )
            draw(2 * x - 1j * (height + 4 * np.arange(6)) + jitter)
        elif kind == 3:
            draw(x + 1j * height * np.array([-0.3, 0.3]))
        elif kind == 4:
            draw(x + jitter[0] + 0.3 * height * circle)
        elif kind == 5:
            draw(x + 3 * jitter[:3])
        else:
            draw(x + np.linspace(0, pitch, 24) + height * (circle - 1))
    shape = cv2.resize(canvas, (SIDE_PX, SIDE_PX), interpolation=cv2.INTER_AREA).astype("f4") / 255
    return cv2.GaussianBlur(shape, (0, 0), rng.uniform(0.3, 1.1))


def background(rng, frames):
    frame, side = frames[rng.integers(len(frames))], int(SIDE_PX * 2 ** rng.uniform(-1, 1.9))
    top, left = rng.integers(len(frame) - side + 1, size=2)
    image = cv2.resize(frame[top : top + side, left : left + side], (SIDE_PX, SIDE_PX)).astype("f4")
    image = np.rot90(image, rng.integers(4)) / 255
    if rng.random() < 0.06:
        image = np.full_like(image, rng.uniform(0.2, 0.8))
    for _ in range(rng.choice([0, 0, 1, 1, 2])):
        image = image * np.exp(-rng.uniform(0.2, 2) * device(rng))
    image = image + 0.06 * rng.random() ** 2 * rng.standard_normal(image.shape, "f4")
    if rng.random() < 0.3:  # edge enhancement, and a window that clips
        image = image + rng.uniform(0, 2) * (image - cv2.GaussianBlur(image, (0, 0), 2))
        image = 0.5 + rng.uniform(1, 2.5) * (image - image.mean())
    if rng.random() < 0.15:
        image = 1 - image
    if rng.random() < 0.25:
        y, x = np.indices(image.shape) - rng.uniform(-100, 228, (2, 1, 1))
        edge = np.hypot(y, x) if rng.random() < 0.5 else np.maximum(abs(y), abs(x))
        image = np.where(edge > rng.uniform(60, 200), rng.choice([0, 0, 0.06, 0.5, 1]), image)
    return image.clip(0, 1).astype("f4")


def sample(rng, frames):
    image, boxes = background(rng, frames), np.zeros((SIDE_PX, SIDE_PX), "f4")
    if rng.random() < 0.5:
        ink, boxes = lines_of_text(rng)
        behind = image[boxes > 0].mean() if boxes.any() else 0.5
        levels = [1, 1, 1, 0, rng.random(), rng.uniform(1, 3)]
        level = rng.choice([x for x in levels if abs(x - behind) > 0.15] or [0])
        style, other = rng.random(), float(level < 0.5)
        if style < 0.2:
            image += (other - image) * np.roll(ink, rng.integers(1, 3), (0, 1))
        elif style < 0.3:
            image += (other - image) * cv2.dilate(ink, np.ones((3, 3)))
        elif style < 0.36:
            image += (other - image) * cv2.dilate(boxes, np.ones((5, 5)))
        image += (level - image) * ink
        if rng.random() < 0.2:  # the whole picture was resampled
            image = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.4, 0.8))
    if rng.random() < 0.4:
        quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(35, 96))]
        stored = cv2.imencode(".jpg", (255 * image.clip(0, 1)).astype(np.uint8), quality)[1]
        image = cv2.imdecode(stored, cv2.IMREAD_GRAYSCALE).astype("f4") / 255
    # A crop has less range than its frame, so a ramp stands in for the rest of the frame.
    rest = np.linspace(0, rng.uniform(0.2, 0.9), SIDE_PX * 32).reshape(32, -1)
    rest += np.median(image) - rng.random() * rest.max()
    cells = boxes.reshape(SIDE_PX // CELL_PX, CELL_PX, -1, CELL_PX).max(axis=(1, 3))
    return lettering_input(np.vstack([image, rest]))[:SIDE_PX], cells


def network():
    def block(inputs, outputs, stride=1, dilation=1, side=3):
        padding = dilation * (side // 2)
        convolution = nn.Conv2d(inputs, outputs, side, stride, padding, dilation, bias=False)
        return convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)

    return nn.Sequential(
        *block(1, 16, 2, side=5),
        *block(16, 32, 2),
        *block(32, 48, 2),
        *block(48, 48),
        *block(48, 48, dilation=2),
        *block(48, 48, dilation=3),
        *block(48, 48),
        nn.Conv2d(48, 4, 1),
        nn.PixelShuffle(2),
    ).to(memory_format=torch.channels_last)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("arcade", type=Path, help="a folder with images/")
    parser.add_argument("output", type=Path, help="the ONNX file to write")
    parser.add_argument("--steps", type=int, default=14_000)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    torch.manual_seed(arguments.seed)
    rng, net, losses = np.random.default_rng(arguments.seed), network(), []
    files = sorted((arguments.arcade / "images").iterdir())
    frames = [cv2.imread(str(file), cv2.IMREAD_GRAYSCALE) for file in files]
    steppers = steppers_for(net, net[-2], arguments.steps)
    for step in range(1, arguments.steps + 1):
        crops = zip(*(sample(rng, frames) for _ in range(BATCH)), strict=True)
        images, cells = (torch.from_numpy(np.stack(part))[:, None] for part in crops)
        with torch.autocast("cpu", torch.bfloat16):
            logits = net(images)
        loss = nn.functional.binary_cross_entropy_with_logits(logits.float(), cells)
        net.zero_grad()
        loss.backward()
        for stepper in steppers:
            stepper.step()
        losses.append(loss.item())
        if step % 1000 == 0 or step == arguments.steps:
            print(f"step {step}, loss {np.mean(losses[-1000:]):.4f}", flush=True)
            export(net, arguments.output)


if __name__ == "__main__":
    main()
