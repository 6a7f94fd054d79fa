"""What lies behind the phantom's arteries, as attenuation over shares of the field."""

import numpy as np
from scipy import ndimage

from napari_xa_layers.core.frames import Array

HEART_CENTRE = np.array([0.52, 0.52])
_TEXTURE_SIDE = 128


def make_texture(rng: np.random.Generator, grain: float) -> Array:
    """Return a smooth, endless pattern with unit deviation; `grain` is a share of the field."""
    noise = rng.standard_normal((_TEXTURE_SIDE, _TEXTURE_SIDE))
    texture = ndimage.gaussian_filter(noise, grain * _TEXTURE_SIDE, mode="wrap")
    return np.asarray(texture / texture.std(), np.float32)


def bones(y: Array, x: Array, texture: Array) -> Array:
    """Spine and ribs, for a column `y` and a row `x` of coordinates."""
    from_spine = np.abs(x - 0.17 - 0.05 * y)
    from_middle = np.abs((y / 0.2 + 0.3) % 1 - 0.5)
    half_width = 0.085 + 0.09 * from_middle**2
    vertebrae = _step(half_width - from_spine, 0.004) * _step(0.42 - from_middle, 0.015)
    end_plates = vertebrae * _step(from_middle - 0.35, 0.015)
    from_rib = np.abs(((y - 0.55 * from_spine**1.6) / 0.2) % 1 - 0.5) * 0.2
    ribs = _step(0.027 - from_rib, 0.003) * _step(from_spine - 0.11, 0.01)
    cortex = ribs * _step(from_rib - 0.018, 0.003)
    bone = 0.13 * vertebrae + 0.07 * end_plates + 0.05 * ribs + 0.04 * cortex
    return np.asarray(bone * (1 + 0.13 * _sample(texture, y, x)))


def soft_tissue(y: Array, x: Array, texture: Array, descent: float, squeeze: float) -> Array:
    """Diaphragm, heart and lungs, with the diaphragm lowered by `descent`."""
    below = y - descent - 0.66 - 0.75 * (x - 0.42) ** 2
    belly = _step(below, 0.004) * (0.16 + 0.26 * np.tanh(np.maximum(below, 0) / 0.18))
    down, across = y - 0.5 * descent - HEART_CENTRE[0], x - HEART_CENTRE[1]
    radius = np.hypot((0.7 * down + 0.7 * across) / 0.50, (0.7 * down - 0.7 * across) / 0.36)
    heart = 0.30 * _step(1 - squeeze - radius, 0.05)
    lungs = 0.022 * _sample(texture, y - 0.6 * descent, x) * _step(-below, 0.02)
    return np.asarray(0.08 + belly + heart + lungs)


def _step(depth: Array, blur: float) -> Array:
    return np.asarray(0.5 + 0.5 * np.tanh(depth / (2 * blur)))


def _sample(texture: Array, y: Array, x: Array) -> Array:
    """Interpolate the texture bilinearly, one axis at a time."""
    for axis, coordinates in enumerate((y, x)):
        at = coordinates * _TEXTURE_SIDE
        before = np.floor(at).astype(int).ravel()
        low, high = (texture.take(before + i, axis, mode="wrap") for i in (0, 1))
        texture = low + (high - low) * (at % 1)
    return texture
