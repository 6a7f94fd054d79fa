"""The part of a run that an algorithm is given: the X-ray picture of each exposure."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from napari_xa_layers.core.frames import Box, Frames, Indices, LazyFrames, part_of_run
from napari_xa_layers.core.picture import Picture


@dataclass(frozen=True, eq=False)
class Excerpt:
    """It leads back from an algorithm's pixels and frames to the run's."""

    #: That of the run, (T, Y, X).
    run_shape: tuple[int, ...]
    #: None if it fills the frame.
    picture: Picture | None
    #: For each exposure, the first frame that shows it.
    shown_in: Indices

    @property
    def box(self) -> Box:
        return self.picture.box if self.picture else (0, 0, self.run_shape[1], self.run_shape[2])

    @cached_property
    def exposure_at(self) -> Indices:
        """For each of the run's frames, the exposure that it shows."""
        return np.searchsorted(self.shown_in, np.arange(self.run_shape[0]), "right") - 1

    @property
    def frames_per_exposure(self) -> float:
        return float(np.diff(self.shown_in).mean()) if len(self.shown_in) > 1 else 1.0

    def exposures_in(self, indices: range) -> range:
        return range(self.exposure_at[indices[0]], self.exposure_at[indices[-1]] + 1)

    def showing(self, exposure: int, indices: range) -> range:
        """Those of these frames that show an exposure."""
        start, stop = np.searchsorted(self.exposure_at, [exposure, exposure + 1])
        return range(max(start, indices.start), min(stop, indices.stop))

    def without_repeats(self, frames: Frames) -> Frames:
        return part_of_run(frames, self.shown_in.tolist())

    def in_run(self, layer: Frames) -> LazyFrames:
        """Give an algorithm's further layer the run's shape, with its mean around the picture."""

        def read(index: int) -> np.ndarray:
            part = np.asarray(layer[int(self.exposure_at[index])])
            return self.picture.set_in(part, part.mean()) if self.picture else part

        return LazyFrames(self.run_shape, layer.dtype, read)
