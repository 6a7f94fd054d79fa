"""Taking burnt-in text out of whatever is made to be shared."""

from collections.abc import Callable

import numpy as np

from napari_xa_layers.core.frames import Array
from napari_xa_layers.core.run import Run

#: Share of the frame's longer side by which separation may spread a letter's outline.
_MARGIN = 0.012


def blank_text(image: Array, run: Run) -> Array:
    """Return a frame or layer of `run`, (Y, X) or (T, Y, X), with its burnt-in text painted over.

    The image itself is returned where the run has no text; it is never changed.
    """
    return text_blanker(run)(image)


def text_blanker(run: Run) -> Callable[[Array], Array]:
    """`blank_text` for many frames. Each patch takes the middle grey level of its rim."""
    text = run.overlays.text
    if not text.any():
        return np.asarray
    from scipy import ndimage

    margin_px = max(2, round(_MARGIN * max(text.shape)))
    covered = ndimage.maximum_filter(text, 2 * margin_px + 1)
    labels, _ = ndimage.label(covered)
    rim_labels = np.where(covered, 0, ndimage.maximum_filter(labels, 3))
    rims = ndimage.value_indices(rim_labels, ignore_value=0)
    patches = ndimage.value_indices(labels, ignore_value=0)

    def blank(image: Array) -> Array:
        blanked = np.array(image, order="C")
        for frame in blanked.reshape(-1, *text.shape):
            for label, patch in patches.items():
                frame[patch] = np.median(frame[rims[label]]) if label in rims else 0
        return blanked

    return blank


def describe_blanking(run: Run) -> list[str]:
    """Say what every export of this run covers, if anything."""
    from scipy import ndimage

    boxes = ndimage.find_objects(ndimage.label(run.overlays.text)[0])
    places = [f"rows {y.start}–{y.stop - 1}, columns {x.start}–{x.stop - 1}" for y, x in boxes]
    return [f"Covered as burnt-in text: {'; '.join(places)}."] if places else []
