"""The run's ECG, with a cursor tied to the frame slider."""

import numpy as np
import pyqtgraph as pg

from napari_xa_layers.plugin.widgets.controls import theme_colours
from napari_xa_layers.plugin.widgets.dock import Dock
from napari_xa_layers.plugin.widgets.frame_cursor import FrameCursor

_HEIGHT_PX = 48


class EcgStrip:
    def __init__(self, dock: Dock) -> None:
        self._session = dock.session
        self.widget = pg.PlotWidget(enableMenu=False)
        self.widget.setToolTip(
            "ECG, with R waves marked. Click it or drag the line to go to a frame."
        )
        self.widget.setFixedHeight(_HEIGHT_PX)
        self.widget.setMouseEnabled(False, False)
        self.widget.hideButtons()
        for axis in ("left", "bottom"):
            self.widget.hideAxis(axis)
        self.curve = self.widget.plot(autoDownsample=True)
        self.r_waves = self.widget.plot(
            pen=None, symbol="t", symbolSize=7, symbolPen=None, symbolBrush="#e5484d"
        )
        self.cursor = FrameCursor(dock, self.widget)
        dock.body.addWidget(self.widget)
        dock.listen(self._session.current_changed, self._draw)
        dock.listen(dock.viewer.events.theme, self._draw)
        self._draw()

    def _draw(self, _event: object = None) -> None:
        current = self._session.current
        ecg = current.run.ecg if current else None
        self.widget.setVisible(ecg is not None)
        if current is None or ecg is None:
            return
        background, text = theme_colours(self._session.viewer)
        self.widget.setBackground(background)
        self.curve.setData(ecg.positions, ecg.samples, pen=text)
        top = ecg.samples.max() + 0.2 * np.ptp(ecg.samples) if ecg.samples.size else 0.0
        self.r_waves.setData(list(ecg.r_wave_frames), [top] * len(ecg.r_wave_frames))
        self.cursor.fit_to(current.run.frame_count)
        self.widget.setXRange(0, current.run.frame_count, padding=0.01)
