"""Measuring a run without a click. All that comes of it is a proposal."""

from napari_xa_layers.annotation import Annotations, Case
from napari_xa_layers.annotation.flow_editing import with_flows_proposed
from napari_xa_layers.annotation.lesion_editing import with_lesions_of_run
from napari_xa_layers.core.progress import Progress, ignore_progress, part_of


def with_findings_proposed(case: Case, progress: Progress = ignore_progress) -> Annotations:
    """Look for what nobody has looked for yet, so that what was rejected does not come back."""
    work = case.annotations
    has_lesions = any(
        trace.is_for_lesion for frame in work.frames.values() for trace in frame.traces
    )
    if not (work.lesion_search or has_lesions):
        work = with_lesions_of_run(work, case.finder, part_of(progress, 0, 0.5))
    if not (work.flow_search or work.flows):
        work = with_flows_proposed(case.with_annotations(work), part_of(progress, 0.5, 1))
    return work
