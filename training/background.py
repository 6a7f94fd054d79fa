"""Rebuild the weights of the method `learned` from ARCADE's stills, on one core of a CPU.

    python training/background.py STILLS src/napari_xa_layers/separation/learned/background.onnx

docs/reference/default-method.md describes the result, and train.py the folder.
"""

from collections import defaultdict, deque
from dataclasses import fields
from itertools import pairwise

import numpy as np
import torch
from drawn_runs import Sample, sample
from eight_bits import to_eight_bits
from split_stills import split_stills
from torch import nn
from torch.nn import functional
from train import fit, parse_arguments

from napari_xa_layers.separation.learned.network_input import CHANNELS, UNIT

WIDTHS = 16, 32, 48, 64, 64
#: Pairs of crops as (count, side). The large ones teach what only context shows.
BATCHES = ((6, 128), (6, 128), (6, 128), (4, 192))
#: Drawing a crop takes long, so this many of each size are kept, and each is used many times.
POOL_SIZE = 4000
#: What a change of the background under an added vessel costs, against a cleaner layer.
ADDITIVITY = 4.8
#: The same for a still's own arteries, which are known less exactly, and for a device that stays.
ARTERIES, DEVICES = 6.0, 2.5
#: Below this attenuation, what is lost of a vessel no longer counts in proportion.
FAINTEST = 0.008


class Residual(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.first, self.second = nn.Conv2d(width, width, 3, padding=1), nn.Conv2d(width, width, 1)

    def forward(self, features):
        return features + self.second(self.first(features).relu())


class BackgroundNet(nn.Module):
    """A U-Net without normalisation, so that the attenuation can pass through it unchanged."""

    def __init__(self):
        super().__init__()
        pairs, finest = list(pairwise(WIDTHS)), WIDTHS[0]
        self.stem = nn.Conv2d(CHANNELS, finest, 4, 2, 1)
        self.down = nn.ModuleList(
            nn.Sequential(nn.Conv2d(fine, coarse, 3, 2, 1), Residual(coarse))
            for fine, coarse in pairs
        )
        self.narrow = nn.ModuleList(nn.Conv2d(coarse, fine, 1) for fine, coarse in pairs[::-1])
        self.up = nn.ModuleList(
            [*map(Residual, WIDTHS[-2:0:-1]), nn.Conv2d(finest, finest, 3, padding=1)]
        )
        # A short cut for the frames' detail, of which the context chooses a share.
        self.linear, self.share = nn.Conv2d(CHANNELS, finest, 2, 2), nn.Conv2d(finest, finest, 1)
        self.head = nn.Conv2d(finest, 4, 1)
        nn.init.zeros_(self.head.weight)

    def forward(self, channels):
        skips = [self.stem(channels)]
        for step in self.down:
            skips.append(step(skips[-1]))
        features = skips.pop()
        for narrow, step in zip(self.narrow, self.up, strict=True):
            features = step(skips.pop() + functional.interpolate(narrow(features), scale_factor=2))
        features = features.relu()
        detail = self.share(features).sigmoid() * self.linear(channels)
        return functional.pixel_shuffle(self.head(features + detail), 2)


def squared(values, linear_from):
    return 2 * functional.huber_loss(values, torch.zeros_like(values), "none", linear_from)


def relative_error(error, shadow, counted=True):
    on_shadow = (shadow > 0.015) * counted
    return (on_shadow * squared(error / (shadow + 0.03), 1.0)).sum() / (on_shadow.sum() + 200)


def loss_of(network, batch):
    """The logarithm of the clutter, and the relative errors on vessels and devices."""
    with torch.autocast("cpu", torch.bfloat16):
        output = network(batch.inputs.flatten(0, 1).contiguous(memory_format=torch.channels_last))
    found = batch.grounds + UNIT * output.float().view_as(batch.grounds)
    error, is_free = found - batch.background[:, None], batch.weight == 0
    # The layer is in grey levels, so an error counts for less where the frame is dark.
    level = batch.background - batch.background.mean((1, 2), keepdim=True)
    counted = (-2 * level).exp().clamp(max=1.5) * is_free
    # It keeps the noise, so clutter far below that is not worth a vessel.
    floor = (0.3 * batch.noise_sd) ** 2 + 0.004**2
    clutter = (((counted[:, None] * error) ** 2).mean((1, 2, 3)) / floor + 1).log().mean()
    taken = (found[:, 1] - found[:, 0]) / batch.peak.clamp(min=FAINTEST)
    # A gap looks like a stenosis, and a throat that is too dark hides one.
    gap, excess = (taken - 0.3).relu(), (-taken - 0.1).relu()
    cost = squared(taken, 1.0) + 3 * squared(gap, 0.75) + 5 * squared(excess, 1.5)
    # A faint halo would make up cheaply for what a vessel loses, and would fill its throats.
    halo = 1.2 * squared(functional.avg_pool2d(taken * is_free, 4), 1.0)
    return (
        clutter
        + ADDITIVITY * ((batch.weight * cost).sum() + halo.sum()) / (batch.weight.sum() + 50)
        + ARTERIES * relative_error(error[:, 0], batch.arteries)
        + DEVICES * relative_error(error[:, 1], batch.devices, is_free)
    )


def batch_of(rng, pool, count):
    """Some of the pool's crops, turned and mirrored at random."""
    chosen = [pool[i] for i in rng.integers(len(pool), size=count)]
    turns, mirrored = int(rng.integers(4)), [-1] * rng.integers(2)
    columns = ([getattr(one, field.name) for one in chosen] for field in fields(Sample))
    stacks = (torch.from_numpy(np.stack(column)).float() for column in columns)
    return Sample(*(x.rot90(turns, (-2, -1)).flip(mirrored) if x.ndim > 1 else x for x in stacks))


def main():
    arguments = parse_arguments(__doc__, step_count=80_000)
    stills, network = split_stills(arguments.stills), BackgroundNet()
    pools = defaultdict(lambda: deque(maxlen=POOL_SIZE))

    def loss_at(step, rng):
        count, side = BATCHES[step % len(BATCHES)]
        pool = pools[side]
        for _ in range(rng.integers(2) if len(pool) > POOL_SIZE / 4 else count):
            pool.append(sample(rng, stills, side))
        return loss_of(network, batch_of(rng, pool, count))

    fit(network, loss_at, arguments, pace=0.25, largest_gradient=3.0)
    rng = np.random.default_rng(arguments.seed)
    batches = [sample(rng, stills, 192).inputs[1:].astype(np.float32) for _ in range(40)]
    # Only the context is rounded. The frames' detail goes round it, at full precision.
    to_eight_bits(arguments.output, batches, "/down.0/down.0.0/Conv", "/narrow.3/Conv")


if __name__ == "__main__":
    main()
