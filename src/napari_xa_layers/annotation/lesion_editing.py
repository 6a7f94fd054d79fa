"""Proposing lesions as traces, and labelling them. Each function returns a changed copy."""

from collections.abc import Iterable
from math import dist
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from napari_xa_layers.annotation.model import (
    AcceptedLesion,
    Annotations,
    LesionLabel,
    Trace,
    trace_along,
    with_distinct_ids,
)
from napari_xa_layers.core.progress import Progress, ignore_progress
from napari_xa_layers.vessels.lesions.proposals import ProposedLesion, ProposedLesions
from napari_xa_layers.vessels.lumen.result import Point
from napari_xa_layers.vessels.run_vessels import VesselFinder
from napari_xa_layers.vessels.tracking.motion import VesselMotion

#: A place this near to a trace, as a share of the frame's longer side, lies on it.
_ON_TRACE = 0.012


def with_lesions_of_run(
    work: Annotations, finder: VesselFinder, progress: Progress = ignore_progress
) -> Annotations:
    """Propose the lesions that hold through the heartbeat, each in its best frame."""
    found = finder.lesions(progress)
    return with_segments(with_lesions(work, found, work.frames), found).but(
        lesion_search=found.note
    )


def with_further_lesions(
    work: Annotations, finder: VesselFinder, progress: Progress = ignore_progress
) -> Annotations:
    """As `with_lesions_of_run`, but all traces stay, and no lesion on one of them is proposed."""
    found = finder.lesions(progress)
    further = (lesion for lesion in found if not _is_traced(lesion, work, finder))
    work = with_lesions(work, ProposedLesions(further, found.model), ())
    return with_segments(work, found).but(lesion_search=found.note)


def with_segments(work: Annotations, found: ProposedLesions) -> Annotations:
    """Note which segments a search of the whole run has seen."""
    return work.but(segments_shown=tuple(found.segments.items()))


def _is_traced(lesion: ProposedLesion, work: Annotations, finder: VesselFinder) -> bool:
    """Whether a lesion, carried to a frame with a trace for lesions, comes to lie on that trace."""
    for index, frame in work.frames.items():
        if paths := [trace.path for trace in frame.traces if trace.is_for_lesion]:
            ends = finder.detection(lesion.frame or 0), finder.detection(index)
            place = VesselMotion.between(*ends, lesion.path).moved(lesion.position)
            if cdist(place, np.vstack(paths)).min() <= _ON_TRACE * max(work.frame_shape):
                return True
    return False


def with_lesions(work: Annotations, found: ProposedLesions, searched: Iterable[int]) -> Annotations:
    """Replace the earlier proposals of the searched frames. What is measured is not proposed."""
    frames = {}
    for index in searched:
        frame = work.frame(index)
        frames[index] = frame.but(traces=frame.traces_but_proposed_lesions)
    work, reach_px = work.with_frames(frames), _ON_TRACE * max(work.frame_shape)
    for lesion in found:
        frame = work.frame(index := lesion.frame or 0)
        label, traces = LesionLabel(place=lesion.position, segment=lesion.segment), frame.traces
        near = (t for t in traces if cdist([lesion.position], t.path).min() <= reach_px)
        if (known := next((t for t in near if t.is_for_lesion), None)) is None:
            trace = trace_along(lesion.path, vessel=lesion.artery, reviewed=False)
            trace = trace.but(is_for_lesion=True, withholds_doubt=True, proposed_by=found.model)
            traces += (trace.but(labels=(label,)),)
        elif not known.reviewed:  # a second lesion on one proposed trace
            traces = tuple(t.but(labels=(*t.labels, label)) if t is known else t for t in traces)
        work = work.with_frames({index: frame.but(traces=with_distinct_ids(traces))})
    return work


def accepted_lesions(trace: Trace, index: int) -> tuple[AcceptedLesion, ...]:
    """Return what was accepted along a trace of a frame.

    Older files store no values. There, labels still give the lesions' places, and a heartbeat
    also has the values in its own frame.
    """
    if trace.accepted or not trace.reviewed:
        return trace.accepted.lesions if trace.accepted else ()
    places, followed = [label.place for label in trace.labels], []
    for beat in trace.heartbeats:
        followed.append(AcceptedLesion(place=beat.place, sizes=beat.lesions.get(index)))
        reach_px = max(max(one.length, one.reference_diameter) for one in beat.lesions.values())
        places = [place for place in places if dist(place, beat.place) > reach_px]
    return (*followed, *(AcceptedLesion(place=place) for place in places))


def with_label(trace: Trace, old: LesionLabel | None, place: Point, **changes: Any) -> Trace:
    """Change a lesion's label, or give it its first."""
    row, column = np.asarray(place, float).tolist()
    new = (old or LesionLabel(place=(row, column))).but(**changes)
    return trace.but(labels=(*(label for label in trace.labels if label != old), new))
