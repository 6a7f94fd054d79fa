"""Small pictures and runs with vessels whose course is known."""

import numpy as np
from scipy import ndimage

from napari_xa_layers.annotation.model import Trace
from napari_xa_layers.core.calibration import Calibration
from napari_xa_layers.core.run import Run
from napari_xa_layers.vessels.paths import pixels_of, straight_path

SPACING_MM = 0.3
SIDE_PX = 160


def wave(shift_px=0.0, row=55, swing_px=14):
    """The (n, 2) course of a bending vessel from left to right."""
    columns = np.linspace(8, SIDE_PX - 8, 600)
    return np.transpose([row + shift_px + swing_px * np.sin(columns / 16), columns])


def mask_along(course, shape=(SIDE_PX, SIDE_PX)):
    mask = np.zeros(shape, bool)
    mask[tuple(np.rint(course).astype(int).T)] = True
    return mask


def picture(*courses, seed=0, depth=45.0, radius_px=4.0):
    """An 8-bit frame with noise, a gradient and a dark tube along each course."""
    image = 130 + np.linspace(0, 20, SIDE_PX) + np.zeros((SIDE_PX, 1))
    for course in courses:
        distance = ndimage.distance_transform_edt(~mask_along(course))
        image -= depth * np.sqrt(np.clip(1 - (distance / radius_px) ** 2, 0, None))
    noise = np.random.default_rng(seed).normal(0, 3, image.shape)
    return np.rint(image + noise).astype(np.uint8)


def shift_in(index):
    return 9 * np.sin(index * 0.9)


def upper(index):
    return wave(shift_in(index))


def lower(index):
    return wave(shift_in(index), row=115, swing_px=-8)


def beating_run(*, calibrated=True, seed=0, frame_count=12):
    """Two vessels, `upper` and `lower`, that move and are filled from frame 3 on."""
    frames = [
        picture(*([upper(i), lower(i)] if i >= 3 else []), seed=100 * seed + i)
        for i in range(frame_count)
    ]
    calibration = Calibration.typed(SPACING_MM) if calibrated else None
    return Run(np.stack(frames), calibration, name="Doe Jane", bright_contrast_override=False)


def trace_of(course, **fields):
    path = pixels_of(straight_path(np.asarray(course)))
    return Trace(points=(path[0], path[-1]), path=path, **fields)


def distances_px(path, course):
    """How far each point of a path lies from a course."""
    return np.hypot(*(np.asarray(path)[:, None] - course).T).min(axis=0)


def narrowed(*lesions, diameter_px=12.0, branch_at=None, noise=1.5, seed=0):
    """A level, round vessel along row 80 of a (160, 256) frame; a lesion is (column, share)."""
    rows, columns = (np.indices((640, 1024)) + 0.5) / 4 - 0.5
    radius = np.full(rows.shape, diameter_px / 2)
    for column, share in lesions:
        radius *= 1 - share * np.exp(-(((columns - column) / 14) ** 4))
    chord = 2 * np.sqrt(np.maximum(radius**2 - (rows - 80) ** 2, 0))
    if branch_at:
        across = (columns - branch_at - 0.5 * (rows - 80)) / 1.12
        chord = np.maximum(chord, (rows > 80) * 2 * np.sqrt(np.maximum(20 - across**2, 0)))
    chord = ndimage.gaussian_filter(chord, 3).reshape(160, 4, 256, 4).mean(axis=(1, 3))
    frame = (140 + 0.1 * np.arange(256) + 0.1 * np.arange(160)[:, None]) * np.exp(-0.03 * chord)
    return np.rint(frame + np.random.default_rng(seed).normal(0, noise, frame.shape)).astype(
        np.uint8
    )
