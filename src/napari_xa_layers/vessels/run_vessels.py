"""Finding vessels in the original frames of a run, with no help from the user."""

from functools import cached_property

import numpy as np
from scipy import ndimage
from skimage.morphology import skeletonize

from napari_xa_layers.core.frames import Array, Image, Indices, Mask
from napari_xa_layers.core.memo import memo
from napari_xa_layers.core.progress import Progress, ignore_progress
from napari_xa_layers.core.run import Run
from napari_xa_layers.vessels.paths import path_length_mm, split_into_paths
from napari_xa_layers.vessels.ridges import (
    FINE_CELL_MM,
    Grid,
    depth_below_surroundings,
    ridge_strength,
)
from napari_xa_layers.vessels.tracing import Tracer

_REFERENCE_FRAMES = 12
_MOST_FRAMES_RATED = 240
#: Hysteresis thresholds, in multiples of the ridge strength that noise and texture give.
_FAINT_VESSEL = (1.8, 4.5)
_CLEAR_VESSEL = (2.8, 8.0)
#: A ridge that never changes counts by this share: it is a bone more often than a vessel.
_STILL_SHARE = 0.25
_SHORTEST_VESSEL_MM = 11.0
_SHORTEST_TREE_MM = 22.0
_SHORTEST_BRANCH_MM = 6.0
_VESSEL_RIM_MM = 0.6
_FIELD_RIM_MM = 2.0
_TOUCHING = np.ones((3, 3), bool)


class VesselFinder:
    """What a run shows of its vessels. It remembers its latest answers; threads may share it."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self.spacing_mm = run.working_calibration.spacing_mm
        self._grid = Grid.near(FINE_CELL_MM, run.frame_shape, self.spacing_mm)
        self.tracer = memo(self._make_tracer, 4)
        self._evidence = memo(self._weigh_evidence, 2)
        self._vessel_bits = memo(self._find_vessel_bits, 512)

    def vessel_mask(self, index: int) -> Mask:
        """Return every pixel of a frame that lies on a vessel or catheter, faint ones too."""
        shape = self._inner_field.shape
        cells = np.unpackbits(self._vessel_bits(index), count=shape[0] * shape[1])
        return self._grid.unbinned(cells.reshape(shape).astype(bool))

    def tree(self, index: int) -> list[Indices]:
        """Return the centrelines of a frame's clear vessels, longest first."""
        cores = self._vessel_cores(index, _CLEAR_VESSEL, _SHORTEST_TREE_MM)
        skeleton = skeletonize(ndimage.binary_closing(cores, _TOUCHING))
        paths = [
            self.tracer(index).follow(self._grid.to_pixels(cells))
            for cells in split_into_paths(skeleton)
            if path_length_mm(cells, self._grid.cell_mm) >= _SHORTEST_BRANCH_MM
        ]
        return sorted(paths, key=len, reverse=True)

    def well_filled_frames(self, count: int, progress: Progress = ignore_progress) -> list[int]:
        """Return up to `count` frames that show the most vessel, the best first."""
        grid = Grid.near(2 * FINE_CELL_MM, self._run.frame_shape, self.spacing_mm)
        field = self._field_without_rim(grid)
        indices = self._spread(_MOST_FRAMES_RATED)
        filling = np.zeros(len(indices))
        for position, index in enumerate(indices):
            progress(position / len(indices))
            depth = depth_below_surroundings(self._dark(index, grid), grid)
            if (ridges := ridge_strength(depth, grid)[field]).size:
                filling[position] = np.maximum(ridges - 3 * _noise_level(ridges), 0).sum()
        halfway = (filling.min() + filling.max()) / 2
        return [indices[i] for i in np.argsort(-filling)[:count] if filling[i] >= halfway]

    def _spread(self, count: int) -> list[int]:
        total = self._run.frame_count
        return [round(index) for index in np.linspace(0, total - 1, min(count, total))]

    def _dark(self, index: int, grid: Grid) -> Image:
        """A frame with dark vessels, and with nothing to follow in what is left out."""
        frame = np.nan_to_num(np.asarray(self._run.frames[index], np.float32), posinf=0, neginf=0)
        image = -frame if self._run.bright_contrast else frame
        return grid.binned(image if self._stand_ins is None else image.ravel()[self._stand_ins])

    @cached_property
    def _stand_ins(self) -> Indices | None:
        """For each pixel, the flat index of the nearest one that counts."""
        usable = self._run.usable_pixels
        if usable.all() or not usable.any():
            return None
        nearest = ndimage.distance_transform_edt(~usable, None, False, True)
        return np.asarray(np.ravel_multi_index(nearest, usable.shape))

    def _make_tracer(self, index: int) -> Tracer:
        return Tracer(self._dark(index, self._grid), self._grid)

    def _field_without_rim(self, grid: Grid) -> Mask:
        usable = grid.binned(self._run.usable_pixels) > 0.5
        return np.asarray(ndimage.minimum_filter(usable, grid.box(_FIELD_RIM_MM), mode="constant"))

    @cached_property
    def _inner_field(self) -> Mask:
        return self._field_without_rim(self._grid)

    @cached_property
    def _still_depth(self) -> Image:
        """The dark detail that most of the run has in common: bones, wires and blades."""
        depths = [
            depth_below_surroundings(self._dark(index, self._grid), self._grid)
            for index in self._spread(_REFERENCE_FRAMES)
        ]
        return np.asarray(np.sort(depths, axis=0)[len(depths) // 4])

    @cached_property
    def _still_ridges(self) -> Image:
        ridges = ridge_strength(self._still_depth, self._grid)
        return np.asarray(ndimage.maximum_filter(ridges, self._grid.box(_VESSEL_RIM_MM)))

    def _weigh_evidence(self, index: int) -> Image:
        ridges, field = self.tracer(index).ridges, self._inner_field
        if not ridges[field].any():
            return np.zeros_like(ridges)
        evidence = np.maximum(ridges - self._still_ridges, _STILL_SHARE * ridges)
        noise = max(_noise_level(ridges[field]), 0.01 * float(ridges[field].max()))
        return np.asarray(evidence * field / np.float32(noise))

    def _vessel_cores(self, index: int, limits: tuple[float, float], shortest_mm: float) -> Mask:
        evidence = self._evidence(index)
        labels, count = ndimage.label(evidence > limits[0], _TOUCHING)
        boxes = ndimage.find_objects(labels)
        kept = np.zeros(count + 1, bool)
        for label in np.unique(labels[evidence > limits[1]]):
            extent = [side.stop - side.start for side in boxes[label - 1]]
            kept[label] = np.hypot(*np.multiply(extent, self._grid.cell_mm)) >= shortest_mm
        return np.asarray(kept[labels])

    def _find_vessel_bits(self, index: int) -> Array:
        cores = self._vessel_cores(index, _FAINT_VESSEL, _SHORTEST_VESSEL_MM)
        rows, columns = self._grid.cells_in(_VESSEL_RIM_MM)
        y, x = np.ogrid[-int(rows) : int(rows) + 1, -int(columns) : int(columns) + 1]
        return np.packbits(ndimage.binary_dilation(cores, np.hypot(y / rows, x / columns) <= 1))


def _noise_level(ridges: Image) -> float:
    """Vessels cover too little of a frame to move this percentile much."""
    return float(np.percentile(ridges, 70))
