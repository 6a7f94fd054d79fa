"""The quick geometry of vessels gives what SciPy and scikit-image give."""

from itertools import pairwise

import numpy as np
import pytest
from scipy import ndimage
from skimage import draw

from napari_xa_layers.vessels.paths import straight_path
from napari_xa_layers.vessels.radii import radii_in, tube_along


@pytest.mark.parametrize("seed", range(5))
def test_a_tube_is_its_discs_and_its_radii_are_exact(seed):
    rng, shape = np.random.default_rng(seed), (60, 83)
    centres, radii = rng.integers(-5, 85, (12, 2)), rng.uniform(0.5, 17, 12)
    discs = np.zeros(shape, bool)
    for centre, radius in zip(centres, radii, strict=True):
        discs[draw.disk(tuple(centre), radius, shape=shape)] = True
    np.testing.assert_array_equal(tube_along(centres, radii, shape), discs)
    np.testing.assert_allclose(radii_in(discs), ndimage.distance_transform_edt(discs), rtol=1e-6)


@pytest.mark.parametrize("count", [1, 2, 200])
def test_a_straight_path_is_bresenhams_lines_without_repeats(count):
    corners = np.random.default_rng(count).integers(-6, 7, (count, 2)).cumsum(axis=0)
    legs = [np.transpose(draw.line(*start, *stop))[1:] for start, stop in pairwise(corners)]
    np.testing.assert_array_equal(straight_path(corners), np.vstack([corners[:1], *legs]))
