"""The curve of a region that moves with the heart and leaves out the arteries: the blush."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from napari_xa_layers.annotation import Case
from napari_xa_layers.annotation.case import as_case
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.filters import grow
from napari_xa_layers.core.frames import Array, Mask
from napari_xa_layers.core.progress import Progress, ignore_progress, part_of
from napari_xa_layers.core.run import Run
from napari_xa_layers.measurement.contrast.table import LayerSource
from napari_xa_layers.measurement.flow.time_curve import TimeCurve, only_within
from napari_xa_layers.vessels.exposure import checked_index
from napari_xa_layers.vessels.injections import injection_at
from napari_xa_layers.vessels.tracing.tracer import in_frame

#: A frame has a value while this share of the region is in view and free of vessels.
_LEAST_SHARE = 0.5


@dataclass(frozen=True, eq=False, repr=False)
class RegionCurve(TimeCurve):
    quantity = "mean_grey_level"
    #: (T, 2): how many pixels the region has moved in each frame.
    shifts: Array = field(kw_only=True)


def region_curve(run: Run | Case, region: Any, frame: int) -> RegionCurve:
    """Return a region's mean grey level in each frame, as it moves with the arteries near it.

    Parameters
    ----------
    run : Run or Case
    region : (Y, X) bool array
        Arteries and catheters in it are left out.
    frame : int
        The frame that it was drawn in.

    Returns
    -------
    RegionCurve
        With `values`, `shifts`, `baseline`, `peak`, `rise_per_s`, `fall_per_s` and the times of a
        `TimeCurve`. In a run without a tree, the region stays where it is.

    Examples
    --------
    >>> run, region = xa.make_phantom(size_px=256, frame_count=24).run, np.zeros((256, 256), bool)
    >>> region[100:130, 100:130] = True
    >>> curve = xa.region_curve(run, region, frame=20)
    >>> list(curve.to_dataframe())
    ['frame', 'time_ms', 'mean_grey_level']
    >>> figure = curve.plot()
    """
    case = as_case(run)
    if np.shape(region) != case.run.frame_shape:
        raise InputError(f"The region must be a mask of the frame's shape, {case.run.frame_shape}.")
    original = LayerSource("original", lambda index: np.asarray(case.run.frames_without_ink[index]))
    return read_region(case, original, np.asarray(region, bool), checked_index(case.run, frame))


def read_region(
    case: Case, layer: LayerSource, region: Mask, index: int, progress: Progress = ignore_progress
) -> RegionCurve:
    """The same in any layer. A frame that the layer lacks is NaN."""
    run, finder = case.run, case.finder
    if not (pixels := np.argwhere(region & run.usable_pixels)).size:
        raise InputError("The curve's region holds no pixel that counts; draw it on the anatomy.")
    motion = case.tree_motion(part_of(progress, 0, 0.8))
    shifts = np.rint(motion.shifts_at(pixels.mean(axis=0), index, run.picture.side_px)).astype(int)
    # The same tissue is read in all frames, whether its arteries are filled or not.
    fullest, last = motion.fullest_frame, np.subtract(run.frame_shape, 1)
    pixels = pixels[~finder.vessel_mask(fullest)[tuple((pixels + shifts[fullest]).clip(0, last).T)]]
    if not pixels.size:
        raise InputError("The region lies all on vessels; for their curves, use Measure flow.")
    # The region moves over still bones, so subtract the mean of the frames before the agent.
    frames, onset = injection_at(finder.injections(), index)
    before = range(frames.start, onset or motion.empty_count)
    empty = [image for at in before if (image := layer.read(at)) is not None]
    still = np.asarray(np.mean(empty or [np.zeros(run.frame_shape)], axis=0), np.float32)
    still -= still[tuple(pixels.T)].mean()
    means = np.full(run.frame_count, np.nan)
    for at, shift in enumerate(shifts):
        progress(0.8 + 0.2 * at / run.frame_count)
        if (image := layer.read(at)) is None:
            continue
        found, moved = finder.sketch(at), pixels + shift
        moved = moved[in_frame(moved, run.frame_shape)]
        is_tube = grow(found.tube_cells, 1)[tuple(found.to_cells(moved).T)]
        moved = moved[run.usable_in(at)[tuple(moved.T)] & ~is_tube]
        if len(moved) >= _LEAST_SHARE * len(pixels):
            means[at] = np.mean(image[tuple(moved.T)] - still[tuple(moved.T)], dtype=np.float64)
    sign = 1 if run.bright_contrast else -1
    return RegionCurve(run, only_within(means, frames), before.stop, sign, shifts=shifts)
