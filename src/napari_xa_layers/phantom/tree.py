"""The phantom's arteries and catheter: tubes in millimetres, and their shadows."""

from dataclasses import dataclass

import numpy as np
from scipy.interpolate import CubicSpline

from napari_xa_layers.core.calibration import TYPICAL_FIELD_MM
from napari_xa_layers.core.frames import Array, Image

STENOSED_ARTERY = "LAD"
_STENOSIS_AT_MM = 50.0
_STENOSIS_SIGMA_MM = 2.5
_THINNEST_RADIUS_PX = 0.9

# Name, parent, where it leaves the parent (0 to 1), first and last diameter in mm, and its
# course as (row, column) shares of the field.
_ARTERIES = (
    ("LAD", None, 0.0, 4.0, 1.2, [(0.22, 0.24), (0.21, 0.38), (0.28, 0.54), (0.44, 0.68),
                                  (0.62, 0.75), (0.78, 0.82), (0.88, 0.78)]),
    ("LCx", "LAD", 0.10, 3.2, 1.2, [(0.34, 0.33), (0.50, 0.29), (0.66, 0.33), (0.80, 0.44)]),
    ("D1", "LAD", 0.22, 2.0, 0.7, [(0.19, 0.60), (0.25, 0.74), (0.38, 0.86)]),
    ("D2", "LAD", 0.56, 1.6, 0.6, [(0.49, 0.78), (0.58, 0.86), (0.69, 0.90)]),
    ("S1", "LAD", 0.44, 1.2, 0.5, [(0.44, 0.59), (0.55, 0.58), (0.63, 0.61)]),
    ("OM1", "LCx", 0.26, 2.2, 0.7, [(0.45, 0.41), (0.58, 0.47), (0.70, 0.57), (0.80, 0.66)]),
    ("OM2", "LCx", 0.62, 1.4, 0.5, [(0.64, 0.39), (0.72, 0.47), (0.84, 0.55)]),
)  # fmt: skip
_CATHETER_COURSE = [(-0.08, 0.10), (0.10, 0.07), (0.27, 0.08), (0.31, 0.15), (0.25, 0.21)]
_CATHETER_MM = 2.0  # 6 French


@dataclass(frozen=True, eq=False)
class Tube:
    """A round tube at rest, sampled evenly along its length."""

    points_mm: Array
    diameters_mm: Array
    #: Distance that the agent travels from the catheter to each point.
    travel_mm: Array


def grow_arteries(rng: np.random.Generator, step_mm: float, stenosis: float) -> dict[str, Tube]:
    """Return a left coronary tree, with the LAD's diameter cut by the share `stenosis`."""
    arteries: dict[str, Tube] = {}
    for name, parent, fork, first_mm, last_mm, course in _ARTERIES:
        knots = (np.array(course) + rng.normal(0, 0.008, (len(course), 2))) * TYPICAL_FIELD_MM
        start_mm = 0.0
        if parent:
            at = int(fork * len(arteries[parent].points_mm))
            knots = np.vstack([arteries[parent].points_mm[at], knots])
            start_mm = arteries[parent].travel_mm[at]
        points, along = _resample(knots, step_mm)
        wiggle = np.sin(along[:, None] / rng.uniform(2.2, 3.4, 2) + rng.uniform(0, 6, 2))
        points += 0.9 * wiggle * (along / along[-1])[:, None]  # small vessels wind more
        diameters = np.linspace(first_mm, last_mm, len(along))
        if name == STENOSED_ARTERY:
            notch = np.exp(-0.5 * ((along - _STENOSIS_AT_MM) / _STENOSIS_SIGMA_MM) ** 2)
            diameters *= 1 - stenosis * notch
        arteries[name] = Tube(points, diameters, start_mm + along)
    return arteries


def stenosis_index(arteries: dict[str, Tube]) -> int:
    """The point of the stenosed artery at which it is narrowest."""
    return int(np.searchsorted(arteries[STENOSED_ARTERY].travel_mm, _STENOSIS_AT_MM))


def lay_catheter(ostium_mm: Array, step_mm: float) -> Tube:
    """Return a catheter that comes in from the top and ends at the artery's mouth."""
    knots = np.vstack([np.array(_CATHETER_COURSE) * TYPICAL_FIELD_MM, ostium_mm])
    points, along = _resample(knots, step_mm)
    return Tube(points, np.full(len(along), _CATHETER_MM), along - along[-1])


def cast_shadow(
    shadow: Image, points_px: Array, radii_px: Array, centre_attenuation: Array
) -> None:
    """Darken `shadow` to the attenuation through a round tube, where that is greater."""
    # A tube that could slip between pixel centres is drawn wider and as much fainter.
    drawn_px = np.maximum(radii_px, _THINNEST_RADIUS_PX)
    centre_attenuation = centre_attenuation * radii_px / drawn_px
    reach = int(np.ceil(drawn_px.max())) + 1
    offsets = np.arange(-reach, reach + 1)
    rows = np.rint(points_px[:, 0, None, None]).astype(int) + offsets[:, None]
    columns = np.rint(points_px[:, 1, None, None]).astype(int) + offsets
    squared = (rows - points_px[:, :1, None]) ** 2 + (columns - points_px[:, 1:, None]) ** 2
    share = 1 - squared / drawn_px[:, None, None] ** 2
    height, width = shadow.shape
    hit = (share > 0) & (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
    attenuation = np.sqrt(share[hit]) * centre_attenuation[np.nonzero(hit)[0]]
    np.maximum.at(shadow.ravel(), (rows * width + columns)[hit], attenuation.astype(np.float32))


def _resample(knots_mm: Array, step_mm: float) -> tuple[Array, Array]:
    chords = np.r_[0, np.cumsum(np.hypot(*np.diff(knots_mm, axis=0).T))]
    along = np.arange(0, chords[-1], step_mm)
    return CubicSpline(chords, knots_mm, bc_type="natural")(along), along
