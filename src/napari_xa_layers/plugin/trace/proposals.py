"""What the program proposes, and reviewing it frame by frame."""

from functools import partial

from qtpy.QtWidgets import QSpinBox

from napari_xa_layers.annotation import editing
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.plugin.tools.pen import Pen
from napari_xa_layers.plugin.widgets.controls import button
from napari_xa_layers.plugin.widgets.work_dock import Steps, WorkDock
from napari_xa_layers.vessels.run_vessels import VesselFinder

_SUGGESTED_FRAMES = 10
_USUAL_REACH = 5
_LONGEST_REACH = 50


class Proposals:
    """Its methods are steps: call them through `Steps`."""

    def __init__(self, dock: WorkDock, steps: Steps, pen: Pen) -> None:
        self._dock, self._session, self._steps, self._pen = dock, dock.session, steps, pen
        self._filled: list[int] = []
        queued = steps.queued
        self.filled_button = button(
            "Well filled",
            "Go to the best-filled frame; press again for the next best (W).",
            queued(self.go_to_filled),
        )
        self.tree_button = button(
            "Suggest tree",
            "Propose traces for all clear vessels in this frame (T).",
            queued(self.suggest_tree),
        )
        self.carry_button = button(
            "Carry to neighbours",
            "Propose this frame's traces for the frames around it, snapped again (N).",
            queued(self.carry),
        )
        self.reach = QSpinBox()
        self.reach.setRange(1, _LONGEST_REACH)
        self.reach.setValue(_USUAL_REACH)
        self.reach.setPrefix("± ")
        self.reach.setSuffix(" frames")
        self.reach.setToolTip("How many frames to each side the traces are carried.")
        self.previous_button = button(
            "‹ Annotated",
            "Go to the previous annotated frame (comma).",
            queued(partial(self.jump, -1)),
        )
        self.next_button = button(
            "Annotated ›",
            "Go to the next annotated frame (full stop).",
            queued(partial(self.jump, 1)),
        )
        self.accept_button = button(
            "Accept",
            "Mark this frame as reviewed, and go to the next that is not (A).",
            queued(self.accept),
        )
        self.reject_button = button(
            "Reject",
            "Delete this frame's unreviewed mask and traces, and go to the next such frame (R).",
            queued(self.reject),
        )
        dock.listen(dock.work.run_switched, self._forget_filled)
        dock.listen(dock.session.current_changed, self._forget_filled)

    def go_to_filled(self) -> None:
        if self._filled:
            index = self._session.frame_index
            rank = (
                (self._filled.index(index) + 1) % len(self._filled) if index in self._filled else 0
            )
            self._show_filled(self._filled, rank)
        else:
            find = partial(self._finder.well_filled_frames, _SUGGESTED_FRAMES)
            self._steps.compute(find, self._show_filled, "Rating the frames…")

    def suggest_tree(self) -> None:
        index, finder = self._session.frame_index, self._finder
        self._pen.finish()
        self._steps.edit(lambda run, _: editing.with_suggested_tree(run.annotations, index, finder))

    def carry(self) -> None:
        index, reach, finder = self._session.frame_index, self.reach.value(), self._finder
        self._pen.finish()
        self._steps.edit(
            lambda run, progress: editing.with_traces_carried(
                run.annotations, index, reach, finder, progress
            ),
            self._go_to_unreviewed,
            "Carrying the traces…",
        )

    def accept(self) -> None:
        self._review(keep=True)

    def reject(self) -> None:
        self._review(keep=False)

    def jump(self, direction: int) -> None:
        if not (frames := list(self._session.require_current().annotations.frames)):
            raise InputError("No frame is annotated yet.")
        self._go_to_next_of(frames, direction)

    @property
    def _finder(self) -> VesselFinder:
        return self._session.require_current().annotated.maker.finder

    def _review(self, *, keep: bool) -> None:
        current, index = self._session.require_current(), self._session.frame_index
        frame = current.annotations.frame(index)
        self._pen.finish()
        current.edit(
            current.annotations.with_frames({index: frame.accepted() if keep else frame.rejected()})
        )
        self._go_to_unreviewed()

    def _go_to_unreviewed(self) -> None:
        if frames := self._session.require_current().annotations.unreviewed_frames:
            self._go_to_next_of(frames, 1)

    def _go_to_next_of(self, frames: list[int], direction: int) -> None:
        index, ordered = self._session.frame_index, frames[::direction]
        onward = (other for other in ordered if (other - index) * direction > 0)
        self._session.go_to_frame(next(onward, ordered[0]))

    def _show_filled(self, frames: list[int], rank: int = 0) -> None:
        self._filled = frames
        self._session.go_to_frame(frames[rank])
        self._dock.say(f"Well-filled frames, best first: {', '.join(map(str, frames))}.")

    def _forget_filled(self) -> None:
        self._filled = []
