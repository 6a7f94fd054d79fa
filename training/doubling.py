"""Train the network that tells a vessel which a blended or interlaced frame shows twice.

    python training/doubling.py STILLS_FOLDER OUTPUT.onnx

Real arteries and drawn tubes are straightened, lifted off their background, and put back once or
twice. Neighbouring frames of the `train` runs in lesion-runs/, beside STILLS_FOLDER, are blended
too. docs/reference/films.md describes the result.
"""

import cv2
import numpy as np
import torch
from scipy import ndimage
from split_stills import training_frames
from torch import nn
from train import fit, parse_arguments

from napari_xa_layers.vessels.paths import split_into_paths
from napari_xa_layers.vessels.segmentation.finder import detect
from napari_xa_layers.vessels.segmentation.masks import mask_centreline
from napari_xa_layers.vessels.walls.doubling import without_comb
from napari_xa_layers.vessels.walls.strip import STEPS_PER_DIAMETER, Strip

BATCH, LENGTH = 32, 64
#: A stored strip has this many steps, each a fourteenth of its vessel's width.
ROWS, ACROSS = 160, np.arange(112) - 55.5
#: In vessel widths: copies nearer than the first count as one, and those from the second as two.
SAME, APART, FURTHEST = 0.14, 0.28, 1.3


def real_strips(path):
    """For each long piece of the marked arteries: its attenuation, and the arteries' own."""
    frame = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE).astype("f4")
    (mask_path,) = (path.parents[1] / "masks").glob(f"{path.stem}.*")
    mask = cv2.imread(str(mask_path), cv2.IMREAD_GRAYSCALE) > 0
    image = without_comb(-np.log(frame + 3))
    free = 1 - cv2.dilate(mask.astype("f4"), np.ones((5, 5)))
    ground = cv2.GaussianBlur(image * free, (0, 0), 5) / (cv2.GaussianBlur(free, (0, 0), 5) + 1e-6)
    arteries = cv2.GaussianBlur((image - ground) * (1 - free), (0, 0), 0.5)
    return strips_along(mask, (image, arteries))


def strips_along(mask, images):
    radii = cv2.distanceTransform(mask.astype(np.uint8), cv2.DIST_L2, 3)
    for line in split_into_paths(mask_centreline(mask)):
        width_px = 1.8 * np.percentile(radii[tuple(line.T)], 60)
        if len(line) > 4 * width_px > 16:
            strip = Strip.along(line.astype(float), width_px / STEPS_PER_DIAMETER, 8.0)
            planes = np.array([strip.read(plane, ACROSS) for plane in images])
            yield np.pad(planes, [(0, 0), (0, max(ROWS - planes.shape[1], 0)), (0, 0)], "reflect")


def blend_strips(folder):
    """For each long piece of a blend's arteries: the two frames' intensity, and their masks."""
    frames = [cv2.imread(str(path), 0).astype("f4") for path in sorted(folder.glob("*.jpg"))[:7]]
    masks = [detect(frame).lumen().astype("f4") for frame in frames]
    for one, other in ((0, 1), (2, 3), (4, 5), (1, 3), (4, 6)):
        # A trace follows one copy, or what the finder makes of both.
        seen = detect(frames[one] + frames[other]).lumen() if one % 4 else masks[one] > 0
        planes = frames[one], frames[other], masks[one], masks[other]
        yield from strips_along(seen, [without_comb(plane) for plane in planes])


def blend_sample(rng, blends):
    """A real frame, or its blend with a later one if the artery has clearly moved or rested."""
    while True:
        planes = blends[rng.integers(len(blends))]
        start = rng.integers(planes.shape[1] - ROWS + 1)
        first, second, *masks = planes[:, start : start + ROWS]
        one, other = (mask[ROWS // 2 - 36 : ROWS // 2 + 36, 40:72] for mask in masks)
        apart = 1 - 2 * np.minimum(one, other).sum() / (one.sum() + other.sum() + 1)
        share = rng.choice([0.5, rng.uniform(0.35, 0.65)])
        if rng.random() < 0.45 and one[:, 14:18].mean() > 0.8:
            return shown_of(rng, -np.log(first + 3), 1, 0), False
        if apart < SAME or apart > 1.2 * APART:
            blend = first + share * (second - first)
            return shown_of(rng, -np.log(blend + 3), 1, 0), apart > APART


def drawn_strip(rng, real):
    """A round tube with a stenosis, on a plain ground or on the real one."""
    along = np.arange(ROWS)[:, None]
    waist = np.exp(-(((along - rng.uniform(0, ROWS)) / rng.uniform(6, 30)) ** 2))
    radius = 7 * (1 - rng.uniform(-0.2, 0.85) * waist) * (1 + rng.normal(0, 0.0007) * along)
    middle = rng.choice([0, rng.uniform(-1, 1)]) * (7 - radius)
    tube = np.sqrt(np.maximum(radius**2 - (ACROSS - middle) ** 2, 0)) / 7
    tube = (tube > 0) * 1.0 if rng.random() < 0.1 else tube
    tube = rng.uniform(0.1, 0.6) * cv2.GaussianBlur(tube, (0, 0), rng.uniform(0.4, 2))
    noise = cv2.GaussianBlur(rng.normal(size=tube.shape), (0, 0), rng.uniform(0.5, 1.5))
    ground = rng.choice([0, 1]) * (real[0] - real[1])[:ROWS] + rng.uniform(0, 0.06) * noise
    return np.array([ground + tube, tube], "f4")


def sample(rng, strips):
    """The network's input, and whether the vessel is doubled."""
    real = strips[rng.integers(len(strips))]
    start = rng.integers(real.shape[1] - ROWS + 1)
    image, arteries = drawn_strip(rng, real) if rng.random() < 0.3 else real[:, start:][:, :ROWS]
    is_doubled, share = rng.random() < 0.45, rng.choice([0.5, rng.uniform(0.3, 0.7)])
    apart = APART * (FURTHEST / APART) ** rng.random() if is_doubled else rng.uniform(0, SAME)
    shift = STEPS_PER_DIAMETER * np.array([rng.normal(0, 0.5 * apart), apart])
    if is_doubled or rng.random() < 0.5:
        image = image + share * (ndimage.shift(arteries, shift, order=1) - arteries)
    # The wall fit may span both copies, or settle on one of them or on their overlap.
    width = rng.choice([1, 1 + apart, rng.uniform(0.7, 1 + apart)])
    aside = shift[1] * rng.choice([0.5, 0.5, rng.random(), 0])
    return shown_of(rng, image, width, aside), is_doubled


def shown_of(rng, image, width, aside):
    """The network's input, for a fit of this many vessel widths that lies so many steps aside."""
    step = min(width * np.exp(rng.normal(0, 0.13)), (ROWS - 8) / LENGTH)
    middle = 55.5 + aside + rng.normal(0, 0.7)
    rows = ROWS / 2 + step * (np.arange(LENGTH) - LENGTH / 2)
    centres = np.column_stack([rows, np.full(LENGTH, middle)])
    strip = Strip(centres, np.tile([0.0, 1.0], (LENGTH, 1)), step)
    shown = strip.network_input(np.ascontiguousarray(image, "f4"))[:1]
    return shown[:, :: rng.choice([-1, 1]), :: rng.choice([-1, 1])]


class Network(nn.Module):
    """Takes (N, 1, sections, 48), and gives a logit for each eight sections."""

    def __init__(self):
        super().__init__()
        sizes = (1, 12, (2, 1)), (12, 24, 2), (24, 32, 2), (32, 32, (1, 2))
        self.body = nn.Sequential(
            *(
                layer
                for inputs, outputs, stride in sizes
                for layer in (
                    nn.Conv2d(inputs, outputs, 3 + 2 * (inputs == 1), stride, 1 + (inputs == 1)),
                    nn.BatchNorm2d(outputs),
                    nn.ReLU(),
                )
            ),
            nn.Conv2d(32, 48, (3, 6), padding=(1, 0)),
            nn.ReLU(),
        )
        self.head = nn.Conv2d(48, 1, 1)

    def forward(self, strips):
        return self.head(self.body(strips))


def main():
    arguments = parse_arguments(__doc__, 5000)
    paths = [path for path in training_frames(arguments.stills) if "arcade" in path.parts]
    strips, network = [strip for path in paths for strip in real_strips(path)], Network()
    clips = sorted((arguments.stills.parent / "lesion-runs").glob("train_*"))
    blends = [strip for clip in clips for strip in blend_strips(clip)]

    def loss_at(step, rng):
        pairs = [(sample(rng, strips), blend_sample(rng, blends)) for _ in range(BATCH // 2)]
        shown, labels = zip(*(one for pair in pairs for one in pair), strict=True)
        logits = network(torch.tensor(np.array(shown))).mean(dim=(1, 2, 3))
        return nn.functional.binary_cross_entropy_with_logits(logits, torch.tensor(labels).float())

    fit(network, loss_at, arguments)


if __name__ == "__main__":
    main()
