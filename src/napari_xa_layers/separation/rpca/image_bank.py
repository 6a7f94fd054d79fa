"""A few images stored so that sums over them run from the cache, and the passes over them.

The images are cut into blocks of pixels, and the same block of every image lies together. Each
block keeps its own partial sums, so no result depends on how blocks are shared among threads.
"""

from typing import NamedTuple

import numpy as np

from napari_xa_layers.core.frames import Array, Image
from napari_xa_layers.core.kernels import kernel, run_blocks

# Not a power of two, or the same pixel of every image would compete for one cache set.
BLOCK_PX = 1088
_BLOCKS_WORTH_A_THREAD = 64
# Values that decay towards zero would end as denormals, on which arithmetic is very slow.
_NEGLIGIBLE = np.float32(1e-12)
# Squares of anything up to this many full scales add up safely in float32.
_LARGEST = np.float32(1e6)
_LEVELS = np.float32(65535)
_ZERO, _HALF, _ONE = np.float32(0), np.float32(0.5), np.float32(1)


class HuberSums(NamedTuple):
    """The Huber loss of a residual, with its derivatives by the weights of some images."""

    loss: float
    gradient: Array
    hessian: Array


class ImageBank:
    """`count` float32 images, all zero at first. Weights have one entry for each image."""

    def __init__(self, count: int, shape: tuple[int, int]) -> None:
        self.count, self.shape = count, shape
        self.pixel_count = shape[0] * shape[1]
        self.block_count = -(-self.pixel_count // BLOCK_PX)
        self._blocks = np.zeros((self.block_count, count, BLOCK_PX), np.float32)

    def store_difference(self, index: int, image: Image, less: Image, unit: float) -> None:
        """Set one image to `(image - less) / unit`, rounded to 16 bits of the unit.

        The rounding gives the same picture the very same numbers in 8 bits, 16 bits or floats.
        """
        gain = np.float32(float(_LEVELS) / unit)
        run_blocks(
            lambda first, stop: _store_difference(
                self._blocks, first, stop, index, image.ravel(), less.ravel(), gain
            ),
            self.block_count,
        )

    def huber_sums(
        self, weights: Array, free: Array, threshold: float, damping: float, block_step: int = 1
    ) -> HuberSums:
        """Measure the residual that `weights` make of the images.

        Derivatives are by the weights of the images `free`. In the Hessian, a pixel beyond the
        threshold counts `damping * threshold / |residual|`: 0 gives Newton's method, and 1 a
        quadratic that lies above the loss. With a `block_step`, the sums are estimated from
        one block in that many.
        """
        sampled = np.arange(block_step // 2, self.block_count, block_step)
        size = len(free)
        in_threes = np.resize(free, -(-size // 3) * 3)
        losses = np.empty(len(sampled), np.float32)
        gradients = np.empty((len(sampled), len(in_threes)), np.float32)
        hessians = np.zeros((*gradients.shape, len(in_threes)), np.float32)
        constants = (
            weights.astype(np.float32),
            in_threes,
            np.float32(threshold),
            np.float32(damping),
        )

        def work(first: int, stop: int) -> None:
            sums = losses[first:stop], gradients[first:stop], hessians[first:stop]
            _huber_sums(self._blocks, sampled[first:stop], *constants, *sums)

        if len(sampled) < _BLOCKS_WORTH_A_THREAD:
            work(0, len(sampled))
        else:
            run_blocks(work, len(sampled))
        scale = self.block_count / len(sampled)
        return HuberSums(
            scale * float(losses.sum(dtype=float)),
            scale * gradients.sum(axis=0, dtype=float)[:size],
            scale * hessians.sum(axis=0, dtype=float)[:size, :size],
        )

    def split(
        self, index: int, fit: Array, threshold: float, unit: float, rewrites: dict[int, Array]
    ) -> tuple[Image, Image]:
        """Take the outliers out of one image, then rewrite others.

        Outliers are what lies beyond `threshold` from the weighted sum `fit`. Each rewrite sets
        an image to a weighted sum of all, in order, and sees the rewrites before it. Returns the
        fit and the negative outliers, both times `unit`.
        """
        fitted, dark = np.empty(self.shape, np.float32), np.empty(self.shape, np.float32)
        arguments = (
            index,
            fit.astype(np.float32),
            np.float32(threshold),
            np.float32(unit),
            np.array(list(rewrites), np.int64),
            np.array(list(rewrites.values()), np.float32).reshape(-1, self.count),
            fitted.ravel(),
            dark.ravel(),
        )
        run_blocks(
            lambda first, stop: _split(self._blocks, first, stop, *arguments), self.block_count
        )
        return fitted, dark


@kernel
def _store_difference(
    blocks: Array, first: int, stop: int, index: int, image: Array, less: Array, gain: np.float32
) -> None:
    for block in range(first, stop):
        pixels = slice(block * BLOCK_PX, (block + 1) * BLOCK_PX)
        stored, values, subtracted = blocks[block, index], image[pixels], less[pixels]
        for i in range(len(values)):
            level = np.rint((values[i] - subtracted[i]) * gain)
            stored[i] = min(max(level / _LEVELS, -_LARGEST), _LARGEST)


@kernel
def _weighted_sum(images: Array, weights: Array, used: Array, total: Array) -> None:
    """Write the sum to `total`, four images at a time; `used` is scratch space."""
    count = 0
    for index in range(len(weights)):
        if abs(weights[index]) > _NEGLIGIBLE:
            used[count] = index
            count += 1
    used[count : count + 4] = used[0] if count else 0
    for start in range(0, max(count, 1), 4):
        ia, ib, ic, id_ = used[start], used[start + 1], used[start + 2], used[start + 3]
        a, b, c, d = images[ia], images[ib], images[ic], images[id_]
        wa = weights[ia] if count else _ZERO
        wb = weights[ib] if start + 1 < count else _ZERO
        wc = weights[ic] if start + 2 < count else _ZERO
        wd = weights[id_] if start + 3 < count else _ZERO
        if start == 0:
            for i in range(BLOCK_PX):
                total[i] = wa * a[i] + wb * b[i] + wc * c[i] + wd * d[i]
        else:
            for i in range(BLOCK_PX):
                total[i] += wa * a[i] + wb * b[i] + wc * c[i] + wd * d[i]


@kernel
def _huber_sums(
    blocks: Array,
    sampled: Array,
    weights: Array,
    free: Array,
    threshold: np.float32,
    damping: np.float32,
    losses: Array,
    gradients: Array,
    hessians: Array,
) -> None:
    used = np.empty(len(weights) + 4, np.int64)
    slopes, curvatures = np.empty(BLOCK_PX, np.float32), np.empty(BLOCK_PX, np.float32)
    for position, block in enumerate(sampled):
        images = blocks[block]
        _weighted_sum(images, weights, used, slopes)
        loss = _ZERO
        for i in range(BLOCK_PX):
            residual = slopes[i]
            slope = min(max(residual, -threshold), threshold)
            loss += slope * (residual - _HALF * slope)
            slopes[i] = slope
            size = max(abs(residual), threshold)
            curvatures[i] = damping * threshold / size if size > threshold else _ONE
        losses[position] = loss
        for row in range(0, len(free), 3):
            _diagonal_tile(
                images, free, row, slopes, curvatures, gradients[position], hessians[position]
            )
            for column in range(0, row, 3):
                _lower_tile(images, free, row, column, curvatures, hessians[position])


@kernel
def _diagonal_tile(
    images: Array,
    free: Array,
    row: int,
    slopes: Array,
    curvatures: Array,
    gradient: Array,
    hessian: Array,
) -> None:
    """Three entries of the gradient and 3 × 3 of the Hessian: as many sums as fit in registers."""
    a, b, c = images[free[row]], images[free[row + 1]], images[free[row + 2]]
    ga = gb = gc = aa = ab = ac = bb = bc = cc = _ZERO
    for i in range(BLOCK_PX):
        ga, gb, gc = ga + slopes[i] * a[i], gb + slopes[i] * b[i], gc + slopes[i] * c[i]
        wa, wb, wc = curvatures[i] * a[i], curvatures[i] * b[i], curvatures[i] * c[i]
        aa, ab, ac = aa + wa * a[i], ab + wa * b[i], ac + wa * c[i]
        bb, bc, cc = bb + wb * b[i], bc + wb * c[i], cc + wc * c[i]
    gradient[row], gradient[row + 1], gradient[row + 2] = ga, gb, gc
    _store_tile(hessian, row, row, (aa, ab, ac, ab, bb, bc, ac, bc, cc))


@kernel
def _lower_tile(
    images: Array, free: Array, row: int, column: int, curvatures: Array, hessian: Array
) -> None:
    a, b, c = images[free[row]], images[free[row + 1]], images[free[row + 2]]
    x, y, z = images[free[column]], images[free[column + 1]], images[free[column + 2]]
    ax = ay = az = bx = by = bz = cx = cy = cz = _ZERO
    for i in range(BLOCK_PX):
        wa, wb, wc = curvatures[i] * a[i], curvatures[i] * b[i], curvatures[i] * c[i]
        ax, ay, az = ax + wa * x[i], ay + wa * y[i], az + wa * z[i]
        bx, by, bz = bx + wb * x[i], by + wb * y[i], bz + wb * z[i]
        cx, cy, cz = cx + wc * x[i], cy + wc * y[i], cz + wc * z[i]
    _store_tile(hessian, row, column, (ax, ay, az, bx, by, bz, cx, cy, cz))


@kernel
def _store_tile(hessian: Array, row: int, column: int, sums: tuple[np.float32, ...]) -> None:
    for down in range(3):
        for across in range(3):
            hessian[row + down, column + across] = sums[3 * down + across]
            hessian[column + across, row + down] = sums[3 * down + across]


@kernel
def _split(
    blocks: Array,
    first: int,
    stop: int,
    index: int,
    fit: Array,
    threshold: np.float32,
    unit: np.float32,
    rewritten: Array,
    rewrites: Array,
    fitted: Array,
    dark: Array,
) -> None:
    used, total = np.empty(len(fit) + 4, np.int64), np.empty(BLOCK_PX, np.float32)
    for block in range(first, stop):
        images, pixels = blocks[block], slice(block * BLOCK_PX, (block + 1) * BLOCK_PX)
        image, fitted_part, dark_part = images[index], fitted[pixels], dark[pixels]
        _weighted_sum(images, fit, used, total)
        for i in range(len(fitted_part)):
            value, expected = image[i], total[i]
            inlier = min(max(value, expected - threshold), expected + threshold)
            image[i] = inlier
            fitted_part[i] = expected * unit
            dark_part[i] = min(value - inlier, _ZERO) * unit
        for step in range(len(rewritten)):
            _weighted_sum(images, rewrites[step], used, total)
            image = images[rewritten[step]]
            for i in range(BLOCK_PX):
                image[i] = total[i] if abs(total[i]) > _NEGLIGIBLE else _ZERO
