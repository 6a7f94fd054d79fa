"""Small scenes whose layers and motions are known."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from napari_xa_layers.io import run_from_array


def layered_scene(seed=0, shape=(48, 56), count=14, outliers=True):
    """Return frames, dense motions and layers: stripes that stay, a dome and a disc that move."""
    rng = np.random.default_rng(seed)
    margin = 8
    y, x = np.indices(np.add(shape, 2 * margin)) - margin
    stripes = 0.2 + 0.1 * (np.sin(0.35 * x + 0.2 * y + rng.uniform(0, 6)) > 0.3)
    dome = 0.2 * (y > 30 + 0.015 * (x - rng.uniform(20, 36)) ** 2)
    disc = 0.15 * (np.hypot(y - 18, x - rng.uniform(22, 32)) < 10)
    wide = ndimage.gaussian_filter(np.stack([stripes, dome, disc]), (0, 0.8, 0.8))
    time = np.arange(count)
    shifts = np.zeros((count, 3, 2))
    shifts[:, 1] = np.transpose([4 * np.sin(0.45 * time), 1.5 * np.cos(0.45 * time)])
    shifts[:, 2] = np.transpose([2 * np.cos(1.1 * time), 3 * np.sin(1.1 * time)])
    motions = np.broadcast_to(shifts[..., None, None], (count, 3, 2, *shape))
    grid = np.indices(shape) + margin
    frames = rng.normal(0, 0.004, (count, *shape))
    for t, n in np.ndindex(count, 3):
        frames[t] += ndimage.map_coordinates(wide[n], grid + motions[t, n], order=1)
    if outliers:
        for frame in frames:
            frame[:, rng.integers(shape[1])] += 0.3
    return frames, motions, wide[:, margin:-margin, margin:-margin]


def layer_error(found, truth):
    """RMS error, less each layer's mean, which no frame reveals."""
    return float(np.sqrt(np.var(found - truth, axis=(1, 2)).mean()))


def diaphragm_frames(shifts_px, shape=(96, 96), seed=0):
    """8-bit frames of a textured dome that is seen to move by (T, 2), behind still ribs."""
    rng = np.random.default_rng(seed)
    y, x = np.indices(shape, float)
    ribs = 0.05 * np.sin(0.25 * y + 0.1 * x)
    frames = []
    for down, right in shifts_px:
        v, u = y - down, x - right
        dome = 0.25 * (1 + np.tanh(v - 0.55 * shape[0] - 0.012 * (u - shape[1] / 2) ** 2))
        texture = 0.04 * np.sin(0.3 * u) * np.sin(0.21 * v)
        frames.append(200 * np.exp(-ribs - dome - texture) + rng.normal(0, 0.8, shape))
    return np.rint(frames).astype(np.uint8)


def breathing_shifts(count, down_px=6.0, right_px=0.0):
    time = np.arange(count)
    return np.transpose([down_px * np.sin(0.4 * time), right_px * time / (count - 1)])


def as_run(frames, spacing_mm=1.4, **options):
    """Frames without vessels do not show whether the agent is dark, so say that it is."""
    run = run_from_array(frames, spacing_mm=spacing_mm, **options)
    return replace(run, bright_contrast_override=False)
