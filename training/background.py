"""Rebuild the weights of the method `learned` from ARCADE's stills, on one core of a CPU.

    python training/background.py STILLS src/napari_xa_layers/separation/learned/background.onnx

docs/reference/default-method.md describes the folder and the result.
"""

import argparse
from collections import defaultdict, deque
from dataclasses import fields
from itertools import cycle, pairwise
from pathlib import Path

import cv2
import numpy as np
import torch
from drawn_runs import Sample, sample, without_border
from split_stills import split_stills
from torch import nn
from torch.nn import functional
from unet import Muon

from napari_xa_layers.separation.learned.network_input import CHANNELS, UNIT

WIDTHS = (32, 32, 48, 48, 48)
#: Pairs of crops as (count, side). The large ones teach what only context shows.
BATCHES = ((3, 128), (3, 128), (3, 128), (2, 192))
#: What a change of the background under an added vessel costs, against a cleaner layer.
ADDITIVITY = 8.0
#: The same for a still's own arteries, which are known less exactly.
ARTERIES = 6.0


class Residual(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.first, self.second = (nn.Conv2d(width, width, 3, padding=1) for _ in range(2))

    def forward(self, features):
        return features + self.second(self.first(features).relu())


class BackgroundNet(nn.Module):
    """A U-Net without normalisation, so that the attenuation can pass through it unchanged."""

    def __init__(self):
        super().__init__()
        pairs = list(pairwise(WIDTHS))
        self.stem = nn.Conv2d(CHANNELS, WIDTHS[0], 4, 2, 1)
        self.down = nn.ModuleList(
            nn.Sequential(nn.Conv2d(fine, coarse, 3, 2, 1), Residual(coarse))
            for fine, coarse in pairs
        )
        self.narrow = nn.ModuleList(nn.Conv2d(coarse, fine, 1) for fine, coarse in pairs[::-1])
        self.up = nn.ModuleList(
            [*map(Residual, WIDTHS[-2:0:-1]), nn.Conv2d(WIDTHS[0], 16, 3, padding=1)]
        )
        self.head = nn.Conv2d(16, 4, 3, padding=1)
        nn.init.zeros_(self.head.weight)

    def forward(self, channels):
        skips = [self.stem(channels)]
        for step in self.down:
            skips.append(step(skips[-1]))
        features = skips.pop()
        for narrow, step in zip(self.narrow, self.up, strict=True):
            features = step(skips.pop() + functional.interpolate(narrow(features), scale_factor=2))
        return functional.pixel_shuffle(self.head(features.relu()), 2)


def squared(values, linear_from):
    return 2 * functional.huber_loss(values, torch.zeros_like(values), "none", linear_from)


def losses_of(network, batch):
    """Return the logarithm of the clutter, and the relative errors on added and real vessels."""
    with torch.autocast("cpu", torch.bfloat16):
        output = network(batch.inputs.flatten(0, 1).contiguous(memory_format=torch.channels_last))
    found = batch.grounds + UNIT * output.float().view_as(batch.grounds)
    error = found - batch.background[:, None]
    # The layer is in grey levels, so an error counts for less where the frame is dark.
    level = batch.background - batch.background.mean((1, 2), keepdim=True)
    counted = (-2 * level).exp().clamp(max=1.5) * (batch.weight == 0)
    local = functional.avg_pool2d((counted[:, None] * error) ** 2, 16)
    # It keeps the noise, so clutter far below that is not worth a vessel.
    floor = (batch.noise_sd.view(-1, 1, 1, 1) / 2) ** 2 + 0.0015**2
    clutter = 2 * (local / floor + 1).sqrt().mean((1, 2, 3)).log().mean()
    taken = (found[:, 1] - found[:, 0]) / batch.peak
    # A gap looks like a stenosis, and a throat that is too dark hides one.
    gap, excess = (taken - 0.25).relu(), (-taken - 0.1).relu()
    cost = squared(taken, 1.0) + 1.2 * squared(gap, 0.75) + 3 * squared(excess, 1.5)
    # A faint halo would make up cheaply for what a vessel loses, and would fill its throats.
    halo = functional.avg_pool2d(taken * (batch.weight == 0), 4)
    added = ((batch.weight * cost).sum() + 1.2 * squared(halo, 1.0).sum()) / (
        batch.weight.sum() + 50
    )
    on_artery = batch.arteries > 0.015
    lost = error[:, 0] / (batch.arteries + 0.03)
    return clutter, added, (on_artery * squared(lost, 1.0)).sum() / (on_artery.sum() + 200)


def batches(stills, first_step):
    """Drawing takes as long as learning, so each crop is used a few times, turned at random."""
    rng, drawn = np.random.default_rng(first_step), defaultdict(lambda: deque(maxlen=200))
    for count, side in cycle(BATCHES):
        pool = drawn[side]
        for _ in range(rng.integers(2) if len(pool) > 60 else 2):
            pool.append(sample(rng, stills, side))
        chosen = [pool[i] for i in rng.integers(len(pool), size=count)]
        columns = ([getattr(one, field.name) for one in chosen] for field in fields(Sample))
        turns = int(rng.integers(4))
        stacks = (torch.from_numpy(np.stack(column)).float() for column in columns)
        yield Sample(*(x.rot90(turns, (-2, -1)) if x.ndim > 1 else x for x in stacks))


def export(network, path):
    torch.onnx.export(
        network,
        (torch.zeros(1, CHANNELS, 256, 256),),
        path,
        input_names=["channels"],
        output_names=["background"],
        dynamic_axes={name: {2: "rows", 3: "columns"} for name in ("channels", "background")},
        opset_version=17,
        dynamo=False,
    )


def train(stills, step_count, output, checkpoint):
    torch.manual_seed(0)
    network = BackgroundNet().to(memory_format=torch.channels_last)
    kernels = [w for w in network.parameters() if w.ndim == 4 and w is not network.head.weight]
    others = [w for w in network.parameters() if all(w is not kernel for kernel in kernels)]
    rates = {Muon(kernels, 0, 0.02): 0.005, torch.optim.Adam(others): 0.001}
    parts, done, losses = [network, *rates], 0, []
    if checkpoint.exists():
        done, *states = torch.load(checkpoint)
        for part, state in zip(parts, states, strict=True):
            part.load_state_dict(state)
    for step, batch in zip(range(done, step_count), batches(stills, done), strict=False):
        clutter, added, arteries = losses_of(network, batch)
        network.zero_grad()
        (clutter + ADDITIVITY * added + ARTERIES * arteries).backward()
        nn.utils.clip_grad_norm_(network.parameters(), 3.0)
        for optimiser, rate in rates.items():
            share = min((step + 1) / 50, 1, 1.5 * (1 - step / step_count))
            optimiser.param_groups[0]["lr"] = rate * share
            optimiser.step()
        losses.append([clutter.item(), added.item(), arteries.item()])
        if (step + 1) % 250 == 0 or step + 1 == step_count:
            print(f"step {step + 1}: {np.mean(losses[-250:], axis=0).round(4)}", flush=True)
            torch.save([step + 1, *(part.state_dict() for part in parts)], checkpoint)
            export(network, output)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("stills", type=Path, help="a folder with arcade/ and lesions/")
    parser.add_argument("output", type=Path, help="the ONNX file to write")
    parser.add_argument("--steps", type=int, default=13_750)
    parser.add_argument("--work", type=Path, default=Path("build"), help="to resume from")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    arguments.work.mkdir(exist_ok=True)
    stills = split_stills(arguments.stills, arguments.work / "split_stills.npy")
    stills = [without_border(still) for still in stills]
    train(stills, arguments.steps, arguments.output, arguments.work / "background.pt")


if __name__ == "__main__":
    main()
