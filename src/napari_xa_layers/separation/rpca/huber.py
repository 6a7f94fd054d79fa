"""Step 2 of online robust PCA: fitting one frame to the basis."""

import numpy as np

from napari_xa_layers.core.frames import Array
from napari_xa_layers.separation.rpca.image_bank import HuberSums, ImageBank

# A step that promises less than this share of the objective is the last one. Over many pixels
# the objective is so smooth that a larger last step still lands within 0.01 8-bit levels.
_TOLERANCE, _TOLERANCE_IF_SAMPLED = 1e-5, 1e-3
# Where the fit is perfect, the objective is taken to be this much a pixel: one 16-bit level.
_LEAST_LOSS = 65535.0**-2
_MOST_PASSES = 60
_LEAST_SAMPLED_BLOCKS, _MOST_BLOCK_STEP = 24, 8
_DAMPING_FACTOR = 10.0
_SLIGHT_DAMPING = 1e-3


def fit_coefficients(
    bank: ImageBank, target: int, basis: Array, lambda1: float, lambda2: float, start: Array
) -> Array:
    """Return the r that minimises ½‖z − Lr − e‖² + (λ₁/2)‖r‖² + λ₂‖e‖₁.

    The best e for any r is the residual shrunk by λ₂, which leaves a Huber regression in r.
    Damped Newton steps solve it, first on a sample of the pixels and then on all.

    Parameters
    ----------
    bank : ImageBank
    target : int
        The image that is z.
    basis : (images, rank) ndarray
        Each column of L, as weights of the bank's images.
    lambda1, lambda2 : float
    start : (rank,) ndarray
    """
    free = np.flatnonzero(basis.any(axis=1))
    if len(free) == 0:
        return np.zeros_like(start)
    mixing, ridge = basis[free], lambda1 * np.eye(len(start))
    least_loss = _LEAST_LOSS * bank.pixel_count
    sample_step = min(bank.block_count // _LEAST_SAMPLED_BLOCKS, _MOST_BLOCK_STEP)
    tolerance = _TOLERANCE_IF_SAMPLED if sample_step > 1 else _TOLERANCE

    def objective(coefficients: Array, damping: float, block_step: int) -> HuberSums:
        weights = basis @ coefficients
        weights[target] = -1
        loss, gradient, hessian = bank.huber_sums(weights, free, lambda2, damping, block_step)
        return HuberSums(
            loss + lambda1 / 2 * float(coefficients @ coefficients),
            mixing.T @ gradient + lambda1 * coefficients,
            mixing.T @ hessian @ mixing + ridge,
        )

    def minimise(coefficients: Array, damping: float, block_step: int) -> Array:
        here = objective(coefficients, damping, block_step)
        for _ in range(_MOST_PASSES):
            step = _newton_step(here, lambda1)
            if -step @ here.gradient <= tolerance * max(here.loss, least_loss):
                return np.asarray(coefficients + step)
            there = objective(coefficients + step, damping / _DAMPING_FACTOR, block_step)
            if there.loss < here.loss:
                coefficients, here, damping = coefficients + step, there, damping / _DAMPING_FACTOR
            elif damping < 1:
                damping = min(max(damping, _SLIGHT_DAMPING) * _DAMPING_FACTOR, 1.0)
                here = objective(coefficients, damping, block_step)
            else:  # a fully damped step always descends, unless rounding hides the gain
                break
        return coefficients

    if sample_step > 1:
        return minimise(minimise(start, 1 / _DAMPING_FACTOR, sample_step), _SLIGHT_DAMPING, 1)
    return minimise(start, 1 / _DAMPING_FACTOR, 1)


def _newton_step(sums: HuberSums, least_curvature: float) -> Array:
    # Rounding can push the curvature along a redundant basis image below its true floor.
    curvatures, directions = np.linalg.eigh(sums.hessian)
    lengths = (sums.gradient @ directions) / np.maximum(curvatures, least_curvature)
    return np.asarray(-directions @ lengths)
