"""The public calls that take a mask or a centreline from one frame to others, or compare masks."""

from typing import Any

import numpy as np

from napari_xa_layers.core.case_like import CaseLike, model_of
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.frames import Array, Indices, Mask
from napari_xa_layers.core.run import Run
from napari_xa_layers.vessels.exposure import checked_index
from napari_xa_layers.vessels.finding import as_run
from napari_xa_layers.vessels.paths import straight_path
from napari_xa_layers.vessels.run_vessels import VesselFinder
from napari_xa_layers.vessels.segmentation.finder_model import ModelLike
from napari_xa_layers.vessels.segmentation.masks import Agreement
from napari_xa_layers.vessels.tracing.tracer import checked_points, in_frame
from napari_xa_layers.vessels.tracking.motion import VesselMotion


def carry_mask(
    run: Array | Run | CaseLike, mask: Any, frame: int, reach: int = 3, *, model: ModelLike = None
) -> dict[int, Mask]:
    """Propose masks for the frames around one whose mask you have corrected.

    What you added to that frame's proposed mask, or took out of it, moves with the vessels.

    Parameters
    ----------
    run : (T, Y, X) array, Run or Case
    mask : (Y, X) bool array
    frame : int
        The frame that the mask belongs to.
    reach : int
        How many frames to go each way.
    model : str or Path, optional
        As for `find_vessels`.

    Returns
    -------
    dict
        A (Y, X) bool array for each of the other frames, by its number. Check them.

    Examples
    --------
    >>> run = xa.make_phantom(size_px=256, frame_count=6, injection_at_s=-2).run
    >>> mask = xa.find_vessels(run, frame=3)
    >>> mask[200:] = False
    >>> list(xa.carry_mask(run, mask, frame=3, reach=1))
    [2, 4]
    """
    opened = as_run(run, None, None)
    if np.shape(mask) != opened.frame_shape:
        raise InputError(
            f"The mask has shape {np.shape(mask)}, but frames have {opened.frame_shape}."
        )
    if not isinstance(reach, int | np.integer) or reach < 1:
        raise InputError("reach must be a whole number from 1.")
    finder = VesselFinder(opened, model_of(run, model))
    return finder.carried_masks(checked_index(opened, frame), np.asarray(mask) != 0, reach)


def carry_trace(
    run: Array | Run | CaseLike, path: Any, frame: int, to_frame: int, *, model: ModelLike = None
) -> Indices:
    """Follow a vessel's centreline from one frame to another, through the frames between.

    Parameters
    ----------
    run : (T, Y, X) array, Run or Case
    path : (n, 2) array
        The (row, column) pixels of the centreline, as `trace_vessel` returns them.
    frame, to_frame : int
        The frame that it lies in, and the frame to take it to.
    model : str or Path, optional
        As for `find_vessels`.

    Returns
    -------
    (m, 2) int array
        The centreline in `to_frame`. It is empty if the vessel is lost on the way: out of view,
        or for the most part not filled.

    Examples
    --------
    >>> phantom = xa.make_phantom(size_px=256, frame_count=6, injection_at_s=-2)
    >>> path = xa.trace_vessel(phantom.run, phantom.artery_px("LAD", 3)[[40, 400]], frame=3)
    >>> later = xa.carry_trace(phantom.run, path, frame=3, to_frame=5)
    >>> xa.measure_lumen(phantom.run, later, frame=5)
    <Lumen of ... % stenosis ...>
    """
    opened = as_run(run, None, None)
    finder, shape = VesselFinder(opened, model_of(run, model)), opened.frame_shape
    first, last = checked_index(opened, frame), checked_index(opened, to_frame)
    line, step = straight_path(checked_points(path, shape)), 1 if last > first else -1
    for index in range(first, last, step):
        target = finder.tracer(index + step)
        moved = VesselMotion.between(finder.detection(index), target.found, line).moved(line)
        inside = moved[in_frame(moved, shape)]
        line = target.follow(inside) if len(inside) > 1 else inside
        if len(line) < 2 or (target.seen_share(line) < 0.5 and not target.plain_tube(line)):
            return np.empty((0, 2), np.intp)
    return line


def compare_masks(first: Any, second: Any) -> Agreement:
    """Say how well two vessel masks of one frame agree.

    Parameters
    ----------
    first, second : (Y, X) array
        Every value but 0 counts as vessel.

    Returns
    -------
    Agreement
        With `dice` and `centreline_dice`, from 0 to 1; None if both masks are empty. In the
        second, thin vessels count as much as wide ones.

    Examples
    --------
    >>> first, second = np.zeros((2, 20, 20), bool)
    >>> first[8:12], second[9:13] = True, True
    >>> xa.compare_masks(first, second).dice
    0.75
    """
    if np.ndim(first) != 2 or np.shape(first) != np.shape(second):
        raise InputError(
            f"Give two masks of one frame's shape, not {np.shape(first)} and {np.shape(second)}."
        )
    return Agreement.of(np.asarray(first) != 0, np.asarray(second) != 0)
