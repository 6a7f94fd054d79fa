"""The pixel spacing from something of known size in the picture."""

import numpy as np
from pydantic import BaseModel, Field, NonNegativeInt
from scipy import ndimage, signal
from skimage.feature import match_template

from napari_xa_layers.core.calibration import SPACING_RANGE_MM, Calibration
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.filters import blur
from napari_xa_layers.core.frames import Array, Image, checked_frame
from napari_xa_layers.core.progress import Progress, ignore_progress
from napari_xa_layers.core.run import Run
from napari_xa_layers.vessels.tracing import with_dark_agent
from napari_xa_layers.vessels.walls import Walls, attenuation_of, fit_walls, pooled_radius

MM_PER_FRENCH = 1 / 3
_SHORTEST_LINE_PX = 3.0
#: Magnification explains up to this ratio between a calibration and the spacing expected.
_LIKELY_RATIO = 1.8
#: Half the stretch of catheter that is fitted, and how far it is sought in the next frame.
_HALF_LENGTH, _SEARCH = 22, 32
_FRAMES_EACH_WAY = 8
#: A catheter's radius varies by less than this share along the stretch, noise included.
_UNEVEN_SHARE = 0.12
_CLICK_ERROR = 2.5


class Gauge(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    """Something of known size that sets the spacing. It is saved, so the size can be corrected."""

    frame: NonNegativeInt
    #: The (row, column) ends of a line, or opposite edges of a catheter.
    ends: tuple[tuple[float, float], tuple[float, float]]
    is_catheter: bool
    #: French for a catheter, and else millimetres.
    size: float = Field(gt=0)

    def calibration(self, run: Run) -> Calibration:
        if self.is_catheter:
            return _calibration(
                run, np.array(self.ends), self.size * MM_PER_FRENCH, f"{self.size:g} F catheter"
            )
        return _calibration(run, np.array(self.ends), self.size, f"line of {self.size:g} mm")


def doubt_about(
    run: Run, calibration: Calibration, likely_ratio: float = _LIKELY_RATIO
) -> str | None:
    """Say so if a new calibration is far from the run's own, or else from a typical one."""
    expected = run.working_calibration
    ratio = min(calibration.spacing_mm) / min(expected.spacing_mm)
    if 1 / likely_ratio < ratio < likely_ratio:
        return None
    return f"This gives {calibration.describe()}, which is far from {expected.describe()}."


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


def find_catheter_edges(
    run: Run, index: int, clicks: Array, progress: Progress = ignore_progress
) -> Array:
    """Return two opposite points on the edges of the catheter that two clicks lie across.

    A catheter is 5 to 15 pixels wide, so a click that is one pixel out would be a tenth out.
    Instead its walls are fitted along a stretch, here and in the neighbouring frames, and the
    points are its width apart.
    """
    step_px = max(1.0, max(run.frame_shape) / 512)
    aspect, half_span = _aspect(run) / step_px, _length_px(run, clicks) / step_px / 2
    image = _attenuation(run, index, step_px)
    path = _along_catheter(image, clicks, aspect, half_span)
    walls = fit_walls(image, path, aspect, half_span, hollow=True)
    middle = len(walls.radii) // 2
    off_centre = np.hypot(*((walls.centres[middle] - clicks.mean(axis=0)) * aspect))
    if not _is_even(walls) or off_centre + np.median(walls.radii) > half_span + 2 * _CLICK_ERROR:
        raise InputError(
            "No catheter stands out between the two clicks; click to either side of a straight "
            "stretch that nothing overlaps."
        )
    stretches = [(image, walls)]
    for step in (1, -1):
        before, path = image, walls.centres
        for other in range(index + step, index + step * (_FRAMES_EACH_WAY + 1), step):
            if not 0 <= other < run.frame_count:
                break
            progress(len(stretches) / (2 * _FRAMES_EACH_WAY + 1))
            now = _attenuation(run, other, step_px)
            path, before = path + _shift(before, now, path[len(path) // 2], step_px), now
            fit = fit_walls(now, path, aspect, half_span, hollow=True)
            if _is_even(fit) and abs(np.median(fit.radii) / np.median(walls.radii) - 1) < 0.3:
                stretches.append((now, fit))
    sides = np.array([[-1], [1]]) * pooled_radius(stretches, aspect)
    return np.asarray(walls.centres[middle] + sides * walls.normals[middle])


def _attenuation(run: Run, index: int, step_px: float) -> Image:
    frame = checked_frame(run.frames[index], f"Frame {index}")
    attenuation = attenuation_of(with_dark_agent(frame, run.bright_contrast, run.full_scale))
    return blur(attenuation, 0.4 * step_px) if step_px > 1.2 else attenuation


def _along_catheter(image: Image, clicks: Array, aspect: Array, half_span: float) -> Array:
    """The straight line along which the edges between the clicks add up most."""
    down, right = (clicks[1] - clicks[0]) * aspect
    along, across = (
        np.arange(-_HALF_LENGTH, _HALF_LENGTH + 1),
        np.arange(-half_span - 2, half_span + 2.1),
    )

    def grid(angle: float) -> Array:
        normal = np.array([np.sin(angle), np.cos(angle)])
        steps = along[:, None, None] * normal[::-1] * [1, -1] + across[:, None] * normal
        return np.asarray(clicks.mean(axis=0) + steps / aspect)

    def profile(points: Array) -> Array:
        return np.asarray(
            ndimage.map_coordinates(image, points.T, order=1, mode="nearest").mean(axis=1)
        )

    grids = map(grid, np.arctan2(down, right) + np.radians(np.arange(-52, 53, 2)))
    points = max(grids, key=lambda points: np.diff(profile(points)).var())
    depth = signal.detrend(profile(points))
    weight = np.maximum(depth - np.median(depth), 0) + 1e-9
    return np.asarray(np.average(points, axis=1, weights=weight))


def _is_even(walls: Walls) -> bool:
    radius = np.median(walls.radii)
    doubt = np.hypot(walls.radii.std(), np.median(walls.radius_sd))
    return bool(radius > 1 and doubt < _UNEVEN_SHARE * radius)


def _shift(before: Image, now: Image, centre: Array, step_px: float) -> Array:
    """How far the catheter around a point has moved; the nearest of equally good places."""
    half, search = round(_HALF_LENGTH * step_px), round(_SEARCH * step_px)

    def cut(image: Image, reach: int) -> Array:
        rows, columns = (np.arange(-reach, reach + 1) + round(at) for at in centre)
        part = image.take(rows, 0, mode="clip").take(columns, 1, mode="clip")
        return (blur(part, step_px) - blur(part, 5 * step_px)).astype(float)

    match = match_template(cut(now, half + search), cut(before, half))
    offsets = np.indices(match.shape) - search
    best = np.argmax(match - 0.15 * (offsets**2).sum(axis=0) / search**2)
    return np.asarray(offsets.reshape(2, -1)[:, best])
