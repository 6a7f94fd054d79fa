"""What the list of a patient's views shows for each."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from napari_xa_layers.core.frames import Array
from napari_xa_layers.core.patients import Identity
from napari_xa_layers.core.run import Run
from napari_xa_layers.core.windows import display_window

THUMBNAIL_SIDE_PX = 80


@dataclass(frozen=True, eq=False)
class Listing:
    angles: str
    timing: str
    has_frame_rate: bool
    has_spacing: bool
    frame_shape: tuple[int, int]
    identity: Identity = field(repr=False)
    #: The middle frame, in 8 bits.
    thumbnail: Array

    @classmethod
    def of(cls, run: Run) -> Self:
        frame = np.asarray(run.frames[run.frame_count // 2])
        step = max(1, max(frame.shape) // (2 * THUMBNAIL_SIDE_PX))
        small = np.nan_to_num(frame[::step, ::step])
        thumbnail = np.interp(small, display_window(small, "original"), (0, 255)).astype(np.uint8)
        has_rate = run.frames_per_s is not None
        return cls(
            run.describe_angles(),
            run.describe_timing(),
            has_rate,
            run.calibration is not None,
            run.frame_shape,
            Identity.of_header(run),
            thumbnail,
        )
