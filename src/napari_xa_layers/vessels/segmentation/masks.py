"""Lumen masks: their centrelines and branches, and how two of them agree."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import ndimage
from skimage.morphology import skeletonize

from napari_xa_layers.core.frames import Array, Mask
from napari_xa_layers.vessels.segmentation.finder import TOUCHING

#: A twig shorter than this many radii of its trunk comes from a bump in the wall.
_SPUR_RADII = 2.0
#: A hole or a loose piece is a flaw up to this many pixels, or this share of the frame.
_FLAW_PX, _FLAW_SHARE = 9, 6e-5


def is_filled(mask: Mask) -> bool:
    """Whether a mask has areas, rather than lines of up to three pixels."""
    solid = mask | _small_pieces(~mask, None)
    return bool(ndimage.binary_erosion(solid, TOUCHING, 2).sum() > 0.03 * mask.sum())


def mask_centreline(mask: Mask) -> Mask:
    """Return the skeleton without the spurs that a rough wall gives it.

    Pinholes would become loops beside the middle, and specks points on the background.
    """
    mask = mask | _small_pieces(~mask, None)
    if (specks := _small_pieces(mask, TOUCHING)).sum() < mask.sum() / 2:
        mask = mask & ~specks
    skeleton: Mask = skeletonize(mask)
    if not skeleton.any():
        return skeleton
    segments, neighbours = _segments(skeleton)
    radius = ndimage.distance_transform_edt(mask)
    on, count = segments[skeleton], segments.max() + 1
    lengths, widest = np.bincount(on, minlength=count), np.zeros(count)
    np.maximum.at(widest, on, radius[skeleton])
    end_counts = np.bincount(on, neighbours[skeleton] == 1, count)
    is_spur = (end_counts == 1) & (lengths < _SPUR_RADII * widest)
    return np.asarray(skeletonize(skeleton & ~is_spur[segments]))


def without_branch(mask: Mask, point: Array, reach_px: float) -> Mask:
    """Remove the loose piece at a point or, on the main tree, the branch and what hangs from it."""
    pixels = np.argwhere(mask)
    distances = np.hypot(*(pixels - point).T)
    if not len(pixels) or distances.min() > reach_px:
        return mask
    pieces, _ = ndimage.label(mask, TOUCHING)
    hit = tuple(pixels[distances.argmin()])
    piece = pieces == pieces[hit]
    skeleton = mask_centreline(piece)
    if pieces[hit] != np.bincount(pieces[mask]).argmax() or not skeleton.any():
        return np.asarray(mask & ~piece)
    segments, _ = _segments(skeleton)
    on_segments = np.argwhere(segments)
    chosen = segments[tuple(on_segments[np.hypot(*(on_segments - hit).T).argmin()])]
    parts, count = ndimage.label(skeleton & (segments != chosen), TOUCHING)
    radius = ndimage.distance_transform_edt(piece)
    kept = (
        parts == 1 + np.argmax(np.bincount(parts.ravel(), radius.ravel())[1:])
        if count
        else parts > 0
    )
    if not kept.any():
        return np.asarray(mask & ~piece)
    # A pixel goes with the part whose wall it lies deepest within, so the trunk keeps its width.
    beyond_kept, beyond_gone = (_beyond_wall(part, radius) for part in (kept, skeleton & ~kept))
    return np.asarray(mask & ~(piece & (beyond_kept > np.maximum(beyond_gone, 0.5))))


@dataclass(frozen=True)
class Agreement:
    """How well two masks agree, from 0 to 1; None if both are empty."""

    dice: float | None
    #: The harmonic mean of the shares of each skeleton in the other mask.
    #: Thin vessels count as much as wide ones.
    centreline_dice: float | None

    @classmethod
    def of(cls, first: Mask, second: Mask) -> Self:
        if not (first.any() and second.any()):
            return cls(*[0.0 if first.any() or second.any() else None] * 2)
        one, other = (
            float(first[skeletonize(second)].mean()),
            float(second[skeletonize(first)].mean()),
        )
        dice = 2 * np.count_nonzero(first & second) / (first.sum() + second.sum())
        return cls(float(dice), 2 * one * other / (one + other or 1))


def _small_pieces(mask: Mask, touching: Mask | None) -> Mask:
    pieces, _ = ndimage.label(mask, touching)
    is_small = np.bincount(pieces.ravel()) <= max(_FLAW_PX, _FLAW_SHARE * mask.size)
    return np.asarray(mask & is_small[pieces])


def neighbour_counts(skeleton: Mask) -> Array:
    """Return how many pixels of a skeleton touch each pixel."""
    counts = ndimage.convolve(skeleton.astype(np.uint8), TOUCHING, mode="constant")
    return np.asarray(counts - skeleton)


def _segments(skeleton: Mask) -> tuple[Array, Array]:
    """Number the stretches between junctions, and count each pixel's neighbours."""
    neighbours = neighbour_counts(skeleton)
    return ndimage.label(skeleton & (neighbours <= 2), TOUCHING)[0], neighbours


def _beyond_wall(centreline: Mask, radius: Array) -> Array:
    distance, nearest = ndimage.distance_transform_edt(~centreline, return_indices=True)
    return np.asarray(distance - radius[tuple(nearest)])
