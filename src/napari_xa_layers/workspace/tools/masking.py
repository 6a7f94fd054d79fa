"""Proposing masks and traces, correcting them, and reviewing them frame by frame."""

from collections.abc import Sequence
from functools import partial

from napari_xa_layers.annotation import Annotations, Case, editing
from napari_xa_layers.annotation.mask_editing import (
    with_branch_removed,
    with_mask_carried,
    with_masks_proposed,
)
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.progress import Progress
from napari_xa_layers.workspace.desk import Desk
from napari_xa_layers.workspace.tool import Press, Tool
from napari_xa_layers.workspace.tools.pen import Pen

_SUGGESTED_FRAMES = 10


class TracePen(Pen):
    @property
    def hint(self) -> str:
        opened, index = self._desk.require_current(), self._desk.frame_index
        work, frame = opened.annotations, self._frame(index)
        hints = (
            (self.first_clicks(index), "Click a second point further along the vessel."),
            (self.is_under_way, "Click to go on along the vessel, or press Enter to finish."),
            (self.selected, "Name this trace, drag it, or press Del."),
            (
                frame.has_proposed_marks,
                "Check the proposal and correct it, then Accept (A) or Reject (R).",
            ),
            (frame.awaits_review, "This frame has a proposed lesion; review it in Lumen."),
            (
                opened.run.calibration is None and frame.needs_spacing,
                "CNR needs the pixel spacing, which this run lacks. Open Calibration below.",
            ),
            (
                frame.foreground and not (frame.needs_spacing or frame.background),
                "Now paint some background.",
            ),
            (work.unreviewed_frames, "Some frames are unreviewed; they are pink on the timeline."),
            (frame.is_measurable, "Mask or trace more frames, or go on to measure."),
        )
        first = "Go to a well-filled frame (W). Propose its mask (M), or click along a vessel."
        return next((hint for applies, hint in hints if applies), first)


class BranchRemover(Tool):
    hint = "Click a piece or a branch of the mask to remove it."

    def __init__(self, desk: Desk) -> None:
        self._desk = desk

    def click(self, press: Press) -> None:
        if press.is_left:
            self._desk.edit(
                lambda case, _: with_branch_removed(
                    case.annotations, press.index, press.point, press.reach_px
                )
            )


def propose_mask(desk: Desk) -> None:
    if desk.require_current().annotations.frame(desk.frame_index).mask:
        raise InputError("This frame has a mask; reject or delete it to get a new one.")
    _propose_masks(desk, [desk.frame_index], "")


def propose_all_masks(desk: Desk) -> None:
    _propose_masks(desk, range(desk.require_current().run.frame_count), "Finding the vessels…")


def delete_mask(desk: Desk) -> None:
    opened, index = desk.require_current(), desk.frame_index
    frame = opened.annotations.frame(index).but(mask=(), mask_reviewed=True, mask_proposed_by="")
    opened.edit(opened.annotations.with_frames({index: frame}))


def suggest_tree(desk: Desk) -> None:
    index = desk.frame_index
    desk.put_tool_away()
    desk.edit(lambda case, _: editing.with_suggested_tree(case.annotations, index, case.finder))


def carry(desk: Desk, reach: int) -> None:
    """Propose this frame's mask or, if it has none, its traces for the frames around it."""
    index = desk.frame_index
    has_mask = desk.require_current().annotations.frame(index).mask
    carried = with_mask_carried if has_mask else editing.with_traces_carried

    def change(case: Case, progress: Progress) -> Annotations:
        return carried(case.annotations, index, reach, case.finder, progress)

    desk.put_tool_away()
    desk.edit(change, partial(_go_to_unreviewed, desk), "Carrying to the neighbours…")


def review(desk: Desk, *, accept: bool) -> None:
    """Accept or reject this frame's proposals, and go to the next frame that has some."""
    opened, index = desk.require_current(), desk.frame_index
    frame = opened.annotations.frame(index)
    if desk.tool is desk.home_tool:  # a brush stays in hand
        desk.put_tool_away()
    reviewed = frame.accepted() if accept else frame.rejected()
    opened.edit(opened.annotations.with_frames({index: reviewed}))
    _go_to_unreviewed(desk)


def go_to_annotated(desk: Desk, direction: int) -> None:
    if not (frames := list(desk.require_current().annotations.frames)):
        raise InputError("No frame is annotated yet.")
    go_to_next_of(desk, frames, direction)


def go_to_well_filled(desk: Desk) -> None:
    """Go to the best-filled frame or, from one of the best, to the next best."""
    finder, index = desk.require_current().case.finder, desk.frame_index

    def go(frames: list[int]) -> None:
        if not frames:
            raise InputError("No frame of this run shows filled vessels.")
        if desk.frame_index == index:  # whoever has moved on meanwhile is not pulled back
            rank = frames.index(index) + 1 if index in frames else 0
            desk.go_to_frame(frames[rank % len(frames)])
        desk.say(f"Well-filled frames, best first: {', '.join(map(str, frames))}.")

    rate = partial(finder.well_filled_frames, _SUGGESTED_FRAMES)
    desk.edits.compute(rate, go, "Rating the frames…")


def go_to_next_of(desk: Desk, frames: Sequence[int], direction: int = 1) -> None:
    index, ordered = desk.frame_index, frames[::direction]
    onward = (other for other in ordered if (other - index) * direction > 0)
    desk.go_to_frame(next(onward, ordered[0]))


def _go_to_unreviewed(desk: Desk) -> None:
    work = desk.require_current().annotations
    if frames := [index for index, frame in work.frames.items() if frame.has_proposed_marks]:
        go_to_next_of(desk, frames)


def _propose_masks(desk: Desk, indices: Sequence[int], caption: str) -> None:
    def tell() -> None:
        work = desk.require_current().annotations
        if not any(work.frame(index).mask for index in indices):
            desk.say("No filled vessel was found.")

    desk.edit(
        lambda case, progress: with_masks_proposed(
            case.annotations, indices, case.finder, progress
        ),
        tell,
        caption,
    )
