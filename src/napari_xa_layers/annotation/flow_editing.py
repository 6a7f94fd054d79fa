"""Adding, correcting and proposing flow traces. Each function returns a changed copy."""

import numpy as np

from napari_xa_layers.annotation.case import Case
from napari_xa_layers.annotation.model import Annotations, FlowTrace, Trace, trace_along
from napari_xa_layers.core.progress import Progress, ignore_progress, part_of
from napari_xa_layers.vessels.flow.courses import path_to_landmark
from napari_xa_layers.vessels.flow.tree_motion import vessel_areas
from napari_xa_layers.vessels.syntax import MAIN_COURSES

#: So many of the fullest frames are tried for a tree with names.
_FRAMES_TRIED = 3
#: A shorter artery, as a share of the frame's side, does not reach its landmark.
_SHORTEST_ARTERY = 0.4


def with_flow_replaced(
    work: Annotations, index: int, flow_id: str, new: FlowTrace | None
) -> Annotations:
    """Replace a frame's flow trace, or add it. Without `new`, this deletes."""
    frame = work.frame(index)
    flows = {flow.id: flow for flow in frame.flows} | {flow_id: new}
    return work.with_frames({index: frame.but(flows=tuple(filter(None, flows.values())))})


def with_flow_along(
    case: Case, index: int, trace: Trace, progress: Progress = ignore_progress
) -> Annotations:
    """Time the agent along a new or changed trace. The user's frames go with the old path."""
    flow = FlowTrace(trace=trace).timed(case.run, case.passage(index, trace, progress).transit)
    return with_flow_replaced(case.annotations, index, trace.id, flow)


def with_flows_proposed(case: Case, progress: Progress = ignore_progress) -> Annotations:
    """Propose the main arteries in place of earlier proposals, except those already reviewed."""
    work, finder = case.annotations, case.finder
    for index, flow in work.flows:
        work = with_flow_replaced(work, index, flow.id, flow if flow.reviewed else None)
    index, traces, why_none = _main_arteries(case, part_of(progress, 0, 0.4))
    measured = {flow.trace.vessel for _, flow in work.flows}
    for done, trace in enumerate(traces):
        if trace.vessel not in measured:
            own = part_of(progress, *(0.4 + 0.6 * np.array([done, done + 1]) / len(traces)))
            proposed = trace.but(proposed_by=finder.model.name)
            work = with_flow_along(case.with_annotations(work), index, proposed, own)
    names = " and the ".join(trace.vessel for trace in traces)
    note = f"Found the {names} in frame {index}."
    return work.but(flow_search=note if traces else f"No flow is proposed, as {why_none}.")


def _main_arteries(case: Case, progress: Progress) -> tuple[int, list[Trace], str]:
    fullest = np.argsort(-vessel_areas(case.run, case.finder, progress))[:_FRAMES_TRIED].tolist()
    for index in fullest:
        tree = case.finder.named_tree(index)
        paths = {artery: path_to_landmark(tree, artery) for artery in MAIN_COURSES}
        traces = [
            trace_along(path, vessel=artery, reviewed=False)
            for artery, path in paths.items()
            if path is not None and len(path) >= _SHORTEST_ARTERY * max(case.run.frame_shape)
        ]
        if traces:
            return index, traces, ""
    return fullest[0], [], tree.reason or "no main artery is seen along enough of its length"
