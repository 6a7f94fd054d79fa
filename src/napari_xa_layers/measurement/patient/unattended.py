"""Measuring a run without a click. All that comes of it is a proposal."""

from napari_xa_layers.annotation import Annotations, Case
from napari_xa_layers.annotation.flow_editing import with_flows_proposed
from napari_xa_layers.annotation.lesion_editing import with_further_lesions, with_segments
from napari_xa_layers.core.progress import Progress, ignore_progress, part_of


def with_findings_proposed(case: Case, progress: Progress = ignore_progress) -> Annotations:
    """Propose lesions and flow beside what the user has measured."""
    work = case.annotations
    if needs_search(work.lesion_search):
        work = with_further_lesions(work, case.finder, part_of(progress, 0, 0.5))
    elif work.segments_shown is None:  # an earlier release has searched
        work = with_segments(work, case.finder.lesions(part_of(progress, 0, 0.5)))
    if needs_search(work.flow_search):
        work = with_flows_proposed(case.with_annotations(work), part_of(progress, 0.5, 1))
    return work


def needs_search(last_note: str) -> bool:
    """A search that proposed something is not repeated, or what was rejected would come back.

    An empty one is, since another finder, polarity or cover may now give more.
    """
    return not last_note or last_note.startswith("No ")


def could_not_search(note: str) -> bool:
    return note.startswith("No lesions were sought")
