"""Runs like a leg's or a brain's: vessels fill over anatomy that stands still."""

import numpy as np
from scipy import ndimage

SPACING_MM = 0.56
Y_MM, X_MM = np.mgrid[:256, :256] * SPACING_MM
_TEXTURE = ndimage.gaussian_filter(np.random.default_rng(0).normal(0, 60, Y_MM.shape), 3)
ANATOMY = 110 + 0.5 * X_MM + _TEXTURE
#: The row at which each vessel lies, by its diameter; both in mm.
ROWS_MM = {2: 20, 6: 40, 12: 65, 25: 105}


def tube(diameter_mm, row_mm, peak):
    """The attenuation of a winding round lumen."""
    across = (Y_MM - row_mm - 3 * np.sin(X_MM / 12)) / (diameter_mm / 2)
    return peak * np.sqrt(np.clip(1 - across**2, 0, 1)) * (np.abs(X_MM - 72) < 55)


TUBES = {mm: tube(mm, row, min(0.06 * mm, 0.45)) for mm, row in ROWS_MM.items()}


def still_run(shift_px=(0, 0), tubes=TUBES, exposure=1.0):
    """Twenty frames and their true vessel layer. Vessels fill from frame 5; the shift is at 12."""
    filling = np.clip((np.arange(20) - 4) / 4, 0, 1)[:, None, None]
    anatomy = ANATOMY * np.reshape(exposure, (-1, 1, 1))
    truth = anatomy * np.expm1(-sum(tubes.values()) * filling)
    frames = anatomy + truth
    for stack in (frames, truth):
        stack[12:] = ndimage.shift(stack[12:], (0, *shift_px), order=1, mode="nearest")
    frames += np.random.default_rng(1).normal(0, 1.5, frames.shape)
    return np.rint(frames).clip(0, 255).astype(np.uint8), truth


def shares_along(vessel, truth, diameter_mm):
    """The share of one vessel that a frame's layer keeps, in stretches of about 5 mm."""
    inside = (np.abs(Y_MM - ROWS_MM[diameter_mm]) < diameter_mm / 2 + 7) & (truth < -4)
    kept, there = (
        (image * inside)[:, 40:220].sum(0).reshape(-1, 9).sum(1) for image in (vessel, truth)
    )
    return kept / there
