"""Diameter against length, with a cursor and the stretches that the user can drag."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pyqtgraph as pg

from napari_xa_layers.plugin.widgets.chart_view import ChartView
from napari_xa_layers.plugin.widgets.scope import Scope
from napari_xa_layers.vessels.lumen.result import LESION_COLOUR, REFERENCE_COLOUR, Lumen
from napari_xa_layers.vessels.lumen.stenosis import Lesion

#: The first and the last section of a stretch.
Span = tuple[int, int]


class LumenPlot:
    """`on_drag` gets "lesions" or "references", and the stretch as it was and as it is."""

    def __init__(
        self,
        scope: Scope,
        on_cursor: Callable[[int], object],
        on_drag: Callable[[str, Span, Span], object],
    ) -> None:
        self._on_cursor, self._on_drag = on_cursor, on_drag
        self._lumen: Lumen | None = None
        self.stretches: list[pg.LinearRegionItem] = []
        self.view = ChartView(
            scope,
            "Diameter in amber, or blue where it is doubtful; reference in green. Drag the ends of "
            "the red lesion, or of a green reference stretch.",
            self._point_at,
        )
        self.widget = self.view.widget
        self.widget.setFixedHeight(140)
        self.widget.scene().sigMouseMoved.connect(
            lambda at: self._point_at(self.widget.getViewBox().mapSceneToView(at).x())
        )

    def show(self, lumen: Lumen | None, lesion: Lesion | None, placeholder: str = "") -> None:
        self._lumen, self.stretches = lumen, []
        self.view.show(lumen.chart() if lumen else None, placeholder)
        if lumen is None:
            return
        widest = np.nan_to_num([lumen.diameter, lumen.reference]).max()
        self.widget.setRange(
            xRange=(0, lumen.along[-1]), yRange=(0, 1.1 * widest or 1), padding=0.02
        )
        for ends in lumen.corrections.references:
            self._add_stretch(lumen, "references", lumen.span_of(ends), REFERENCE_COLOUR)
        if lesion:
            self._add_stretch(lumen, "lesions", (lesion.first, lesion.last), LESION_COLOUR)

    def _add_stretch(self, lumen: Lumen, kind: str, span: Span, colour: str) -> None:
        stretch = pg.LinearRegionItem(
            lumen.along[list(span)],
            brush=colour + "28",
            hoverBrush=colour + "40",
            pen=colour,
            bounds=(0, lumen.along[-1]),
        )
        stretch.sigRegionChangeFinished.connect(partial(self._dropped, kind, span))
        self.widget.addItem(stretch, ignoreBounds=True)
        self.stretches.append(stretch)

    def _dropped(self, kind: str, old: Span, stretch: pg.LinearRegionItem) -> None:
        first, last = map(self._section_at, stretch.getRegion())
        if (first, last) != old:
            self._on_drag(kind, old, (first, last))

    def _point_at(self, length: float) -> None:
        if self._lumen:
            self._on_cursor(self._section_at(length))

    def _section_at(self, length: float) -> int:
        return int(np.abs(self._lumen.along - length).argmin()) if self._lumen else 0
