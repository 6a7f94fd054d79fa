"""Taking burnt-in text out of whatever is made to be shared."""

import math
from collections.abc import Callable

import numpy as np

from napari_xa_layers.core.frames import Array
from napari_xa_layers.core.inspection.overlays import mask_of_boxes
from napari_xa_layers.core.run import Run

#: Share of the frame's longer side by which separation may spread a letter's outline.
_MARGIN = 0.012
_HATCH_PX = 8


def blank_text(image: Array, run: Run) -> Array:
    """Return a frame or layer of `run`, (Y, X) or (T, Y, X), with its burnt-in text hatched over.

    The image itself is returned where the run has no text; it is never changed.
    """
    return text_blanker(run)(image)


def text_blanker(run: Run) -> Callable[[Array], Array]:
    """`blank_text` for many frames. Hatching cannot be taken for anatomy, or for an occlusion."""
    if not run.covered_boxes:
        return np.asarray
    margin_px = max(2, round(_MARGIN * max(run.frame_shape)))
    # A mask that is shifted as the user or the file asks takes its text along.
    margin_px += math.ceil(np.abs([0, *np.ravel([*run.mask_plan.shifts_px.values()])]).max())
    covered = mask_of_boxes(run.covered_boxes, run.frame_shape, margin_px)
    rows, columns = np.nonzero(covered)
    is_stripe = (rows + columns) % _HATCH_PX < 2

    def blank(image: Array) -> Array:
        blanked = np.array(image, order="C")
        for frame in blanked.reshape(-1, *covered.shape):
            rest = frame[::3, ::3][~covered[::3, ::3]]
            levels = np.percentile(rest, [1, 50], method="lower") if rest.size else (0, 0)
            frame[covered] = np.where(is_stripe, *levels)
        return blanked

    return blank


def describe_blanking(run: Run) -> str:
    """Say what every shared file of this run covers."""
    places = [
        f"rows {top}–{bottom - 1}, columns {left}–{right - 1}"
        for top, left, bottom, right in run.covered_boxes
    ]
    return f"Covered as burnt-in text: {'; '.join(places) or 'nothing'}."
