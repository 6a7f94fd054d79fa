"""A picture of the run with the boxes around burnt-in text, which the user can change."""

from dataclasses import replace

import numpy as np
import pyqtgraph as pg

from napari_xa_layers.core.frames import Array, Box, sample_frames
from napari_xa_layers.core.run import Run
from napari_xa_layers.core.windows import display_window
from napari_xa_layers.plugin.widgets.controls import button, column, row, text_label
from napari_xa_layers.plugin.widgets.scope import Scope

_SIDE_PX = 330


class CoverEditor:
    def __init__(self, scope: Scope) -> None:
        self._opened = scope.session.require_current()
        self._found: tuple[Box, ...] | None = None
        self.rectangles: list[pg.RectROI] = []
        plot = pg.GraphicsLayoutWidget()
        plot.setFixedSize(_SIDE_PX, _SIDE_PX)
        plot.setToolTip("Drag a box or its corner. Right-click a box to remove it.")
        self._view = plot.addViewBox(
            lockAspect=True, invertY=True, enableMenu=False, defaultPadding=0
        )
        self._view.setMouseEnabled(False, False)
        self._image = pg.ImageItem(axisOrder="row-major")
        self._view.addItem(self._image)
        self.caption = text_label("Looking for burnt-in text in every frame…")
        self.add_button = button(
            "Add box", "Cover a further part of every frame.", self._add_in_middle
        )
        self.remove_button = button(
            "Remove box", "Uncover the box that was touched last.", self._remove_last
        )
        self.widget = column(plot, row(self.add_button, self.remove_button), self.caption)
        self.widget.setEnabled(False)

    @staticmethod
    def survey(run: Run, index: int) -> tuple[tuple[Box, ...], Array]:
        """Off the GUI thread: the boxes, and a frame in which they show what they cover."""
        picture = np.array(run.frames[index], np.float32)
        others = sample_frames(run.frames, 9) if run.covered_boxes else picture[None]
        for top, left, bottom, right in run.covered_boxes:
            parts = others[:, top:bottom, left:right]
            if parts.size:
                picture[top:bottom, left:right] = parts[parts.std(axis=(1, 2)).argmax()]
        return run.covered_boxes, np.nan_to_num(picture)

    def show(self, boxes: tuple[Box, ...], picture: Array) -> None:
        self._found = boxes
        self._image.setImage(picture, levels=display_window(picture, "original"))
        self._view.autoRange(padding=0)
        for box in boxes:
            self.add(box)
        self._describe()
        self.widget.setEnabled(True)

    def add(self, box: Box) -> None:
        top, left, bottom, right = box
        rectangle = pg.RectROI(
            (left, top),
            (right - left, bottom - top),
            pen=pg.mkPen("#e5484d", width=2),
            removable=True,
            maxBounds=self._image.boundingRect(),
        )
        rectangle.sigRemoveRequested.connect(self._remove)
        rectangle.sigRegionChangeStarted.connect(self._touch)
        self.rectangles.append(rectangle)
        self._view.addItem(rectangle)
        self._describe()

    @property
    def run(self) -> Run:
        """The run with the boxes as they are now."""
        boxes = self._changed_boxes()
        run = self._opened.run
        return run if boxes is None else replace(run, covered_boxes_override=boxes)

    def store(self) -> bool:
        """Save the user's changes with the run, and return whether there were any."""
        if (boxes := self._changed_boxes()) is not None:
            self._found = boxes
            self._opened.set(covered_boxes=boxes)
        return boxes is not None

    def _changed_boxes(self) -> tuple[Box, ...] | None:
        corners = (
            [max(0, round(side)) for side in (*r.pos(), *(r.pos() + r.size()))]
            for r in self.rectangles
        )
        boxes = tuple((top, left, bottom, right) for left, top, right, bottom in corners)
        return None if self._found is None or set(boxes) == set(self._found) else boxes

    def _add_in_middle(self) -> None:
        rows, columns = self._opened.run.frame_shape
        self.add((rows // 3, columns // 3, rows // 2, 2 * columns // 3))

    def _touch(self, rectangle: pg.RectROI) -> None:
        self.rectangles.sort(key=lambda other: other is rectangle)

    def _remove_last(self) -> None:
        if self.rectangles:
            self._remove(self.rectangles[-1])

    def _remove(self, rectangle: pg.RectROI) -> None:
        self.rectangles.remove(rectangle)
        self._view.removeItem(rectangle)
        self._describe()

    def _describe(self) -> None:
        self.remove_button.setEnabled(bool(self.rectangles))
        found = "Nothing is covered."
        if self.rectangles:
            found = "The red boxes are hatched over, and nothing is measured in them."
        self.caption.setText(f"{found} If you can read a name or a date, add a box.")
