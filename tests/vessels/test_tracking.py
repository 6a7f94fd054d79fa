import numpy as np
from skimage.draw import line

from napari_xa_layers.vessels.paths import straight_path
from napari_xa_layers.vessels.tracking import motion as tracking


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
