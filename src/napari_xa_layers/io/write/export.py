"""One stack on its way into a file: what every writer is given."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from napari_xa_layers.core.calibration import Calibration
from napari_xa_layers.core.cover import covered_pixels
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.frames import Array, Frames, Image, checked_frame
from napari_xa_layers.core.progress import Progress
from napari_xa_layers.core.record import SeparationRecord
from napari_xa_layers.core.run import Run
from napari_xa_layers.core.views import evened
from napari_xa_layers.core.windows import Window, display_window
from napari_xa_layers.io.provenance import Provenance
from napari_xa_layers.io.quantities import Times, even_times

#: Takes each frame in turn; the file is complete when the context closes.
FrameSink = AbstractContextManager[Callable[[Array], None]]

_WINDOW_FRAMES = 12
_WINDOW_SIDE_PX = 512


@dataclass(frozen=True, eq=False)
class Export:
    run: Run
    role: str
    record: SeparationRecord | None
    #: The frames of the run that are written.
    indices: range
    #: None unless it is known: an assumed spacing is never written as a pixel size.
    calibration: Calibration | None
    dtype: np.dtype[np.generic]
    #: None leaves it to the frames.
    window: Window | None = None

    def __post_init__(self) -> None:
        """A method may move text that it was given to where no box covers it."""
        taken_out = self.record.covered_boxes if self.record else None
        if taken_out is not None and not np.array_equal(
            covered_pixels(taken_out, self.run.frame_shape), self.run.covered_pixels
        ):
            raise InputError(
                "The boxes around burnt-in text have changed since this layer was made; "
                "separate again."
            )

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.indices), *self.run.frame_shape

    @property
    def row_to_column_size(self) -> float:
        known = self.calibration
        return known.spacing_mm[0] / known.spacing_mm[1] if known else self.run.pixel_aspect

    @property
    def times_ms(self) -> Times | None:
        if self.run.times_ms is None or len(self.indices) < 2:
            interval_ms = self.record.frame_interval_ms if self.record else None
            return even_times(interval_ms, len(self.indices))
        times = self.run.times_ms[self.indices.start : self.indices.stop]
        return np.asarray(times - times[0])

    def as_shown(self, frame: Array, index: int) -> Image:
        """A frame of the layer for a picture, in which a vessel is equally dark on any ground."""
        image = checked_frame(frame, f"Frame {index}")
        if self.record and self.role.rpartition(" ")[2] == "vessel":
            return evened(image, self.run, self.record, index)
        return image

    def provenance(self) -> Provenance:
        return Provenance(
            software="napari-xa-layers",
            role=self.role,
            run_id=self.run.run_id,
            record=self.record,
            calibration=self.calibration,
            first_frame=self.indices.start,
            covered_boxes=self.run.covered_boxes,
            full_scale=self.record.full_scale if self.record else self.run.full_scale,
        )


#: Writes frames that are all at hand, counted from 0.
WriteFrames = Callable[[Path, Export, Frames, Progress], None]


class WindowFinder:
    """Keeps a small sample of the frames that pass, to choose a window from."""

    def __init__(self, export: Export) -> None:
        self._export = export
        count = len(export.indices)
        warm_up = export.record.warm_up_frames if export.record else 0
        first = warm_up if count > 2 * warm_up else 0
        self.wanted = set(np.linspace(first, count - 1, _WINDOW_FRAMES).astype(int).tolist())
        self._step = max(1, max(export.run.frame_shape) // _WINDOW_SIDE_PX)
        self._sample: list[Array] = []

    def see(self, position: int, frame: Array) -> None:
        if position in self.wanted:
            self._sample.append(np.array(frame[:: self._step, :: self._step]))

    def window(self) -> Window:
        usable = self._export.run.usable_pixels[:: self._step, :: self._step]
        return self._export.window or display_window(
            np.stack(self._sample), self._export.role, usable
        )


def find_window(export: Export, frames: Frames) -> Window:
    finder = WindowFinder(export)
    for position in () if export.window else sorted(finder.wanted):
        finder.see(position, frames[position])
    return finder.window()


def each_frame(frames: Frames, progress: Progress) -> Iterator[Array]:
    count = frames.shape[0]
    for index in range(count):
        yield np.asarray(frames[index])
        progress((index + 1) / count)


def known_calibration(*choices: Calibration | None) -> Calibration | None:
    return next((found for found in choices if found and found.plane != "assumed"), None)


def check_matches(frames: Frames, run: Run) -> None:
    if tuple(frames.shape) != tuple(run.frames.shape):
        raise InputError(f"The layer has shape {frames.shape}, but its run has {run.frames.shape}.")


def checked_window(window: Window) -> Window:
    black, white = map(float, window)
    if not (np.isfinite([black, white]).all() and black < white):
        raise InputError(f"A grey-level range must run from low to high, not {window}.")
    return black, white


def neutral_label(label: str, run: Run) -> str:
    """Layers are called after their run, and runs often after the patient."""
    return label.removeprefix(f"{run.name} ")
