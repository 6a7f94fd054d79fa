"""What every file that we write says about itself."""

from typing import Literal, Self

import numpy as np
from pydantic import BaseModel, ValidationError

from napari_xa_layers.core.calibration import Calibration
from napari_xa_layers.core.frames import Box, Frames
from napari_xa_layers.core.record import SeparationRecord
from napari_xa_layers.core.version import __version__


class Provenance(BaseModel, frozen=True, allow_inf_nan=False):
    """Stored as JSON in a file's comment. It holds no path and no patient detail."""

    software: Literal["napari-xa-layers"]
    format_version: Literal[1] = 1
    version: str = __version__
    #: original, enhanced, breathing, static, vessel or any other word.
    role: str
    run_id: str
    record: SeparationRecord | None = None
    #: Never an assumed one: that is in the record alone.
    calibration: Calibration | None = None
    #: The frame of the source run that this file starts with.
    first_frame: int = 0
    full_scale: float | None = None
    #: A grey level of the layer is (stored value - offset) * step.
    offset: float = 0.0
    step: float = 1.0
    #: Only where they are uneven and the format has no place for them.
    times_ms: tuple[float, ...] | None = None
    #: (top, left, bottom, right) of each box that is covered as burnt-in text.
    covered_boxes: tuple[Box, ...] = ()
    #: False for a film whose rate is not the run's, which was unknown.
    is_timed: bool = True

    @classmethod
    def parse(cls, comment: object) -> Self | None:
        """Read a file's comment; None if it is not ours."""
        if not isinstance(comment, str | bytes):
            return None
        try:
            return cls.model_validate_json(comment)
        except ValidationError:
            return None


def hatched_boxes(provenance: Provenance | None, frames: Frames) -> tuple[Box, ...]:
    """The boxes that a file of ours still hatches; another program may have cropped it since."""
    if not (provenance and provenance.covered_boxes):
        return ()
    frame = np.asarray(frames[0])
    return tuple(
        (top, left, bottom, right)
        for top, left, bottom, right in provenance.covered_boxes
        if 0 < len(np.unique(frame[top:bottom, left:right])) <= 2
    )


def restore_plane(found: Calibration | None, provenance: Provenance | None) -> Calibration | None:
    """Prefer our own account of the spacing, unless another program has changed it since."""
    written = provenance.calibration if provenance else None
    if found and written:
        pairs = zip(found.spacing_mm, written.spacing_mm, strict=True)
        if all(abs(a - b) < 1e-4 * b for a, b in pairs):
            return written
    return found
