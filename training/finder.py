"""Rebuild the vessel finder's weights from ARCADE, on one core of a CPU.

    python training/finder.py STILLS src/napari_xa_layers/vessels/segmentation/finder.onnx

docs/reference/vessel-finder.md describes the result, and train.py the folder.
"""

import cv2
import numpy as np
import torch
from drawn_angiograms import draw_angiogram
from labels import (
    DEVICE,
    UNSURE,
    VESSEL,
    Example,
    dilated,
    label_by_filter,
    label_by_network,
    load_training_frames,
    painted_over,
)
from samples import sample, targets_and_weights
from torch.nn import functional
from train import fit, parse_arguments
from unet import UNet

from napari_xa_layers.vessels.network_input import network_input

#: Crops as (count, side). The large ones teach what only context shows, such as a catheter.
BATCHES = ((8, 224), (8, 224), (3, 384))
#: Shares of the training after which the network completes the masks again.
RELABEL_AT = (0.2, 0.5)
DRAWN_FRAMES, DRAWN_SHARE = 600, 0.3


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


def drawn_example(rng, example):
    """A drawn tree in place of a real one. Here every twig, wall and catheter is known."""
    ground = painted_over(example.frame, dilated(example.classes > 0, 4))
    drawn = draw_angiogram(rng, ground.astype(np.float32))
    classes = np.where(drawn.clutter, DEVICE, 0).astype(np.uint8)
    *arteries, catheter = drawn.courses
    # The faintest twigs may not show, and where the wall lies is for the doctors' masks to say.
    layers = [(catheter, DEVICE, 0, 0), *((artery, UNSURE, 0, 1) for artery in arteries)]
    for course, kind, least_px, rim_px in layers + [(one, VESSEL, 1.2, 0) for one in arteries]:
        for point, radius_px in zip(course.points, course.radii_px, strict=True):
            if radius_px > least_px:
                centre = np.rint(16 * point[::-1]).astype(int).tolist()
                cv2.circle(classes, centre, int(16 * (radius_px + rim_px)), kind, -1, shift=4)
    frame = drawn.frame.clip(0, 255).astype(np.uint8)
    clear = painted_over(frame, dilated((classes == VESSEL) | (classes == UNSURE), 8))
    return Example(frame, np.uint8(classes == VESSEL), None, None, classes, clear)


def main():
    arguments = parse_arguments(__doc__, step_count=20_000)
    examples = [e for e in load_training_frames(arguments.stills) if e.segments is not None]
    for example in examples:
        label_by_filter(example)
    network = UNet(channels=1, classes=2, widths=(16, 32, 64, 80, 80))
    due, drawn = [share * arguments.steps for share in RELABEL_AT], []

    def loss_at(step, rng):
        if due and step >= due[0]:
            relabel(network, examples)
            due[:] = [later for later in due if later > step]
            drawn[:] = [drawn_example(rng, example) for example in examples[:DRAWN_FRAMES]]
        count, side_px = BATCHES[step % len(BATCHES)]
        pools = [drawn if drawn and rng.random() < DRAWN_SHARE else examples for _ in range(count)]
        crops = [sample(rng, pool[rng.integers(len(pool))], side_px) for pool in pools]
        images, classes = map(np.stack, zip(*crops, strict=True))
        with torch.autocast("cpu", torch.bfloat16):
            logits = network(torch.from_numpy(images)[:, None])
        return loss_of(logits.float(), *map(torch.from_numpy, targets_and_weights(classes)))

    fit(network, loss_at, arguments)


if __name__ == "__main__":
    main()
