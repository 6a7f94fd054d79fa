"""Spacings and frame times as files state them: used where plausible, else passed over."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from napari_xa_layers.core.calibration import SPACING_RANGE_MM, Calibration, Plane
from napari_xa_layers.core.frames import Indices
from napari_xa_layers.core.run import FRAME_RATE_RANGE_PER_S

Times = NDArray[np.float64]


def plausible_calibration(
    spacing_mm: Sequence[float], plane: Plane, source: str
) -> Calibration | None:
    low, high = SPACING_RANGE_MM
    if len(spacing_mm) != 2 or not all(low <= side <= high for side in spacing_mm):
        return None
    return Calibration(spacing_mm=(spacing_mm[0], spacing_mm[1]), plane=plane, source=source)


def plausible_times(times_ms: Sequence[float] | Times, frame_count: int) -> Times | None:
    """Return the times counted from the first, if there is one for each frame and they rise."""
    times = np.asarray(times_ms, np.float64)
    if frame_count < 2 or len(times) != frame_count or not np.isfinite(times).all():
        return None
    intervals = np.diff(times)
    slowest, fastest = FRAME_RATE_RANGE_PER_S
    if intervals.min() <= 0 or not slowest <= 1000 / np.median(intervals) <= fastest:
        return None
    return np.asarray(times - times[0])


def even_times(interval_ms: float | None, frame_count: int) -> Times | None:
    if not interval_ms or not 0 < interval_ms < 1e9:
        return None
    return plausible_times(np.arange(frame_count, dtype=np.float64) * interval_ms, frame_count)


def places_by_times(times_ms: Times | None) -> Indices | None:
    """Each frame's place in the whole cine, if a film's times show that frames were dropped."""
    if times_ms is None:
        return None
    intervals = np.diff(times_ms)
    steps = np.rint(intervals / np.quantile(intervals, 0.25, method="lower")).clip(1)
    return np.r_[0, np.cumsum(steps)].astype(np.intp) if steps.max() > 1 else None


def are_even(times_ms: Times) -> bool:
    return len(times_ms) < 3 or bool(np.ptp(np.diff(times_ms)) < 1e-3)
