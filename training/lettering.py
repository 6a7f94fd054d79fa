"""Train the network that finds burnt-in text, on one core of a CPU.

    python training/lettering.py FRAMES_FOLDER FONTS_FOLDER OUTPUT.onnx [--start EARLIER.onnx]

Text, devices and borders are all drawn here. docs/reference/text-finder.md describes the result.
The shipped weights had a last stage with `--steps 6000 --rate 0.3 --seed 1`.
"""

import string
from collections import deque
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np
import onnx
import torch
from PIL import Image, ImageDraw, ImageFont
from torch import nn
from train import fit, parse_arguments, steppers_for

from napari_xa_layers.core.inspection.lettering_input import CELL_PX, lettering_input

SIDE_PX, BATCH = 128, 24


def letters_between(first, last):
    return "".join(map(chr, range(ord(first), ord(last) + 1)))


#: Each alphabet with how often it is drawn, and the most letters in one of its words.
ALPHABETS = (
    (string.ascii_uppercase + ",^", 4, 9),
    (string.ascii_lowercase + "aeinAMS.", 3, 9),
    (string.digits + "0119-./:", 3, 10),
    (string.ascii_letters + string.digits + ":", 2, 9),
    (letters_between("А", "я"), 1, 9),
    (letters_between("Α", "Ρ") + letters_between("α", "ω"), 0.5, 9),
    (letters_between("一", "龥"), 2, 4),
    (letters_between("ぁ", "ん") + letters_between("ァ", "ン"), 1.5, 5),
    (letters_between("ｦ", "ﾝ"), 0.5, 6),
    (letters_between("가", "힣"), 1.2, 3),
    (letters_between("ا", "غ") + 2 * letters_between("ف", "ي"), 2.5, 6),
    (letters_between("א", "ת"), 1, 6),
    (letters_between("ก", "ฮ") + 2 * "ะาิีุเแ่้", 0.8, 8),
    (letters_between("क", "ह") + 3 * "ािीुे्", 1, 6),
)


@lru_cache(3000)
def font(path, size_px):
    return ImageFont.truetype(path, size_px)


def fonts_by_alphabet(folder):
    """For each alphabet, the fonts that draw it; a font draws all missing letters alike."""
    paths = [path for path in sorted(folder.iterdir()) if path.suffix in (".ttf", ".otf", ".ttc")]

    def draws(path, letter):
        shape, missing = (bytes(font(path, 16).getmask(x)) for x in (letter, "\U0010fffd"))
        return any(shape) and shape != missing

    return [
        [path for path in paths if all(draws(path, letter) for letter in letters[1:9:3])]
        for letters, _, _ in ALPHABETS
    ]


def lines_of_text(rng, fonts):
    """The ink from 0 to 1, and a box around each line."""
    zoom = rng.choice([1, 1, 1, 1, 1, 2, 3])  # consoles enlarge small fonts pixel by pixel
    size = int(rng.integers(8, 15)) if zoom > 1 else int(8 * 6.5 ** (rng.random() ** 1.4))
    shares = np.array([share for _, share, _ in ALPHABETS])
    number = rng.choice(len(ALPHABETS), p=shares / shares.sum())
    (letters, _, longest), side = ALPHABETS[number], SIDE_PX // zoom + 1
    is_latin = letters.isascii()
    size = size if is_latin else max(size, 11)
    face = font(fonts[number][rng.integers(len(fonts[number]))], size)
    if is_latin and rng.random() < 0.1:
        size, face = 10, ImageFont.load_default_imagefont()
    ink, boxes = Image.new("L", (side, side)), Image.new("L", (side, side))
    pen = ImageDraw.Draw(ink)
    pen.fontmode = "1" if rng.random() < 0.25 else "L"
    left, top = rng.uniform(-0.2, 0.6) * side, rng.uniform(0, 0.7) * side
    gap = " " if is_latin and size < 20 and rng.random() < 0.08 else ""
    for _ in range(rng.integers(1, 4)):
        words = " ".join(
            gap.join(letters[i] for i in rng.integers(len(letters), size=length))
            for length in rng.integers(2, longest + 1, rng.integers(1, 4))
        )
        pen.text((left, top), words, 255, face)
        ImageDraw.Draw(boxes).rectangle(pen.textbbox((left, top), words, face), 255)
        top += max(size, 10) * rng.uniform(1.1, 2)
    angle_deg = rng.choice(
        [0, 90, 270, rng.uniform(-50, 50), rng.uniform(0, 360)], p=[0.6, 0.05, 0.05, 0.2, 0.1]
    )
    turn = cv2.getRotationMatrix2D((SIDE_PX / 2, SIDE_PX / 2), angle_deg, 1)
    return [
        cv2.warpAffine(np.asarray(x, "f4").repeat(zoom, 0).repeat(zoom, 1), turn, (SIDE_PX,) * 2)
        / 255
        for x in (ink, boxes)
    ]


def device(rng):
    """A stent, wires, markers, clips, a coil, a waveform or a tortuous vessel, from 0 to 1."""
    canvas = np.zeros((2 * SIDE_PX, 2 * SIDE_PX), np.uint8)
    angle = rng.choice([0, np.pi / 2, rng.uniform(0, np.pi)])
    turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    centre, width = rng.uniform(50, 200, 2), int(rng.integers(1, 6))
    pitch, height, kind = rng.uniform(8, 50), rng.uniform(5, 28), rng.integers(9)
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
        elif kind == 6:  # a defibrillator's coil
            for along in np.linspace(x, x + pitch, int(pitch / (2 * width + 2)) + 1, False):
                draw(along + 0.5j * height * np.array([-1, 1]))
        elif kind == 7:
            loops = 0.4 * pitch * circle.imag * rng.normal() + 0.5j * height * (circle.real - 1)
            draw(x + np.linspace(0, pitch, 24) + rng.uniform(0.4, 1.5) * loops)
        else:
            draw(x + np.linspace(0, pitch, 24) + height * (circle - 1))
    shape = cv2.resize(canvas, (SIDE_PX, SIDE_PX), interpolation=cv2.INTER_AREA).astype("f4") / 255
    return cv2.GaussianBlur(shape, (0, 0), rng.uniform(0.3, 1.1))


def background(rng, frames):
    frame, side = frames[rng.integers(len(frames))], int(SIDE_PX * 2 ** rng.uniform(-1, 1.9))
    top, left = rng.integers(len(frame) - side + 1, size=2)
    image = cv2.resize(frame[top : top + side, left : left + side], (SIDE_PX, SIDE_PX)).astype("f4")
    image = np.rot90(image, rng.integers(4)) / 255
    if rng.random() < 0.1:  # runs are also searched in the extremes of several frames
        moved = [np.roll(image, rng.integers(-12, 13, 2), (0, 1)) for _ in range(4)]
        image = np.min(moved, axis=0) if rng.random() < 0.7 else np.max(moved, axis=0)
    if rng.random() < 0.06:
        image = np.full_like(image, rng.uniform(0.2, 0.8))
    if rng.random() < 0.08:  # mottle, as of bone or of smoothed noise
        mottle = cv2.GaussianBlur(rng.standard_normal(image.shape), (0, 0), rng.uniform(0.7, 3.5))
        image = image + rng.uniform(0.02, 0.2) * mottle / mottle.std()
    for _ in range(rng.choice([0, 0, 1, 1, 2])):
        image = image * np.exp(-rng.uniform(0.2, 2) * device(rng))
    image = image + 0.06 * rng.random() ** 2 * rng.standard_normal(image.shape, "f4")
    if rng.random() < 0.3:  # edge enhancement, and a window that clips
        image = image + rng.uniform(0, 2) * (image - cv2.GaussianBlur(image, (0, 0), 2))
        image = 0.5 + rng.uniform(1, 2.5) * (image - image.mean())
    if rng.random() < 0.15:  # lung that saturates the detector
        white = np.quantile(image, rng.uniform(0.1, 0.8))
        image = np.minimum(1 + rng.uniform(1, 3) * (image - white), 1)
    if rng.random() < 0.04:  # dead and hot pixels
        ground = image if rng.random() < 0.5 else 0 * image
        image = np.where(
            rng.random(image.shape) < rng.uniform(0.002, 0.06), rng.integers(2), ground
        )
    if rng.random() < 0.12:  # enlarged pixel by pixel, as in a screen capture
        zoom = rng.choice([2, 2, 3, 4, rng.uniform(1.1, 2), rng.uniform(1.1, 5)])
        repeated = ((np.arange(SIDE_PX) + rng.integers(4)) / zoom).astype(int) % SIDE_PX
        image = image[np.ix_(repeated, repeated)]
    if rng.random() < 0.15:
        image = 1 - image
    if rng.random() < 0.25:
        y, x = np.indices(image.shape) - rng.uniform(-100, 228, (2, 1, 1))
        edge = np.hypot(y, x) if rng.random() < 0.5 else np.maximum(abs(y), abs(x))
        image = np.where(edge > rng.uniform(60, 200), rng.choice([0, 0, 0.06, 0.5, 1]), image)
    return image.clip(0, 1).astype("f4")


def sample(rng, frames, fonts):
    image, boxes = background(rng, frames), np.zeros((SIDE_PX, SIDE_PX), "f4")
    if rng.random() < 0.5:
        ink, boxes = lines_of_text(rng, fonts)
        behind = image[boxes > 0].mean() if boxes.any() else 0.5
        grey = behind + rng.choice([-1, 1, 1], 3) * rng.uniform(0.07, 0.3, 3)
        levels = [1, 1, 0, rng.random(), rng.uniform(1, 3), *grey.clip(0, 1)]
        level = rng.choice([x for x in levels if abs(x - behind) > 0.07] or [0])
        style, other = rng.random(), float(level < 0.5)
        if style < 0.14:
            image += (other - image) * np.roll(ink, rng.integers(1, 3), (0, 1))
        elif style < 0.21:
            image += (other - image) * cv2.dilate(ink, np.ones((3, 3)))
        elif style < 0.26:
            image += (other - image) * cv2.dilate(boxes, np.ones((5, 5)))
        elif style < 0.4 and abs(level - behind) > 0.3:  # translucent
            ink *= rng.uniform(0.25, 0.7)
        image += (level - image) * ink
        if rng.random() < 0.2:  # the whole picture was resampled
            image = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.4, 0.8))
    if rng.random() < 0.08:  # few grey levels, in bands or dithered, as in a GIF
        steps, is_dithered = rng.uniform(5, 32), rng.random() < 0.5
        below, share = np.divmod(steps * image, 1)
        dots = Image.fromarray((255 * share).astype(np.uint8)).convert("1")
        image = (below + (np.asarray(dots) if is_dithered else share > 0.5)) / steps
    elif rng.random() < 0.45:
        quality = [cv2.IMWRITE_JPEG_QUALITY, int(8 * 12 ** (rng.random() ** 0.6))]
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


def start_from(net, path, images):
    """Take an exported network's weights, and unfold its batch norms on a batch of images."""
    graph = onnx.load(path).graph
    stored = {x.name: torch.tensor(onnx.numpy_helper.to_array(x)) for x in graph.initializer}
    nodes = (node for node in graph.node if node.op_type == "Conv")
    with torch.no_grad():
        for layer in net:
            if isinstance(layer, nn.Conv2d):
                weight, bias = (stored[name] for name in next(nodes).input[1:])
                # A norm follows, so the size of the weights only sets the size of a step.
                gain = 1 if layer.bias is not None else 3 * layer.weight.std() / weight.std()
                layer.weight.copy_(gain * weight)
                if layer.bias is not None:
                    layer.bias.copy_(bias)
            elif isinstance(layer, nn.BatchNorm2d):
                layer.weight.copy_(images.std((0, 2, 3)) / gain)
                layer.bias.copy_(images.mean((0, 2, 3)) / gain + bias)
            images = layer(images)


def batch(rng, frames, fonts, count):
    crops = zip(*(sample(rng, frames, fonts) for _ in range(count)), strict=True)
    return [torch.from_numpy(np.stack(part))[:, None] for part in crops]


def main():
    folders = {"frames": "a folder of angiograms without text", "fonts": "a folder of font files"}
    options = {
        "--start": {"type": Path, "help": "an ONNX file to go on from"},
        "--rate": {"type": float, "default": 1, "help": "scales the learning rate"},
    }
    arguments = parse_arguments(__doc__, 10_000, folders, options)
    files = sorted(arguments.frames.iterdir())
    frames = [cv2.imread(str(file), cv2.IMREAD_GRAYSCALE) for file in files]
    net, fonts, drawn = network(), fonts_by_alphabet(arguments.fonts), deque(maxlen=50)
    if arguments.start:
        images, _ = batch(np.random.default_rng(arguments.seed), frames, fonts, 4 * BATCH)
        start_from(net, arguments.start, images)

    def loss_at(step, rng):
        # Drawing is as slow as learning, so half of a batch is an earlier half, mirrored.
        drawn.append(batch(rng, frames, fonts, BATCH // 2))
        images, cells = (
            torch.cat([new, old.flip(3)]) for new, old in zip(drawn[-1], drawn[0], strict=True)
        )
        with torch.autocast("cpu", torch.bfloat16):
            logits = net(images)
        return nn.functional.binary_cross_entropy_with_logits(logits.float(), cells)

    steppers = steppers_for(net, net[-2], arguments.steps, arguments.rate)
    fit(net, loss_at, arguments, steppers=steppers)


if __name__ == "__main__":
    main()
