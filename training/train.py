"""What the training scripts share: the optimisers, the loop and the export to ONNX."""

import argparse
import time
from pathlib import Path

import cv2
import numpy as np
import torch
from unet import Muon

_STEPS_PER_SAVE = 500


def export(network, path):
    network.eval()
    torch.onnx.export(
        network,
        (torch.zeros(1, next(network.parameters()).shape[1], 512, 512),),
        path,
        input_names=["frame"],
        output_names=["logits"],
        dynamic_axes={name: {2: "rows", 3: "columns"} for name in ("frame", "logits")},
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


def parse_arguments(description, step_count):
    parser = argparse.ArgumentParser(description=description.splitlines()[0])
    parser.add_argument("stills", type=Path, help="a folder with arcade/ and lesions/")
    parser.add_argument("output", type=Path, help="the ONNX file to write")
    parser.add_argument("--steps", type=int, default=step_count)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--checkpoint", type=Path, help="a file to save to, and to resume from")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    torch.manual_seed(arguments.seed)
    return arguments


def fit(network, loss_at, arguments, pace=1.0, largest_gradient=None, steppers=None):
    """Minimise `loss_at(step, rng)`, and export the network as it improves."""
    network.to(memory_format=torch.channels_last)
    steppers = steppers or steppers_for(network, network.head, arguments.steps, pace)
    parts, first = [network, *steppers], 0
    if arguments.checkpoint and arguments.checkpoint.exists():
        first, states = torch.load(arguments.checkpoint)
        for part, state in zip(parts, states, strict=True):
            part.load_state_dict(state)
    started, losses = time.monotonic(), []
    for step in range(first, arguments.steps):
        loss = loss_at(step, np.random.default_rng([arguments.seed, step]))
        network.zero_grad()
        loss.backward()
        if largest_gradient:
            torch.nn.utils.clip_grad_norm_(network.parameters(), largest_gradient)
        for stepper in steppers:
            stepper.step()
        losses.append(loss.item())
        if (done := step + 1) % _STEPS_PER_SAVE == 0 or done == arguments.steps:
            minutes, mean = (time.monotonic() - started) / 60, np.mean(losses[-_STEPS_PER_SAVE:])
            print(f"step {done}, {minutes:.1f} min, loss {mean:.3f}", flush=True)
            export(network, arguments.output)
            if arguments.checkpoint:
                torch.save((done, [part.state_dict() for part in parts]), arguments.checkpoint)
