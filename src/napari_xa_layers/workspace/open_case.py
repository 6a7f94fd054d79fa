"""A case that is being worked on: its undo, its saving and its separations."""

from collections import deque
from typing import Any

from psygnal import Signal

from napari_xa_layers.annotation.case import Case, open_case
from napari_xa_layers.annotation.changes import changed_frames, describe_change
from napari_xa_layers.annotation.merge import merge
from napari_xa_layers.annotation.model import Annotations
from napari_xa_layers.annotation.store import Store
from napari_xa_layers.core.calibration import Calibration
from napari_xa_layers.core.patients import Identity
from napari_xa_layers.core.record import LastSeparation, MethodChoice
from napari_xa_layers.core.run import Run
from napari_xa_layers.vessels.calibration.known_size import Gauge
from napari_xa_layers.vessels.segmentation.finder_model import FinderModel
from napari_xa_layers.workspace.autosave import Autosave
from napari_xa_layers.workspace.last_view import load_view, save_view
from napari_xa_layers.workspace.result import Result

_UNDO_STEPS = 200


class OpenCase:
    """Build it off the GUI thread, as it reads the pixels; use it on that thread alone.

    The work saved for the run comes back, and every change is saved. `run` and `case`
    never change in place, so other threads may hold them.
    """

    #: One of the user's overrides changed, and `run` is a new object.
    run_changed = Signal()
    #: `annotations` and `case` are new objects.
    changed = Signal()
    #: A sentence about the saved work that the user must see; it comes from `check_saving`.
    saving_noticed = Signal(str)

    def __init__(self, run: Run, *, is_for_show: bool = True) -> None:
        self.store, self.case = Store(run), open_case(run)
        #: The work as it was saved when the run was opened.
        self.loaded = self.annotations
        #: The frame that was on show when another run was chosen.
        self.frame_index: int | None = None
        self.results: dict[str, Result] = {}
        self._autosave = Autosave(self.store, self.annotations)
        self._unread_note = self.case.notice
        self._done: deque[tuple[Annotations, Annotations]] = deque(maxlen=_UNDO_STEPS)
        self._undone: deque[tuple[Annotations, Annotations]] = deque()
        #: Ready for the GUI thread, as it takes a look at the pixels.
        self.identity = Identity.of(run)
        if is_for_show:
            # Of the run as it was read, since Undo can go back to the text that is found.
            _ = run.cautions, run.usable_pixels, run.overlays.has_ink
            _ = run.new_frames, run.bright_contrast
        #: What is on show; it is saved when the run is closed.
        self.view = self._saved_view = load_view(run, self.store)

    @property
    def run(self) -> Run:
        return self.case.run

    @property
    def annotations(self) -> Annotations:
        return self.case.annotations

    @property
    def last_choice(self) -> LastSeparation | None:
        """The settings of the last separation, also from an earlier day."""
        return self.annotations.last_separation

    def calibrate(self, calibration: Calibration | None, gauge: Gauge | None = None) -> None:
        """Set the spacing, and what it was measured on; None goes back to the run's file."""
        self.set(calibration=calibration, gauge=gauge)

    def use_model(self, model: FinderModel | None) -> None:
        if model is not self.case.model:
            self._adopt(self.case.with_model(model), save=False)

    def set(self, **values: Any) -> None:
        """Change fields of the annotations that hold for the whole run."""
        self.edit(self.annotations.but(**values))

    def edit(
        self, after: Annotations, before: Annotations | None = None, *, goes_on: bool = False
    ) -> None:
        """Make a change that can be undone.

        A change worked out in the background gives the annotations that it started from as
        `before`, so that what happened meanwhile is kept. One that `goes_on` from the last,
        as a brush stroke does, is undone together with it.
        """
        current = self.annotations
        changed = after if before is None else merge(before, after, current)
        if changed != current:
            case = self.case.with_annotations(changed)
            if goes_on and self._done and self._done[-1][1] is current:
                current = self._done.pop()[0]
            self._done.append((current, changed))
            self._undone.clear()
            self._adopt(case)

    @property
    def can_undo(self) -> bool:
        return bool(self._done)

    @property
    def can_redo(self) -> bool:
        return bool(self._undone)

    def next_change(self, *, undo: bool) -> tuple[str, list[int]]:
        """What Undo or Redo would change, in words, and in which frames."""
        if not (history := self._done if undo else self._undone):
            return "nothing", []
        return describe_change(*history[-1]), changed_frames(*history[-1])

    def undo(self) -> None:
        self._reverse(self._done, self._undone)

    def redo(self) -> None:
        self._reverse(self._undone, self._done)

    def remember_choice(self, choice: MethodChoice) -> None:
        """Keep a recipe for `measure` and for the next day. Undo leaves it alone."""
        last = LastSeparation.model_validate(choice.model_dump())
        if last != self.last_choice:
            self._adopt(self.case.with_annotations(self.annotations.but(last_separation=last)))

    def check_saving(self) -> None:
        """Take in what another window saved, and tell of it. Call it now and then."""
        if note := self._unread_note:
            self._unread_note = None
            self.saving_noticed.emit(note)
        self._autosave.look_for_news(self.annotations)
        if merged := self._autosave.with_work_of_others(self.annotations):
            self._adopt(self.case.with_annotations(merged), save=False)
            self.saving_noticed.emit(
                "Another window has also changed this run. Its work and yours are merged; where "
                "both changed the same thing, yours holds and theirs is kept as a revision."
            )

    def wait_until_saved(self) -> None:
        self._autosave.wait()

    @property
    def saving_problem(self) -> str | None:
        """Why the user's edits are not on the disk, if they are not."""
        return self._autosave.problem if self._done or self._undone else None

    def save_now(self) -> None:
        """Save the view too, try again what has failed, and wait."""
        if self.view and self.view != self._saved_view:
            save_view(self.run, self.view)
            self._saved_view = self.view
        self.retry_saving()
        self.wait_until_saved()

    def retry_saving(self) -> None:
        if self._autosave.problem:
            self._autosave.submit(self.annotations)

    def close(self) -> None:
        """Finish saving, and let go of the results."""
        self.save_now()
        self.results.clear()

    def _reverse(
        self,
        source: deque[tuple[Annotations, Annotations]],
        target: deque[tuple[Annotations, Annotations]],
    ) -> None:
        if source:
            before, after = source.pop()
            target.append((after, before))
            self._adopt(self.case.with_annotations(merge(after, before, self.annotations)))

    def _adopt(self, case: Case, *, save: bool = True) -> None:
        run, self.case = self.run, case
        if save:
            self._autosave.submit(self.annotations)
        if self.run is not run:
            self.run_changed.emit()
        self.changed.emit()
