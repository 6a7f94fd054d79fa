"""Starting separations of open cases, one or several in a row."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from psygnal import Signal

from napari_xa_layers.annotation import Case
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.progress import Progress
from napari_xa_layers.separation.recipe import Request
from napari_xa_layers.separation.separator import Separator
from napari_xa_layers.workspace.desk import Desk
from napari_xa_layers.workspace.jobs import Job
from napari_xa_layers.workspace.open_case import OpenCase
from napari_xa_layers.workspace.result import Result
from napari_xa_layers.workspace.separation_job import SeparationJob


@dataclass(frozen=True)
class Purpose:
    """Why a separation is made, and so what the user sees of it."""

    #: Whether it is the user's choice, which `measure` and the next day repeat.
    is_remembered: bool = True
    #: Whether the view goes along with the frames as they are done.
    is_followed: bool = False
    #: Whether it gets a vessel layer alone, and leaves what is on show as it is.
    is_aside: bool = False


WATCHED, CHOSEN = Purpose(is_followed=True), Purpose()
REPEATED, ASIDE = Purpose(is_remembered=False), Purpose(is_remembered=False, is_aside=True)


@dataclass(eq=False)
class Separation:
    opened: OpenCase
    filling: SeparationJob
    purpose: Purpose
    job: Job

    @property
    def result(self) -> Result:
        return self.filling.result


class Separations:
    #: Carries the separation, and the result of the same method that it replaces, if any.
    started = Signal(Separation, object)
    #: It finished, failed or was cancelled.
    ended = Signal(Separation)

    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        self.under_way: list[Separation] = []
        desk.current_changed.connect(self._follow_covers)

    def of(self, opened: OpenCase | None) -> list[Separation]:
        return [s for s in self.under_way if s.opened is opened and not s.job.is_cancelled]

    def request(
        self,
        request: Request,
        frame_range: range | None = None,
        purpose: Purpose = CHOSEN,
        on_start: Callable[[Separation], object] = lambda separation: None,
    ) -> None:
        """From within a queued action: separate the current case."""
        opened = self._desk.require_current()
        case = opened.case

        def prepare(_progress: Progress) -> SeparationJob:
            return SeparationJob(case, _separator_for(case, request), frame_range)

        self._desk.edits.compute(prepare, lambda made: on_start(self._start(opened, made, purpose)))

    def compare(self, methods: Sequence[str]) -> None:
        """Separate with each method in turn, unless its layers are complete and up to date."""
        if not methods:
            raise InputError("Tick at least one method under Methods to compare.")
        opened = self._desk.require_current()
        for position, method in enumerate(methods):
            earlier = opened.results.get(method)
            if not (earlier and earlier.done.all() and not earlier.is_stale(opened.case)):
                request = Request.of(earlier.record) if earlier else Request(method)
                then = partial(self._compare_after, methods[position + 1 :])
                self.request(request, None, ASIDE, then)
                return

    def cancel(self, opened: OpenCase, method: str | None = None) -> None:
        """Stop separating a case, and keep the frames that are done."""
        for separation in self.of(opened):
            if method in (None, separation.result.record.method):
                separation.job.cancel()

    def _compare_after(self, methods: Sequence[str], first: Separation) -> None:
        def go_on(ended: Separation) -> None:
            if ended is first:
                self.ended.disconnect(go_on)
                if methods and not first.job.is_cancelled and first.opened is self._desk.current:
                    self._desk.edits.add(partial(self.compare, methods))

        self.ended.connect(go_on)

    def _start(self, opened: OpenCase, filling: SeparationJob, purpose: Purpose) -> Separation:
        """Its result takes the place of an earlier one of the same method."""
        record = filling.result.record
        self.cancel(opened, record.method)
        earlier, opened.results[record.method] = opened.results.get(record.method), filling.result
        if purpose.is_remembered:
            opened.remember_choice(record)

        def end() -> None:
            self.under_way.remove(separation)
            self.ended.emit(separation)

        job = self._desk.jobs.start(filling.work, None, f"Separating with {record.method}…", end)
        self.under_way.append(separation := Separation(opened, filling, purpose, job))
        self.started.emit(separation, earlier)
        return separation

    def _follow_covers(self) -> None:
        """Separate again, at once, what may hold text that the user has now covered."""
        if (opened := self._desk.current) is None:
            return
        for result in list(opened.results.values()):
            if (record := result.record).covered_boxes != opened.run.covered_boxes:
                separator = _separator_for(opened.case, Request.of(record))
                self._start(opened, SeparationJob(opened.case, separator, record.frames), ASIDE)


def _separator_for(case: Case, request: Request) -> Separator:
    return Separator.for_run(case, request.method, preset=request.preset, **request.values)
