"""Adding, correcting and proposing flow traces. Each function returns a changed copy."""

from functools import partial

import numpy as np

from napari_xa_layers.annotation.case import Case
from napari_xa_layers.annotation.model import Annotations, FlowTrace, Rejection, Trace, trace_along
from napari_xa_layers.core.progress import Progress, ignore_progress, part_of
from napari_xa_layers.vessels.injections import injection_at
from napari_xa_layers.vessels.tree.courses import NOT_FOUND, Course


def with_flow_replaced(
    work: Annotations, index: int, flow_id: str, new: FlowTrace | None
) -> Annotations:
    """Replace a frame's flow trace, or add it. Without `new`, this deletes."""
    frame = work.frame(index)
    flows = {flow.id: flow for flow in frame.flows} | {flow_id: new}
    return work.with_frames({index: frame.but(flows=tuple(filter(None, flows.values())))})


def without_flow(work: Annotations, index: int, flow: FlowTrace) -> Annotations:
    """Delete a flow trace. If it is a proposal, that counts as rejecting it."""
    if not flow.reviewed:
        work = work.with_rejection(Rejection(id=flow.id, kind="flow"))
    return with_flow_replaced(work, index, flow.id, None)


def with_flow_along(
    case: Case, index: int, trace: Trace, progress: Progress = ignore_progress
) -> Annotations:
    """Time the agent along a new or changed trace. The user's frames go with the old path."""
    flow = FlowTrace(trace=trace).timed(case.run, case.passage(index, trace, progress).transit)
    return with_flow_replaced(case.annotations, index, trace.id, flow)


def with_flows_proposed(
    case: Case, progress: Progress = ignore_progress, around: int | None = None
) -> Annotations:
    """Propose the main arteries in place of earlier proposals, except those already reviewed.

    Of several injections, the one that the frame `around` lies in is timed.
    """
    work, finder = case.annotations, case.finder
    for index, flow in work.flows:
        work = with_flow_replaced(work, index, flow.id, flow if flow.reviewed else None)
    courses = finder.main_courses(part_of(progress, 0, 0.4), around)
    injection = partial(injection_at, finder.injections())
    own = {injection(course.frame) for course in courses.values()}
    measured = {flow.trace.vessel for index, flow in work.flows if injection(index) in own}
    found = {artery: course for artery, course in courses.items() if not course.reason}
    for done, (artery, course) in enumerate(found.items()):
        if artery not in measured:
            share = part_of(progress, *(0.4 + 0.6 * np.array([done, done + 1]) / len(found)))
            trace = trace_along(course.path, vessel=artery, reviewed=False)
            trace = trace.but(proposed_by=finder.model.name)
            work = with_flow_along(case.with_annotations(work), course.frame, trace, share)
    return work.but(flow_search=_note_on(courses))


def _note_on(courses: dict[str, Course]) -> str:
    found = [f"the {name} in frame {one.frame}" for name, one in courses.items() if not one.reason]
    # A run shows the right tree or the left one, so the absence of the other needs no word.
    reasons = dict.fromkeys(
        one.reason
        for name, one in courses.items()
        if one.reason not in ("", NOT_FOUND.format(name))
    )
    why = " and ".join(reasons)
    if not found:
        return f"No flow is proposed, as {why or 'no main artery is found'}."
    return f"Found {' and '.join(found)}{why and f', but {why}'}."
