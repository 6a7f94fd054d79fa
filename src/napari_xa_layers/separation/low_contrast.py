"""A run as it would look with less contrast agent."""

from dataclasses import replace

import numpy as np

from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.frames import infer_full_scale
from napari_xa_layers.core.progress import Progress, ignore_progress
from napari_xa_layers.core.run import Run
from napari_xa_layers.separation.separator import Separator


def simulate_low_contrast(run: Run, alpha: float, progress: Progress = ignore_progress) -> Run:
    """Return the run α · vessel + static + breathing, with the layers of `rpca`.

    This is the simulation of Ma et al. (2017), :doi:`10.1016/j.media.2017.04.011`.
    """
    if not 0 < alpha <= 1:
        raise InputError(f"The share of contrast agent α must lie above 0, up to 1, not {alpha}.")
    frames = np.empty(run.frames.shape, np.float32)
    stream = Separator.for_run(run, "rpca").stream(run.frames, progress=progress)
    for frame, layers in zip(frames, stream, strict=True):
        frame[:] = alpha * layers.vessel + layers.static + layers.breathing
    return replace(
        run,
        frames=frames,
        full_scale=run.full_scale or infer_full_scale(np.asarray(run.frames[0])),
        # The text must stay known to the exports that blank it, yet it is no longer constant.
        known_overlays=run.overlays,
        bright_contrast_override=run.bright_contrast,
        name=f"{run.name} α {alpha:g}",
        simulated_alpha=alpha * (run.simulated_alpha or 1),
        path=None,
        files=(),
        notes=(f"This run is simulated, with {alpha:.0%} of the contrast agent.",),
    )
