"""The public calls that need no click: masks, the named tree, and lesions."""

from typing import Any

import numpy as np
from scipy import special

from napari_xa_layers.core.calibration import Calibration, SpacingLike, check_pixel_shape
from napari_xa_layers.core.case_like import CaseLike, model_of, run_of
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.frames import Array, Image, Mask, check_size, checked_frame
from napari_xa_layers.core.overrides import Overrides
from napari_xa_layers.core.run import Run
from napari_xa_layers.vessels.exposure import Exposure, checked_calibration, checked_index
from napari_xa_layers.vessels.frame_vessels import Tree
from napari_xa_layers.vessels.lesions.proposals import ProposedLesions
from napari_xa_layers.vessels.run_vessels import VesselFinder
from napari_xa_layers.vessels.segmentation.finder import detect_in
from napari_xa_layers.vessels.segmentation.finder_model import ModelLike
from napari_xa_layers.vessels.tracing.tracer import Tracer


def find_vessels(
    image: Array | Run | CaseLike,
    *,
    frame: int | None = None,
    bright_contrast: bool | None = None,
    model: ModelLike = None,
) -> Mask:
    """Return the mask of the filled vessels in a frame, or in each frame of a run.

    It needs no spacing, and the bit depth does not matter. Catheters and other devices are left
    out. The network was trained on coronary angiograms; check its masks before you measure.

    Parameters
    ----------
    image : (Y, X) array, (T, Y, X) array, Run or Case
        In a run, neighbouring frames steady each other's masks.
    frame : int, optional
        One frame of a run, whose mask is then found from that frame alone.
    bright_contrast : bool, optional
        Whether vessels are brighter than their surroundings. Only a Run knows by itself.
    model : str or Path, optional
        An ONNX file to use in place of the network that ships.

    Returns
    -------
    (Y, X) or (T, Y, X) bool array
        A still that `read_run` has opened counts as one frame.

    Examples
    --------
    >>> run = xa.make_phantom(size_px=256, frame_count=3, injection_at_s=-2).run
    >>> xa.find_vessels(run, frame=1).shape, xa.find_vessels(run).shape
    ((256, 256), (3, 256, 256))
    """
    model, image = model_of(image, model), run_of(image)
    if frame is None and (image.frame_count > 1 if isinstance(image, Run) else np.ndim(image) > 2):
        run = as_run(image, None, bright_contrast)
        return VesselFinder(run, model).lumen_masks(range(run.frame_count))
    exposure = Exposure.given(image, frame, None, bright_contrast)
    return detect_in(exposure, model).lumen() & exposure.usable_pixels


def vessel_probabilities(
    image: Array | Run | CaseLike,
    *,
    frame: int | None = None,
    bright_contrast: bool | None = None,
    model: ModelLike = None,
) -> Image:
    """Return how likely each pixel of a frame is to show a filled vessel.

    This is the network's own output. `find_vessels` goes on to drop specks and to place the
    walls, so its mask is narrower than the pixels above 0.5.

    Parameters
    ----------
    image : (Y, X) array, Run or Case
    frame, bright_contrast, model
        As for `find_vessels`.

    Returns
    -------
    (Y, X) float32 array
        From 0 to 1.

    Examples
    --------
    >>> run = xa.make_phantom(frame_count=1, injection_at_s=-2).run
    >>> likely = xa.vessel_probabilities(run, frame=0) > 0.5
    >>> xa.compare_masks(likely, xa.find_vessels(run, frame=0)).dice > 0.7
    True
    """
    exposure = Exposure.given(image, frame, None, bright_contrast)
    found = detect_in(exposure, model_of(image, model))
    chances: Image = special.expit(found.on_pixels(found.vessel))
    return chances * exposure.usable_pixels


def find_tree(
    image: Array | Run | CaseLike,
    spacing_mm: SpacingLike | Calibration | None = None,
    *,
    frame: int | None = None,
    bright_contrast: bool | None = None,
    model: ModelLike = None,
) -> Tree:
    """Return a frame's vessels as a rooted tree, with SYNTAX names, devices and lesions.

    Parameters
    ----------
    image : (Y, X) array, Run or Case
    spacing_mm : float, (row, column) or Calibration, optional
        Only the lesions' diameters in millimetres need it.
    frame, bright_contrast, model
        As for `find_vessels`.

    Returns
    -------
    Tree
        With `branches`, `mask`, `devices`, `lesions` and `segments_at(points)`. If the vessels
        are no filled coronary tree, it has neither names nor lesions, and `reason` says so.

    Examples
    --------
    >>> phantom = xa.make_phantom(frame_count=1, injection_at_s=-2)
    >>> tree = xa.find_tree(phantom.run, frame=0)
    >>> tree.name_of(phantom.artery_px("LAD", 0)).artery
    'LAD'
    >>> branches, figure = tree.to_dataframe(), tree.plot()
    """
    model, image = model_of(image, model), run_of(image)
    if isinstance(image, Run):
        run = as_run(image, spacing_mm, bright_contrast)
        return VesselFinder(run, model).named_tree(checked_index(run, frame))
    return Tree(Tracer(Exposure.given(image, frame, spacing_mm, bright_contrast), model), None)


def find_lesions(
    run: Array | Run | CaseLike,
    spacing_mm: SpacingLike | Calibration | None = None,
    *,
    bright_contrast: bool | None = None,
    model: ModelLike = None,
) -> ProposedLesions:
    """Propose the lesions that hold through a heartbeat, each measured in its best frame.

    Parameters
    ----------
    run : (T, Y, X) array, Run or Case
    spacing_mm, bright_contrast, model
        As for `find_tree`.

    Returns
    -------
    list of ProposedLesion
        Each has `frame`, `position`, `segment` and `stenosis_percent`. The list's `note` says
        what it means; an empty one does not mean that the arteries are healthy.

    Examples
    --------
    >>> lesions = xa.find_lesions(xa.make_phantom(frame_count=3, injection_at_s=-2).run)
    >>> lesions[0].artery, round(lesions[0].stenosis_percent, -1)
    ('LAD', 60.0)
    >>> table, figure = lesions.to_dataframe(), lesions.plot()
    """
    return VesselFinder(as_run(run, spacing_mm, bright_contrast), model_of(run, model)).lesions()


def filling_scores(
    run: Array | Run | CaseLike, *, bright_contrast: bool | None = None, model: ModelLike = None
) -> Array:
    """Return for each frame how well its vessels are filled: 1 for the best, 0 without agent.

    Parameters
    ----------
    run : (T, Y, X) array, Run or Case
    bright_contrast, model
        As for `find_vessels`.

    Returns
    -------
    (T,) float array
        A frame counts as filled from 0.6 on.

    Examples
    --------
    >>> run = xa.make_phantom(size_px=256, frame_count=4, frames_per_s=2).run
    >>> (xa.filling_scores(run) >= 0.6).tolist()
    [False, False, ..., True]
    """
    return VesselFinder(as_run(run, None, bright_contrast), model_of(run, model)).filling()


def well_filled_frames(
    run: Array | Run | CaseLike,
    count: int = 8,
    *,
    bright_contrast: bool | None = None,
    model: ModelLike = None,
) -> list[int]:
    """Return the frames in which the vessels are best filled, the best first.

    Parameters
    ----------
    run : (T, Y, X) array, Run or Case
    count : int
        At most this many are returned.
    bright_contrast, model
        As for `find_vessels`.

    Returns
    -------
    list of int
        Empty if the run shows no agent. Of a long run, 60 evenly spaced frames are rated.

    Examples
    --------
    >>> run = xa.make_phantom(size_px=256, frame_count=4, frames_per_s=2).run
    >>> xa.well_filled_frames(run, count=1)
    [3]
    """
    if not isinstance(count, int | np.integer) or count < 1:
        raise InputError("count must be a whole number from 1.")
    finder = VesselFinder(as_run(run, None, bright_contrast), model_of(run, model))
    return finder.well_filled_frames(count)


def as_run(
    source: Any, spacing_mm: SpacingLike | Calibration | None, bright_contrast: bool | None
) -> Run:
    if not isinstance(source := run_of(source), Run):
        frames = source if hasattr(source, "dtype") else np.asarray(source)
        check_size(frames.shape)
        if frames.shape[-1] in (3, 4):
            raise InputError(f"An array of shape {frames.shape} has colours; give grey levels.")
        for index in range(frames.shape[0] * (frames.dtype.kind == "f")):
            checked_frame(frames[index], f"Frame {index}")
        source = Run(frames, bright_contrast_override=False)
    check_pixel_shape(calibration := checked_calibration(spacing_mm), source.pixel_aspect)
    return Overrides(calibration=calibration, bright_contrast=bright_contrast).applied_to(source)
