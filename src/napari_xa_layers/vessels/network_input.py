"""What the networks are shown of a frame. Training uses the same functions."""

from typing import Any

import numpy as np
from scipy import ndimage

from napari_xa_layers.core.filters import binned, resized, sigmoid, unbinned
from napari_xa_layers.core.frames import Array, Image
from napari_xa_layers.vessels.paths import cross_sections, normals_of

#: Frames are scaled so that their longer side has this many pixels.
WORKING_SIDE_PX = 512
NAMING_SIDE_PX = 256
ANGLE_UNIT_DEG = 40
#: Lesions are sought on the straightened vessel: its step, its columns and those on its axis.
STRIP_STEP_PX, STRIP_SMOOTHING_PX = 1.5, 5.0
STRIP_OFFSETS_PX = STRIP_STEP_PX * (np.arange(32) - 15.5)
STRIP_AXIS = slice(14, 18)
#: A second network seeks them in the whole frame, and gives a logit for squares of this side.
LESION_MAP_STEP_PX = 8
#: The broad blur is a triangle that reaches 41 pixels each way. Bins make it faster.
_BROAD_BINS = 4, 4
_TRIANGLE = 41 - np.abs(np.arange(-40, 41, 4))


def network_input(image: Image) -> Image:
    """Return the logarithm less a broad blur, in units of the frame's own texture.

    Neither a gain nor an offset changes it, so the bit depth does not matter.
    """
    black, white = np.percentile(image[::4, ::4], [0.5, 99.5])
    levels = (image - np.float32(black)) / np.float32(white - black or 1)
    log = np.log(levels.clip(0, 2) + np.float32(0.2))
    broad = binned(log, _BROAD_BINS)
    for axis in (0, 1):
        broad = ndimage.correlate1d(broad, _TRIANGLE / _TRIANGLE.sum(), axis)
    detail = log - unbinned(broad, log.shape, _BROAD_BINS)
    texture = np.float32(np.percentile(np.abs(detail[::4, ::4]), 60) + 0.004)
    return np.asarray(np.arcsinh(detail / (2 * texture)), np.float32)


def namer_input(
    detail: Image, vessel_logits: Image, device_logits: Image, side_px: int = NAMING_SIDE_PX
) -> Image:
    """Return a small (3, rows, columns) view of the whole frame, its vessels and its devices."""
    shape = np.rint(np.multiply(detail.shape, side_px / max(detail.shape))).clip(1).astype(int)
    planes = detail / 2, 2 * sigmoid(vessel_logits), 2 * sigmoid(device_logits)
    return np.stack([resized(plane, (shape[0], shape[1])) for plane in planes])


def with_angles(planes: Image, angles_deg: Any) -> Image:
    """Add a plane for each of the C-arm's two angles. Both are 0 where they are not known."""
    angles = np.divide((0, 0) if angles_deg is None else angles_deg, ANGLE_UNIT_DEG).clip(-2, 2)
    return np.concatenate([planes, angles.astype(np.float32)[:, None, None] + 0 * planes[:1]])


def lesion_planes(detail: Image, vessel_logits: Image) -> Image:
    return np.array([detail, sigmoid(vessel_logits)], np.float32)


def lesion_input(
    planes: Image, centres: Array, offsets_px: Array = STRIP_OFFSETS_PX, first_step: int = 0
) -> Image:
    """Straighten `lesion_planes` along evenly spaced (n, 2) centres.

    The third plane says how far from the root each row lies; the first is `first_step` from it.
    """
    normals = normals_of(centres)
    detail, vessel = (
        cross_sections(plane, centres, normals, offsets_px, zero_outside=True) for plane in planes
    )
    from_root = 2 * np.exp(-(first_step + np.indices(detail.shape)[0]) / 150)
    return np.array([detail, 2 * vessel, from_root], np.float32)
