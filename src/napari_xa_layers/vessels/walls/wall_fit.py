"""Both walls of a vessel along a rough course, to a fraction of a pixel.

A small network reads the straightened vessel, at a scale at which every vessel looks equally
wide. So no length in millimetres enters. docs/reference/lumen.md is its model card.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from napari_xa_layers.core.frames import Array, Image, Mask
from napari_xa_layers.core.network import run_network_on_batch
from napari_xa_layers.vessels.paths import lengths_along, normals_of, smoothed
from napari_xa_layers.vessels.walls.strip import FINEST_STEP_PX, STEPS_PER_DIAMETER, Strip

#: The network halves its input five times.
_MULTIPLE = 32
#: Mirroring along and across, and a shift in steps. The network's answer varies a little with each.
_VIEWS = ((1, 1, 0), (-1, -1, 6), (1, -1, 11), (-1, 1, 21))
#: Each pass straightens the vessel along the middle that the last one found, smoothed by this.
_SMOOTHING_STEPS = (8.0, 6.0, 5.0)
#: A clear section has a width that is right to within this share.
_CLEAR_ERROR = 0.09


@dataclass(frozen=True, eq=False)
class Walls:
    """One value for each section. Lengths are in square pixels."""

    #: (n, 2): the middle of the lumen, and a unit vector across it.
    centres: Array
    normals: Array
    #: The distance between the walls.
    widths: Array
    #: (2, n): how much narrower, and how much wider, the lumen is in one case of twenty each.
    margins: Array
    #: How wide the vessel would be without its lesions.
    healthy: Array
    #: Probabilities that a section lies on a vessel, that another one hides a wall, and that a
    #: large branch leaves there.
    on_vessel: Array
    covered: Array
    large_forks: Array

    @cached_property
    def along(self) -> Array:
        return lengths_along(self.centres)

    @property
    def is_clear(self) -> Mask:
        """Which sections have a width that is beyond doubt."""
        is_tight = self.margins.mean(axis=0) < _CLEAR_ERROR * self.healthy
        return np.asarray(is_tight & (self.on_vessel > 0.9))

    @cached_property
    def usual_width(self) -> float:
        weights = self.on_vessel + 1e-3
        return float(np.sqrt(np.average(self.healthy**2, weights=weights)))


def fit_walls(attenuation: Image, course: Array, rough_width: float) -> Walls:
    """Fit the walls along an (n, 2) course through an image with square pixels."""
    for smoothing in _SMOOTHING_STEPS:
        strip = Strip.along(
            course, max(rough_width / STEPS_PER_DIAMETER, FINEST_STEP_PX), smoothing
        )
        walls = _read_walls(attenuation, strip, is_last=smoothing == _SMOOTHING_STEPS[-1])
        course, rough_width = walls.centres, walls.usual_width
    return walls


def _read_walls(attenuation: Image, strip: Strip, is_last: bool) -> Walls:
    """The last pass is the mean over the strip's mirror images, each shifted along differently."""
    shown, count = strip.network_input(attenuation), len(strip.centres)
    views = _VIEWS if is_last else _VIEWS[:1]
    spare = views[-1][-1] + -(count + views[-1][-1]) % _MULTIPLE
    batch = [
        np.pad(shown[:, ::along, ::across], [(0, 0), (shift, spare - shift), (0, 0)], "symmetric")
        for along, across, shift in views
    ]
    outputs = run_network_on_batch(__package__, "walls.onnx", np.array(batch))
    found = np.empty((*outputs.shape[:2], count))
    for one, output, (along, across, shift) in zip(found, outputs, views, strict=True):
        one[:] = output[:, shift : shift + count][:, ::along]
        one[0] *= across
    offsets, widths, healthy, on_vessel, covered, forks, *log_margins = found.mean(axis=0)
    on_vessel, step = special.expit(on_vessel), strip.step_px
    centres = smoothed(strip.centres + (step * offsets * on_vessel)[:, None] * strip.normals, 1.0)
    return Walls(
        centres,
        normals_of(smoothed(centres, 3.0)),
        step * widths.clip(0),
        step * np.exp(log_margins),
        step * healthy.clip(1),
        on_vessel,
        special.expit(covered),
        special.expit(forks),
    )
