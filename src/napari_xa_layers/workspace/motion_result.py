"""A `motion-dsa` result together with its motions, and each moving layer replayed."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.frames import Frames, Image, LazyFrames
from napari_xa_layers.core.progress import Progress, ignore_progress
from napari_xa_layers.core.run import Run
from napari_xa_layers.separation.contract import Acquisition
from napari_xa_layers.separation.motion.fields import Motion, stacked_nodes
from napari_xa_layers.separation.motion.frame_block import FrameBlock, joined_motions, replay
from napari_xa_layers.separation.motion.subtraction import MOTION_DSA, MotionDsa, MotionDsaSettings
from napari_xa_layers.separation.separator import Separator
from napari_xa_layers.workspace.result import Result

#: The entry among a record's parameters that says which motions the user gave.
GIVEN_MOTIONS = "given_motions"


class MotionResult(Result):
    """The three usual layers, and the moving layers that make up `breathing`."""

    #: One for each moving layer, the given ones first.
    motions: Sequence[Motion] = ()
    #: Each moving layer in grey levels, as the frames would show it alone; drawn on demand.
    replays: Sequence[Frames] = ()


def subtract_motion_layers(
    run: Run,
    motions: Sequence[Motion] = (),
    progress: Progress = ignore_progress,
    **parameters: Any,
) -> MotionResult:
    """Run `motion-dsa` with a layer for each of `motions`, besides those that it finds."""
    if any((len(motion.nodes), *motion.frame_shape) != run.frames.shape for motion in motions):
        raise InputError("These motions were made for a run of another length or frame size.")
    blocks: list[FrameBlock] = []

    class Guided(MotionDsa):
        def __init__(self, settings: MotionDsaSettings, acquisition: Acquisition) -> None:
            super().__init__(settings, acquisition, motions, blocks.append)

    separator = Separator.for_run(run, replace(MOTION_DSA, algorithm=Guided), **parameters)
    record = separator.record(run)
    if motions:
        record = record.model_copy(
            update={"parameters": {**record.parameters, **_describe(motions)}}
        )
    result = MotionResult(record, run.frames.shape)
    for index, layers in enumerate(separator.stream(run.frames, progress=progress)):
        result.store(index, layers)
    result.motions = joined_motions(blocks, run.frame_count, run.frame_shape)
    white = (record.full_scale or 1.0) if record.bright_contrast else None
    result.replays = [
        _replayed(blocks, number, run.frames.shape, white)
        for number in range(1, len(result.motions) + 1)
    ]
    return result


def mask_subtraction(frames: Frames, mask_frame: int) -> LazyFrames:
    """Plain subtraction: every frame less one of them."""
    mask = np.asarray(frames[mask_frame], np.float32)
    return LazyFrames(
        frames.shape, np.float32, lambda index: np.asarray(frames[index], np.float32) - mask
    )


def _replayed(
    blocks: Sequence[FrameBlock], number: int, shape: tuple[int, ...], white: float | None
) -> LazyFrames:
    """`white` is the full scale of a run whose agent is bright, and which was turned over."""

    def draw(index: int) -> Image:
        image = replay(blocks, number, index, (shape[1], shape[2]))
        return image if white is None else np.float32(white) - image

    return LazyFrames(shape, np.float32, draw)


def _describe(motions: Sequence[Motion]) -> Mapping[str, str]:
    digest = hashlib.sha256(stacked_nodes(motions).tobytes()).hexdigest()
    return {GIVEN_MOTIONS: f"{len(motions)}, SHA-256 {digest[:12]}"}
