"""`motion-dsa`: subtraction angiography whose mask is a set of moving layers."""

import hashlib
import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from pydantic import Field, InstanceOf

from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.filters import nearest_inside, resized
from napari_xa_layers.core.frames import Frames, Image, LazyFrames, Mask, is_blank
from napari_xa_layers.core.layers import Layers
from napari_xa_layers.core.mask_plan import MaskPlan
from napari_xa_layers.core.progress import Progress, part_of
from napari_xa_layers.core.record import MethodInputs
from napari_xa_layers.separation.attenuation import SAMPLED_LEVELS, GreyScale
from napari_xa_layers.separation.contract import (
    Acquisition,
    Method,
    MethodSettings,
    OfflineAlgorithm,
)
from napari_xa_layers.separation.dsa import Dsa, DsaSettings
from napari_xa_layers.separation.excerpt import Excerpt
from napari_xa_layers.separation.motion.background import Background, fit_background
from napari_xa_layers.separation.motion.checks import check_layer_count
from napari_xa_layers.separation.motion.energy import DataTerm, EnergySettings, Prior
from napari_xa_layers.separation.motion.fields import Motion, stacked_nodes
from napari_xa_layers.separation.motion.frame_block import FrameBlock, joined_motions, replay
from napari_xa_layers.separation.motion.protection import VesselRemover
from napari_xa_layers.separation.motion.resample import shape_within
from napari_xa_layers.separation.survey import Survey

#: Longer runs are fitted in equal blocks of up to this many frames, which bounds memory.
BLOCK_FRAMES = 120
#: As in the solver's own units; frames from a detector are noisier than its default assumes.
_NOISE_LEVEL, _SPARSITY = 0.01, 0.001


class MotionDsaSettings(MethodSettings, frozen=True):
    """The parameters of `motion-dsa`."""

    automatic_layers: int = Field(
        2,
        ge=0,
        le=4,
        title="Automatic layers",
        description="The greatest number of moving layers to look for. A layer is kept only if "
        "it explains the frames better.",
    )
    data_term: DataTerm = Field(
        "l1",
        title="Data term",
        description="How differences between the layers and the frames are weighed. l2 is least "
        "squares, l1 gives outliers less weight, and robust gives them least.",
    )
    prior: Prior = Field(
        "bilateral-tv",
        title="Prior",
        description="How layers are kept smooth: tikhonov blurs edges, tv and bilateral-tv keep "
        "them.",
    )
    smoothness: float = Field(
        0.003,
        ge=0,
        le=1,
        title="Smoothness",
        description="Weight of the prior (no unit). More gives smoother layers, and leaves more "
        "fine background in the subtraction.",
    )
    layer_side_px: int = Field(
        256,
        ge=64,
        le=512,
        title="Layer size (px)",
        description="About how many pixels the moving layers have across. Twice the size takes "
        "about three times as long. The subtraction keeps the run's own pixels.",
    )
    iterations: int = Field(
        360,
        ge=10,
        le=5000,
        title="Iterations",
        description="Number of steps that the solver takes at its coarsest resolution.",
    )

    @property
    def energy(self) -> EnergySettings:
        return EnergySettings(
            data_term=self.data_term,
            prior=self.prior,
            smoothness=self.smoothness,
            noise_level=_NOISE_LEVEL,
            sparsity=_SPARSITY,
        )


class MotionInputs(MethodInputs, frozen=True, arbitrary_types_allowed=True):
    #: Each gets a layer, besides those that are found.
    motions: tuple[InstanceOf[Motion], ...] = ()

    def describe(self) -> dict[str, Any]:
        if not self.motions:
            return {}
        digest = hashlib.sha256(stacked_nodes(self.motions).tobytes()).hexdigest()
        return {"motions": f"{len(self.motions)}, SHA-256 {digest[:12]}"}


class MotionDsa(OfflineAlgorithm[MotionDsaSettings, MotionInputs]):
    """Fits still and moving layers to the frames less their vessels, and subtracts them."""

    def __init__(
        self, settings: MotionDsaSettings, acquisition: Acquisition, inputs: MotionInputs
    ) -> None:
        super().__init__(settings, acquisition, inputs)
        self._blocks: list[FrameBlock] = []
        self._given: list[Motion] = []
        self._found: list[Motion] = []
        extent_mm = np.multiply(acquisition.frame_shape, acquisition.spacing_mm)
        native_px = acquisition.frame_shape[int(extent_mm.argmax())]
        # Whole bins blur least, so a layer may be a little larger than was asked.
        side_px = native_px / max(1, math.ceil(native_px / settings.layer_side_px - 0.25))
        self._shape = shape_within(acquisition.frame_shape, acquisition.spacing_mm, side_px)
        row_mm, column_mm = (extent_mm / self._shape).tolist()
        self._spacing_mm = row_mm, column_mm
        self._remover = VesselRemover(self._shape, self._spacing_mm)

    def separate(self, frames: Frames, indices: range, progress: Progress) -> Iterator[Layers]:
        if len(indices) < 2:
            raise InputError("motion-dsa needs at least 2 frames, but there is only one.")
        # Motions are given and saved for the run's own frames and pixels.
        excerpt = self.acquisition.excerpt or Excerpt(
            frames.shape, None, np.arange(frames.shape[0])
        )
        if any((len(m.nodes), *m.frame_shape) != excerpt.run_shape for m in self.inputs.motions):
            raise InputError("These motions were made for a run of another length or frame size.")
        self._given = [
            m.of_frames(excerpt.shown_in).within(excerpt.box) for m in self.inputs.motions
        ]
        yield from self._separate_excerpt(frames, indices, progress)
        (top, left, _, _), (_, rows, columns) = excerpt.box, excerpt.run_shape
        whole = -top, -left, rows - top, columns - left
        self.findings["motions"] = [
            motion.of_frames(excerpt.exposure_at).within(whole) for motion in self._found
        ]

    def _separate_excerpt(
        self, frames: Frames, indices: range, progress: Progress
    ) -> Iterator[Layers]:
        progress(0.0)
        if not self._given and Survey(frames, self.acquisition).is_still:
            yield from self._separate_still(frames, indices, progress)
            return
        parts = np.array_split(indices, math.ceil(len(indices) / BLOCK_FRAMES))
        for done, part in enumerate(parts):
            within = part_of(progress, done / len(parts), (done + 1) / len(parts))
            yield from self._separate_block(frames, part.tolist(), within)
        shape = self.acquisition.frame_shape
        self._found = joined_motions(self._blocks, frames.shape[0], shape)
        for number in range(1, len(self._found) + 1):
            draw = partial(replay, self._blocks, number, shape)
            self.extra[f"moving {number}"] = LazyFrames(frames.shape, np.float32, draw)

    def _separate_still(
        self, frames: Frames, indices: range, progress: Progress
    ) -> Iterator[Layers]:
        """Where nothing moves, a moving layer could only mimic the filling of a wide vessel."""
        dsa = Dsa(DsaSettings(), self.acquisition, MaskPlan())
        for layers in dsa.separate(frames, indices, progress):
            level = np.full_like(layers.static, layers.static.mean())
            yield Layers(level, layers.static - level, layers.vessel)
        shifts_px = dsa.findings["shifts_px"]
        motion = Motion.from_shifts(-shifts_px, self.acquisition.frame_shape)
        self._found = [motion] if np.abs(shifts_px).max() >= 1 else []

    def _separate_block(
        self, frames: Frames, span: list[int], progress: Progress
    ) -> Iterator[Layers]:
        indices, shown, scale = self._survey(frames, span, part_of(progress, 0, 0.03))
        usable = resized(shown, self._shape) > 0.5
        if not usable.any():  # nothing changes, so all is background
            for index in span:
                frame = frames[index]
                yield Layers(frame, np.zeros_like(frame), np.zeros_like(frame))
            return
        background, trust = self._fit(
            frames, indices, shown, usable, scale, part_of(progress, 0.03, 0.9)
        )
        block = FrameBlock(indices, background, scale)
        self._blocks.append(block)
        still = self._still_layer(frames, block, trust, part_of(progress, 0.9, 0.95))
        static = scale.grey(still) - np.float32(scale.typical)
        for done, index in enumerate(span):
            progress(0.95 + 0.05 * done / len(span))
            frame = frames[index]
            if index not in indices:
                yield Layers(frame, np.zeros_like(frame), np.zeros_like(frame))
                continue
            changing = resized(background.changing_part(indices.index(index)), frame.shape)
            mask = np.where(shown, scale.grey(still + changing), frame)
            fixed = np.where(shown, static, frame - np.float32(scale.typical))
            yield Layers(breathing=mask - fixed, static=fixed, vessel=frame - mask)

    def _survey(
        self, frames: Frames, span: list[int], progress: Progress
    ) -> tuple[list[int], Mask, GreyScale]:
        """Return the frames that are not blank, the pixels that change, and their grey scale."""
        indices: list[int] = []
        low, high = (np.full(frames.shape[1:], bound, np.float32) for bound in (np.inf, -np.inf))
        for done, index in enumerate(span):
            progress(done / len(span))
            frame = frames[index]
            if not is_blank(frame):
                indices.append(index)
                np.minimum(low, frame, out=low)
                np.maximum(high, frame, out=high)
        shown = low < high
        if self.acquisition.field_of_view is not None:
            shown &= self.acquisition.field_of_view
        levels = (low[shown] + high[shown]) / 2 if shown.any() else np.ones(1)
        darkest = float(low.min(where=shown, initial=0))
        sample = levels[:: max(1, len(levels) // SAMPLED_LEVELS)]
        return indices, shown, GreyScale.of(sample, darkest, self.acquisition.intensity)

    def _fit(
        self,
        frames: Frames,
        indices: list[int],
        shown: Mask,
        usable: Mask,
        scale: GreyScale,
        progress: Progress,
    ) -> tuple[Background, Image]:
        # Hidden pixels repeat the nearest shown one, so that they make neither edge nor ridge.
        nearest = nearest_inside(usable)
        coverage = resized(shown, self._shape).take(nearest)
        small = np.empty((len(indices), *self._shape), np.float32)
        for position, index in enumerate(indices):
            progress(0.03 * position / len(indices))
            grey = resized(frames[index] * shown, self._shape).take(nearest) / coverage
            small[position] = scale.attenuation(grey)
        vessel_free = self._remover.remove(small, usable, part_of(progress, 0.03, 0.1))
        known = [motion.of_frames(np.array(indices)) for motion in self._given]
        check_layer_count(len(known) + 1, len(indices))
        return fit_background(
            vessel_free,
            usable,
            self._spacing_mm,
            [motion.centred().resized(self._shape) for motion in known],
            self.settings.automatic_layers,
            self.settings.energy,
            self.settings.iterations,
            part_of(progress, 0.1, 1),
        )

    def _still_layer(
        self, frames: Frames, block: FrameBlock, trust: Image, progress: Progress
    ) -> Image:
        """The still layer at the run's own resolution, for wires, blades and detector patterns."""
        shape, background = self.acquisition.frame_shape, block.background
        coarse = resized(background.layer_in_frame(0, 0), shape)
        total, weight = np.zeros(shape, np.float32), np.zeros(shape, np.float32)
        for position, index in enumerate(block.indices):
            progress(position / len(block.indices))
            changing = resized(background.changing_part(position), shape)
            share = np.maximum(resized(trust[position], shape), 0)
            total += share * (block.scale.attenuation(frames[index]) - changing - coarse)
            weight += share
        return coarse + total / (weight + np.float32(0.5))


MOTION_DSA = Method(
    name="motion-dsa",
    title="Subtraction with moving layers",
    summary="Subtracts layers that follow breathing, table pans and the heart's shadow; "
    "needs the whole run.",
    algorithm=MotionDsa,
    defaults=MotionDsaSettings(),
    inputs=MotionInputs,
)
