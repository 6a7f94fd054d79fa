"""Separating the open run with several methods, one after another, for the table to compare."""

from collections.abc import Callable

from napari.layers import Layer
from qtpy.QtWidgets import QCheckBox, QGridLayout, QWidget

from napari_xa_layers.core.errors import InputError
from napari_xa_layers.plugin.viewer.results import RunningSeparation
from napari_xa_layers.plugin.widgets.controls import button, folded
from napari_xa_layers.plugin.widgets.work_dock import WorkDock
from napari_xa_layers.separation.methods import DEFAULT_METHOD, METHODS
from napari_xa_layers.separation.separator import Separator
from napari_xa_layers.workspace.open_run import OpenRun

_FIRST_CHOICE = (DEFAULT_METHOD, "sw-cf", "mc-ms", "ms")
_START = "Compare methods"


class Comparison:
    def __init__(self, dock: WorkDock, on_start: Callable[[], object]) -> None:
        self._dock, self._session, self._on_start = dock, dock.session, on_start
        self._waiting: list[str] = []
        self._job: RunningSeparation | None = None
        self.boxes: dict[str, QCheckBox] = {}
        grid = QGridLayout(page := QWidget())
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setSpacing(0)
        for number, (name, method) in enumerate(METHODS.items()):
            box = self.boxes[name] = QCheckBox(f"{method.title} ({name})")
            box.setChecked(name in _FIRST_CHOICE)
            box.setToolTip(method.summary)
            grid.addWidget(box, number, 0)
        self.choices = folded("Methods to compare", "Choose what Compare methods runs.", page)
        self.button = button(
            _START,
            "Separate this run with each of the methods chosen below, and compare their means. "
            "Layers that are complete and up to date are kept.",
            dock.guarded(self._toggle),
        )
        dock.listen(self._session.results.job_ended, self._go_on)
        dock.listen(self._session.results.progressed, self._show_progress)

    def cancel(self) -> None:
        job, self._job, self._waiting = self._job, None, []
        if job:
            job.task.cancel()
        self._show_progress()

    def _toggle(self) -> None:
        if self._job:
            self.cancel()
            return
        current = self._session.require_current()
        self._waiting = [name for name, box in self.boxes.items() if box.isChecked()]
        if not self._waiting:
            raise InputError("Tick at least one method under Methods to compare.")
        self._on_start()
        self._start_next(current)

    def _start_next(self, open_run: OpenRun) -> None:
        self._job = None
        while self._waiting and not self._job:
            method = self._waiting.pop(0)
            earlier = open_run.results.get(method)
            if not (earlier and earlier.done.all() and not open_run.is_stale(earlier)):
                parameters = earlier.record.parameters if earlier else {}
                separator = Separator.for_run(open_run.run, method, **parameters)
                # A comparison is not the user's choice of settings, nor of what to see.
                choice, on_show = open_run.last_choice, self._image_on_show(open_run)
                self._job = self._session.results.separate(
                    open_run, separator, follow=False, vessel_only=True
                )
                open_run.remember_choice(choice)
                if on_show is not None:
                    self._session.canvas.bring_to_view(on_show)
        self._show_progress()

    def _image_on_show(self, open_run: OpenRun) -> Layer | None:
        return self._session.canvas.image_on_show if open_run is self._session.current else None

    def _go_on(self, job: RunningSeparation) -> None:
        if job is self._job:
            if job.task.is_cancelled or self._session.source_of(job.open_run) is None:
                self._waiting = []
            try:
                self._start_next(job.open_run)
            except InputError as error:
                self.cancel()
                self._dock.complain(error)

    def _show_progress(self) -> None:
        if job := self._job:
            self.button.setText(
                f"Stop ({job.separation.result.record.method} {job.task.share_done:.0%})"
            )
        else:
            self.button.setText(_START)
