"""What the training scripts share: the options, the optimisers, checkpoints and the export.

The folder STILLS holds arcade/ and lesions/, each with images/train_*.jpg and masks/train_*.png.
lesions/also_in_arcade.csv pairs the frames that are in both, as `name` and `name_in_arcade`.
Beside STILLS, lesion-runs/ has a folder train_* of JPEG frames for each clip, and boxes.csv with
the columns run, frame, top, left, bottom and right.

On one core, a network takes from five minutes to two hours. The scripts are seeded.
"""

import argparse
import time
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch
from unet import Muon

from napari_xa_layers.vessels.segmentation.training_loop import training_steps

_STEPS_PER_SAVE = 500


def export(network, path, size=(512, 512), names=("frame", "logits"), free_axes=None):
    """Write ONNX whose input and output have these names. By default, any picture size fits."""
    network.eval()
    torch.onnx.export(
        network,
        (torch.zeros(1, next(network.parameters()).shape[1], *size),),
        path,
        input_names=names[:1],
        output_names=names[1:],
        dynamic_axes=dict.fromkeys(names, free_axes or {2: "rows", 3: "columns"}),
        opset_version=17,
        dynamo=False,
    )
    network.train()


def steppers_for(network, head, step_count, pace=1.0):
    """The optimisers and their schedules, in the order in which they step."""
    kernels = [w for w in network.parameters() if w.ndim == 4 and w is not head.weight]
    others = [w for w in network.parameters() if all(w is not kernel for kernel in kernels)]
    optimisers = Muon(kernels, 0.012 * pace, 0.03), torch.optim.Adam(others, 0.004 * pace)
    schedules = [
        torch.optim.lr_scheduler.LambdaLR(
            optimiser, lambda step: min((step + 1) / 50, 1, 1.5 * (1 - step / step_count))
        )
        for optimiser in optimisers
    ]
    return [*optimisers, *schedules]


def parse_arguments(description, step_count, folders=None, options=None):
    """`folders` has the help for each input, and `options` has a script's own options."""
    parser = argparse.ArgumentParser(description=description.splitlines()[0])
    for name, holds in (folders or {"stills": "a folder with arcade/ and lesions/"}).items():
        parser.add_argument(name, type=Path, help=holds)
    for name, settings in (options or {}).items():
        parser.add_argument(name, **settings)
    parser.add_argument("output", type=Path, help="the ONNX file to write")
    parser.add_argument("--steps", type=int, default=step_count)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--checkpoint", type=Path, help="a file to save to, and to resume from")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    torch.manual_seed(arguments.seed)
    return arguments


def fit(network, loss_at, arguments, pace=1.0, largest_gradient=None, steppers=None, export=export):
    """Minimise `loss_at(step, rng)`, and export the network as it improves."""
    network.to(memory_format=torch.channels_last)
    steppers = steppers or steppers_for(network, network.head, arguments.steps, pace)
    parts, first = [network, *steppers], 0
    if arguments.checkpoint and arguments.checkpoint.exists():
        first, states = torch.load(arguments.checkpoint)
        for part, state in zip(parts, states, strict=True):
            part.load_state_dict(state)
    weights, updates = [*network.parameters()], [stepper.step for stepper in steppers]
    if largest_gradient:
        updates.insert(0, partial(torch.nn.utils.clip_grad_norm_, weights, largest_gradient))

    def seeded_loss_at(step):
        return loss_at(step, np.random.default_rng([arguments.seed, step]))

    started, losses = time.monotonic(), []
    steps = range(first, arguments.steps)
    for step, loss in training_steps(seeded_loss_at, steps, weights, updates):
        losses.append(loss)
        if (done := step + 1) % _STEPS_PER_SAVE == 0 or done == arguments.steps:
            minutes, mean = (time.monotonic() - started) / 60, np.mean(losses[-_STEPS_PER_SAVE:])
            print(f"step {done}, {minutes:.1f} min, loss {mean:.3f}", flush=True)
            export(network, arguments.output)
            if arguments.checkpoint:
                torch.save((done, [part.state_dict() for part in parts]), arguments.checkpoint)
