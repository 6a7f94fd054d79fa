"""How far each layer has moved, with a cursor tied to the frame slider."""

from collections.abc import Sequence
from itertools import cycle

import numpy as np
import pyqtgraph as pg
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QLabel

from napari_xa_layers.core.calibration import PLANE_WORDS
from napari_xa_layers.core.run import Run
from napari_xa_layers.plugin.widgets.controls import column, theme_colours
from napari_xa_layers.plugin.widgets.frame_cursor import FrameCursor
from napari_xa_layers.plugin.widgets.scope import Scope
from napari_xa_layers.separation.motion.fields import Motion

_HEIGHT_PX = 170
_COLOURS = ("#0090ff", "#e8830c", "#12a594", "#d6409f", "#8e4ec6", "#b59a00", "#e5484d")


class MotionPlot:
    def __init__(self, scope: Scope) -> None:
        self._session = scope.session
        self._run: Run | None = None
        self._motions: Sequence[Motion] = ()
        self.curves: list[pg.PlotDataItem] = []
        self.chart = pg.PlotWidget(enableMenu=False)
        self.chart.setToolTip(
            "Each layer's mean shift since the first frame, in mm, or in pixels where the spacing "
            "is unknown. Click or drag the line to go to a frame."
        )
        self.chart.setFixedHeight(_HEIGHT_PX)
        self.chart.setMouseEnabled(False, False)
        self.chart.hideButtons()
        self.cursor = FrameCursor(scope, self.chart)
        self.legend = QLabel()
        self.legend.setWordWrap(True)
        self.widget = column(self.chart, self.legend)
        self.widget.hide()
        scope.listen(self._draw, scope.session.viewer.events.theme)

    def show(self, run: Run | None, motions: Sequence[Motion]) -> None:
        if run is not self._run or motions is not self._motions:
            self._run, self._motions = run, motions
            self._draw()

    def _draw(self, _event: object = None) -> None:
        while self.curves:
            self.chart.removeItem(self.curves.pop())
        self.widget.setVisible(bool(self._motions))
        if self._run is None or not self._motions:
            return
        background, text = theme_colours(self._session.viewer)
        self.chart.setBackground(background)
        calibration = self._run.calibration
        unit = "mm" if calibration else "pixels"
        for name, title in (("left", f"Shift ({unit})"), ("bottom", "Frame")):
            axis = self.chart.getAxis(name)
            axis.enableAutoSIPrefix(False)
            axis.setLabel(title)
            axis.setPen(text)
            axis.setTextPen(text)
        entries = []
        for number, (motion, colour) in enumerate(zip(self._motions, cycle(_COLOURS)), start=1):
            seen = -motion.shifts_px * np.array(self._run.spacing_mm or 1)
            styles = (Qt.PenStyle.SolidLine, Qt.PenStyle.DotLine)
            for shifts, style in zip(seen.T, styles, strict=True):
                self.curves.append(
                    self.chart.plot(shifts, pen=pg.mkPen(colour, width=2, style=style))
                )
            entries.append(f'<span style="color: {colour}">■</span>&nbsp;moving&nbsp;{number}')
        plane = PLANE_WORDS[calibration.plane] if calibration else ""
        self.legend.setText(f"{' '.join(entries)}<br>Solid: down. Dotted: right. In {unit}{plane}.")
        self.cursor.setPen(text)
        self.cursor.fit_to(self._run.frame_count)
