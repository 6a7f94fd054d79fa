"""A run as it would look with less contrast agent."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

import numpy as np
from scipy import ndimage
from skimage.segmentation import clear_border

from napari_xa_layers.core.closing import close_with_disc
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.filters import blur, median, resized
from napari_xa_layers.core.frames import Image, Mask, infer_full_scale, spread_indices
from napari_xa_layers.core.progress import Progress, ignore_progress
from napari_xa_layers.core.run import Run
from napari_xa_layers.separation.separator import Separator
from napari_xa_layers.vessels.exposure import with_dark_agent
from napari_xa_layers.vessels.network_input import WORKING_SIDE_PX
from napari_xa_layers.vessels.segmentation.finder import Detection, detect, sure_pieces

#: "dilution" thins the agent and keeps the noise; "paper" is that of Ma et al. 2017.
Simulation = Literal["dilution", "paper"]

#: What the finder misses, such as an aorta, is agent if it is this many times the clutter,
#: and this wide. A thinner shadow is more often the edge of a bone.
_PLAIN_MULTIPLE, _LEAST_WIDE_MM = 8.0, 4.0
#: A vessel counts as agent down to this far below the finder's usual threshold.
_LENIENCY_LOGITS = 3.0
#: Sigma of the interpolation across a vessel, and the weight that the method's background keeps.
_FILLING_MM, _OWN_WEIGHT = 1.4, 0.02
#: Noise is borrowed from at least this far away, where it is independent of a pixel's own.
_LEAST_SHIFT_PX = 16
#: Steps of this angle, in radians, never repeat a direction.
_GOLDEN_ANGLE = 2.4


def simulate_low_contrast(
    run: Run,
    alpha: float,
    progress: Progress = ignore_progress,
    simulation: Simulation = "dilution",
) -> Run:
    """Return the run with a share α of its contrast agent; its note says how much contrast is left.

    The paper's formula, α · vessel + static + breathing with the layers of `rpca`
    (:doi:`10.1016/j.media.2017.04.011`), also takes noise away and leaves part of each vessel.
    """
    if not 0 < alpha <= 1:
        raise InputError(f"The share of contrast agent α must lie above 0, up to 1, not {alpha}.")
    if simulation not in ("dilution", "paper"):
        raise InputError(f"There is no simulation {simulation!r}; use dilution or paper.")
    white = run.full_scale or infer_full_scale(np.asarray(run.frames[0]))
    frames = np.empty(run.frames.shape, np.float32)
    made = (
        _diluted(run, alpha, white, progress)
        if simulation == "dilution"
        else _as_published(run, alpha, progress)
    )
    for frame, simulated in zip(frames, made, strict=True):
        frame[:] = simulated
    left = _contrast_left(run, frames, white)
    measured = "" if left is None else f" Its vessels keep {left:.0%} of their contrast."
    return replace(
        run,
        frames=frames,
        full_scale=white,
        # The text is gone from these frames, but its place must stay covered.
        known_overlays=run.overlays,
        bright_contrast_override=run.bright_contrast,
        name=f"{run.name} α {alpha:g}",
        simulated_alpha=alpha * (run.simulated_alpha or 1),
        path=None,
        files=(),
        notes=(f"This run is simulated, with {alpha:.0%} of the contrast agent.{measured}",),
    )


def _as_published(run: Run, alpha: float, progress: Progress) -> Iterator[Image]:
    for layers in Separator.for_run(run, "rpca").stream(run.frames, progress=progress):
        yield alpha * layers.vessel + layers.static + layers.breathing


def _diluted(run: Run, alpha: float, white: float, progress: Progress) -> Iterator[Image]:
    """The agent lets a share T of the light through, and diluted it lets T to the power of α.

    The vessel layer gives T, but also holds noise and some anatomy. Those fade with the agent,
    which would flatter the method, so as much is put back from the layer beside the vessels.
    """
    bright, spacing_mm = run.bright_contrast, run.working_calibration.spacing_mm
    frames, usable = run.frames_without_text, run.usable_pixels
    for index, layers in enumerate(Separator.for_run(run).stream(run.frames, progress=progress)):
        frame = with_dark_agent(np.asarray(frames[index], np.float32), bright, white)
        vessel = -layers.vessel if bright else layers.vessel
        found = _detection(frame, run)
        is_agent = _agent(found, vessel, spacing_mm)
        is_free = usable & ~is_agent & ~_with_rim(found, found.device > -1)
        is_lumen = _with_rim(found, found.vessel > -1, 1)
        shadow = frame - _filled_in(frame - vessel, is_lumen, _FILLING_MM / max(spacing_mm))
        if run.intensity == "log":
            gained, kept = (alpha - 1) * shadow, np.full_like(shadow, alpha)
        else:
            ground = np.maximum(frame - shadow - min(float(frame.min()), 0), 1e-3 * white)
            through = np.maximum(1 + shadow / ground, 0.01)
            gained = ground * (through**alpha - through)
            kept = alpha * blur(through, 1.0) ** (alpha - 1)
        weight = blur(is_agent.astype(np.float32), 1.0)
        # Independent noises add up in their squares.
        missing = np.sqrt(np.maximum(1 - (1 - weight * (1 - kept)) ** 2, 0))
        diluted = frame + weight * gained + missing * _borrowed(vessel, missing > 0, is_free)
        yield with_dark_agent(np.asarray(diluted, np.float32), bright, white)


def _detection(frame: Image, run: Run) -> Detection:
    """The finder misses thin vessels in a small frame, so it is shown a larger one."""
    picture, spacing_mm = run.picture, run.working_calibration.spacing_mm
    zoom, (rows, columns) = max(1, round(WORKING_SIDE_PX / picture.side_px)), picture.shape
    enlarged = resized(picture.cut_from(frame), (zoom * rows, zoom * columns))
    return replace(detect(enlarged, spacing_mm), frame_shape=frame.shape, picture_box=picture.box)


def _with_rim(found: Detection, cells: Mask, rim_cells: int = 2) -> Mask:
    return found.on_pixels(ndimage.maximum_filter(cells, 2 * rim_cells + 1)) > 0.5


def _agent(found: Detection, vessel: Image, spacing_mm: tuple[float, float]) -> Mask:
    """Where there may be agent. A twig that is left out would keep all of its contrast."""
    depth = -blur(vessel, 0.8)
    is_plain = depth > _PLAIN_MULTIPLE * 1.48 * median(np.abs(depth[::3, ::3]))
    width_px = [2 * round(_LEAST_WIDE_MM / mm / 2) + 1 for mm in spacing_mm]
    is_wide = ndimage.binary_propagation(ndimage.minimum_filter(is_plain, width_px), mask=is_plain)
    is_agent = ndimage.maximum_filter(is_wide, 5) & (found.on_pixels(found.device) < -2)
    is_agent |= _with_rim(found, sure_pieces(found.vessel + np.float32(_LENIENCY_LOGITS)))
    # A smooth artery can look like a catheter, but does not come in from the frame's edge.
    catheters = found.sure_devices & ~clear_border(found.sure_devices)
    return np.asarray(is_agent & ~_with_rim(found, catheters))


def _filled_in(background: Image, is_lumen: Mask, sigma_px: float) -> Image:
    """Interpolate across the vessels, of which a method leaves a trace in its background.

    The middle of a wide vessel is out of reach, and keeps the method's background.
    """
    beside = (~is_lumen).astype(np.float32)
    total = blur(background * beside, sigma_px) + _OWN_WEIGHT * background
    return np.where(is_lumen, total / (blur(beside, sigma_px) + _OWN_WEIGHT), background)


def _borrowed(layer: Image, is_wanted: Mask, is_free: Mask) -> Image:
    """Give the wanted pixels the values of free ones nearby, less their mean.

    Neighbours are shifted together, so the noise keeps its grain.
    """
    borrowed, pending = np.zeros_like(layer), np.argwhere(is_wanted)
    for turn, distance_px in enumerate(np.geomspace(_LEAST_SHIFT_PX, max(layer.shape), 64)):
        angle = turn * _GOLDEN_ANGLE
        shift = np.rint(distance_px * np.array([np.sin(angle), np.cos(angle)])).astype(int)
        source = tuple(((pending + shift) % layer.shape).T)
        is_served = is_free[source]
        borrowed[tuple(pending[is_served].T)] = layer[source][is_served]
        pending = pending[~is_served]
    if is_wanted.any():
        borrowed[is_wanted] -= borrowed[is_wanted].mean()
    return borrowed


def _contrast_left(run: Run, simulated: Image, white: float) -> float | None:
    """Measured afresh, as the depth below a closing on the vessels less that beside them."""
    spacing_mm, sums = run.working_calibration.spacing_mm, np.zeros(2)
    for index in spread_indices(run.frame_count, 6):
        pair = [
            with_dark_agent(np.asarray(f[index], np.float32), run.bright_contrast, white)
            for f in (run.frames_without_text, simulated)
        ]
        pair = [np.ascontiguousarray(run.picture.cut_from(frame)) for frame in pair]
        lumen: Mask = detect(pair[0], spacing_mm).lumen()
        beside = ndimage.maximum_filter(lumen, 21) & ~ndimage.maximum_filter(lumen, 9)
        for position, frame in enumerate(pair if beside.any() else ()):
            depth = close_with_disc(blur(frame, 2.0), spacing_mm, 30) - frame
            sums[position] += depth[lumen].sum() - lumen.sum() * np.median(depth[beside])
    return float(sums[1] / sums[0]) if sums[0] > 0 else None
