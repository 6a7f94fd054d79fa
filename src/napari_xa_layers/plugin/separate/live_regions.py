"""A Labels or Shapes layer of the user's as the regions for the CNR of live frames."""

from typing import Any

import numpy as np
from napari.layers import Layer
from qtpy.QtWidgets import QComboBox

from napari_xa_layers.annotation.model import mask_of
from napari_xa_layers.annotation.own_marks import Marks, Meaning, Meanings, painted_frames
from napari_xa_layers.annotation.regions import Zones, with_paint
from napari_xa_layers.plugin.viewer.placement import marks_of
from napari_xa_layers.plugin.viewer.run_layers import PLACEMENT
from napari_xa_layers.plugin.widgets.controls import column, row, set_entries, shrinkable
from napari_xa_layers.plugin.widgets.meaning_table import MeaningTable
from napari_xa_layers.plugin.widgets.scope import Scope
from napari_xa_layers.workspace.jobs import Plan
from napari_xa_layers.workspace.live_feed import NO_ZONES, LiveFeed

_CHOICES = Meaning.FOREGROUND, Meaning.BACKGROUND, Meaning.LEFT_OUT, Meaning.UNUSED
_DRAWN = ("paint", "labels_update", "set_data", "data", "edge_width", *PLACEMENT)
_READING_MS = 150


class LiveRegions:
    def __init__(self, scope: Scope) -> None:
        self._session, self._own = scope.session, scope.session.own_regions
        self._chosen: Layer | None = None
        self._served: tuple[LiveFeed, Layer] | None = None
        self._frame_shape: tuple[int, ...] = ()
        self.layer = shrinkable(QComboBox())
        self.layer.setToolTip("A Labels or Shapes layer of yours, whose regions give a live CNR.")
        self.layer.currentIndexChanged.connect(self._choose)
        self.table = MeaningTable(_CHOICES, self._set_meaning)
        self.widget = column(row("Regions", self.layer), self.table)
        self._read = scope.keep_fresh(self._plan, delay_ms=_READING_MS)
        scope.listen(self._on_layer_event, self._session.viewer.layers.events)
        scope.listen(self._list, self._session.layers_changed)
        self.serve(None, None)

    def serve(self, feed: LiveFeed | None, shown: Layer | None) -> None:
        """Give a feed its regions from now on. They are measured where they lie over `shown`."""
        self._served = (feed, shown) if feed and shown is not None else None
        self.widget.setVisible(feed is not None)
        self._list()

    def _list(self) -> None:
        layers = [None, *self._own.candidates()]
        self._chosen = self._chosen if self._chosen in layers else None
        names = ["none" if layer is None else layer.name for layer in layers]
        set_entries(self.layer, names, layers.index(self._chosen))
        self.table.setVisible(self._chosen is not None)
        self._read()

    def _choose(self, position: int) -> None:
        self._chosen = [None, *self._own.candidates()][position]
        self._list()

    def _set_meaning(self, key: int, meaning: Meaning) -> None:
        self._own.meanings(self._chosen)[key] = meaning
        self._read()

    def _on_layer_event(self, event: Any) -> None:
        if self._served is None:
            return
        layer, shown = event.sources[0], self._served[1]
        is_moved = event.type in PLACEMENT or shown.data.shape != self._frame_shape
        if (layer is self._chosen and event.type in _DRAWN) or (layer is shown and is_moved):
            self._frame_shape = shown.data.shape
            self._read()

    def _plan(self) -> Plan | None:
        if self._served is None:
            return None
        (feed, shown), layer = self._served, self._chosen
        if layer is None:
            feed.measure_in(NO_ZONES)
            return None
        marks, meanings = marks_of(layer, shown), dict(self._own.meanings(layer))
        # Of a stack of labels or shapes, those count that napari shows.
        index, shape = round((0, *self._session.viewer.dims.point)[-3]), shown.data.shape

        def adopt(found: tuple[set[int], Zones]) -> None:
            feed.measure_in(found[1])
            self.table.show_keys(layer, found[0], self._own.meanings(layer))

        return lambda _: (marks.keys_in(index), _zones(marks, meanings, index, shape)), adopt


def _zones(marks: Marks, meanings: Meanings, index: int, shape: tuple[int, int]) -> Zones:
    paint = painted_frames(marks, meanings, [index])[index]
    regions = (mask_of(area, shape) for area in (paint.foreground, paint.background))
    return with_paint(np.zeros(shape, np.uint8), *regions)
