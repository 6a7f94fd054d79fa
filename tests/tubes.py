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
