"""A run as it would look with less contrast agent."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

import numpy as np
from scipy import ndimage

from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.filters import blur, median, resized
from napari_xa_layers.core.frames import Image, Mask, infer_full_scale, spread_indices
from napari_xa_layers.core.progress import Progress, ignore_progress
from napari_xa_layers.core.run import Run
from napari_xa_layers.separation.closing import close_with_disc
from napari_xa_layers.separation.separator import Separator
from napari_xa_layers.vessels.exposure import with_dark_agent
from napari_xa_layers.vessels.finder import detect
from napari_xa_layers.vessels.network_input import WORKING_SIDE_PX

#: "dilution" thins the agent and keeps the noise; "paper" is that of Ma et al. 2017.
Simulation = Literal["dilution", "paper"]

#: Sigma of the smoothing that keeps the noise out of the agent's estimate: in pixels, unless that
#: is more than in mm, which would leave thin vessels undiluted.
_SMOOTHING_PX, _MOST_SMOOTHING_MM = 0.8, 0.25
#: What the finder misses, such as an aorta, is agent if it is this many times the clutter.
_PLAIN_MULTIPLE = 8.0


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
    """The agent lets a share T of the light through, and diluted it lets T to the power of α."""
    bright, spacing_mm = run.bright_contrast, run.working_calibration.spacing_mm
    frames, sigma = (
        run.frames_without_text,
        min(_SMOOTHING_PX, _MOST_SMOOTHING_MM / max(spacing_mm)),
    )
    # The finder misses thin vessels in a small frame, so it is shown a larger one.
    zoom = max(1, round(WORKING_SIDE_PX / max(run.frame_shape)))
    enlarged = zoom * run.frame_shape[0], zoom * run.frame_shape[1]
    for index, layers in enumerate(Separator.for_run(run).stream(run.frames, progress=progress)):
        frame = with_dark_agent(np.asarray(frames[index], np.float32), bright, white)
        vessel = -layers.vessel if bright else layers.vessel
        depth = -blur(vessel, sigma)
        found = replace(detect(resized(frame, enlarged), spacing_mm), frame_shape=frame.shape)
        is_agent = found.on_pixels(ndimage.maximum_filter(found.vessel > -1, 5)) > 0.5
        is_plain = depth > _PLAIN_MULTIPLE * 1.48 * median(np.abs(depth[::3, ::3]))
        is_agent |= ndimage.maximum_filter(is_plain, 5) & (found.on_pixels(found.device) < -2)
        # Smoothing twice over what it missed gives the walls back, and little of the noise.
        depth += blur(-vessel - depth, sigma)
        depth *= blur(is_agent.astype(np.float32), 1.0)
        ground = np.maximum(frame - vessel - min(float(frame.min()), 0), 1e-3 * white)
        through = np.maximum(1 - depth / ground, 0.01)
        gained = (
            (1 - alpha) * depth if run.intensity == "log" else ground * (through**alpha - through)
        )
        yield with_dark_agent(np.asarray(frame + gained, np.float32), bright, white)


def _contrast_left(run: Run, simulated: Image, white: float) -> float | None:
    """Measured afresh, as the depth below a closing on the vessels less that beside them."""
    spacing_mm, sums = run.working_calibration.spacing_mm, np.zeros(2)
    for index in spread_indices(run.frame_count, 6):
        pair = [
            with_dark_agent(np.asarray(f[index], np.float32), run.bright_contrast, white)
            for f in (run.frames_without_text, simulated)
        ]
        lumen: Mask = detect(pair[0], spacing_mm).lumen()
        beside = ndimage.maximum_filter(lumen, 21) & ~ndimage.maximum_filter(lumen, 9)
        for position, frame in enumerate(pair if beside.any() else ()):
            depth = close_with_disc(blur(frame, 2.0), spacing_mm, 30) - frame
            sums[position] += depth[lumen].sum() - lumen.sum() * np.median(depth[beside])
    return float(sums[1] / sums[0]) if sums[0] > 0 else None
