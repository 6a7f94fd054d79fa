"""Print the table of docs/reference/motion-layers.md: each data term and prior on known layers.

python benchmarks/motion_energies.py
"""

import sys
from pathlib import Path
from typing import get_args

import numpy as np
from markdown_table import print_header, print_row

import napari_xa_layers as xa
from napari_xa_layers.separation.motion.energy import DataTerm, Prior

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from motion_scenes import layer_error, layered_scene

SEEDS = range(10, 16)
MOTION_ERROR_PX = 0.3


def mean_squared_error(**options: object) -> float:
    """Over scenes whose motions are handed over a little wrong, as estimated ones would be."""
    errors = []
    for seed in SEEDS:
        frames, motions, layers = layered_scene(seed)
        slip = np.random.default_rng(seed).normal(0, MOTION_ERROR_PX, (*motions.shape[:3], 1, 1))
        slip[:, 0] = 0
        found = xa.separate_motion_layers(frames, motions + slip, **options)
        errors.append(layer_error(found, layers) ** 2)
    return float(np.mean(errors))


def main() -> None:
    priors = get_args(Prior)
    print_header("Layer MSE × 10⁻⁵", *(f"`{prior}`" for prior in priors))
    for data_term in get_args(DataTerm):
        errors = (mean_squared_error(data_term=data_term, prior=prior) for prior in priors)
        print_row(f"`{data_term}`", *(f"{1e5 * error:.1f}" for error in errors))
    baseline = mean_squared_error(data_term="l2", prior="none")
    gain, later = (1 - mean_squared_error(iterations=n) / baseline for n in (480, 1920))
    print(
        f"\nThe default is {gain:.0%} below `l2` with no prior, and {later:.0%} after four times "
        "the iterations."
    )


if __name__ == "__main__":
    main()
