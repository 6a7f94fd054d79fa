"""A run with its regions: the one source for the dock, `xa-layers measure` and the studies."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
from scipy import ndimage

from napari_xa_layers.annotation.mask_files import read_vessels
from napari_xa_layers.annotation.model import (
    ALL_VESSELS,
    Annotations,
    Area,
    FrameAnnotation,
    Trace,
    centreline_of,
    mask_of,
)
from napari_xa_layers.annotation.regions import (
    PAPER_REGIONS,
    Regions,
    RegionSettings,
    Zone,
    Zones,
    zones_around,
)
from napari_xa_layers.annotation.store import load_saved_work
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.frames import Mask
from napari_xa_layers.core.memo import memo
from napari_xa_layers.core.overrides import Overrides
from napari_xa_layers.core.run import Run
from napari_xa_layers.vessels.lumen import Lumen
from napari_xa_layers.vessels.lumen_fit import LumenFit
from napari_xa_layers.vessels.masks import mask_centreline
from napari_xa_layers.vessels.paths import centreline_length_mm
from napari_xa_layers.vessels.run_vessels import VesselFinder

_CACHE_BYTES = 64 * 2**20


class RegionMaker:
    """Derives regions for one state of a run, and remembers the latest. Threads may share it."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.finder = VesselFinder(run)
        frames_kept = max(2, _CACHE_BYTES // (4 * run.frame_shape[0] * run.frame_shape[1]))
        self.regions = memo(self._regions, frames_kept)
        self.length_mm = memo(self._length_mm, frames_kept)
        self.lumen_fit = memo(self._fit_lumen, 64)
        self._centreline = memo(self._find_centreline, min(8, frames_kept))
        self._bands = memo(self._find_bands, min(8, frames_kept))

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
        traces, mask = _basis_of(frame, vessel)
        foreground, background = mask_of(frame.foreground, shape), mask_of(frame.background, shape)
        if traces or mask:
            zones = self._bands(traces, mask, settings).copy()
            taken = mask_of(frame.accepted_mask, shape)
            if vessel != ALL_VESSELS:
                taken |= (
                    self._bands(frame.traces, frame.accepted_mask, settings) <= Zone.MARGIN.value
                )
            if settings.exclude_untraced_vessels:
                taken |= self.finder.vessel_mask(index)
            zones[taken & (zones > Zone.MARGIN.value)] = Zone.OTHER_VESSEL
        if traces or vessel == ALL_VESSELS:
            zones[background], zones[foreground] = Zone.LOCAL_BACKGROUND, Zone.FOREGROUND
        if traces and traces != frame.traces and (frame.foreground or frame.background):
            elsewhere = ~self._nearest_to(traces, frame.traces)
            zones[background & elsewhere] = Zone.FAR_BACKGROUND
            zones[foreground & elsewhere] = Zone.OTHER_VESSEL
        left_out = mask_of(frame.left_out + always_left_out, shape)
        zones[left_out | ~self.run.usable_pixels] = Zone.LEFT_OUT
        return Regions(zones, self.run.spacing_mm)

    def _nearest_to(self, chosen: tuple[Trace, ...], every: tuple[Trace, ...]) -> Mask:
        """Paint corrects the vessel that it lies nearest to."""
        shape = self.run.frame_shape
        nearest = ndimage.distance_transform_edt(
            ~centreline_of(every, shape), self._spacing_mm, False, True
        )
        return np.asarray(centreline_of(chosen, shape)[tuple(nearest)])


def _basis_of(frame: FrameAnnotation, vessel: str) -> tuple[tuple[Trace, ...], Area]:
    """The traces and the mask whose centreline the bands follow."""
    if vessel == ALL_VESSELS:
        return frame.traces, frame.accepted_mask
    return tuple(trace for trace in frame.traces if trace.vessel == vessel), ()


@dataclass(frozen=True, eq=False)
class AnnotatedRun:
    """A run, with its calibration applied, and its annotations."""

    maker: RegionMaker = field(repr=False)
    annotations: Annotations = field(repr=False)
    source: Literal["dock", "centrelines"] = "dock"

    @property
    def run(self) -> Run:
        return self.maker.run

    @property
    def frames(self) -> list[int]:
        """The annotated frames, in order."""
        return self.annotations.annotated_frames

    @cached_property
    def digest(self) -> str:
        """Changes with anything that changes a region or its review mark."""
        marks = self.annotations.model_dump_json(include={"frames", "left_out", "region_settings"})
        run = self.run
        state = (
            f"{run.fingerprint} {run.spacing_mm} {run.bright_contrast} {run.covered_boxes} {marks}"
        )
        return hashlib.sha256(state.encode()).hexdigest()

    def is_reviewed(self, index: int) -> bool:
        return self.annotations.frame(index).reviewed

    def has_regions(self, index: int, vessel: str = ALL_VESSELS) -> bool:
        """Whether a frame can be measured: traces need a spacing, and paint does not."""
        frame = self.annotations.frame(index)
        is_there = frame.is_measurable and vessel in (ALL_VESSELS, *frame.vessels)
        return is_there and (self.run.calibration is not None or not frame.needs_spacing)

    def frames_with_regions(self, vessel: str = ALL_VESSELS) -> list[int]:
        return [index for index in self.frames if self.has_regions(index, vessel)]

    def regions(self, index: int, vessel: str = ALL_VESSELS) -> Regions:
        """Return a frame's regions, for every trace or for those of one named vessel."""
        work = self.annotations
        return self.maker.regions(
            index, work.frame(index), vessel, work.region_settings, work.left_out
        )

    def lumen(self, index: int, trace: Trace) -> Lumen:
        """Return the walls, diameters and lesions along a trace, with the user's corrections."""
        return self.maker.lumen_fit(index, trace.path).lumen(trace.lumen)

    def describe(self, index: int, vessel: str = ALL_VESSELS) -> dict[str, Any]:
        """Return the table columns that say how a frame's regions came about."""
        frame, settings = self.annotations.frame(index), self.annotations.region_settings
        (traces, mask), calibration = _basis_of(frame, vessel), self.run.calibration
        has_bands = bool(traces or mask)
        rule = "untraced-vessels-excluded" if settings.exclude_untraced_vessels else "paper"
        widths = settings.model_dump(exclude={"exclude_untraced_vessels"})
        return {
            "reviewed": frame.reviewed,
            "regions": rule if has_bands else "painted",
            "masked": bool(frame.accepted_mask),
            "painted": frame.is_painted or bool(self.annotations.left_out),
            "covered_pixels": int(self.run.covered_pixels.sum()),
            "traced_length_mm": self.maker.length_mm(traces, mask) if has_bands else None,
            **(widths if has_bands else dict.fromkeys(widths)),
            "spacing_row_mm": calibration and calibration.spacing_mm[0],
            "spacing_column_mm": calibration and calibration.spacing_mm[1],
            "spacing_plane": calibration and calibration.plane,
            "spacing_source": calibration and calibration.source,
        }


def centrelines_beside(run: Run) -> Path | None:
    """Return the `centrelines` folder that lies beside the run's `frames` folder, if any."""
    if run.path is None:
        return None
    folder = (run.path.parent if run.path.name.lower() == "frames" else run.path) / "centrelines"
    return folder if folder.is_dir() else None


def find_annotations(
    run: Run,
    *,
    centrelines: Path | None = None,
    annotation_file: Path | None = None,
    overrides: Overrides | None = None,
    prefer_saved: bool = False,
) -> AnnotatedRun:
    """Return a run with its regions, or raise `InputError` if nothing can be measured.

    Parameters
    ----------
    centrelines : Path, optional
        Centrelines or filled masks, as a folder or a stack, which get the paper's literal regions.
        Without it, a `centrelines` folder beside the run's frames serves, and else
        the dock's saved work.
    annotation_file : Path, optional
        A file saved from the dock, which takes the place of the automatically saved work.
    overrides : Overrides, optional
        These outrank the saved work, which outranks the run's file.
    prefer_saved : bool
        Let the dock's work, if there is any, outrank a folder that was only found.
    """
    if centrelines and annotation_file:
        raise InputError("Give centrelines or an annotation file, not both.")
    if annotation_file is None:
        run, work = load_saved_work(run)
    else:
        work = Annotations.load(annotation_file, run)
    work = work.but(**(overrides or Overrides()).given)
    run = work.applied_to(run)
    if not (annotation_file or (prefer_saved and work.annotated_frames)):
        centrelines = centrelines or centrelines_beside(run)
    if centrelines is not None:
        literal = Annotations.empty(run).but(region_settings=PAPER_REGIONS, **work.given)
        work = literal.with_frames(read_vessels(centrelines, run))
    if not work.annotated_frames:
        raise InputError(
            "Every mask is empty."
            if centrelines
            else "The run has no annotations; trace it in the dock or give --centrelines."
        )
    if run.spacing_mm is None and any(frame.needs_spacing for frame in work.frames.values()):
        raise InputError(
            "The run does not give its pixel spacing, which regions in millimetres need; "
            "give --spacing-mm."
        )
    return AnnotatedRun(RegionMaker(run), work, "centrelines" if centrelines else "dock")
