"""The run's frames as a strip, with its ECG, its annotated frames and a cursor."""

import numpy as np
import pyqtgraph as pg
from qtpy.QtCore import Qt

from napari_xa_layers.plugin.widgets.controls import theme_colours
from napari_xa_layers.plugin.widgets.frame_cursor import FrameCursor
from napari_xa_layers.plugin.widgets.own_layer import UNREVIEWED_COLOUR
from napari_xa_layers.plugin.widgets.scope import Scope

_HEIGHT_PX, _WITH_ECG_PX = 18, 44


class Timeline:
    def __init__(self, scope: Scope) -> None:
        self._session = scope.session
        self.widget = pg.PlotWidget(enableMenu=False)
        self.widget.setToolTip(
            "Click to go to a frame. Squares mark annotated frames, in pink if unreviewed; "
            "triangles mark the ECG's R waves."
        )
        self.widget.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.widget.setMouseEnabled(False, False)
        self.widget.hideButtons()
        # Or the buttons below would move from under the pointer when a run opens.
        (policy := self.widget.sizePolicy()).setRetainSizeWhenHidden(True)
        self.widget.setSizePolicy(policy)
        self.widget.setFixedHeight(_HEIGHT_PX)
        for axis in ("left", "bottom"):
            self.widget.hideAxis(axis)
        self.curve = self.widget.plot(autoDownsample=True)
        self.r_waves = self.widget.plot(
            pen=None, symbol="t", symbolSize=7, symbolPen=None, symbolBrush="#e5484d"
        )
        self.marks = self.widget.plot(pen=None, symbol="s", symbolSize=6, symbolPen=None)
        self.cursor = FrameCursor(scope, self.widget)
        scope.listen(self.draw, scope.session.viewer.events.theme)
        scope.listen(self.draw, self._session.work_changed)
        self.draw()

    def draw(self, _event: object = None) -> None:
        current = self._session.current
        self.widget.setVisible(current is not None and current.run.frame_count > 1)
        if current is None:
            return
        ecg, work = current.run.ecg, current.annotations
        background, text = theme_colours(self._session.viewer)
        self.widget.setBackground(background)
        self.widget.setFixedHeight(_WITH_ECG_PX if ecg else _HEIGHT_PX)
        if ecg and ecg.samples.size:
            heights = 0.25 + 0.6 * (ecg.samples - ecg.samples.min()) / (np.ptp(ecg.samples) or 1)
            self.curve.setData(ecg.positions, heights, pen=text)
        else:
            self.curve.setData([0, current.run.frame_count - 1], [0.1, 0.1], pen="#8b8d98")
        waves, frames = list(ecg.r_wave_frames if ecg else ()), list(work.frames)
        self.r_waves.setData(waves, [0.95] * len(waves))
        proposed = {*work.unreviewed_frames, *(i for i, flow in work.flows if not flow.reviewed)}
        colours = [UNREVIEWED_COLOUR if index in proposed else "#f5a300" for index in frames]
        self.marks.setData(frames, [0.1] * len(frames), symbolBrush=colours or None)
        self.cursor.fit_to(current.run.frame_count)
        self.widget.setXRange(0, current.run.frame_count - 1, padding=0.02)
        self.widget.setYRange(-0.05 if ecg else -0.9, 1.1, padding=0)
