"""Rebuild the wall network's weights, on one core of a CPU.

    python training/walls.py ARCADE_FOLDER src/napari_xa_layers/vessels/walls/walls.onnx

The folder's `images/train_*` serve as backgrounds. docs/reference/lumen.md describes the result.
"""

from functools import partial

import cv2
import numpy as np
import torch
from drawn_arteries import CENTRE, HEALTHY, LARGE_FORK, ON_VESSEL, WIDTH, sample
from labels import dark_lines
from torch import nn
from torch.nn import functional
from train import export, fit, parse_arguments

from napari_xa_layers.vessels.walls.strip import OFFSETS, STEPS_PER_DIAMETER

#: The network's outputs are the truth's rows, and then two logarithms: of how much narrower and
#: how much wider the lumen is in one case of twenty.
MARGINS, OUTPUTS, TAIL = LARGE_FORK + 1, LARGE_FORK + 3, 0.05
BATCH, FRESH_IN_BATCH, POOL = 16, 6, 3000
FEATURES = 96


def convolution(inputs, outputs, size, stride=1):
    padding = [(side - 1) // 2 for side in size]
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, size, stride, padding, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


class WallNet(nn.Module):
    """Sums up each pair of sections, and then passes word along the vessel at five scales."""

    def __init__(self):
        super().__init__()
        self.across = nn.Sequential(
            convolution(2, 24, (4, 6), 2),
            convolution(24, 32, (3, 4), (1, 2)),
            convolution(32, 32, (3, 3)),
            convolution(32, 48, (3, 4), (1, 2)),
            nn.Conv2d(48, FEATURES, (1, len(OFFSETS) // 8), bias=False),
            nn.BatchNorm2d(FEATURES),
            nn.ReLU(inplace=True),
        )
        self.down, self.up = (
            nn.ModuleList(convolution(FEATURES, FEATURES, (3, 1)) for _ in range(5))
            for _ in range(2)
        )
        self.last = convolution(FEATURES, FEATURES, (3, 1))
        self.head = nn.Conv2d(FEATURES, 2 * OUTPUTS, (3, 1), padding=(1, 0))
        nn.init.zeros_(self.head.weight)
        usual = STEPS_PER_DIAMETER
        self.register_buffer("gain", torch.tensor([3.0, 4, 4, 2, 2, 2, 1, 1])[:, None])
        self.register_buffer("usual", torch.tensor([0.0, usual, usual, 2, -1, -2, 1, 1])[:, None])

    def forward(self, strips):
        """Takes (N, 2, sections, offsets), with a multiple of 32 sections."""
        features, skips = self.across(strips), []
        for level, step in enumerate(self.down):
            features = functional.avg_pool2d(features, (2, 1)) if level else features
            skips.append(features := features + step(features))
        for level, step in enumerate(self.up):
            skip = skips.pop()
            if level:
                features = skip + functional.interpolate(features, scale_factor=(2, 1))
            features = features + step(features)
        features = self.last(features).float()
        with torch.autocast("cpu", enabled=False):  # Widths need all their digits.
            pairs = self.head(features)[..., 0].unflatten(1, (OUTPUTS, 2))
        return pairs.transpose(2, 3).flatten(2) * self.gain + self.usual


def loss_of(found, truth):
    """Absolute errors, as shares of the healthy width. Lesions and aneurysms count most."""
    healthy, on_vessel = truth[:, HEALTHY], truth[:, ON_VESSEL]
    errors = (found[:, :ON_VESSEL] - truth[:, :ON_VESSEL]).abs()
    narrow = (1 - truth[:, WIDTH] / healthy).abs().clamp(0, 1)
    near_lesion = functional.max_pool1d(narrow[:, None], 15, 1, 7)[:, 0]
    weight = on_vessel * (0.7 + 3 * near_lesion) * (STEPS_PER_DIAMETER / healthy).clamp(max=2)
    lengths = errors[:, WIDTH] + 0.5 * (errors[:, CENTRE] + errors[:, HEALTHY])
    excess = (found[:, WIDTH] - truth[:, WIDTH]).detach()
    beyond = torch.stack([excess, -excess], 1) - found[:, MARGINS:].exp()
    quantiles = torch.maximum((1 - TAIL) * beyond, -TAIL * beyond).sum(dim=1)
    flags = functional.binary_cross_entropy_with_logits(
        found[:, ON_VESSEL:MARGINS], truth[:, ON_VESSEL:]
    )
    return (weight * (lengths + quantiles)).mean() + 4 * flags


def mirrored(rng, strip, truth):
    if rng.random() < 0.5:
        strip, truth = strip[:, ::-1], truth[:, ::-1]
    if rng.random() < 0.5:
        strip, truth = strip[..., ::-1], truth.copy()
        truth[CENTRE] *= -1
    return strip, truth


def load_backgrounds(folder):
    """Each frame, and where it has vessels, devices or a black border."""
    frames = []
    for file in sorted(folder.glob("images/train_*")):
        frame = cv2.imread(str(file), cv2.IMREAD_GRAYSCALE)
        clutter = ((dark_lines(frame) > 3) | (frame < 25)).astype(np.uint8)
        frames.append((frame, cv2.dilate(clutter, np.ones((7, 7), np.uint8))))
    return frames


def main():
    arguments = parse_arguments(__doc__, 20_000, {"arcade": "a folder with images/"})
    frames, network = load_backgrounds(arguments.arcade), WallNet()
    # Drawing a sample takes nearly as long as learning from it, so each serves a few times.
    pool_rng = np.random.default_rng([arguments.seed, arguments.steps])
    pool = [sample(pool_rng, frames) for _ in range(POOL)]

    def loss_at(step, rng):
        for fresh in range(FRESH_IN_BATCH):
            pool[(step * FRESH_IN_BATCH + fresh) % POOL] = sample(rng, frames)
        batch = [mirrored(rng, *pool[i]) for i in rng.integers(POOL, size=BATCH)]
        strips, truth = (torch.from_numpy(np.stack(part)) for part in zip(*batch, strict=True))
        with torch.autocast("cpu", torch.bfloat16):
            found = network(strips.contiguous(memory_format=torch.channels_last))
        return loss_of(found, truth)

    form = {"names": ("strips", "sections"), "free_axes": {0: "count", 2: "length"}}
    fit(network, loss_at, arguments, export=partial(export, size=(64, len(OFFSETS)), **form))


if __name__ == "__main__":
    main()
