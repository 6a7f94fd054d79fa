"""The background of a block of frames: one still layer, and those that move."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from napari_xa_layers.core.frames import Array, Image, Mask
from napari_xa_layers.core.progress import Progress, part_of
from napari_xa_layers.separation.motion.energy import EnergySettings
from napari_xa_layers.separation.motion.estimation import estimate_motions
from napari_xa_layers.separation.motion.fields import Motion
from napari_xa_layers.separation.motion.protection import (
    VesselFree,
    still_layer_correction,
    without_thin_ridges,
)
from napari_xa_layers.separation.motion.registration import residual_of
from napari_xa_layers.separation.motion.resample import resized_all, shape_within, visible_part
from napari_xa_layers.separation.motion.solver import fit_layers

#: A collimator blade is this much darker than the middle of the run, in every frame.
_BLADE_ATTENUATION = 0.22
_BLADE_PENUMBRA_MM = 4.5
_MOVING_EDGE_MULTIPLE = 3.0
#: Above 0, since the levelled frames are the only evidence under a vessel that never moves.
_LEAST_TRUST = 0.01
_BLADE_TRUST = 0.1
_EXPOSURE_PX, _EXPOSURE_ROUNDS, _EXPOSURE_ITERATIONS = 32, 3, 60
_VISIBILITY_BLUR_MM = 1.7


@dataclass(frozen=True, eq=False)
class Background:
    """Layers of attenuation with their margins; the first is the still one."""

    layers: Image
    motions: list[Motion]
    #: What the exposure control adds to each frame.
    exposure: Image
    #: The share of moving layers and exposure that shows, (Y, X): little under a blade.
    visibility: Image
    #: Their mean over the frames, which shows whatever the visibility.
    moving_mean: Image

    def layer_in_frame(self, number: int, index: int) -> Image:
        """One layer as one frame shows it."""
        motion = self.motions[number].of_frames(slice(index, index + 1))
        return np.asarray(motion.warp(self.layers[number])[0])

    def changing_part(self, index: int) -> Image:
        """All of one frame's background but the still layer."""
        moving = sum(self.layer_in_frame(n, index) for n in range(1, len(self.layers)))
        change = moving + self.exposure[index] - self.moving_mean
        return np.asarray(self.moving_mean + self.visibility * change)


def fit_background(
    frames: VesselFree,
    usable: Mask,
    spacing_mm: tuple[float, float],
    known: Sequence[Motion],
    automatic_layers: int,
    energy: EnergySettings,
    iterations: int,
    progress: Progress,
) -> tuple[Background, Image]:
    """Find the motions that are not `known`, then the exposure, then the layers.

    With them comes each pixel's trust, (T, Y, X), which is 0 where there may be agent.
    """
    count, shape = len(frames.filled), (usable.shape[0], usable.shape[1])
    in_view = usable & ~_blades(frames.levelled, usable, spacing_mm)
    found = estimate_motions(
        frames.levelled,
        in_view.astype(np.float32),
        spacing_mm,
        known,
        automatic_layers,
        part_of(progress, 0, 0.5),
    )
    motions = [Motion.still(count, shape), *known, *(motion.centred() for motion in found)]
    trust = np.maximum(frames.trust, _LEAST_TRUST)
    trust *= np.where(in_view, 1, _BLADE_TRUST * usable).astype(np.float32)
    exposure = _exposure(frames.filled, motions, trust, energy, spacing_mm)
    steady = frames.filled - exposure[:, None, None]
    layers = fit_layers(steady, motions, energy, iterations, trust, part_of(progress, 0.5, 1))
    for layer in layers[1:]:
        layer[:] = without_thin_ridges(layer, spacing_mm)

    unexplained = residual_of(steady, layers, motions)
    changing = frames.filled - unexplained - visible_part(layers[0], shape)
    moving_mean = changing.mean(axis=0)
    changing -= moving_mean
    sigma = np.divide(_VISIBILITY_BLUR_MM, spacing_mm)
    trust /= np.sqrt(1 + (unexplained / energy.noise_level) ** 2)
    excess, power = (
        ndimage.gaussian_filter(np.einsum("tyx,tyx,tyx->yx", trust, changing, other), sigma)
        for other in (unexplained, changing)
    )
    visibility = np.clip(1 + excess / (power + np.float32(1e-6)), 0, 1.5)
    unexplained -= (visibility - 1) * changing
    correction, trust = still_layer_correction(unexplained, frames.trust, spacing_mm)
    visible_part(layers[0], shape)[:] += correction
    return Background(layers, motions, exposure, visibility, moving_mean), trust


def _blades(frames: Image, usable: Mask, spacing_mm: tuple[float, float]) -> Mask:
    """What stays dark throughout and reaches the edge of the field, with its soft rim.

    A dense diaphragm does so too, but its edge moves.
    """
    least = frames.min(axis=0)
    dark = ~usable | (least > np.median(least[usable]) + _BLADE_ATTENUATION)
    outside = np.pad(np.zeros_like(dark), 1, constant_values=True)
    blades = ndimage.binary_propagation(outside, mask=outside | np.pad(dark, 1))[1:-1, 1:-1]
    window = [2 * int(_BLADE_PENUMBRA_MM / side) + 1 for side in spacing_mm]
    level = np.median(frames[:, ::4, ::4], axis=(1, 2), keepdims=True)
    change = (frames - level).std(axis=0)
    moving_edges = change > _MOVING_EDGE_MULTIPLE * np.median(change[usable])
    return np.asarray(ndimage.maximum_filter(blades & usable, window) & ~moving_edges)


def _exposure(
    frames: Image,
    motions: Sequence[Motion],
    trust: Image,
    energy: EnergySettings,
    spacing_mm: tuple[float, float],
) -> Image:
    """The brightness of each frame that the layers do not explain, found on tiny copies."""
    shape = shape_within(motions[0].frame_shape, spacing_mm, _EXPOSURE_PX)
    small, weight = resized_all(frames, shape), resized_all(trust, shape) + np.float32(1e-6)
    moves = [motion.resized(shape) for motion in motions]
    loose = energy.model_copy(update={"smoothness": energy.smoothness / 8})

    def middle(residual: Array) -> Image:
        return np.asarray(
            np.quantile(residual, 0.5, axis=(1, 2), weights=weight, method="inverted_cdf")
        )

    exposure = middle(small - np.median(small, axis=0))
    for _ in range(_EXPOSURE_ROUNDS):
        steady = small - exposure[:, None, None]
        layers = fit_layers(steady, moves, loose, _EXPOSURE_ITERATIONS, weight)
        exposure += middle(residual_of(steady, layers, moves))
    return exposure
