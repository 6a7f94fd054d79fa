"""The views at hand, grouped by patient, and the current patient's worksheet."""

import secrets
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from psygnal import Signal

from napari_xa_layers.annotation import Annotations, Case
from napari_xa_layers.annotation.editing import with_trace_replaced
from napari_xa_layers.annotation.model import MAX_NAME_LENGTH
from napari_xa_layers.core.calibration import Calibration
from napari_xa_layers.core.errors import InputError, explain
from napari_xa_layers.core.patients import originals_of, patients_of, possible_matches
from napari_xa_layers.core.progress import Progress
from napari_xa_layers.core.run import checked_frame_rate
from napari_xa_layers.io import read_run
from napari_xa_layers.measurement.lumen.readings import reading_at, readings_of
from napari_xa_layers.measurement.patient.lesion_groups import views_words
from napari_xa_layers.measurement.patient.unattended import could_not_search, with_findings_proposed
from napari_xa_layers.measurement.patient.verdicts import verdict_on, with_verdict
from napari_xa_layers.measurement.patient.view_findings import ViewFindings
from napari_xa_layers.measurement.patient.worksheet import Line, Worksheet
from napari_xa_layers.vessels.segmentation.finder_model import FinderModel
from napari_xa_layers.workspace.desk import Desk
from napari_xa_layers.workspace.jobs import Action, Plan, Queue, Work
from napari_xa_layers.workspace.listing import Listing
from napari_xa_layers.workspace.open_case import OpenCase
from napari_xa_layers.workspace.view import OnDisk, View
from napari_xa_layers.workspace.view_edits import ViewEdits

_REVIEW = "Review what is proposed, and read the arteries yourself, because lesions are missed."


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
        self._model = desk.model
        self._reading, self._watching = Queue(desk.jobs), Queue(desk.jobs)
        self._edits = ViewEdits(desk, self._take_change)
        desk.case_switched.connect(self._follow_current)
        desk.work_changed.connect(self._refresh)

    @property
    def groups(self) -> dict[str | None, list[View]]:
        """The views of each patient, with their copies. Those under None belong to nobody yet."""
        identities = [view.identity for view in self.views]
        keys = patients_of(identities)
        groups: dict[str | None, list[View]] = {}
        for view, original in zip(self.views, originals_of(identities, keys), strict=True):
            key = "phantom" if identities[original].is_phantom else keys[original]
            groups.setdefault(key, []).append(view)
        return groups

    @property
    def patient_views(self) -> list[View]:
        """The current patient's views, each once. A run in no group is a patient of its own."""
        once: dict[str, View] = {}
        for view in self._patients_runs:
            if view.identity.copy_key not in once or view is self.chosen:
                once[view.identity.copy_key] = view
        return [view for view in once.values() if not view.problem]

    @property
    def possible_matches(self) -> list[str]:
        """The other groups that may be the current patient, though the files do not prove it."""
        groups = {key: views for key, views in self.groups.items() if key}
        own = next((key for key, views in groups.items() if self.chosen in views), None)
        matches = possible_matches({key: [v.identity for v in groups[key]] for key in groups})
        return [
            *dict.fromkeys(key for keys in matches if own in keys for key in keys if key != own)
        ]

    @property
    def unread_count(self) -> int:
        """How many runs cannot be read, and may be the current patient's."""
        own = self._patients_runs
        return sum(bool(v.problem) and (v in own or not v.listing) for v in self.views)

    @property
    def worksheet(self) -> Worksheet:
        """As far as it is worked out; the views' numbers are those of `patient_views`."""
        views = self.patient_views
        findings = [
            replace(view.findings[0], verdicts=view.work.verdicts)  # these must never lag
            for view in views
            if view.findings and view.work
        ]
        return Worksheet(findings if len(findings) == len(views) else [], self.unread_count)

    @property
    def views_for_spacing(self) -> list[View]:
        """The patient's runs whose files give no spacing, and in which none was measured.

        One number cannot hold for frames of different sizes, so the chosen view's size counts.
        """
        lacking = {
            view: view.listing.frame_shape
            for view in self.patient_views
            if view.listing and view.work and not (view.listing.has_spacing or view.work.gauge)
        }
        first = self.chosen if self.chosen in lacking else next(iter(lacking), None)
        return [view for view, shape in lacking.items() if first and shape == lacking[first]]

    @property
    def unsaved_cases(self) -> list[OpenCase]:
        """Those that are not open, and whose last change is not on the disk yet."""
        return [view.unsaved for view in self.views if view.unsaved]

    @property
    def is_busy(self) -> bool:
        """Whether changes are still on their way to the views' work."""
        return self._edits.queue.is_busy

    @property
    def _patients_runs(self) -> list[View]:
        for key, views in self.groups.items():
            if self.chosen in views:
                return [view for view in views if key or view is self.chosen]
        return []

    def require_all_read(self) -> None:
        """Until a run is read, it looks like nobody's."""
        if not all(view.problem or (view.listing and view.work) for view in self.views):
            raise InputError("The runs are still being read; try again in a moment.")

    def set_shown(self, is_shown: bool) -> None:
        """Runs are looked into only while something shows them."""
        self._is_shown = is_shown
        self._refresh()

    def list_views(self, views: Sequence[View]) -> None:
        """Take a folder's runs in place of the last folder's. Open runs stay."""
        kept = [view for view in self.views if view.in_memory]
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
                view.opened, view.saved = None, OnDisk.left_by(opened)
        self.views = [view for view in self.views if view.in_memory or view.is_listed]
        self._refresh()

    def view_of(self, line: Line) -> View:
        return next(
            v for v in self.views if v.findings and v.findings[0].run_id == line.view.run_id
        )

    def group(self, views: Sequence[View], study_id: str | None = None) -> None:
        """Make these views one patient's. Without a study ID they get a neutral one."""
        self.require_all_read()
        if not (views := [view for view in views if not view.identity.is_phantom]):
            raise InputError("The phantom is no patient's run, so it joins no group.")
        typed = _new_code() if study_id is None else " ".join(study_id.split())
        self.chosen = self.chosen if self.chosen in views else views[0]
        self.set(views, study_id=typed[:MAX_NAME_LENGTH])

    def group_with(self, key: str) -> None:
        """Make the current patient and another group one, under a study ID that either has."""
        views = [*self._patients_runs, *self.groups[key]]
        self.group(views, _study_id_of(views))

    def ungroup(self, views: Sequence[View]) -> None:
        """Take these views, and their copies, out of the current patient's group."""
        runs, taken = self._patients_runs, {view.identity.copy_key for view in views}
        rest = [view for view in runs if view.identity.copy_key not in taken]
        views = [view for view in runs if view not in rest]
        if rest and (verdict := self.worksheet.verdict).views:  # it may be saved with one that goes
            self._edits.apply([(rest[0], lambda case, _: with_verdict(case.annotations, verdict))])
        headers = {view.identity.patient_key for view in rest} - {None}
        if any(view.identity.patient_key in headers for view in views):
            # Their files would bring them together again, unless each part has a code.
            self.set(rest, study_id=_study_id_of(rest) or _new_code())
            self.set(views, study_id=_new_code())
        else:
            self.set(views, study_id="")
        self.chosen = next(iter(rest), self.chosen)

    def set_frame_rate(self, frames_per_s: float) -> None:
        """Give a rate to those of the patient's runs whose files have none."""
        views = [v for v in self.patient_views if v.listing and not v.listing.has_frame_rate]
        self.set(views, frames_per_s=checked_frame_rate(frames_per_s))

    def set_spacing(self, typed: Calibration) -> None:
        """Give a spacing to `views_for_spacing`. Ask first if they were given different ones."""
        views, numbered = self.views_for_spacing, self.patient_views
        own = {view.work.calibration for view in views if view.work} - {None}
        question = "You have typed different spacings for these views. Replace them all?"
        if views and (len(own) < 2 or self._desk.confirm(question)):
            self.set(views, calibration=typed)
            which = views_words(numbered.index(view) + 1 for view in views)
            self._desk.say(f"The spacing of {which} is now {typed.describe()}.")

    def edit_verdict(self, views: Sequence[View], **changes: Any) -> None:
        """Change what is said of the patient who has these views. One of them must be open.

        It is saved with the current run if that is among them, so Undo takes it back.
        """
        cases = [view.opened for view in views if view.opened]
        if not cases:
            raise InputError("Open one of this patient's views first.")
        opened = self._desk.current if self._desk.current in cases else cases[0]
        works = [view.work for view in views if view.work]
        keys = tuple(sorted({work.view_key for work in works}))
        saved = [verdict for work in works for verdict in work.verdicts]
        revision = max((verdict.revision for verdict in saved), default=0) + 1
        new = verdict_on(keys, saved).but(views=keys, revision=revision, **changes)
        opened.edit(with_verdict(opened.annotations, new))
        self._refresh()

    def set(self, views: Sequence[View], **values: Any) -> None:
        def change(case: Case, _progress: Progress) -> Annotations:
            return case.annotations.but(**values)

        self._edits.apply([(view, change) for view in views if not view.problem])

    def propose_findings(self) -> None:
        self.require_all_read()
        views = self.patient_views

        def tell() -> None:
            notes = [view.work.lesion_search if view.work else "" for view in views]
            gaps = [
                f"View {n}: {note}" for n, note in enumerate(notes, 1) if could_not_search(note)
            ]
            if count := self.unread_count:
                gaps.append(f"Runs that could not be read: {count}.")
            self._desk.say(" ".join([*(gaps or ["All views are searched."]), _REVIEW]))

        self._edits.apply([(view, with_findings_proposed) for view in views], tell, "Measuring")

    def catch_up(self, then: Action | None = None) -> None:
        """Take in what other windows have saved. `then` comes once all views are up to date."""
        if self._watching.is_busy and not then:
            return
        cases = [view.in_memory for view in self.views if view.in_memory]
        known = [(v, v.saved) for v in self.views if v.saved and not (v.in_memory or v.problem)]

        def look(progress: Progress) -> list[tuple[View, OnDisk, str, object]]:
            for opened in cases:
                opened.wait_until_saved()
            return [
                (view, old, *_attempt("saved", partial(_saved_work, view), progress))
                for view, old in known
                if old.is_stale
            ]

        def adopt(news: list[tuple[View, OnDisk, str, object]]) -> None:
            for view, old, field, value in news:
                if view.saved is old:
                    setattr(view, field, value)
            for opened in cases:
                opened.check_saving()
            if news:
                self._refresh()
            if then:
                then()

        for opened in cases:
            opened.check_saving()
        self._watching.add(partial(self._watching.compute, look, adopt))

    def join(self, lines: Sequence[Line]) -> None:
        """Join readings as one lesion, together with those that they are already joined to."""
        sheet = self.worksheet
        if len(lines) < 2 or any(line.row["kind"] != "lesion" for line in lines):
            raise InputError("Select two or more readings of one lesion, with Ctrl held.")
        earlier = {line.row["joined_as"] for line in lines} - {""}
        self._label(
            [*lines, *(line for line in sheet.lines if line.row.get("joined_as") in earlier)],
            secrets.token_hex(8),
        )

    def part(self, lines: Sequence[Line]) -> None:
        self._label([line for line in lines if line.row.get("joined_as")], "")

    def _label(self, lines: Sequence[Line], joined_as: str) -> None:
        def label(line: Line, case: Case, _progress: Progress) -> Annotations:
            work, index = case.annotations, line.row["frame"]
            for trace in (t for t in work.frame(index).traces if t.id == line.row["trace"]):
                place = line.row["at_row"], line.row["at_column"]
                if reading := reading_at(readings_of(case, index, trace), place):
                    labelled = reading.labelled(joined_as=joined_as)
                    return with_trace_replaced(work, index, trace, labelled)
            raise InputError("The reading has changed meanwhile; select it again.")

        self._edits.apply([(self.view_of(line), partial(label, line)) for line in lines])

    def take_in(self, opened: OpenCase) -> None:
        """A case was opened."""
        run = opened.run
        listed = (v for v in self.views if v.is_listed and not v.opened and v.path == run.path)
        if (view := next(listed, None)) is None:
            self.views.append(view := View(run.name, run.path))
        elif view.work and view.work.run_fingerprint != run.fingerprint:
            view.listing = view.findings = None  # another CD has the same names
            self.views += [View(view.name, None, unsaved=view.unsaved)] if view.unsaved else []
            view.unsaved = None
        view.opened, view.problem = opened, ""
        for other in self.views:
            if (unsaved := other.unsaved) and unsaved.run.fingerprint == run.fingerprint:
                other.unsaved = None
                opened.edit(unsaved.annotations, unsaved.loaded)
        self.views = [one for one in self.views if one.in_memory or one.is_listed]
        self._refresh()

    def _take_change(self, view: View) -> None:
        if view.unsaved and view not in self.views:  # it was closed meanwhile
            view.is_listed = False
            self.views.append(view)
        self._refresh()

    def _follow_current(self) -> None:
        current = self._desk.current
        self.chosen = next((v for v in self.views if current and v.opened is current), self.chosen)

    def _refresh(self) -> None:
        if self._model is not self._desk.model:
            self._model = self._desk.model
            self._reading.clear()
            for view in self.views:
                view.findings = None
        self._reading.refresh(self._plan)
        self.changed.emit()

    def _plan(self) -> Plan | None:
        """Find out the next thing that is missing: first what every view needs."""
        views = [view for view in self.views if not view.problem] if self._is_shown else []
        model = self._desk.model
        if view := next((view for view in views if view.listing is None), None):
            run, path = view.in_memory and view.in_memory.case.run_as_read, view.path
            return self._finding_out(
                view, "listing", lambda _: Listing.of(run or read_run(str(path)))
            )
        if view := next((view for view in views if view.work is None), None):
            return self._finding_out(view, "saved", partial(_saved_work, view))
        for view in self.patient_views:
            if view in views and (view.findings is None or view.findings[1] is not view.work):
                return self._finding_out(
                    view, "findings", partial(_findings, view, view.work, model)
                )
        return None

    def _finding_out(self, view: View, field: str, work: Work) -> Plan:
        def adopt(outcome: tuple[str, object]) -> None:
            setattr(view, *outcome)
            self._refresh()

        return partial(_attempt, field, work), adopt


def _attempt(field: str, work: Work, progress: Progress) -> tuple[str, object]:
    """Return the field of a view that is to be set, and its value."""
    try:
        return field, work(progress)
    except (InputError, OSError) as error:
        return "problem", explain(error)


def _saved_work(view: View, _progress: Progress) -> OnDisk:
    return OnDisk.read(view.read())


def _new_code() -> str:
    """Long enough that no two groups ever draw the same."""
    return f"group-{secrets.token_hex(8)}"


def _study_id_of(views: Sequence[View]) -> str | None:
    return next((view.identity.given for view in views if view.identity.given), None)


def _findings(
    view: View, work: Annotations | None, model: FinderModel | None, progress: Progress
) -> tuple[ViewFindings, Annotations | None]:
    return ViewFindings.of(view.case(model), progress), work
