"""A run that is open, with all that the user has done to it."""

from collections import deque

from psygnal import Signal

from napari_xa_layers.annotation.annotated_run import AnnotatedRun, RegionMaker
from napari_xa_layers.annotation.changes import changed_frames, describe_change
from napari_xa_layers.annotation.merge import merge
from napari_xa_layers.annotation.model import Annotations
from napari_xa_layers.annotation.store import Store
from napari_xa_layers.core.calibration import Calibration
from napari_xa_layers.core.record import LastSeparation, MethodChoice
from napari_xa_layers.core.run import Run
from napari_xa_layers.separation.separator import Separator
from napari_xa_layers.vessels.catheter import Gauge
from napari_xa_layers.workspace.autosave import Autosave
from napari_xa_layers.workspace.motion_guides import MotionGuides
from napari_xa_layers.workspace.result import Result

_UNDO_STEPS = 200


class OpenRun:
    """Build it off the GUI thread, as it reads the pixels; use it on that thread alone.

    The work saved for the run comes back, and every change is saved. `run` and `annotated`
    never change in place, so other threads may hold them.
    """

    #: One of the user's overrides changed, and `run` is a new object.
    run_changed = Signal()
    #: A result was added, replaced, finished or removed.
    results_changed = Signal()
    #: `annotations` and `annotated` are new objects.
    annotations_changed = Signal()
    #: A sentence about the saved work that the user must see; it comes from `check_saving`.
    saving_noticed = Signal(str)

    def __init__(self, run: Run) -> None:
        self.run_as_read = run
        self.store = Store(run)
        saved = self.store.load()
        self.annotated = AnnotatedRun(
            RegionMaker(saved.annotations.applied_to(run)), saved.annotations
        )
        self.results: dict[str, Result] = {}
        self._autosave = Autosave(self.store, saved.annotations)
        self._unread_note = saved.note
        self._done: deque[tuple[Annotations, Annotations]] = deque(maxlen=_UNDO_STEPS)
        self._undone: deque[tuple[Annotations, Annotations]] = deque()
        # Of the run as it was read, since Undo can go back to the text that is found.
        _ = run.cautions, run.usable_pixels
        #: What is on show; it is saved when the run is closed.
        self.view = saved.annotations.last_view
        self.guides = MotionGuides()
        #: What `default` stood for when the run was opened.
        self.default_choice = Separator.for_run(self.run).choice

    @property
    def run(self) -> Run:
        return self.annotated.run

    @property
    def annotations(self) -> Annotations:
        return self.annotated.annotations

    @property
    def last_choice(self) -> LastSeparation | None:
        """The settings of the last separation, also from an earlier day."""
        return self.annotations.last_separation

    def calibrate(self, calibration: Calibration | None, gauge: Gauge | None = None) -> None:
        """Set the spacing, and what it was measured on; None goes back to the run's file."""
        self.edit(self.annotations.but(calibration=calibration, gauge=gauge))

    def set_frame_rate(self, frames_per_s: float) -> None:
        self.edit(self.annotations.but(frames_per_s=float(frames_per_s)))

    def set_bright_contrast(self, bright: bool) -> None:
        self.edit(self.annotations.but(bright_contrast=bool(bright)))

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
            annotated = self._with(changed)
            if goes_on and self._done and self._done[-1][1] is current:
                current = self._done.pop()[0]
            self._done.append((current, changed))
            self._undone.clear()
            self._adopt(annotated)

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

    def add_result(self, result: Result) -> None:
        """Keep a result in place of any earlier one of its method."""
        record = result.record
        self.results[record.method] = result
        self.remember_choice(record)
        self.results_changed.emit()

    def remember_choice(self, choice: MethodChoice | None) -> None:
        last = choice and LastSeparation.model_validate(choice.model_dump())
        if last != self.last_choice:
            self._adopt(self._with(self.annotations.but(last_separation=last)))

    def is_stale(self, result: Result) -> bool:
        return result.is_stale(self.run, self.guides.given)

    def remove_result(self, method: str) -> None:
        if self.results.pop(method, None):
            self.results_changed.emit()

    def check_saving(self) -> None:
        """Take in what another window saved, and tell of it. Call it now and then."""
        if note := self._unread_note:
            self._unread_note = None
            self.saving_noticed.emit(note)
        if merged := self._autosave.with_work_of_others(self.annotations):
            self._adopt(self._with(merged), save=False)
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
        if self.view != self.annotations.last_view:
            self.annotated = self._with(self.annotations.but(last_view=self.view))
            self._autosave.submit(self.annotations)
        elif self._autosave.problem:
            self._autosave.submit(self.annotations)
        self.wait_until_saved()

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
            self._adopt(self._with(merge(after, before, self.annotations)))

    def _with(self, annotations: Annotations) -> AnnotatedRun:
        if annotations.given == self.annotations.given:
            return AnnotatedRun(self.annotated.maker, annotations)
        return AnnotatedRun(RegionMaker(annotations.applied_to(self.run_as_read)), annotations)

    def _adopt(self, annotated: AnnotatedRun, *, save: bool = True) -> None:
        run, self.annotated = self.run, annotated
        if save:
            self._autosave.submit(self.annotations)
        if self.run is not run:
            self.run_changed.emit()
        self.annotations_changed.emit()
