"""The pixel spacing from something of known size in the picture."""

import warnings
from typing import Any, Self

import numpy as np
from pydantic import BaseModel, Field, NonNegativeInt

from napari_xa_layers.core.calibration import SPACING_RANGE_MM, Calibration
from napari_xa_layers.core.case_like import CaseLike, run_of
from napari_xa_layers.core.errors import InputError, validated
from napari_xa_layers.core.frames import Array
from napari_xa_layers.core.progress import Progress, ignore_progress
from napari_xa_layers.core.run import Run
from napari_xa_layers.vessels.calibration.catheter_fit import CatheterFit, fit_catheter
from napari_xa_layers.vessels.calibration.catheter_search import find_catheter
from napari_xa_layers.vessels.exposure import checked_index
from napari_xa_layers.vessels.lumen.result import Point
from napari_xa_layers.vessels.tracing.tracer import checked_points

MM_PER_FRENCH = 1 / 3
_SHORTEST_LINE_PX = 3.0
#: Magnification explains up to this ratio between a calibration and the spacing expected.
_LIKELY_RATIO = 1.8
#: Of a catheter's fitted edges, every so many points are kept.
_EDGE_STRIDE = 4


class Gauge(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    """Something of known size that sets the spacing. It is saved, so the size can be corrected."""

    frame: NonNegativeInt
    #: The (row, column) ends of a line, or opposite edges of a catheter.
    ends: tuple[tuple[float, float], tuple[float, float]]
    is_catheter: bool
    #: French for a catheter, and else millimetres.
    size: float = Field(gt=0)
    #: A catheter's two fitted edges, and by what share their distance may be off.
    edges: tuple[tuple[Point, ...], ...] = ()
    error_share: float | None = Field(default=None, ge=0, le=1)

    @classmethod
    def on_catheter(
        cls,
        run: Run,
        index: int,
        clicks: Array,
        french: float,
        progress: Progress = ignore_progress,
    ) -> Self:
        """Fit the catheter that two (row, column) clicks lie across."""
        _length_px(run, clicks)
        return cls._of_fit(index, fit_catheter(run, index, clicks, progress), french)

    @classmethod
    def on_found_catheter(
        cls, run: Run, french: float, progress: Progress = ignore_progress
    ) -> Self:
        """Find the catheter with no click, and fit it."""
        return cls._of_fit(*find_catheter(run, progress), french)

    @classmethod
    def _of_fit(cls, index: int, fit: CatheterFit, french: float) -> Self:
        values = {
            "frame": index,
            "ends": fit.edges[:, fit.edges.shape[1] // 2].tolist(),
            "is_catheter": True,
            "size": french,
            "edges": fit.edges[:, ::_EDGE_STRIDE].round(2).tolist(),
            "error_share": fit.error_share,
        }
        return validated(cls, values)

    def calibration(self, run: Run) -> Calibration:
        length_px = _length_px(run, np.array(self.ends))
        length_mm = self.size * (MM_PER_FRENCH if self.is_catheter else 1)
        row, column = _aspect(run) * length_mm / length_px
        if not SPACING_RANGE_MM[0] <= min(row, column) <= max(row, column) <= SPACING_RANGE_MM[1]:
            raise InputError(
                f"{length_mm:g} mm over {length_px:.1f} pixels is no possible pixel spacing; "
                "check the length."
            )
        what = f"{self.size:g} F catheter" if self.is_catheter else f"line of {self.size:g} mm"
        error = f", ± {100 * self.error_share:.0f} %" if self.error_share else ""
        source = f"{what} over {length_px:.1f} pixels{error}"
        return Calibration(spacing_mm=(row, column), plane="patient", source=source)


def calibrate_on_catheter(
    run: Run | CaseLike,
    points: Any = None,
    french: float | None = None,
    *,
    frame: int | None = None,
) -> Calibration:
    """Return the pixel spacing at the patient, from the width of a catheter.

    Parameters
    ----------
    run : Run or Case
    points : two (row, column) points, optional
        In pixels, one to each side of a stretch of catheter that nothing overlaps. Without them,
        the catheter that leads to the filled artery is sought in several frames.
    french : float
        The catheter's size; 3 F is 1 mm. It must be given.
    frame : int
        The frame that the points belong to. The frames around it are used too.

    Returns
    -------
    Calibration
        Its `source` says by how many per cent it may be off.

    Raises
    ------
    InputError
        If no catheter can be fitted, or if the frames searched disagree on its width.

    Warns
    -----
    UserWarning
        If the result is unlikely, given the run's own spacing.

    Examples
    --------
    >>> rows = np.arange(128)[:, None] - 64.0
    >>> shadow = np.sqrt(np.maximum(5**2 - rows**2, 0)) * np.ones(128)  # a tube 10 pixels wide
    >>> noise = np.random.default_rng(0).normal(0, 1, (3, 128, 128))
    >>> run = xa.io.run_from_array(150 * np.exp(-0.05 * shadow) + noise, spacing_mm=0.28)
    >>> calibration = xa.calibrate_on_catheter(run, [(54, 64), (74, 64)], french=6, frame=1)
    >>> round(calibration.spacing_mm[0], 1)
    0.2
    """
    run = run_of(run)
    if not isinstance(run, Run):
        raise InputError("A catheter is fitted in a run; make one of an array with xa.Run(frames).")
    if french is None:
        raise InputError("Give the catheter's size, such as french=6.")
    if points is not None:
        if len(clicks := checked_points(points, run.frame_shape)) != 2:
            raise InputError("Give two points, one to each side of the catheter.")
        gauge = Gauge.on_catheter(run, checked_index(run, frame), clicks, french)
    elif frame is None:
        gauge = Gauge.on_found_catheter(run, french)
    else:
        raise InputError("frame= says where the points lie; give the points too, or neither.")
    calibration = gauge.calibration(run)
    if doubt := doubt_about(run, calibration):
        warnings.warn(doubt, stacklevel=2)
    return calibration


def doubt_about(
    run: Run, calibration: Calibration, likely_ratio: float = _LIKELY_RATIO
) -> str | None:
    """Say so if a new calibration is impossible, or far from the run's own or a typical one."""
    expected, spacing_mm = run.working_calibration, min(calibration.spacing_mm)
    at_detector_mm = (
        expected.spacing_mm if expected.plane == "detector" else run.detector_spacing_mm
    )
    if calibration.plane == "patient" and at_detector_mm and spacing_mm >= min(at_detector_mm):
        return (
            f"This gives {calibration.describe()}. But the patient is magnified, so it should be "
            f"smaller than the {min(at_detector_mm):.4g} mm at the detector."
        )
    if distortion := calibration.distortion_of(run.pixel_aspect):
        return distortion
    if 1 / likely_ratio < spacing_mm / min(expected.spacing_mm) < likely_ratio:
        return None
    return f"This gives {calibration.describe()}, which is far from {expected.describe()}."


def _aspect(run: Run) -> Array:
    """One length cannot tell the pixels' shape, so the run's is kept."""
    spacing_mm = np.array(run.working_calibration.spacing_mm)
    return np.asarray(spacing_mm / spacing_mm.min())


def _length_px(run: Run, ends: Array) -> float:
    length_px = float(np.hypot(*(ends[1] - ends[0]) * _aspect(run)))
    if length_px < _SHORTEST_LINE_PX:
        raise InputError("The two clicks are too close together; click further apart.")
    return length_px
