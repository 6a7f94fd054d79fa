"""Keeping vessels out of the layers, where they would be subtracted with the background."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from napari_xa_layers.core.closing import WIDEST_ARTERY_MM, close_with_disc, without_ridges
from napari_xa_layers.core.frames import Image, Mask
from napari_xa_layers.core.progress import Progress
from napari_xa_layers.separation.wide_vessels import WideVessels

_THIN_MM, _WIDE_MM = 3.0, 24.0
_BLUR_MM, _LEAST_BLUR_PX = 0.45, 0.6
#: A wide ridge must be this deep to count: wide vessels are, ribs are not.
_WIDE_DEPTH = 0.05
#: Narrow ridges count from this multiple of their median depth, which noise sets.
_NOISE_MULTIPLE, _BRANCH_MULTIPLE = 3.0, 2.0
_VESSEL_FREE_QUANTILE = 0.15
_DEPTH_RANGE = (0.002, 0.03)
#: A still ridge may be a vessel too, if a moving one lies within this distance in every frame.
_PIVOT_REACH_MM = 6.0
_PIVOT_DEPTH = 0.03
_ALONG_VESSEL_MM = 15.0
#: The agent is there throughout if the emptiest frame has this share of the fullest's ridges.
_FILLED_SHARE = 0.3
_ENDS_BLUR_MM, _ENDS_MULTIPLE, _ENDS_TRUST = 0.8, 6.0, 0.1
#: Below this trust, a pixel is replaced with its levelled value.
_FILL_TRUST = 0.02


@dataclass(frozen=True, eq=False)
class VesselFree:
    """Attenuation without its vessels, each (T, Y, X)."""

    #: Every narrow ridge levelled, so that no motion can follow a vessel.
    levelled: Image
    #: Only the ridges that come and go levelled.
    filled: Image
    #: 1 on the background, falling to 0 on vessels.
    trust: Image


class VesselRemover:
    """Takes for a vessel any ridge of attenuation that has not been there in every frame.

    It remembers earlier blocks of the run, which may be the only ones without the agent.
    """

    def __init__(self, shape: tuple[int, int], spacing_mm: tuple[float, float]) -> None:
        self._spacing_mm = spacing_mm
        self._least_narrow, self._least_wide = np.full((2, *shape), np.inf, np.float32)
        self._widest: WideVessels | None = None

    def remove(self, frames: Image, usable: Mask, progress: Progress) -> VesselFree:
        levelled, narrow, wide = (np.empty_like(frames) for _ in range(3))
        for index, frame in enumerate(frames):
            progress(0.7 * index / len(frames))
            smooth = ndimage.gaussian_filter(
                frame, np.maximum(np.divide(_BLUR_MM, self._spacing_mm), _LEAST_BLUR_PX)
            )
            levelled[index] = without_ridges(smooth, self._spacing_mm, WIDEST_ARTERY_MM)
            narrow[index] = smooth - levelled[index]
            self._widest = self._widest or WideVessels(levelled[index], self._spacing_mm)
            empty = self._widest.without_agent(levelled[index])
            wide[index] = levelled[index] - without_ridges(empty, self._spacing_mm, _WIDE_MM)
        self._least_narrow = np.minimum(self._least_narrow, narrow.min(axis=0))
        self._least_wide = np.minimum(self._least_wide, wide.min(axis=0))
        noise = _typical_depth(narrow[::4, usable])
        depth = float(np.clip(_NOISE_MULTIPLE * noise, *_DEPTH_RANGE))
        lasting = self._lasting_ridges(narrow, max(_PIVOT_DEPTH, 3 * depth))

        filled, trust = narrow, wide  # each frame is read before it is overwritten
        for index, frame in enumerate(frames):
            progress(0.7 + 0.3 * index / len(frames))
            passing = wide[index] - self._least_wide
            wide_trust = _trust(passing, _WIDE_DEPTH)
            both = wide_trust * _trust(narrow[index] - lasting, depth)
            levelled[index] -= (1 - wide_trust) * passing
            kept = both * (1 + _FILL_TRUST) / (both + _FILL_TRUST)
            filled[index] = levelled[index] + kept * (frame - levelled[index])
            trust[index] = ndimage.minimum_filter(both, 3)
        return VesselFree(levelled, filled, trust)

    def _lasting_ridges(self, ridges: Image, busy_depth: float) -> Image:
        """The depth of wires, bone and other ridges that belong to the background."""
        window = [2 * round(_PIVOT_REACH_MM / side) + 1 for side in self._spacing_mm]
        always_busy, busy_areas = np.ones(ridges.shape[1:], bool), []
        for ridge in ridges:
            busy = ridge - self._least_narrow > busy_depth
            busy_areas.append(np.count_nonzero(busy))
            always_busy &= ndimage.maximum_filter(busy, window)
        if min(busy_areas) > _FILLED_SHARE * max(busy_areas):
            # No frame is free of agent, so follow the vessels where they move along themselves.
            deep = ndimage.maximum_filter(self._least_narrow > _PIVOT_DEPTH, 3)
            steps = math.ceil(_ALONG_VESSEL_MM / max(self._spacing_mm))
            always_busy = ndimage.binary_dilation(always_busy, iterations=steps, mask=deep)
        return np.where(always_busy, np.float32(0), self._least_narrow)


def without_thin_ridges(layer: Image, spacing_mm: tuple[float, float]) -> Image:
    """A moving layer less what could be branches that were too faint to see in single frames."""
    return -close_with_disc(-layer, spacing_mm, _THIN_MM)


def still_layer_correction(
    unexplained: Image, trust: Image, spacing_mm: tuple[float, float]
) -> tuple[Image, Image]:
    """Return what to add to the still layer so that it holds no agent, and the trust that is left.

    `unexplained` is what the layers leave of the frames. A vessel too wide to be a ridge, or one
    that bone crosses, shows there as darker than at the start or the end of the run.
    """
    excess = ndimage.gaussian_filter(unexplained, np.divide(_ENDS_BLUR_MM, spacing_mm), axes=(1, 2))
    at_ends = np.minimum(excess[:2].max(axis=0), excess[-2:].max(axis=0))
    excess -= at_ends
    depth = max(_ENDS_MULTIPLE * float(np.median(np.abs(excess[:, ::4, ::4]))), _DEPTH_RANGE[0])
    left = np.stack(
        [share * _trust(frame, depth) for share, frame in zip(trust, excess, strict=True)]
    )
    left *= _trust_between_branches(unexplained, spacing_mm)
    total = np.einsum("tyx,tyx->yx", left, unexplained) + _ENDS_TRUST * np.minimum(at_ends, 0)
    return total / (left.sum(axis=0) + _ENDS_TRUST), left


def _trust_between_branches(unexplained: Image, spacing_mm: tuple[float, float]) -> Image:
    """With the background gone, ridges show that were too faint to tell from it."""
    ridges = ndimage.gaussian_filter(unexplained, _LEAST_BLUR_PX, axes=(1, 2))
    # A branch that mostly rests would enter the still layer, so compare with frames without it.
    ridges -= np.quantile(ridges, _VESSEL_FREE_QUANTILE, axis=0)
    for frame in ridges:
        frame -= without_thin_ridges(frame, spacing_mm)
    depth = max(_BRANCH_MULTIPLE * _typical_depth(ridges[::4]), _DEPTH_RANGE[0] / 2)
    for frame in ridges:
        frame[:] = _trust(frame, depth)
    return np.asarray(ridges)


def _typical_depth(ridges: Image) -> float:
    return float(np.median(ridges[ridges > 0])) if ridges.any() else 0.0


def _trust(depth: Image, threshold: float) -> Image:
    excess = np.maximum(depth / np.float32(threshold) - 1, 0)
    return np.asarray(1 / (1 + (2 * excess) ** 2) ** 2)
