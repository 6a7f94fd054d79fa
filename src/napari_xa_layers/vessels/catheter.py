"""The pixel spacing from something of known size in the picture."""

import math

import numpy as np
from scipy import ndimage, optimize

from napari_xa_layers.core.calibration import SPACING_RANGE_MM, Calibration
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.frames import Array
from napari_xa_layers.core.run import Run

MM_PER_FRENCH = 1 / 3
_SHORTEST_LINE_PX = 3.0
_STEP_PX = 0.25
#: The share of a catheter's diameter that its lumen takes, and the blur of a typical system.
_LUMEN_SHARE = 0.78
_BLUR_PX = (0.4, 1.0)
_SLOPE_SCALE_PX = 0.8
#: How far inside the catheter's edge a click may fall; a wider fit has found something else.
_CLICK_ERROR_PX = 2.5
#: Magnification explains up to this ratio between a calibration and the spacing expected.
_LIKELY_RATIO = 1.8
#: A fit must explain this share of the profile, and be this many times its spread along the tube.
_LEAST_EXPLAINED = 0.8
_LEAST_STEADINESS = 3.0


def calibrate_on_line(run: Run, ends: Array, length_mm: float) -> Calibration:
    """Return the spacing at which the line between two (row, column) points has this length."""
    return _calibration(run, ends, length_mm, f"line of {length_mm:g} mm")


def calibrate_on_catheter(run: Run, edges: Array, french: float) -> Calibration:
    """Return the spacing at which a catheter with these opposite edge points has this size."""
    return _calibration(run, edges, french * MM_PER_FRENCH, f"{french:g} F catheter")


def doubt_about(run: Run, calibration: Calibration) -> str | None:
    """Say so if a new calibration is far from the run's own, or else from a typical one."""
    expected = run.working_calibration
    ratio = min(calibration.spacing_mm) / min(expected.spacing_mm)
    if 1 / _LIKELY_RATIO < ratio < _LIKELY_RATIO:
        return None
    return (
        f"The spacing is now {calibration.describe()}, which is far from {expected.describe()}. "
        "Check the two dots and the size, or press Undo."
    )


def _calibration(run: Run, ends: Array, length_mm: float, what: str) -> Calibration:
    length_px = _length_px(run, ends)
    row, column = _aspect(run) * length_mm / length_px
    if not SPACING_RANGE_MM[0] <= min(row, column) <= max(row, column) <= SPACING_RANGE_MM[1]:
        raise InputError(
            f"{length_mm:g} mm over {length_px:.1f} pixels is no possible pixel spacing; "
            "check the length."
        )
    source = f"{what} over {length_px:.1f} pixels"
    return Calibration(spacing_mm=(row, column), plane="patient", source=source)


def _aspect(run: Run) -> Array:
    """One length cannot tell the pixels' shape, so the run's is kept."""
    spacing_mm = np.array(run.working_calibration.spacing_mm)
    return np.asarray(spacing_mm / spacing_mm.min())


def _length_px(run: Run, ends: Array) -> float:
    length_px = float(np.hypot(*(ends[1] - ends[0]) * _aspect(run)))
    if length_px < _SHORTEST_LINE_PX:
        raise InputError("The two clicks are too close together; click further apart.")
    return length_px


def find_catheter_edges(run: Run, index: int, clicks: Array) -> Array:
    """Return two opposite points on the edges of the catheter that two clicks lie across.

    A catheter is 5 to 15 pixels wide, so a click that is one pixel out would be a tenth out.
    Instead, the shadow of a blurred tube is fitted to the mean profile of a short stretch.
    """
    aspect, span_px = _aspect(run), _length_px(run, clicks)
    frame = np.asarray(run.frames[index], float) * (1 if run.bright_contrast else -1)
    middle, (down, right) = clicks.mean(axis=0), (clicks[1] - clicks[0]) * aspect
    # A typical catheter's width sets the scale; only the stretch looked at depends on it.
    typical_px = max(4.0, max(run.frame_shape) / 64)
    across = np.arange(-span_px / 2 - typical_px, span_px / 2 + typical_px, _STEP_PX)
    along = np.linspace(-1, 1, 41)[:, None]

    def slopes(angle: float, bend_px: float, half_length_px: float) -> Array:
        """The slope across the catheter, (along, across); it shows edges and hides shading."""
        sin, cos = math.sin(angle), math.cos(angle)
        sideways, forwards = across + bend_px * along**2, along * half_length_px
        rows = middle[0] + (sideways * sin + forwards * cos) / aspect[0]
        columns = middle[1] + (sideways * cos - forwards * sin) / aspect[1]
        return _slope(ndimage.map_coordinates(frame, [rows, columns], order=1, mode="nearest"))

    def vagueness(course: Array, half_length_px: float) -> float:
        return -float(np.var(slopes(course[0], course[1], half_length_px).mean(axis=0)))

    angles = math.atan2(down, right) + np.radians(np.arange(-52, 53, 4))
    start = min(np.outer(angles, [1, 0]), key=lambda c: vagueness(c, 1.5 * typical_px))
    simplex = start + np.array([[0, 0], [0.05, 0], [0, 1]])
    angle, bend_px = optimize.minimize(
        vagueness, start, (3 * typical_px,), "Nelder-Mead", options={"initial_simplex": simplex}
    ).x
    centre, radius = _fit_tube(across, slopes(angle, bend_px, 3 * typical_px), span_px / 2)
    normal = np.array([math.sin(angle), math.cos(angle)]) / aspect
    return np.asarray(middle + np.outer([centre - radius, centre + radius], normal))


def _slope(profiles: Array) -> Array:
    slope = ndimage.gaussian_filter1d(profiles, _SLOPE_SCALE_PX / _STEP_PX, order=1, mode="nearest")
    return np.asarray(slope - slope.mean(axis=-1, keepdims=True))


def _fit_tube(across: Array, slopes: Array, half_span_px: float) -> tuple[float, float]:
    """Return the centre and outer radius of the tube whose bright shadow has these slopes."""
    target = np.median(slopes, axis=0)
    target = target / (np.linalg.norm(target) or 1.0)

    def best_shadow(shape: Array) -> Array:
        centre, radius, blur = shape
        whole, lumen = (_mean_chords(across - centre, r) for r in (radius, _LUMEN_SHARE * radius))
        # The wall may outweigh the lumen; a lumen that outweighed it would hide the edge.
        parts = _slope(ndimage.gaussian_filter1d([whole, whole - lumen], blur / _STEP_PX)).T
        return np.asarray(parts @ optimize.nnls(parts, target)[0])

    widest = half_span_px + _CLICK_ERROR_PX
    starts = [
        np.array([centre, radius, np.mean(_BLUR_PX)])
        for centre in np.linspace(-half_span_px, half_span_px, 21)[1:-1]
        for radius in np.geomspace(1.5, widest, 10)[1:-1]
    ]
    fit = optimize.least_squares(
        lambda shape: best_shadow(shape) - target,
        min(starts, key=lambda shape: np.square(best_shadow(shape) - target).sum()),
        bounds=([-half_span_px, 1.5, _BLUR_PX[0]], [half_span_px, widest, _BLUR_PX[1]]),
    )
    strength = slopes @ best_shadow(fit.x)
    is_steady = strength.mean() > _LEAST_STEADINESS * strength.std()
    if not is_steady or 1 - 2 * fit.cost < _LEAST_EXPLAINED or fit.active_mask[:2].any():
        raise InputError(
            "No catheter stands out between the two clicks; click to either side of a straight "
            "stretch that nothing overlaps."
        )
    return float(fit.x[0]), float(fit.x[1])


def _mean_chords(offsets: Array, radius: float) -> Array:
    """Return a disc's chords averaged over each step, which vary smoothly with the radius."""
    edges = np.clip((offsets + np.array([[-0.5], [0.5]]) * _STEP_PX) / radius, -1, 1)
    areas = radius**2 * (edges * np.sqrt(1 - edges**2) + np.arcsin(edges))
    return np.asarray((areas[1] - areas[0]) / _STEP_PX)
