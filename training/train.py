"""Rebuild the vessel finder's weights from ARCADE, on one core of a CPU.

    python training/train.py ARCADE_FOLDER src/napari_xa_layers/vessels/finder.onnx

docs/vessel-finder.md describes the folder and the result.
"""

import argparse
import time
from pathlib import Path

import cv2
import numpy as np
import torch
from labels import label_by_filter, label_by_network, load_arcade
from samples import sample, targets_and_weights
from torch.nn import functional
from unet import Muon, UNet

from napari_xa_layers.vessels.network_input import network_input

#: Crops as (count, side). The large ones teach what only context shows, such as a catheter.
BATCHES = ((8, 224), (8, 224), (3, 384))
#: Shares of the training after which the network completes the masks again.
RELABEL_AT = (0.2, 0.5)


def loss_of(logits, targets, weights):
    """Cross-entropy, and the Dice of the vessels over the whole batch."""
    entropy = functional.binary_cross_entropy_with_logits(logits, targets, weights)
    found, truth = logits[:, 0].sigmoid() * weights[:, 0], targets[:, 0]
    return 4 * entropy + 1 - (2 * (found * truth).sum() + 100) / (found.sum() + truth.sum() + 100)


def relabel(network, examples):
    network.eval()
    for example in examples:
        image = torch.from_numpy(network_input(example.frame.astype(np.float32)))
        with torch.no_grad(), torch.autocast("cpu", torch.bfloat16):
            logits = network(image[None, None])
        label_by_network(example, logits[0, 0].float().sigmoid().numpy())
    network.train()


def export(network, path):
    network.eval()
    torch.onnx.export(
        network,
        (torch.zeros(1, 1, 512, 512),),
        path,
        input_names=["frame"],
        output_names=["logits"],
        dynamic_axes={name: {2: "rows", 3: "columns"} for name in ("frame", "logits")},
        opset_version=17,
        dynamo=False,
    )
    network.train()


def steppers_for(network, head, step_count):
    """The optimisers and their schedules, in the order in which they step."""
    kernels = [w for w in network.parameters() if w.ndim == 4 and w is not head.weight]
    others = [w for w in network.parameters() if all(w is not kernel for kernel in kernels)]
    optimisers = Muon(kernels, 0.012, 0.03), torch.optim.Adam(others, 0.004)
    schedules = [
        torch.optim.lr_scheduler.LambdaLR(
            optimiser, lambda step: min((step + 1) / 50, 1, 1.5 * (1 - step / step_count))
        )
        for optimiser in optimisers
    ]
    return [*optimisers, *schedules]


def train(examples, step_count, seed, output):
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    network = UNet().to(memory_format=torch.channels_last)
    steppers = steppers_for(network, network.head, step_count)
    started, losses = time.monotonic(), []
    for step in range(step_count):
        if step in [int(share * step_count) for share in RELABEL_AT]:
            relabel(network, examples)
        count, side_px = BATCHES[step % len(BATCHES)]
        crops = [sample(rng, examples[i], side_px) for i in rng.integers(len(examples), size=count)]
        images, classes = map(np.stack, zip(*crops, strict=True))
        with torch.autocast("cpu", torch.bfloat16):
            logits = network(torch.from_numpy(images)[:, None])
        loss = loss_of(logits.float(), *map(torch.from_numpy, targets_and_weights(classes)))
        network.zero_grad()
        loss.backward()
        for stepper in steppers:
            stepper.step()
        losses.append(loss.item())
        if (step + 1) % 500 == 0 or step + 1 == step_count:
            minutes = (time.monotonic() - started) / 60
            print(
                f"step {step + 1}, {minutes:.1f} min, loss {np.mean(losses[-500:]):.3f}", flush=True
            )
            export(network, output)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("arcade", type=Path, help="a folder with images/ and masks/")
    parser.add_argument("output", type=Path, help="the ONNX file to write")
    parser.add_argument("--steps", type=int, default=24_000)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    examples = load_arcade(arguments.arcade)
    for example in examples:
        label_by_filter(example)
    train(examples, arguments.steps, arguments.seed, arguments.output)


if __name__ == "__main__":
    main()
