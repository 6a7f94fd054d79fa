"""Hatching burnt-in text over in whatever is made to be shared."""

from napari_xa_layers.core.cover import covers, hatched
from napari_xa_layers.core.frames import Array, Frames
from napari_xa_layers.core.inspection.overlays import Overlays
from napari_xa_layers.core.run import Run
from napari_xa_layers.io.write.export import Export


def blank_text(image: Array, run: Run) -> Array:
    """Return a frame or layer of `run`, (Y, X) or (T, Y, X), with its burnt-in text hatched over.

    The image itself is returned where the run has no text; it is never changed.

    Parameters
    ----------
    image : (Y, X) or (T, Y, X) array
    run : Run

    Returns
    -------
    array

    Examples
    --------
    >>> run = xa.make_phantom(size_px=128, frame_count=4).run
    >>> xa.io.blank_text(run.frames[0], run).shape
    (128, 128)
    """
    return hatched(image, run.covered_pixels)


def may_show_text(export: Export, frames: Frames) -> bool:
    """Whether any text that is found is left uncovered, as when the user has removed its box."""
    run = export.run
    found = run.overlays.text_boxes
    is_own_layer = export.record is not None and export.record.covered_boxes is not None
    if not is_own_layer:  # another program may have moved the text, or added some
        found += Overlays(frames).text_boxes
    return not covers(run.covered_boxes, found, run.frame_shape)


def describe_blanking(run: Run) -> str:
    """Say what every shared file of this run covers."""
    places = [
        f"rows {top}–{bottom - 1}, columns {left}–{right - 1}"
        for top, left, bottom, right in run.covered_boxes
    ]
    return f"Covered as burnt-in text: {'; '.join(places) or 'nothing'}."
