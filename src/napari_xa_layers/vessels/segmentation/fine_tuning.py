"""Fine-tuning the vessel finder on a user's own masks. It needs the extra `train`."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from napari_xa_layers.core.frames import Array, Mask
from napari_xa_layers.core.kernels import thread_count
from napari_xa_layers.core.progress import Progress
from napari_xa_layers.vessels.exposure import Exposure
from napari_xa_layers.vessels.segmentation.finder import detect_in
from napari_xa_layers.vessels.segmentation.finder_model import FinderModel, model_from_bytes
from napari_xa_layers.vessels.segmentation.trainable_graph import TrainableGraph
from napari_xa_layers.vessels.segmentation.training_loop import training_steps

_BATCH, _CROP_CELLS = 4, 224
#: How far Adam moves a weight in a step, as a share of the size of its layer's weights.
_RATE = 0.004


def fine_tuned(
    model: FinderModel,
    pairs: Iterable[tuple[Exposure, Mask]],
    step_count: int,
    seed: int,
    progress: Progress,
) -> FinderModel:
    """Return a copy of the model that has learnt these frames' masks."""
    graph, rng = TrainableGraph(model.onnx_bytes), np.random.default_rng(seed)
    examples = [_example(model, *pair) for pair in pairs]
    torch.set_num_threads(thread_count())
    optimiser = torch.optim.Adam(
        {"params": [weights], "lr": _RATE * weights.detach().square().mean().sqrt().item()}
        for weights in graph.weights.values()
    )
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda step: min((step + 1) / 10, 1) * (1 - step / step_count)
    )

    def loss_at(_: int) -> Any:
        crops = [_crop(rng, examples[at]) for at in rng.integers(len(examples), size=_BATCH)]
        detail, *truth = torch.from_numpy(np.stack(crops, axis=1))
        return _loss(graph(detail[:, None].contiguous(memory_format=torch.channels_last)), *truth)

    weights, updates = [*graph.weights.values()], [optimiser.step, schedule.step]
    for step, _ in training_steps(loss_at, range(step_count), weights, updates):
        progress(step / step_count)
    return model_from_bytes(graph.onnx_bytes())


def _example(model: FinderModel, exposure: Exposure, mask: Mask) -> Array:
    """The network's input, the vessels, the devices and what counts, on the network's cells."""
    found = detect_in(exposure, model)
    vessel = found.on_cells(mask)
    counts = found.on_cells(exposure.usable_pixels)
    # The pairs say nothing of devices, so the network is held to what it found before.
    planes = np.array([found.detail, vessel, (found.device > 0) & ~vessel, counts], np.float16)
    return np.pad(planes, [(0, 0), *((0, max(_CROP_CELLS - side, 0)) for side in vessel.shape)])


def _crop(rng: np.random.Generator, planes: Array) -> Array:
    top, left = rng.integers(np.subtract(planes.shape[1:], _CROP_CELLS - 1))
    crop = planes[:, top : top + _CROP_CELLS, left : left + _CROP_CELLS].astype(np.float32)
    crop = crop[..., :: rng.choice([1, -1])]
    crop[0] *= np.exp(rng.normal(0, 0.15))
    crop[0] += rng.normal(0, rng.uniform(0, 0.15), crop[0].shape)
    return crop


def _loss(logits: Any, vessel: Any, device: Any, counts: Any) -> Any:
    entropy = functional.binary_cross_entropy_with_logits(
        logits[:, :2], torch.stack([vessel, device], 1), counts[:, None]
    )
    found, vessel = logits[:, 0].sigmoid() * counts, vessel * counts
    return 4 * entropy + 1 - (2 * (found * vessel).sum() + 100) / ((found + vessel).sum() + 100)
