"""Another of the patient's views beside the current run, at a frame of its own."""

import numpy as np
from qtpy.QtCore import QSignalBlocker, Qt
from qtpy.QtWidgets import QComboBox, QSlider

from napari_xa_layers.core.frames import Array
from napari_xa_layers.core.progress import Progress
from napari_xa_layers.core.run import Run
from napari_xa_layers.core.windows import display_window
from napari_xa_layers.measurement.patient.findings import describe_row
from napari_xa_layers.plugin.viewer.canvas import BESIDE
from napari_xa_layers.plugin.viewer.layers import SMOOTH
from napari_xa_layers.plugin.viewer.qt import present
from napari_xa_layers.plugin.viewer.results import set_window
from napari_xa_layers.plugin.widgets.controls import row, set_entries, shrinkable, text_label
from napari_xa_layers.plugin.widgets.line_layer import MARK_COLOUR
from napari_xa_layers.plugin.widgets.own_layer import OwnLayer
from napari_xa_layers.plugin.widgets.scope import Scope
from napari_xa_layers.workspace.jobs import Plan
from napari_xa_layers.workspace.view import View

#: Between the two, as a share of the current run's width.
_GAP = 0.01


class Beside:
    def __init__(self, scope: Scope) -> None:
        self._session = session = scope.session
        self._views: list[View] = []
        self._view: View | None = None
        #: The view whose frame is on show, and its run.
        self._loaded: tuple[View, Run] | None = None
        self._index: int | None = None
        self.choice = shrinkable(QComboBox())
        self.choice.setToolTip("Show another view beside the current one.")
        self.slider, self.frame_label = QSlider(Qt.Orientation.Horizontal), text_label()
        self.slider.setToolTip("The other view's frame.")
        self.slider.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.slider.setEnabled(False)
        self.widget = row("Beside", self.choice, self.slider)
        present(self.widget.layout()).addWidget(self.frame_label)
        self.layer = OwnLayer(scope, "image", BESIDE, lambda layer: None, interpolation2d=SMOOTH)
        text = {"color": MARK_COLOUR, "anchor": "upper_left", "size": 10}
        self.marks = OwnLayer(
            scope,
            "points",
            "other run's lesions",
            ndim=2,
            face_color="transparent",
            border_color=MARK_COLOUR,
            border_width=0.04,
            text=text,
        )
        self._refresh = scope.keep_fresh(self._plan, session.current_changed)
        self.choice.activated.connect(lambda at: self.show_view([None, *self._views][at]))
        self.slider.valueChanged.connect(self._go_to_frame)

    def show_view(self, view: View | None, index: int | None = None) -> None:
        """Without a frame, it shows its first finding's, or else the one it was left at."""
        self._view, self._index = view, index
        self.list_views()
        self._refresh()

    def list_views(self) -> None:
        self._views = views = self._session.shelf.patient_views
        if self._view and self._view not in views:
            self.show_view(None)
        titles = [f"view {number}" for number in range(1, len(views) + 1)]
        set_entries(self.choice, ["nothing", *titles], [None, *views].index(self._view))

    def _go_to_frame(self, index: int) -> None:
        self._index = index
        self._refresh()

    def _plan(self) -> Plan | None:
        if (view := self._view) is None or self._session.current is None:
            was_shown, self._loaded = self.layer.layer is not None, None
            self.layer.remove()
            self.marks.remove()
            self.slider.setEnabled(False)
            self.frame_label.setText("")
            if was_shown:
                self._session.canvas.fit_to_run()
            return None
        known = self._loaded[1] if self._loaded and self._loaded[0] is view else None
        rows = view.findings[0].rows if view.findings else []
        left_at = view.opened.frame_index if view.opened else None
        wanted = next(
            (i for i in (self._index, *(r["frame"] for r in rows), left_at) if i is not None), None
        )

        def read(_progress: Progress) -> tuple[View, Run, int, Array]:
            run = known or view.case(None).run
            index = run.frame_count // 2 if wanted is None else wanted
            return view, run, index, np.nan_to_num(run.frames[index])

        return read, lambda found: self._show(*found)

    def _show(self, view: View, run: Run, index: int, frame: Array) -> None:
        session, source = self._session, present(self._session.source)
        own = session.require_current().run
        is_new = self.layer.layer is None or not self._loaded or self._loaded[0] is not view
        self._loaded = view, run
        layer = self.layer.show(frame)
        # Millimetres are equally long in both where both are known; else both are equally high.
        scale = np.array(run.spacing_mm or (run.pixel_aspect, 1.0))
        height, width = source.scale[-2:] * own.frame_shape
        layer.scale = (
            scale if run.spacing_mm and own.spacing_mm else scale * height / (scale[0] * len(frame))
        )
        layer.translate = source.translate[-2:] + np.array([0, (1 + _GAP) * width])
        rows = view.findings[0].rows if view.findings else []
        if lesions := [r for r in rows if r["frame"] == index and r["kind"] == "lesion"]:
            marks = self.marks.show(np.array([(r["at_row"], r["at_column"]) for r in lesions]))
            marks.scale, marks.translate, marks.size = layer.scale, layer.translate, len(frame) / 14
            marks.text.string = [
                describe_row(r) + ("" if r["reviewed"] else ", proposed") for r in lesions
            ]
        else:
            self.marks.remove()
        if is_new:
            set_window(layer, display_window(frame, "original"))
            session.canvas.fit_to_run()
        self.frame_label.setText(str(index))
        with QSignalBlocker(self.slider):
            self.slider.setRange(0, run.frame_count - 1)
            self.slider.setEnabled(True)
            if self._index in (None, index):
                self.slider.setValue(index)
