"""What a user does to traces. Each function returns a changed copy."""

import numpy as np
from scipy.spatial import KDTree

from napari_xa_layers.annotation.carry import carry_traces
from napari_xa_layers.annotation.model import (
    ALL_VESSELS,
    MAX_NAME_LENGTH,
    Annotations,
    FrameAnnotation,
    Rejection,
    Trace,
    trace_along,
    with_distinct_ids,
)
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.frames import Array
from napari_xa_layers.core.progress import Progress, ignore_progress
from napari_xa_layers.vessels.paths import pixels_of, straight_path
from napari_xa_layers.vessels.run_vessels import VesselFinder
from napari_xa_layers.vessels.tracing.tracer import Tracer

_SAME_VESSEL_MM = 1.5
#: A carried trace ends where its vessel has faded to this share, as the agent comes or goes.
_FADED_SHARE = 0.45


def vessel_name(text: str) -> str:
    """Return a typed name as it is stored; "all" is no vessel's name."""
    name = " ".join(text.split())[:MAX_NAME_LENGTH]
    return "" if name.lower() == ALL_VESSELS else name


def new_trace(start: Array, stop: Array, tracer: Tracer | None, vessel: str = "") -> Trace:
    """Return a trace between two points; without a tracer, a straight one."""
    path = pixels_of(_leg(start, stop, tracer))
    return Trace(points=(path[0], path[-1]), path=path, vessel=vessel, snapped=bool(tracer))


def extended(trace: Trace, point: Array, tracer: Tracer | None) -> Trace:
    """Return a trace that goes on to another point."""
    path = pixels_of(straight_path(np.vstack([trace.path, _leg(trace.path[-1], point, tracer)])))
    snapped = trace.snapped or bool(tracer)
    return trace.but(points=(*trace.points, path[-1]), path=path, snapped=snapped)


def with_point_moved(trace: Trace, number: int, point: Array, tracer: Tracer | None) -> Trace:
    """Return a trace with one point moved; only the stretches beside that point change."""
    path, at = np.array(trace.path), _positions_of_points(trace)
    head, tail = np.empty((0, 2)), np.empty((0, 2))
    if number > 0:
        head = np.vstack([path[: at[number - 1] + 1], _leg(path[at[number - 1]], point, tracer)])
    if number < len(at) - 1:
        tail = np.vstack([_leg(point, path[at[number + 1]], tracer), path[at[number + 1] :]])
    (moved,) = pixels_of(head[-1:] if len(head) else tail[:1] if len(tail) else point[None])
    return trace.but(
        points=(*trace.points[:number], moved, *trace.points[number + 1 :]),
        path=pixels_of(straight_path(np.vstack([head, [moved], tail]))),
    )


def with_point_inserted(trace: Trace, near: Array) -> tuple[Trace, int]:
    """Return a trace with one more point, on its path next to `near`, and that point's number."""
    position = int(np.hypot(*(trace.path - near).T).argmin())
    number = int(
        np.clip(np.searchsorted(_positions_of_points(trace), position), 1, len(trace.points) - 1)
    )
    points = (*trace.points[:number], trace.path[position], *trace.points[number:])
    return trace.but(points=points), number


def _leg(start: Array | tuple[int, int], stop: Array, tracer: Tracer | None) -> Array:
    ends = np.array([start, stop])
    return tracer.trace(ends) if tracer else straight_path(ends)


def _positions_of_points(trace: Trace) -> list[int]:
    path, positions = np.array(trace.path), [0]
    for point in trace.points[1:]:
        positions.append(positions[-1] + int(np.hypot(*(path[positions[-1] :] - point).T).argmin()))
    return positions


def with_trace_replaced(
    work: Annotations, index: int, old: Trace | None, new: Trace | None
) -> Annotations:
    """Replace a frame's trace; without `old` this adds one, and without `new` it deletes."""
    frame = work.frame(index)
    if old and new and (old.path, old.lumen) != (new.path, new.lumen):
        new = new.but(heartbeats=())
    if old and old.is_proposed_lesion and new is None:
        work = work.with_rejection(Rejection(id=old.id, kind="lesion", count=len(old.labels) or 1))
    traces = [new if old and trace.id == old.id else trace for trace in frame.traces]
    if old is None and new not in traces:
        traces.append(new)
    return work.with_frames({index: frame.but(traces=with_distinct_ids(filter(None, traces)))})


def with_suggested_tree(work: Annotations, index: int, finder: VesselFinder) -> Annotations:
    """Propose traces for all the clear vessels of a frame."""
    tree, model = finder.named_tree(index), finder.model.name
    traces = tuple(
        trace_along(path, vessel=tree.name_of(path).artery, reviewed=False).but(proposed_by=model)
        for path in finder.tree(index)
    )
    if not traces:
        raise InputError("No vessel stands out in this frame; go to a well-filled one.")
    return work.with_frames({index: _with_proposals(work.frame(index), traces, finder)})


def with_traces_carried(
    work: Annotations,
    index: int,
    reach: int,
    finder: VesselFinder,
    progress: Progress = ignore_progress,
) -> Annotations:
    """Propose a frame's traces for up to `reach` frames on each side, one frame after another."""
    if not (originals := work.frame(index).contrast_traces):
        raise InputError("This frame has no trace to carry; trace a vessel first.")
    faded_at = {t: _FADED_SHARE * _clarity(t, finder.tracer(index)) for t in originals}
    changed: dict[int, FrameAnnotation] = {}
    for step in (1, -1):
        least = faded_at
        for target in range(index + step, index + step * (reach + 1), step):
            if not 0 <= target < work.run_shape[0]:
                break
            progress(len(changed) / (2 * reach))
            tracer = finder.tracer(target)
            carried = carry_traces(tuple(least), finder.tracer(target - step), tracer)
            least = {
                piece: clarity
                for pieces, clarity in zip(carried, least.values(), strict=True)
                for piece in pieces
                if _clarity(piece, tracer) >= clarity
            }
            if not least:
                break
            changed[target] = _with_proposals(work.frame(target), tuple(least), finder)
    if not changed:
        raise InputError("The traced vessels were not found in the neighbouring frames.")
    return work.with_frames(changed)


def _clarity(trace: Trace, tracer: Tracer) -> float:
    return float(-tracer.found.detail[tuple(tracer.found.to_cells(trace.path).T)].mean())


def _with_proposals(
    frame: FrameAnnotation, proposals: tuple[Trace, ...], finder: VesselFinder
) -> FrameAnnotation:
    """Proposals take the place of earlier proposals, and give way to what was reviewed."""
    kept = tuple(trace for trace in frame.traces if trace.reviewed or trace.is_for_lesion)
    if reviewed := [trace.path for trace in frame.contrast_traces if trace.reviewed]:
        traced = KDTree(np.vstack(reviewed) * finder.spacing_mm)
        proposals = tuple(
            trace
            for trace in proposals
            if np.mean(
                traced.query(np.multiply(trace.path, finder.spacing_mm))[0] > _SAME_VESSEL_MM
            )
            > 0.3
        )
    return frame.but(traces=with_distinct_ids(kept + proposals))
