"""Moving images between the frame's pixels and coarser cells, and smoothing them there.

Every filter here continues an image past its edge with the edge's own values.
"""

import math
from functools import lru_cache

import numpy as np
from PIL import Image as Picture
from scipy import ndimage

from napari_xa_layers.core.frames import Array, Image, Indices, Mask
from napari_xa_layers.core.kernels import kernel

Pair = tuple[int, int]


def binned(image: Array, factors: Pair) -> Image:
    """Return the mean of each block of (rows, columns)."""
    image = np.ascontiguousarray(image, np.float32)
    rows, columns = image.shape
    means = np.empty((-(-rows // factors[0]), -(-columns // factors[1])), np.float32)
    _block_means(image, *factors, np.empty(means.shape[1] * factors[1], np.float32), means)
    return means


def unbinned(image: Image, shape: tuple[int, ...], factors: Pair) -> Image:
    """Undo `binned` by linear interpolation."""
    enlarged = np.empty(shape, np.float32)
    wide = _widen(image, shape[1], factors[1])
    _mix_rows(wide, *_neighbours(shape[0], factors[0]), enlarged)
    return enlarged


def _widen(image: Image, columns: int, factor: int) -> Image:
    """Enlarge sideways only."""
    wide = np.empty((len(image), columns), np.float32)
    if factor % 2:
        _mix_columns(image, *_neighbours(columns, factor), wide)
    else:  # doubling needs no table, so it runs in vector instructions
        _double_columns(
            image if factor == 2 else _widen(image, -(-columns // 2), factor // 2), wide
        )
    return wide


@lru_cache(maxsize=256)
def _neighbours(length: int, factor: int) -> tuple[Array, Array, Array]:
    """For each pixel along an axis: the cell before it, the cell after it, the latter's share."""
    last = -(-length // factor) - 1
    position = np.clip((np.arange(length) + 0.5) / factor - 0.5, 0, last)
    before = position.astype(np.uint32)
    return before, np.minimum(before + 1, last), (position - before).astype(np.float32)


def pad(image: Image, margin: int) -> Image:
    """Add a margin on every side, in a fraction of the time of `np.pad`."""
    padded = np.empty((len(image) + 2 * margin, image.shape[1] + 2 * margin), np.float32)
    body = padded[margin:-margin]
    body[:, margin:-margin], body[:, :margin], body[:, -margin:] = (
        image,
        image[:, :1],
        image[:, -1:],
    )
    padded[:margin], padded[-margin:] = body[0], body[-1]
    return padded


def blur(image: Image, sigma: float) -> Image:
    """Smooth an image, or each of a stack, with a Gaussian of `sigma` cells."""
    blurred, weights = np.empty(image.shape, image.dtype), _gaussian(sigma)
    padded, stack = (
        np.empty(image.shape[-1] + 2 * len(weights), np.float32),
        (-1, *image.shape[-2:]),
    )
    _convolve(image.reshape(stack), weights, padded, blurred.reshape(stack))
    return blurred


def grow(image: Array, steps: int) -> Array:
    """Dilate a mask or an image by `steps` cells; crosses and squares in turn make an octagon."""
    for step in range(steps):
        tall = _with_neighbours(image, image)
        image = _with_neighbours(tall.T, (tall if step % 2 else image).T).T
    return image


def _with_neighbours(image: Array, other: Array) -> Array:
    """The maximum of each pixel and of those above and below it in another image."""
    result = image.copy(order="K")
    np.maximum(result[1:], other[:-1], out=result[1:])
    np.maximum(result[:-1], other[1:], out=result[:-1])
    return result


def resized(image: Array, shape: Pair) -> Image:
    """Bring an image to any size: by averaging where it shrinks, and smoothly where it grows."""
    if not np.mod(image.shape, shape).any():
        return binned(image, (image.shape[0] // shape[0], image.shape[1] // shape[1]))
    grows = math.prod(shape) > image.size
    method = Picture.Resampling.BICUBIC if grows else Picture.Resampling.BILINEAR
    return np.array(Picture.fromarray(np.asarray(image, np.float32)).resize(shape[::-1], method))


def nearest_inside(inside: Mask) -> Indices:
    """For each pixel, the flat index of the nearest one that is inside; `image.take` applies it."""
    nearest = ndimage.distance_transform_edt(~inside, return_distances=False, return_indices=True)
    return np.asarray(np.ravel_multi_index(tuple(nearest), inside.shape))


def cells_of(mask: Mask) -> Indices:
    """`np.argwhere` of an image, in a fifth of its time."""
    return np.column_stack(np.divmod(np.flatnonzero(mask), mask.shape[1]))


def median(values: Array) -> float:
    """The upper median, which takes a third of the time of `np.median`."""
    return float(np.partition(values.ravel(), values.size // 2)[values.size // 2])


def sigmoid(logits: Array) -> Array:
    """SciPy's `expit`, in a fifth of its time on a large array."""
    values = np.exp(-logits.clip(-80, 80))
    values += 1
    return np.asarray(np.reciprocal(values, out=values))


@lru_cache(maxsize=64)
def _gaussian(sigma: float) -> Array:
    """The weights from the middle outwards."""
    weights = np.exp(-0.5 * (np.arange(math.ceil(2.5 * sigma) + 1) / sigma) ** 2)
    return np.asarray(weights / (2 * weights.sum() - weights[0]), np.float32)


@kernel
def _block_means(image: Image, height: int, width: int, sums: Array, means: Image) -> None:
    rows, columns = image.shape
    share = np.float32(1 / (height * width))
    for row in range(len(means)):
        for column in range(columns):
            sums[column] = 0
        for step in range(height):
            values = image[min(row * height + step, rows - 1)]
            for column in range(columns):
                sums[column] += share * values[column]
        for column in range(columns, len(sums)):
            sums[column] = sums[columns - 1]
        target = means[row]
        if width == 2:  # a stride that the compiler knows lets it use vector instructions
            for column in range(len(target)):
                target[column] = sums[2 * column] + sums[2 * column + 1]
        elif width == 4:
            for column in range(len(target)):
                first_pair = sums[4 * column] + sums[4 * column + 1]
                target[column] = first_pair + sums[4 * column + 2] + sums[4 * column + 3]
        else:
            for column in range(len(target)):
                target[column] = 0
            for step in range(width):
                for column in range(len(target)):
                    target[column] += sums[np.uint64(column * width + step)]


@kernel
def _mix_columns(image: Image, before: Array, after: Array, share: Array, wide: Image) -> None:
    for row in range(len(image)):
        values, target = image[row], wide[row]
        for column in range(len(target)):
            left = values[before[column]]
            target[column] = left + share[column] * (values[after[column]] - left)


@kernel
def _double_columns(image: Image, wide: Image) -> None:
    for row in range(len(image)):
        values, following, target = image[row], image[row, 1:], wide[row, 1:]
        wide[row, 0], wide[row, -1] = values[0], values[-1]
        for column in range(len(following)):
            step = np.float32(0.25) * (following[column] - values[column])
            target[2 * column] = values[column] + step
            target[2 * column + 1] = following[column] - step


@kernel
def _mix_rows(wide: Image, before: Array, after: Array, share: Array, enlarged: Image) -> None:
    for row in range(len(enlarged)):
        upper, lower, target = wide[before[row]], wide[after[row]], enlarged[row]
        lower_share = share[row]
        for column in range(len(target)):
            target[column] = upper[column] + lower_share * (lower[column] - upper[column])


@kernel
def _convolve(images: Array, weights: Array, padded: Array, blurred: Array) -> None:
    count, rows, columns = images.shape
    reach = len(weights) - 1
    middle = padded[reach:]
    for line in range(count * rows):
        image, row = images[line // rows], line % rows
        values, target, own_weight = image[row], blurred[line // rows, row], weights[0]
        for column in range(columns):
            middle[column] = own_weight * values[column]
        for step in range(1, reach + 1):
            upper, lower = image[max(row - step, 0)], image[min(row + step, rows - 1)]
            weight = weights[step]
            for column in range(columns):
                middle[column] += weight * (upper[column] + lower[column])
        for step in range(reach):
            padded[step], middle[columns + step] = middle[0], middle[columns - 1]
        for column in range(columns):
            target[column] = own_weight * middle[column]
        for step in range(1, reach + 1):
            left, right, weight = padded[reach - step :], padded[reach + step :], weights[step]
            for column in range(columns):
                target[column] += weight * (left[column] + right[column])
