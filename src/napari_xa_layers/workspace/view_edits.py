"""Changing the work on several views in turn, whether they are open or not."""

from collections.abc import Callable, Sequence
from functools import partial

from napari_xa_layers.annotation import Annotations, Case
from napari_xa_layers.core.errors import explain
from napari_xa_layers.core.progress import Progress
from napari_xa_layers.workspace.desk import Desk
from napari_xa_layers.workspace.jobs import Action, Queue
from napari_xa_layers.workspace.open_case import OpenCase
from napari_xa_layers.workspace.view import OnDisk, View

Change = Callable[[Case, Progress], Annotations]


class ViewEdits:
    """Each change goes through an `OpenCase`, as any other edit does.

    Unlike the edits of the current run, these go on when another run is chosen.
    """

    def __init__(self, desk: Desk, on_change: Callable[[View], object]) -> None:
        self._desk, self._on_change = desk, on_change
        self.queue = Queue(desk.jobs)

    def apply(
        self,
        changes: Sequence[tuple[View, Change]],
        on_success: Action = lambda: None,
        caption: str = "",
    ) -> None:
        """Line up the changes. If any fails or is not saved, that is told in the end."""
        failures: dict[View, str] = {}

        def finish() -> None:
            views_of: dict[str, list[str]] = {}
            for view, why in failures.items():
                views_of.setdefault(why, []).append(view.name)
            if failures:
                text = " ".join(f"{', '.join(names)}: {why}" for why, names in views_of.items())
                self._desk.say(text, is_complaint=True)
            else:
                on_success()

        for number, (view, change) in enumerate(changes, start=1):
            shown = caption and f"{caption} view {number} of {len(changes)}…"
            self.queue.add(partial(self._start, view, change, shown, failures))
        self.queue.add(finish)

    def _start(self, view: View, change: Change, caption: str, failures: dict[View, str]) -> None:
        model = self._desk.model

        def work(progress: Progress) -> tuple[OpenCase, Annotations, Annotations] | Exception:
            try:
                opened = view.editable()
                case = opened.case if opened.case.model is model else opened.case.with_model(model)
                return opened, case.annotations, change(case, progress)
            except Exception as error:  # one view must not stop the others
                return error

        def adopt(outcome: tuple[OpenCase, Annotations, Annotations] | Exception) -> None:
            if isinstance(outcome, Exception):
                self._desk.complain(outcome)
                failures[view] = f"Nothing was done. {explain(outcome)}"
                return
            started_on, before, after = outcome
            # The run may have been opened or closed meanwhile. A closed case still saves.
            opened = view.in_memory or started_on
            view.unsaved = None if view.opened else opened
            opened.edit(after, before)
            opened.retry_saving()
            self.queue.compute(partial(_saved, opened), partial(settle, opened))

        def settle(opened: OpenCase, saved: OnDisk) -> None:
            if problem := opened.saving_problem:
                failures[view] = f"The change is not saved, and is lost if you quit. {problem}"
            elif view.unsaved is opened:
                view.unsaved, view.saved = None, saved
            self._on_change(view)

        self.queue.compute(work, adopt, caption)


def _saved(opened: OpenCase, _progress: Progress) -> OnDisk:
    opened.wait_until_saved()
    return OnDisk.read(opened.run)
