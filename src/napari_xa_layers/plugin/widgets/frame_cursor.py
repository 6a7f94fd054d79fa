"""A line on a plot over frames that follows the frame slider, and moves it."""

from typing import Any

import pyqtgraph as pg

from napari_xa_layers.plugin.widgets.scope import Scope


class FrameCursor(pg.InfiniteLine):
    def __init__(self, scope: Scope, plot: pg.PlotWidget) -> None:
        super().__init__(movable=True, pen=pg.mkPen("#0090ff", width=2))
        self._session = scope.session
        plot.addItem(self, ignoreBounds=True)
        plot.scene().sigMouseClicked.connect(self._on_click)
        self.sigDragged.connect(self._on_drag)
        scope.listen(self._follow_slider, self._session.frame_changed)

    def fit_to(self, frame_count: int) -> None:
        """Hold the line within a run of this length."""
        self.setBounds((0, frame_count - 1))
        self._follow_slider()

    def _follow_slider(self) -> None:
        self.setValue(self._session.frame_index)

    def _on_drag(self) -> None:
        self._session.go_to_frame(round(self.value()))

    def _on_click(self, click: Any) -> None:
        self.setValue(self.getViewBox().mapSceneToView(click.scenePos()).x())
        self._on_drag()
