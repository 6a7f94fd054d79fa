"""The compiled loops, against SciPy, the adjoint identity and numerical gradients."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from napari_xa_layers.separation.motion import loops
from napari_xa_layers.separation.motion.energy import (
    BILATERAL_WEIGHTS,
    EDGE_KNEE,
    Energy,
    EnergySettings,
)
from napari_xa_layers.separation.motion.fields import Motion, layer_shape

sides, grids = st.integers(1, 14), st.integers(2, 6)


def random_motion(rng, shape, grid, count=3, reach_px=5):
    return Motion(rng.uniform(-reach_px, reach_px, (count, 2, *grid)).astype(np.float32), shape)


def scipy_warp(layer, motion):
    margin = (np.subtract(layer.shape, motion.frame_shape) // 2)[:, None, None]
    grid = np.indices(motion.frame_shape) + margin
    return np.array(
        [
            ndimage.map_coordinates(layer, grid + motion.dense(t), order=1, mode="nearest")
            for t in range(len(motion.nodes))
        ]
    )


@given(sides, sides, grids, grids, st.integers(1, 6))
def test_a_warp_is_bilinear_with_a_nearest_border(rows, columns, down, across, margin):
    rng = np.random.default_rng(0)
    motion = random_motion(rng, (rows, columns), (down, across))
    layer = rng.random((rows + 2 * margin, columns + 2 * margin), np.float32)
    np.testing.assert_allclose(motion.warp(layer), scipy_warp(layer, motion), atol=2e-5)


@given(sides, sides, grids, grids, st.booleans())
def test_warping_back_is_the_adjoint(rows, columns, down, across, moves):
    rng = np.random.default_rng(1)
    motion = random_motion(rng, (rows, columns), (down, across), reach_px=5 * moves)
    layer = rng.random((rows + 4, columns + 6), np.float32)
    frames = rng.random((3, rows, columns), np.float32)
    # For empty layers, least squares and τ = 1, the slope is −Wᵀ frames.
    sums = np.zeros((1, *layer.shape, 2), np.float32)
    nodes, trust = np.ascontiguousarray(motion.nodes[:, None]), np.ones_like(frames)
    loops.add_data_slopes(0 * layer[None], nodes, np.array([moves]), frames, trust, 1.0, 1.0, sums)
    warped = motion.warp(layer)
    assert np.vdot(layer, -sums[0, ..., 0]) == pytest.approx(np.vdot(warped, frames), rel=1e-5)
    assert np.vdot(layer, sums[0, ..., 1]) == pytest.approx(warped.sum(), rel=1e-5)


def written_energy(layers, frames, motions, settings, trust):
    """The energy as docs/reference/motion-layers.md states it, in double precision."""
    residual = sum(map(scipy_warp, layers, motions)) - frames
    c, tau = settings.power, settings.noise_level
    energy = np.sum(trust * tau / (2 * c) * ((1 + (residual / tau) ** 2) ** c - 1)) / len(frames)
    squares = sum(
        np.diff(layers, axis=axis, append=layers.take([-1], axis)) ** 2 for axis in (1, 2)
    )
    bilateral = 0
    for (down, right), weight in BILATERAL_WEIGHTS.items():
        padded = np.pad(layers, ((0, 0), (2, 2), (2, 2)), constant_values=np.nan)
        step = np.roll(padded, (-down, -right), (1, 2)) - padded
        bilateral += weight * np.nansum(np.hypot(step, EDGE_KNEE))
    prior = {
        "none": 0,
        "tikhonov": squares.sum() / (2 * tau),
        "tv": np.sqrt(squares + EDGE_KNEE**2).sum(),
        "bilateral-tv": bilateral,
    }[settings.prior]
    return energy + settings.smoothness * prior + settings.sparsity * layers[1:].sum()


@pytest.mark.parametrize("prior", ["none", "tikhonov", "tv", "bilateral-tv"])
@pytest.mark.parametrize(
    ("data_term", "exponent"), [("l2", 0.25), ("l1", 0.25), ("robust", 0.25), ("robust", 0.1)]
)
def test_slopes_are_the_gradient_and_bound_the_energy(data_term, exponent, prior):
    rng = np.random.default_rng(2)
    shape = (7, 9)
    motions = [Motion.still(5, shape), random_motion(rng, shape, (3, 4), 5, 2)]
    frames, trust = 0.1 * rng.random((5, *shape), np.float32), rng.random((5, *shape), np.float32)
    layers = 0.05 * rng.random((2, *layer_shape(motions)), np.float32)
    settings = EnergySettings(data_term=data_term, prior=prior, exponent=exponent, sparsity=0.01)
    slope, bend = Energy(frames, motions, settings, trust).slopes(layers)

    def energy(change):
        return written_energy(layers + change, frames, motions, settings, trust)

    here = energy(np.zeros(layers.shape))
    for direction in rng.normal(size=(3, *layers.shape)):
        numerical = (energy(1e-7 * direction) - energy(-1e-7 * direction)) / 2e-7
        assert np.vdot(slope, direction) == pytest.approx(numerical, rel=2e-3, abs=1e-4)
        step = 0.01 * direction
        assert energy(step) <= here + np.vdot(slope, step) + np.vdot(bend, step**2) / 2 + 1e-6


def test_dense_motions_are_kept_compact_without_changing_them():
    y, x = np.indices((200, 300)) / 300
    gains = np.arange(4).reshape(4, 1, 1, 1)
    cases = {
        2: gains * np.stack([3 + 2 * y, 4 * x - y]),
        33: gains * np.stack([np.sin(3 * x), np.cos(2 * y) * x]),
        300: np.random.default_rng(0).normal(size=(4, 2, 200, 300)),
    }
    for most_nodes, fields in cases.items():
        motion = Motion.from_dense(fields)
        assert max(motion.grid_shape) <= most_nodes
        assert max(np.abs(motion.dense(t) - fields[t]).max() for t in range(4)) <= 0.02
