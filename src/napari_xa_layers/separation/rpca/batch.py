"""Principal component pursuit: min ‖X‖* + λ‖E‖₁ with X + E = Z.

The solver is the inexact augmented Lagrangian method, with the multiplier Y and the penalty μ.
Singular values are shrunk through the small frames × frames Gram matrix, so an iteration is one
pass over the pixels, in pieces that fit the cache.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from napari_xa_layers.core.blas import one_blas_thread
from napari_xa_layers.core.frames import Array
from napari_xa_layers.core.kernels import kernel, run_blocks
from napari_xa_layers.core.progress import Progress

_FIRST_PENALTY = 1.25  # over the spectral norm of Z
_PENALTY_GROWTH = 1.5
# The residual falls with 1/μ, so every allowed tolerance is met long before this.
_MOST_ITERATIONS = 100
_PIECE_VALUES = 2**16
_LEAST_PIECE_PX = 512
_PARTIAL_SUMS = 16


def sparse_part(z: Array, sparsity: float, tolerance: float, progress: Progress) -> Array:
    """Return E, shaped like `z`; the low-rank part is `z` minus it.

    Parameters
    ----------
    z : (frames, pixels) float32 ndarray, C-contiguous
    sparsity : float
        λ.
    tolerance : float
        Stop once ‖Z − X − E‖ is below this share of ‖Z‖, in the Frobenius norm.
    progress : callable
        Called after each iteration.
    """
    peak = max(float(z.max()), -float(z.min()))
    if peak == 0:
        return np.zeros_like(z)
    with one_blas_thread():
        gram, _ = _sum_over_pieces(z.shape, lambda first, stop: (_gram(z[:, first:stop]), 0.0))
        spectral_norm = math.sqrt(np.linalg.eigvalsh(gram)[-1])
    norm = math.sqrt(np.trace(gram))
    penalty = _FIRST_PENALTY / spectral_norm
    # X starts at 0 and Y in proportion to Z. The multiplier is kept as Y/μ.
    multiplier = z * np.float32(1 / (penalty * max(spectral_norm, peak / sparsity)))
    sparse = np.empty_like(z)
    with one_blas_thread():
        start = partial(_start, z, sparse, multiplier, sparsity / penalty)
        gram, _ = _sum_over_pieces(z.shape, start)
    share_done = 0.0
    for _ in range(_MOST_ITERATIONS):
        with one_blas_thread():
            shrinker = _shrinker(gram, 1 / penalty)
            penalty *= _PENALTY_GROWTH
            iterate = partial(_iterate, z, sparse, multiplier, shrinker, sparsity / penalty)
            gram, squared_residual = _sum_over_pieces(z.shape, iterate)
        residual = max(math.sqrt(squared_residual) / norm, tolerance)
        share_done = max(share_done, math.log(residual) / math.log(tolerance))
        progress(share_done)
        if residual == tolerance:
            break
    return sparse


def _shrinker(gram: Array, threshold: float) -> Array:
    """The matrix that, multiplied from the left, lowers all singular values by `threshold`."""
    squares, vectors = np.linalg.eigh(gram)
    kept = squares > threshold**2
    factors = 1 - threshold / np.sqrt(squares[kept])
    return np.asarray((vectors[:, kept] * factors) @ vectors[:, kept].T, np.float32)


def _start(
    z: Array, sparse: Array, multiplier: Array, threshold: float, first: int, stop: int
) -> tuple[Array, float]:
    """Set the first E of some pixels, and return their Gram matrix."""
    pixels = np.s_[:, first:stop]
    target = z[pixels] + multiplier[pixels]
    kept = target.clip(np.float32(-threshold), np.float32(threshold))
    sparse[pixels] = target - kept
    return _gram(kept), 0.0


def _iterate(
    z: Array,
    sparse: Array,
    multiplier: Array,
    shrinker: Array,
    threshold: float,
    first: int,
    stop: int,
) -> tuple[Array, float]:
    """Advance some pixels; return their next Gram matrix and their squared residual."""
    unshrunk = np.empty((len(z), stop - first), np.float32)
    _matrix_to_shrink(z, sparse, multiplier, first, unshrunk)
    low_rank = shrinker @ unshrunk
    squared_residual = _update(z, sparse, multiplier, first, low_rank, np.float32(threshold))
    _matrix_to_shrink(z, sparse, multiplier, first, unshrunk)
    return _gram(unshrunk), squared_residual


def _gram(rows: Array) -> Array:
    # Squaring would push the small singular values below float32's rounding.
    rows = np.ascontiguousarray(rows, np.float64)
    return np.asarray(rows @ rows.T)


def _sum_over_pieces(
    shape: tuple[int, ...], work: Callable[[int, int], tuple[Array, float]]
) -> tuple[Array, float]:
    """Add up `work(first pixel, stop pixel)` in an order that no thread count changes."""
    frame_count, pixel_count = shape
    piece_px = max(_PIECE_VALUES // frame_count, _LEAST_PIECE_PX)
    starts = range(0, pixel_count, piece_px)
    groups = min(_PARTIAL_SUMS, len(starts))
    grams, numbers = np.zeros((groups, frame_count, frame_count)), np.zeros(groups)

    def work_on_groups(first: int, stop: int) -> None:
        for group in range(first, stop):
            for start in starts[group::groups]:
                gram, number = work(start, min(start + piece_px, pixel_count))
                grams[group] += gram
                numbers[group] += number

    run_blocks(work_on_groups, groups)
    return grams.sum(axis=0), float(numbers.sum())


@kernel
def _matrix_to_shrink(z: Array, sparse: Array, multiplier: Array, first: int, out: Array) -> None:
    for frame in range(len(z)):
        z_row, e_row, y_row = z[frame, first:], sparse[frame, first:], multiplier[frame, first:]
        out_row = out[frame]
        for i in range(len(out_row)):
            out_row[i] = z_row[i] - e_row[i] + y_row[i]


@kernel
def _update(
    z: Array, sparse: Array, multiplier: Array, first: int, low_rank: Array, threshold: np.float32
) -> float:
    """Return ‖Z − X − E‖² for a new X, then move Y and E on to the next penalty."""
    squared_residual = 0.0
    for frame in range(len(z)):
        z_row, e_row, y_row = z[frame, first:], sparse[frame, first:], multiplier[frame, first:]
        x_row = low_rank[frame]
        for i in range(len(x_row)):
            unexplained = z_row[i] - x_row[i]
            residual = unexplained - e_row[i]
            squared_residual += np.float64(residual) ** 2
            y_row[i] = y = (y_row[i] + residual) * np.float32(1 / _PENALTY_GROWTH)
            target = unexplained + y
            e_row[i] = target - min(max(target, -threshold), threshold)
    return squared_residual
