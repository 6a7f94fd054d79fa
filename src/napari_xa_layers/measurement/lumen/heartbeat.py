"""The heartbeat: its end-diastolic frames, and one lesion followed through it."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from napari_xa_layers.annotation import Case
from napari_xa_layers.annotation.case import as_case
from napari_xa_layers.annotation.model import Heartbeat, LesionSizes, Trace
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.frames import Mask
from napari_xa_layers.core.progress import Progress, ignore_progress
from napari_xa_layers.core.run import Run
from napari_xa_layers.vessels.lumen.fit import LumenFit
from napari_xa_layers.vessels.lumen.result import Lumen
from napari_xa_layers.vessels.lumen.stenosis import Lesion
from napari_xa_layers.vessels.tracing.tracer import in_frame
from napari_xa_layers.vessels.tracking.motion import VesselMotion

#: Half a heartbeat each way; without a frame rate, that many frames.
_REACH_MS, _USUAL_REACH, _LONGEST_REACH = 500.0, 5, 15
#: A frame is well filled while the agent keeps this share of its density.
_FILLED_SHARE = 0.7
#: The lesion is sought within this many reference diameters of its tracked place.
_NEAR_DIAMETERS = 1.5
#: It is another vessel if its reference differs by more than this factor.
_SAME_VESSEL = 1.3


def follow_lesion(
    case: Case,
    index: int,
    lumen: Lumen,
    lesion: Lesion,
    progress: Progress = ignore_progress,
) -> Heartbeat:
    """Carry the vessel from frame to frame, and measure it afresh in each, in `lumen.unit`.

    The frame that it was traced in keeps its corrections.
    """
    run, finder = case.run, case.finder
    interval_ms, spacing_mm = run.frame_interval_ms, np.array(finder.spacing_mm)
    reach = min(round(_REACH_MS / interval_ms), _LONGEST_REACH) if interval_ms else _USUAL_REACH
    unit_mm = 1 if run.calibration else spacing_mm.min()
    near_mm, lesions = _NEAR_DIAMETERS * lesion.reference_diameter * unit_mm, {index: lesion}
    for step in (1, -1):
        guide = lumen.path
        for done, other in enumerate(range(index + step, index + step * (reach + 1), step)):
            if not 0 <= other < run.frame_count:
                break
            progress((done / reach + (step < 0)) / 2)
            tracer = finder.tracer(other)
            guide = VesselMotion.between(finder.detection(other - step), tracer.found, guide).moved(
                guide
            )
            try:
                inside = guide[in_frame(guide, run.frame_shape)]
                now = LumenFit(tracer, tracer.follow(inside) if len(inside) > 1 else inside).lumen()
            except InputError:  # it has left the frame
                break
            if now.density < _FILLED_SHARE * lumen.density:
                break
            guide = now.path[KDTree(now.path).query(guide)[1]]
            is_near = np.hypot(*((now.path - guide[lesion.narrowest]) * spacing_mm).T) <= near_mm
            if found := _narrowest(now, is_near, lesion):
                lesions[other] = found
    sizes = {
        i: LesionSizes.model_validate(lesions[i], from_attributes=True) for i in sorted(lesions)
    }
    return Heartbeat(place=lumen.path[lesion.narrowest].tolist(), lesions=sizes)


def saved_heartbeat(trace: Trace, lumen: Lumen, lesion: Lesion) -> Heartbeat | None:
    """Return what `with_heartbeat` kept of a lesion, in `lumen.unit`."""
    own = (beat for beat in trace.heartbeats if _is_of(beat, lumen, lesion))
    return next((beat.scaled(lumen.pixel_size) for beat in own), None)


def with_heartbeat(trace: Trace, lumen: Lumen, lesion: Lesion, beat: Heartbeat) -> Trace:
    others = [old for old in trace.heartbeats if not _is_of(old, lumen, lesion)]
    return trace.but(heartbeats=(*others, beat.scaled(1 / lumen.pixel_size)))


def _is_of(beat: Heartbeat, lumen: Lumen, lesion: Lesion) -> bool:
    return lesion.first <= lumen.index_near(beat.place) <= lesion.last


class EndDiastole(NamedTuple):
    frames: list[int]
    #: Whether they come from the tree's motion, and not from an ECG.
    is_estimated: bool

    def describe(self) -> str:
        if not self.frames:
            return "End-diastole is not known: the run has no ECG, and no tree that beats evenly."
        source = "estimated from the tree's motion" if self.is_estimated else "from the ECG"
        return f"End-diastole, {source}: frame {', '.join(map(str, self.frames))}."


def end_diastolic_frames(run: Run | Case, progress: Progress = ignore_progress) -> EndDiastole:
    """Return the frames in which the arteries rest and are least foreshortened.

    Parameters
    ----------
    run : Run or Case

    Returns
    -------
    EndDiastole
        Its `frames` are those at the ECG's R waves. Without any, `is_estimated` is true, and they
        are those in which the filled tree is widest before it contracts. There may be none.

    Examples
    --------
    >>> frames, is_estimated = xa.end_diastolic_frames(xa.make_phantom(size_px=256).run)
    >>> is_estimated  # the phantom has no ECG
    True
    """
    case = as_case(run)
    ecg, count = case.run.ecg, case.run.frame_count
    if frames := [index for index in (ecg.r_wave_frames if ecg else ()) if 0 <= index < count]:
        return EndDiastole(frames, False)
    return EndDiastole(case.tree_motion(progress).end_diastolic_frames(case.run.frames_per_s), True)


def _narrowest(lumen: Lumen, is_near: Mask, like: Lesion) -> Lesion | None:
    """A frame in which much of the lesion is hidden says nothing about it."""
    shares = np.where(is_near, lumen.diameter / lumen.reference, np.nan)
    if lumen.obstacle or np.isfinite(shares).sum() < 0.7 * is_near.sum() or not is_near.any():
        return None
    at = int(np.nanargmin(shares))
    if abs(np.log(lumen.reference[at] / like.reference_diameter)) > np.log(_SAME_VESSEL):
        return None
    found = lumen.calibre.lesion_at(at)
    return None if found.reason else found
