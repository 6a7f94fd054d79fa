"""Following an image layer that a script or a frame grabber keeps replacing or extending."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from napari.layers import Image, Layer
from qtpy.QtWidgets import QCheckBox, QComboBox

from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.frames import Array
from napari_xa_layers.core.windows import Window
from napari_xa_layers.plugin.separate.live_regions import LiveRegions
from napari_xa_layers.plugin.separate.method_form import MethodForm
from napari_xa_layers.plugin.viewer.layers import SMOOTH, copy_geometry, is_ours, layer_spacing_mm
from napari_xa_layers.plugin.viewer.qt import main_thread
from napari_xa_layers.plugin.viewer.results import set_window
from napari_xa_layers.plugin.viewer.run_layers import PLACEMENT
from napari_xa_layers.plugin.widgets.controls import (
    button,
    folded,
    row,
    set_entries,
    shrinkable,
    text_label,
)
from napari_xa_layers.plugin.widgets.scope import Scope
from napari_xa_layers.separation.live import LiveSeparator
from napari_xa_layers.workspace.jobs import Job
from napari_xa_layers.workspace.live_feed import LiveFeed, Outcome

#: Figures that changed with every frame could not be read.
_READOUT_MS = 250


class Live:
    def __init__(self, scope: Scope, form: MethodForm) -> None:
        self._scope, self._form, self._session = scope, form, (session := scope.session)
        #: The layer that is followed, and the one that shows its vessel layer.
        self.source: Layer | None = None
        self.shown: Layer | None = None
        self.feed: LiveFeed | None = None
        self._job: Job | None = None
        self._latest = Outcome(None, None)
        self._frame_count = 0
        self._when_ready: Callable[[], object] | None = None
        #: The window that was set last. One that the user has set since stays.
        self._window: Window | None = None
        self.layer = shrinkable(QComboBox())
        self.layer.setPlaceholderText("No image of yours")
        self.layer.setToolTip("An image layer that a script or a frame grabber gives new frames.")
        self.follow_button = button(
            "Follow",
            "Keep showing the vessel layer of this layer's newest frame, by the method above.",
            session.guarded(self._toggle),
        )
        self.bright = QCheckBox("Bright agent")
        self.bright.setToolTip("Tick this if the vessels are brighter than their surroundings.")
        self.afresh_button = button(
            "Start afresh",
            "Forget the frames so far, and take up changed parameters or a changed scale.",
            restart := session.guarded(self._restart),
        )
        self.status, self.contrast = text_label(), text_label()
        self.contrast.setStyleSheet("font-weight: bold")
        self.regions = LiveRegions(scope)
        self.widget = folded(
            "Live",
            "Separate frames as they arrive.",
            row("Layer", self.layer, self.follow_button),
            row(self.bright, self.afresh_button),
            self.regions.widget,
            self.contrast,
            self.status,
        )
        self.bright.toggled.connect(restart)
        form.method.changed.connect(restart)
        self._show_soon = scope.soon(self._show, delay_ms=_READOUT_MS)
        scope.listen(self._on_layer_event, session.viewer.layers.events)
        scope.listen(self._show, session.layers_changed)
        scope.on_close(self.stop)
        self._show()

    def follow(self, source: Layer, when_ready: Callable[[], object] | None = None) -> None:
        if source not in self._candidates():
            raise InputError("Add an image layer that gets the frames, and follow that.")
        request, is_bright = self._form.request(), self.bright.isChecked()
        separator = LiveSeparator(request, layer_spacing_mm(source), bright_contrast=is_bright)
        self._frame_count, frame = _newest(source)
        self._end_feed()
        self._when_ready = when_ready
        self.source, self.feed = source, LiveFeed(separator, frame, main_thread().call.emit)
        self._session.set_live(source)
        self._prepare_layer(source, frame.shape[:2])
        self.feed.made.connect(self._take)
        self.feed.ready.connect(self._on_ready)
        self._job = self._session.jobs.start(self.feed.work, on_end=partial(self._ended, self.feed))
        self.regions.serve(self.feed, self.shown)
        self.widget.expand()
        self._show()

    def stop(self) -> None:
        """The last vessel layer stays, and a stack that was followed is a run again."""
        if self.source is not None:
            self._end_feed()
            self.source = None
            if self._session.viewer:
                self._session.set_live(None)

    def _toggle(self) -> None:
        if self.source is not None:
            self.stop()
        else:
            self.follow([*self._candidates(), None][self.layer.currentIndex()])

    def _restart(self) -> None:
        if self.source is not None:
            try:
                self.follow(self.source, self._when_ready)
            except InputError:
                self.stop()
                raise

    def _on_ready(self) -> None:
        waiting, self._when_ready = self._when_ready, None
        if waiting:
            waiting()

    def _end_feed(self) -> None:
        if self.feed and self._job:
            self._job.cancel()
            self.feed.made.disconnect()
            self.feed.ready.disconnect()
        self.regions.serve(None, None)
        self.feed, self._latest = None, Outcome(None, None)

    def _ended(self, feed: LiveFeed) -> None:
        if feed is self.feed:  # it failed, which the job has told
            self.stop()

    def _candidates(self) -> list[Layer]:
        images = (x for x in self._session.viewer.layers if isinstance(x, Image) and x.ndim <= 3)
        return [x for x in images if not is_ours(x) and x is not self.shown]

    def _prepare_layer(self, source: Layer, frame_shape: tuple[int, ...]) -> None:
        """It lies over the followed layer, and below the user's marks."""
        layers, name = self._session.viewer.layers, f"{source.name} live vessel"
        if self.shown not in list(layers):
            shown = Image(np.zeros(frame_shape, np.float32), name=name, interpolation2d=SMOOTH)
            copy_geometry(source, shown)
            self.shown, self._window, selected = shown, None, layers.selection.active
            layers.insert(self._session.top_of_images(source), shown)
            layers.selection.active = shown if isinstance(selected, Image) else selected
        elif self.shown is not None:
            self.shown.name, self.shown.visible = name, True
            copy_geometry(source, self.shown)
            if layers.index(self.shown) < layers.index(source):
                self._session.move_layer(self.shown, self._session.top_of_images(source))

    def _on_layer_event(self, event: Any) -> None:
        """A grabber assigns to the layer's data, or fills it and calls `refresh`."""
        if self.feed is None or (source := self.source) is None:
            return
        if event.type == "removed" and event.value in (source, self.shown):
            self.stop()
        elif event.sources[0] is source and event.type in ("data", "set_data"):
            self._session.jobs.attempt(partial(self._offer, self.feed, source))
        elif event.sources[0] is source and event.type in PLACEMENT:
            copy_geometry(source, self.shown)

    def _offer(self, feed: LiveFeed, source: Layer) -> None:
        before, (self._frame_count, frame) = self._frame_count, _newest(source)
        feed.offer(frame, skipped=max(self._frame_count - before - 1, 0))

    def _take(self, outcome: Outcome) -> None:
        if (shown := self.shown) is not None and outcome.arrived_s is not None:
            if outcome.made and outcome.made.vessel.shape != shown.data.shape:
                shown.data = outcome.made.vessel.copy()
            else:  # for new data, napari would work out the whole viewer's extent again
                shown.data[:] = outcome.made.vessel if outcome.made else 0
                shown.refresh(extent=False, highlight=False)
            if self.feed and outcome.depth and self._window in (None, tuple(shown.contrast_limits)):
                set_window(shown, self.feed.window(outcome))
                self._window = tuple(shown.contrast_limits)
        self._latest = outcome
        self._show_soon()

    def _show(self) -> None:
        layers, feed = self._candidates(), self.feed
        chosen = max(self.layer.findText(self.layer.currentText()), 0) if layers else -1
        chosen = layers.index(self.source) if self.source in layers else chosen
        set_entries(self.layer, [layer.name for layer in layers], min(chosen, len(layers) - 1))
        self.layer.setEnabled(feed is None)
        self.follow_button.setText("Stop" if feed else "Follow")
        self.afresh_button.setEnabled(feed is not None)
        self.status.setText(feed.describe(self._latest) if feed else "")
        self.contrast.setText(self._latest.contrast)
        for label in (self.status, self.contrast):
            label.setVisible(bool(label.text()))


def _newest(layer: Layer) -> tuple[int, Array]:
    """How many frames the layer has, and its last."""
    data = layer.data[0] if layer.multiscale else layer.data
    if layer.ndim > 3 or 0 in data.shape:
        raise InputError("Only a layer with one frame, or with a stack of frames, can be followed.")
    return (data.shape[0], np.asarray(data[-1])) if layer.ndim == 3 else (1, np.asarray(data))
