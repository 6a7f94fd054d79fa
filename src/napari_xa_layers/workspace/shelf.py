"""The views at hand, grouped by patient, and the current patient's worksheet."""

import secrets
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from psygnal import Signal

from napari_xa_layers.annotation import Annotations, Case
from napari_xa_layers.annotation.editing import with_trace_replaced
from napari_xa_layers.annotation.model import MAX_NAME_LENGTH
from napari_xa_layers.core.errors import InputError, explain
from napari_xa_layers.core.progress import Progress
from napari_xa_layers.core.run import checked_frame_rate
from napari_xa_layers.io import read_run
from napari_xa_layers.measurement.lumen.readings import readings_of
from napari_xa_layers.measurement.patient.unattended import with_findings_proposed
from napari_xa_layers.measurement.patient.view_findings import ViewFindings
from napari_xa_layers.measurement.patient.worksheet import Line, Worksheet, patients_of
from napari_xa_layers.vessels.segmentation.finder_model import FinderModel
from napari_xa_layers.workspace.desk import Desk
from napari_xa_layers.workspace.jobs import Plan, Queue, Work
from napari_xa_layers.workspace.listing import Listing
from napari_xa_layers.workspace.open_case import OpenCase
from napari_xa_layers.workspace.view import View, save_change

Change = Callable[[Case, Progress], Annotations]

_SEARCHED = (
    "All views are searched. Review what is proposed, and read the arteries yourself, "
    "because lesions are missed."
)


class Shelf:
    #: The views, or what is known of them, changed.
    changed = Signal()
    #: A folder's runs were listed.
    listed = Signal()

    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        self.views: list[View] = []
        #: The view that was chosen last; its patient is the current one.
        self.chosen: View | None = None
        self._is_shown = False
        # Unlike the edits of the current run, these go on when another run is chosen.
        self._reading, self._editing = Queue(desk.jobs), Queue(desk.jobs)
        desk.case_switched.connect(self._follow_current)
        desk.work_changed.connect(self._refresh)

    @property
    def groups(self) -> dict[str | None, list[View]]:
        """The views of each patient. Those under None belong to nobody yet."""
        known = [
            (
                view.work.study_id if view.work else "",
                view.listing.patient_key if view.listing else None,
            )
            for view in self.views
        ]
        groups: dict[str | None, list[View]] = {}
        for view, key in zip(self.views, patients_of(known), strict=True):
            groups.setdefault(key, []).append(view)
        return groups

    @property
    def patient_views(self) -> list[View]:
        """The current patient's views. A run that is in no group is a patient of its own."""
        for key, views in self.groups.items():
            if self.chosen in views:
                return [v for v in views if (key or v is self.chosen) and not v.problem]
        return []

    @property
    def worksheet(self) -> Worksheet:
        """As far as it is worked out; the views' numbers are those of `patient_views`."""
        views = self.patient_views
        is_whole = all(view.findings for view in views)
        return Worksheet([view.findings[0] for view in views if view.findings and is_whole])

    @property
    def is_busy(self) -> bool:
        """Whether changes are still on their way to the views' work."""
        return self._editing.is_busy

    def set_shown(self, is_shown: bool) -> None:
        """Runs are looked into only while something shows them."""
        self._is_shown = is_shown
        self._refresh()

    def list_views(self, views: Sequence[View]) -> None:
        """Take a folder's runs in place of the last folder's. Open runs stay."""
        kept = [view for view in self.views if view.opened]
        for view in kept:
            view.is_listed = False
        self._reading.clear()
        self.views, self.chosen = [*views, *kept], views[0]
        self.listed.emit()
        self._refresh()

    def choose(self, view: View) -> None:
        self.chosen = view
        self._refresh()

    def link(self, view: View, opened: OpenCase | None) -> None:
        """A listed view has turned out to be a run that is already open."""
        if opened and view in self.views:
            self.views = [
                other for other in self.views if other is view or other.opened is not opened
            ]
            view.opened = opened
            self.choose(view)

    def forget(self, opened: OpenCase) -> None:
        """A case was closed."""
        for view in self.views:
            if view.opened is opened:
                view.opened, view.saved_work = None, opened.annotations
        self.views = [view for view in self.views if view.opened or view.is_listed]
        self._refresh()

    def view_of(self, line: Line) -> View:
        return next(
            v for v in self.views if v.findings and v.findings[0].run_id == line.view.run_id
        )

    def group(self, views: Sequence[View], study_id: str | None = None) -> None:
        """Make these views one patient's. Without a study ID they get a neutral one."""
        typed = f"group-{secrets.token_hex(2)}" if study_id is None else " ".join(study_id.split())
        self.chosen = views[0]
        self.set(views, study_id=typed[:MAX_NAME_LENGTH])

    def set_frame_rate(self, frames_per_s: float) -> None:
        """Give a rate to those of the patient's runs whose files have none."""
        views = [v for v in self.patient_views if v.listing and not v.listing.has_frame_rate]
        self.set(views, frames_per_s=checked_frame_rate(frames_per_s))

    def set(self, views: Sequence[View], **values: Any) -> None:
        for view in views:
            self._edit(view, lambda case, _: case.annotations.but(**values))

    def propose_findings(self) -> None:
        views = self.patient_views
        for number, view in enumerate(views, start=1):
            self._edit(view, with_findings_proposed, f"Measuring view {number} of {len(views)}…")
        self._editing.add(partial(self._desk.say, _SEARCHED))

    def join(self, lines: Sequence[Line]) -> None:
        """Join readings as one lesion, together with those that they are already joined to."""
        sheet = self.worksheet
        if len(lines) < 2 or any(line.row["kind"] != "lesion" for line in lines):
            raise InputError("Select two or more readings of one lesion, with Ctrl held.")
        earlier = {line.row["joined_as"] for line in lines} - {""}
        self._label(
            [*lines, *(line for line in sheet.lines if line.row.get("joined_as") in earlier)],
            secrets.token_hex(4),
        )

    def part(self, lines: Sequence[Line]) -> None:
        self._label([line for line in lines if line.row.get("joined_as")], "")

    def _label(self, lines: Sequence[Line], joined_as: str) -> None:
        def label(line: Line, case: Case, _progress: Progress) -> Annotations:
            work, index = case.annotations, line.row["frame"]
            for trace in work.frame(index).traces:
                if trace.id == line.row["trace"]:
                    readings = readings_of(case, index, trace)
                    reading = readings[min(line.row["lesion"] or 1, len(readings)) - 1]
                    return with_trace_replaced(
                        work, index, trace, reading.labelled(joined_as=joined_as)
                    )
            return work

        for line in lines:
            self._edit(self.view_of(line), partial(label, line))

    def _edit(self, view: View, change: Change, caption: str = "") -> None:
        """Line up a change. An open run can undo it; any other is saved at once."""
        desk = self._desk

        def start() -> None:
            opened = view.opened

            def work(progress: Progress) -> tuple[Annotations, Annotations]:
                case = opened.case if opened else view.case(desk.model)
                after = change(case, progress)
                return case.annotations, after if opened else save_change(case, after)

            self._editing.compute(work, adopt, caption)

        def adopt(outcome: tuple[Annotations, Annotations]) -> None:
            before, after = outcome
            if view.opened:
                view.opened.edit(after, before)
            else:
                view.saved_work = after
            self._refresh()

        if not view.problem:
            self._editing.add(start)

    def take_in(self, opened: OpenCase) -> None:
        """A case was opened."""
        run = opened.run
        listed = (v for v in self.views if v.is_listed and not v.opened and v.path == run.path)
        if (view := next(listed, None)) is None:
            self.views.append(view := View(run.name, run.path))
        elif view.saved_work and view.saved_work.run_fingerprint != run.fingerprint:
            view.listing = view.findings = None  # another CD has the same names
        view.opened, view.problem = opened, ""
        self._refresh()

    def _follow_current(self) -> None:
        current = self._desk.current
        self.chosen = next((v for v in self.views if current and v.opened is current), self.chosen)

    def _refresh(self) -> None:
        self._reading.refresh(self._plan)
        self.changed.emit()

    def _plan(self) -> Plan | None:
        """Find out the next thing that is missing: first what every view needs."""
        views = [view for view in self.views if not view.problem] if self._is_shown else []
        model = self._desk.model
        if view := next((view for view in views if view.listing is None), None):
            run, path = view.opened and view.opened.case.run_as_read, view.path
            return self._finding_out(
                view, "listing", lambda _: Listing.of(run or read_run(str(path)))
            )
        if view := next((view for view in views if view.work is None), None):
            return self._finding_out(view, "saved_work", partial(_saved_work, view))
        for view in self.patient_views:
            if view in views and (view.findings is None or view.findings[1] is not view.work):
                return self._finding_out(
                    view, "findings", partial(_findings, view, view.work, model)
                )
        return None

    def _finding_out(self, view: View, field: str, work: Work) -> Plan:
        def attempt(progress: Progress) -> tuple[str, object]:
            try:
                return field, work(progress)
            except (InputError, OSError) as error:
                return "problem", explain(error)

        def adopt(outcome: tuple[str, object]) -> None:
            setattr(view, *outcome)
            self._refresh()

        return attempt, adopt


def _saved_work(view: View, _progress: Progress) -> Annotations:
    return view.case(None).annotations


def _findings(
    view: View, work: Annotations | None, model: FinderModel | None, progress: Progress
) -> tuple[ViewFindings, Annotations | None]:
    return ViewFindings.of(view.case(model), progress), work
