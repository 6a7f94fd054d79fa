"""Finding vessels in the original frames of a run, with no help from the user."""

import numpy as np

from napari_xa_layers.core.frames import Array, Indices, Mask, spread_indices
from napari_xa_layers.core.memo import memo
from napari_xa_layers.core.progress import Progress, ignore_progress
from napari_xa_layers.core.run import Run
from napari_xa_layers.vessels.exposure import Exposure
from napari_xa_layers.vessels.finder import detect, lumen_mask
from napari_xa_layers.vessels.masks import mask_centreline
from napari_xa_layers.vessels.paths import split_into_paths
from napari_xa_layers.vessels.tracing import Tracer

_MOST_FRAMES_RATED = 60
_RATING_SIDE_PX = 320
#: As a share of the frame's longer side.
_SHORTEST_BRANCH = 0.04


class VesselFinder:
    """What a run shows of its vessels. It remembers its latest answers; threads may share it."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self.spacing_mm = run.working_calibration.spacing_mm
        self.tracer = memo(self._make_tracer, 6)
        self._tubular_bits = memo(self._find_tubular_bits, 512)

    def lumen_mask(self, index: int) -> Mask:
        """Return the mask of a frame's filled vessels, without the catheter."""
        return lumen_mask(Exposure.of_run(self._run, index))

    def vessel_mask(self, index: int) -> Mask:
        """Return every pixel of a frame that lies on a vessel or catheter, faint ones too."""
        rows, columns = self._run.frame_shape
        bits = np.unpackbits(self._tubular_bits(index), count=rows * columns)
        return bits.reshape(rows, columns).astype(bool)

    def tree(self, index: int) -> list[Indices]:
        """Return the centrelines of a frame's vessels, longest first."""
        mask = self.tracer(index).found.lumen() & self._run.usable_pixels
        paths = split_into_paths(mask_centreline(mask))
        long_enough = [path for path in paths if len(path) >= _SHORTEST_BRANCH * max(mask.shape)]
        return sorted(long_enough, key=len, reverse=True)

    def well_filled_frames(self, count: int, progress: Progress = ignore_progress) -> list[int]:
        """Return up to `count` frames that show the most agent in vessels, the best first."""
        indices = spread_indices(self._run.frame_count, _MOST_FRAMES_RATED)
        agent = np.zeros(len(indices))
        for position, index in enumerate(indices):
            progress(position / len(indices))
            found = detect(
                Exposure.of_run(self._run, index).image, self.spacing_mm, _RATING_SIDE_PX
            )
            agent[position] = -found.detail[found.lumen_cells].sum()
        halfway = (agent.min() + agent.max()) / 2
        return [indices[i] for i in np.argsort(-agent)[:count] if agent[i] >= halfway]

    def _make_tracer(self, index: int) -> Tracer:
        return Tracer(Exposure.of_run(self._run, index))

    def _find_tubular_bits(self, index: int) -> Array:
        return np.packbits(self.tracer(index).found.anything_tubular())
