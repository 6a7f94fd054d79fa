import numpy as np
from scipy import ndimage
from skimage.draw import line

from napari_xa_layers.vessels.paths import straight_path
from napari_xa_layers.vessels.tracking import motion as tracking
from napari_xa_layers.vessels.tracking.tile_shifts import best_shifts


def test_ruling_out_blocks_of_shifts_gives_what_trying_every_shift_does():
    rng = np.random.default_rng(0)
    source, noise = ndimage.gaussian_filter(rng.normal(0, 4, (2, 45, 70)), (0, 1, 1))
    # Two halves that move apart, one of them as far as is sought.
    target = noise + np.hstack([np.roll(source, 32, 1)[:, :50], np.roll(source, -7, 0)[:, 50:]])
    corners = 8 * np.argwhere(rng.random((6, 9)) < 0.6)
    places = corners + rng.uniform(0, 8, corners.shape)

    tiles = np.array([np.pad(source, (0, 8))[y : y + 8, x : x + 8] for y, x in corners])
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(target, (32, 40)), (8, 8))
    around = np.array([windows[y : y + 65, x : x + 65] for y, x in corners])
    matches = (around * (tiles[:, None, None] - around / 2)).sum(axis=(3, 4))
    shifts = np.indices((65, 65)).reshape(2, -1).T - 32
    support = -0.1 * (shifts**2).sum(axis=1) / 32**2
    for distance, slack in (7, 0), (21, 2), (62, 5):
        weights = np.exp(-0.5 * ((places[:, None] - places) ** 2).sum(axis=2) / distance**2)
        weights /= (weights @ (tiles**2).sum(axis=(1, 2)) + 1)[:, None]
        widened = ndimage.maximum_filter(matches, 2 * slack + 1, axes=(1, 2))
        support = support + weights @ widened.reshape(len(corners), -1)

    found = best_shifts(source.astype(np.float32), target.astype(np.float32), corners, places)
    assert np.array_equal(found, shifts[support.argmax(axis=1)])
    assert len(np.unique(found, axis=0)) > 1


def test_the_blend_of_shifts_matches_plain_numpy():
    rng = np.random.default_rng(0)
    cells, places = rng.integers(0, 500, (50, 2)), rng.uniform(0, 500, (30, 2))
    shifts = rng.integers(-20, 20, (30, 2))
    apart = ((cells[:, None] - places) ** 2).sum(axis=2)
    weights = (1 + apart / (2 * tracking._BLEND * tracking.PATTERN_CELLS) ** 2) ** -4
    np.testing.assert_allclose(
        tracking.VesselMotion(None, places, shifts)._shifts_at(cells),
        weights @ shifts / weights.sum(axis=1, keepdims=True),
    )


def test_a_straight_path_joins_touching_repeated_and_distant_points():
    points = np.array([(0, 0), (1, 1), (1, 1), (1, 2), (7, 4)])
    expected = [(0, 0), (1, 1), *zip(*line(1, 2, 7, 4), strict=True)]
    assert np.array_equal(straight_path(points), expected)
    assert straight_path(points[:1]).shape == (1, 2)
