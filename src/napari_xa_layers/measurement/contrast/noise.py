"""The noise alone in a region of one image, without the anatomy.

Fine detail is noise, and its power is measured. Coarse detail is mostly anatomy, so the noise
beneath it is extrapolated, as for white noise that a scanner has smoothed with a Gaussian.
"""

import math
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from napari_xa_layers.core.frames import Array, Indices

_MOST_PIXELS = 12_000
_WEIGHTS = np.outer([1, -2, 1], [1, -2, 1]).ravel()

_PATCH_PX = 16
_LEAST_PATCHES, _MOST_PATCHES = 50, 1000
#: The share of the patches that is used. The others may hold a branch, a wire or a rib.
_PLAIN_SHARE = 0.4
_CYCLES_PER_PX = np.hypot(*np.meshgrid(fft.fftfreq(_PATCH_PX), fft.fftfreq(_PATCH_PX))).ravel()
_IS_BROAD = _CYCLES_PER_PX < 0.11
_IS_FINE = _CYCLES_PER_PX > 0.21
#: Finer detail than this is altered by compression and rounding, so it is not used.
_IS_FITTED = _IS_FINE & (_CYCLES_PER_PX < 0.36)
#: The noise is undefined if the coarse detail has more power than these multiples: the first of
#: the fine detail's power, and the second of the estimated noise's.
_MOST_COARSE_PER_FINE, _MOST_COARSE_PER_NOISE = 3.0, 1.1
#: The least power of the fine detail, as a multiple of what rounding to grey levels gives it.
_LEAST_FINE_POWER = 2.0


class HiddenNoiseError(Exception):
    """The noise cannot be measured; the message continues a sentence about the region."""


def fine_detail(image: Array, pixels: Indices) -> Array:
    """Return the second difference along both axes, which no slope or straight edge has."""
    rows, columns = np.unravel_index(pixels[:: len(pixels) // _MOST_PIXELS + 1], image.shape)
    inside = (
        (np.minimum(rows, columns) >= 1) & (rows < len(image) - 1) & (columns < image.shape[1] - 1)
    )
    offsets = np.add.outer(np.arange(-1, 2) * image.shape[1], np.arange(-1, 2)).ravel()
    around = image.ravel()[(rows * image.shape[1] + columns)[inside, None] + offsets]
    return np.asarray(around.astype(float) @ _WEIGHTS)


def noise_sd(image: Array, pixels: Indices) -> float:
    """Return the noise's standard deviation around flat indices, or raise `HiddenNoiseError`."""
    patches = _patches(image, pixels)
    if len(patches) < _LEAST_PATCHES:
        raise HiddenNoiseError("is too small to show its noise")
    # A saturated or covered area would be taken for the plainest part.
    patches = patches[np.ptp(patches, axis=1) > 0]
    if not len(patches):
        return 0.0
    power = _plain_power(patches)
    fine, coarse = power[_IS_FINE].sum(), power[~_IS_FINE].sum()
    noise = fine + _coarse_noise_power(power)
    grey_step = np.diff(np.unique(patches[:: len(patches) // _LEAST_PATCHES + 1])).min()
    if (
        coarse >= min(_MOST_COARSE_PER_FINE * fine, _MOST_COARSE_PER_NOISE * noise)
        or power[_IS_FINE].mean() < _LEAST_FINE_POWER * grey_step**2 / 12
    ):
        raise HiddenNoiseError("is too smooth to tell its noise from the anatomy")
    return math.sqrt(noise / power.size)


def _patches(image: Array, pixels: Indices) -> Array:
    """One row for each square around a pixel; at the image's edge, the nearest square inside."""
    if min(image.shape) < _PATCH_PX:
        return np.empty((0, _PATCH_PX**2))
    squares = sliding_window_view(image, (_PATCH_PX, _PATCH_PX))
    middles = np.unravel_index(pixels[:: len(pixels) // _MOST_PATCHES + 1], image.shape)
    rows, columns = (
        (middle - _PATCH_PX // 2).clip(0, count - 1)
        for middle, count in zip(middles, squares.shape[:2], strict=True)
    )
    patches = squares[rows, columns].reshape(-1, _PATCH_PX**2).astype(float)
    return np.asarray(patches[np.isfinite(patches).all(axis=1)])


def _plain_power(patches: Array) -> Array:
    """The noise power spectrum of the plainest patches; for white noise, it is the variance."""
    window, trends = _window_and_trends()
    detail = patches * window
    detail -= detail @ trends @ trends.T
    spectra = fft.fft2(detail.reshape(-1, _PATCH_PX, _PATCH_PX)).reshape(detail.shape)
    powers = (spectra.real**2 + spectra.imag**2) / (window @ window)
    # Ranking by the fine detail would pick the patches whose noise is low by chance.
    plainest = np.argsort(powers[:, _IS_BROAD].sum(axis=1), kind="stable")
    return np.asarray(powers[plainest[: math.ceil(_PLAIN_SHARE * len(powers))]].mean(axis=0))


@cache
def _window_and_trends() -> tuple[Array, Array]:
    """A Hann window, and an orthonormal basis of the quadratic surfaces seen through it."""
    y, x = (np.indices((_PATCH_PX, _PATCH_PX)).reshape(2, -1) + 0.5) / _PATCH_PX
    window = (np.sin(np.pi * y) * np.sin(np.pi * x)) ** 2
    surfaces = window * np.stack([np.ones_like(y), y, x, y * y, y * x, x * x])
    return window, np.linalg.qr(surfaces.T)[0]


def _coarse_noise_power(power: Array) -> float:
    """Gaussian smoothing makes the power's logarithm a straight line in the squared frequency."""
    squared = _CYCLES_PER_PX**2
    fitted = np.log(power[_IS_FITTED].clip(np.finfo(float).tiny))
    slope, intercept = np.polyfit(squared[_IS_FITTED], fitted, 1)
    return float(np.exp(intercept + slope * squared[~_IS_FINE]).sum())
