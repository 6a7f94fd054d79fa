"""Keeping vessels out of the layers, where they would be subtracted with the background."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from napari_xa_layers.algorithm import Progress
from napari_xa_layers.frames import Image, Mask
from napari_xa_layers.separation.closing import close_with_disc

_NARROW_MM, _WIDE_MM = 8.0, 24.0
_BLUR_MM = 0.45
#: A wide ridge must be this deep to count: wide vessels are, ribs are not.
_WIDE_DEPTH = 0.05
#: Ridges count from this multiple of their median depth, which noise sets.
_NOISE_MULTIPLE = 5.0
_FILL_TRUST = 0.02
_LEAST_DEPTH = 0.002
#: A ridge that is always there may still be a vessel, if one moves this near it in every frame.
_PIVOT_REACH_MM = 6.0
_PIVOT_DEPTH = 0.03
_BRANCH_REACH_MM = 6.0
_BRANCH_DISTRUST = 0.0


@dataclass(frozen=True, eq=False)
class VesselFree:
    """Attenuation without its vessels, each (T, Y, X)."""

    #: Every narrow ridge levelled, so that no motion can follow a vessel.
    levelled: Image
    #: Only the ridges that come and go levelled.
    filled: Image
    #: 1 on the background, falling to 0 on vessels.
    trust: Image


def remove_vessels(
    frames: Image, spacing_mm: tuple[float, float], usable: Mask, progress: Progress
) -> VesselFree:
    """Find what may be a vessel: a ridge of attenuation that is not there in every frame."""
    narrow, wide = np.empty_like(frames), np.empty_like(frames)
    levelled = np.empty_like(frames)
    for index, frame in enumerate(frames):
        progress(index / len(frames))
        smooth = ndimage.gaussian_filter(frame, np.divide(_BLUR_MM, spacing_mm))
        levelled[index] = _level(smooth, spacing_mm, _NARROW_MM)
        narrow[index] = smooth - levelled[index]
        wide[index] = levelled[index] - _level(levelled[index], spacing_mm, _WIDE_MM)
    noise = max(_NOISE_MULTIPLE * float(np.median(narrow[::4, usable])), _LEAST_DEPTH)
    wide -= wide.min(axis=0)
    lasting = _lasting_ridges(narrow, spacing_mm, max(_PIVOT_DEPTH, 3 * noise))

    filled, trust = narrow, wide  # each frame is read before it is overwritten
    for index, frame in enumerate(frames):
        wide_trust = _trust(wide[index], _WIDE_DEPTH)
        narrow_trust = _trust(narrow[index] - lasting, noise)
        both = ndimage.minimum_filter(narrow_trust * wide_trust, 3)
        levelled[index] -= (1 - wide_trust) * wide[index]
        kept = narrow_trust * wide_trust
        kept = kept * (1 + _FILL_TRUST) / (kept + _FILL_TRUST)
        filled[index] = levelled[index] + kept * (frame - levelled[index])
        # Branches too faint to see lie near those that are seen.
        nearby = ndimage.uniform_filter(1 - both, _window(_BRANCH_REACH_MM, spacing_mm))
        trust[index] = both / (1 + _BRANCH_DISTRUST * nearby**2)
    return VesselFree(levelled, filled, trust)


def _level(frame: Image, spacing_mm: tuple[float, float], diameter_mm: float) -> Image:
    """Level the ridges narrower than a disc. A blade at the frame's edge is no ridge."""
    rows, columns = (
        min(math.ceil(diameter_mm / 2 / mm), side)
        for mm, side in zip(spacing_mm, frame.shape, strict=True)
    )
    padded = np.pad(-frame, ((rows, rows), (columns, columns)), mode="edge")
    return -close_with_disc(padded, spacing_mm, diameter_mm)[rows:-rows, columns:-columns]


def _lasting_ridges(ridges: Image, spacing_mm: tuple[float, float], depth: float) -> Image:
    """The depth of wires, bone and other ridges that belong to the background."""
    lasting = ridges.min(axis=0)
    window = _window(_PIVOT_REACH_MM, spacing_mm)
    always_busy = np.ones(lasting.shape, bool)
    for ridge in ridges:
        always_busy &= ndimage.maximum_filter(ridge - lasting > depth, window)
    return np.where(always_busy, np.float32(0), lasting)


def _trust(depth: Image, threshold: float) -> Image:
    excess = np.maximum(depth / np.float32(threshold) - 1, 0)
    return np.asarray(1 / (1 + (2 * excess) ** 2) ** 2)


def _window(reach_mm: float, spacing_mm: tuple[float, float]) -> list[int]:
    return [2 * round(reach_mm / side) + 1 for side in spacing_mm]
