"""What follows from a run's marks: regions, lengths and walls."""

import numpy as np
from scipy import ndimage

from napari_xa_layers.annotation.model import (
    ALL_VESSELS,
    Area,
    FrameAnnotation,
    Trace,
    centreline_of,
    mask_of,
)
from napari_xa_layers.annotation.regions import (
    Regions,
    RegionSettings,
    Zone,
    Zones,
    with_paint,
    zones_around,
)
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.frames import Mask
from napari_xa_layers.core.memo import memo
from napari_xa_layers.core.progress import Progress
from napari_xa_layers.core.run import Run
from napari_xa_layers.vessels.flow.passage import Passage
from napari_xa_layers.vessels.flow.tree_motion import TreeMotion
from napari_xa_layers.vessels.lumen.fit import LumenFit
from napari_xa_layers.vessels.paths import centreline_length_mm
from napari_xa_layers.vessels.run_vessels import VesselFinder
from napari_xa_layers.vessels.segmentation.finder_model import FinderModel
from napari_xa_layers.vessels.segmentation.masks import mask_centreline

_CACHE_BYTES = 64 * 2**20


class Derived:
    """Remembers the latest results for one state of a run. Threads may share it."""

    def __init__(self, run: Run, model: FinderModel | None) -> None:
        self.run = run
        self.finder = VesselFinder(run, model)
        frames_kept = max(2, _CACHE_BYTES // (4 * run.frame_shape[0] * run.frame_shape[1]))
        self.regions = memo(self._regions, frames_kept)
        self.length_mm = memo(self._length_mm, frames_kept)
        self.lumen_fit = memo(self._fit_lumen, 64)
        self._passages = memo(lambda _index, _path: list[Passage](), 8)
        self._tree_motion: TreeMotion | None = None
        self._centreline = memo(self._find_centreline, min(8, frames_kept))
        self._bands = memo(self._find_bands, min(8, frames_kept))

    def passage(self, index: int, trace: Trace, progress: Progress) -> Passage:
        if not (known := self._passages(index, trace.path)):
            path = np.array(trace.path)
            known.append(Passage.along(self.run, self.finder, index, path, progress))
        return known[0]

    def tree_motion(self, progress: Progress) -> TreeMotion:
        self._tree_motion = self._tree_motion or TreeMotion.of(self.run, self.finder, progress)
        return self._tree_motion

    @property
    def _spacing_mm(self) -> tuple[float, float]:
        if self.run.calibration is None or self.run.calibration.plane == "assumed":
            raise InputError("Regions in millimetres need the pixel spacing; calibrate the run.")
        return self.run.calibration.spacing_mm

    def _fit_lumen(self, index: int, path: tuple[tuple[int, int], ...]) -> LumenFit:
        return LumenFit(self.finder.tracer(index), path)

    def _find_centreline(self, traces: tuple[Trace, ...], mask: Area) -> Mask:
        """Where there is a mask, its own centreline takes the place of the traces within it."""
        traced, lumen = (
            centreline_of(traces, self.run.frame_shape),
            mask_of(mask, self.run.frame_shape),
        )
        return mask_centreline(lumen) | (traced & ~lumen) if mask else traced

    def _length_mm(self, traces: tuple[Trace, ...], mask: Area) -> float:
        return centreline_length_mm(self._centreline(traces, mask), self._spacing_mm)

    def _find_bands(self, traces: tuple[Trace, ...], mask: Area, settings: RegionSettings) -> Zones:
        return zones_around(self._centreline(traces, mask), self._spacing_mm, settings)

    def _regions(
        self,
        index: int,
        frame: FrameAnnotation,
        vessel: str,
        settings: RegionSettings,
        always_left_out: Area,
    ) -> Regions:
        shape = self.run.frame_shape
        zones = np.zeros(shape, np.uint8)
        traces, mask = basis_of(frame, vessel)
        foreground, background = mask_of(frame.foreground, shape), mask_of(frame.background, shape)
        if traces or mask:
            zones = self._bands(traces, mask, settings).copy()
            taken = mask_of(frame.accepted_mask, shape) | foreground
            if vessel != ALL_VESSELS:
                every = self._bands(frame.contrast_traces, frame.accepted_mask, settings)
                taken |= every <= Zone.MARGIN.value
            if settings.exclude_untraced_vessels:
                taken |= self.finder.vessel_mask(index)
            zones[taken & (zones > Zone.MARGIN.value)] = Zone.OTHER_VESSEL
        if frame.foreground and traces and traces != frame.contrast_traces:
            background &= ~foreground
            foreground &= self._nearest_to(traces, frame.contrast_traces)
        if traces or vessel == ALL_VESSELS:
            zones = with_paint(zones, foreground, background)
        left_out = mask_of(frame.left_out + always_left_out, shape)
        zones[left_out | ~self.run.usable_in(index)] = Zone.LEFT_OUT
        return Regions(zones, self.run.spacing_mm)

    def _nearest_to(self, chosen: tuple[Trace, ...], every: tuple[Trace, ...]) -> Mask:
        """A painted foreground belongs to the vessel that it lies nearest to."""
        shape = self.run.frame_shape
        nearest = ndimage.distance_transform_edt(
            ~centreline_of(every, shape), self._spacing_mm, False, True
        )
        return np.asarray(centreline_of(chosen, shape)[tuple(nearest)])


def basis_of(frame: FrameAnnotation, vessel: str) -> tuple[tuple[Trace, ...], Area]:
    """The traces and the mask whose centreline the bands follow."""
    if vessel == ALL_VESSELS:
        return (frame.contrast_traces, frame.accepted_mask) if frame.needs_spacing else ((), ())
    return tuple(trace for trace in frame.contrast_traces if trace.vessel == vessel), ()
