"""The noise alone in a region of one image, without the anatomy."""

import math

import numpy as np

from napari_xa_layers.core.frames import Array, Indices

_MOST_PIXELS = 12_000
_WEIGHTS = np.outer([1, -2, 1], [1, -2, 1]).ravel()
_ROUNDING_VARIANCE = 36 / 12
#: Widths of the smoothing that a scanner may have given the noise, in pixels.
_SMOOTHINGS = np.linspace(0.05, 2.4, 48)


def fine_detail(image: Array, pixels: Indices, lag: int = 1) -> Array:
    """Return the second difference along both axes, which no slope or straight edge has.

    `lag` is the distance between its nine pixels.
    """
    rows, columns = np.unravel_index(pixels[:: len(pixels) // _MOST_PIXELS + 1], image.shape)
    inside = (
        (np.minimum(rows, columns) >= lag)
        & (rows < len(image) - lag)
        & (columns < image.shape[1] - lag)
    )
    offsets = lag * np.add.outer(np.arange(-1, 2) * image.shape[1], np.arange(-1, 2)).ravel()
    around = image.ravel()[(rows * image.shape[1] + columns)[inside, None] + offsets]
    return np.asarray(around.astype(float) @ _WEIGHTS)


def noise_sd(image: Array, pixels: Indices) -> float | None:
    """Return the noise's standard deviation at flat indices; None if too few can be read.

    Smoothed noise hides from neighbouring pixels. How much more shows at twice the distance tells
    the smoothing, and so how far apart the pixels must lie.
    """
    near, far = (_spread(fine_detail(image, pixels, lag)) for lag in (1, 2))
    if near is None or far is None:
        return None
    if not near:
        return 0.0
    # Rounding to whole grey levels adds noise that no scanner has smoothed.
    read = image.ravel()[pixels[:_MOST_PIXELS]]
    rounding = (
        _ROUNDING_VARIANCE
        * np.array_equal(read, np.rint(read))
        * (near**2 > 1.2 * _ROUNDING_VARIANCE)
    )
    growth = math.sqrt(max(far**2 - rounding, 0) / (near**2 - rounding))
    smoothing = float(np.interp(growth, _gain(2, _SMOOTHINGS) / _gain(1, _SMOOTHINGS), _SMOOTHINGS))
    lag = max(2, math.ceil(2.5 * smoothing))
    spread = far if lag == 2 else _spread(fine_detail(image, pixels, lag))
    return None if spread is None else spread / float(_gain(lag, np.array(smoothing)))


def _gain(lag: int, smoothing: Array) -> Array:
    """The deviation of `fine_detail` for noise of deviation 1."""
    return np.asarray(
        6 - 8 * np.exp(-((lag / smoothing) ** 2) / 4) + 2 * np.exp(-((lag / smoothing) ** 2))
    )


def _spread(values: Array) -> float | None:
    """The root mean square, without the outliers that a wire or a wall makes."""
    if len(values) < 20 or not np.isfinite(values).all():
        return None
    limit = 3.5 * np.percentile(np.abs(values), 80) / 1.28  # a clipped layer is 0 in over half
    return float(np.sqrt(np.mean(np.square(values[np.abs(values) <= limit]))))
