"""What the list of a CD's runs shows for each."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from napari_xa_layers.core.errors import InputError, explain
from napari_xa_layers.core.frames import Array
from napari_xa_layers.core.windows import display_window
from napari_xa_layers.io import read_run

THUMBNAIL_SIDE_PX = 64


@dataclass(frozen=True, eq=False)
class ListedRun:
    path: Path
    #: Angles, frames and rate; or why the run cannot be opened.
    summary: str
    #: 8-bit; None for a damaged run.
    thumbnail: Array | None


def list_run(path: Path) -> ListedRun:
    """Look into one run. A damaged one is listed with its fault."""
    try:
        run = read_run(path)
        frame = np.asarray(run.frames[run.frame_count // 2])
    except (InputError, OSError) as error:
        return ListedRun(path, explain(error), None)
    step = max(1, max(frame.shape) // (2 * THUMBNAIL_SIDE_PX))
    small = np.nan_to_num(frame[::step, ::step])
    thumbnail = np.interp(small, display_window(small, "original"), (0, 255)).astype(np.uint8)
    summary = "\n".join(filter(None, [run.describe_angles(), run.describe_timing()]))
    return ListedRun(path, summary, thumbnail)
