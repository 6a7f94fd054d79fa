"""The regions, centrelines and points that are drawn over the frame in view."""

from collections.abc import Callable
from functools import partial

import numpy as np
from napari.layers import Layer
from scipy import ndimage

from napari_xa_layers.annotation import AnnotatedRun
from napari_xa_layers.annotation.model import Trace, mask_of
from napari_xa_layers.annotation.regions import Zone, Zones
from napari_xa_layers.core.frames import Array
from napari_xa_layers.core.inspection.neighbourhoods import local_max, local_min
from napari_xa_layers.core.progress import Progress
from napari_xa_layers.plugin.widgets.own_layer import (
    REGION_COLOURS,
    OwnLayer,
    label_colours,
    locked,
)
from napari_xa_layers.plugin.widgets.queue import Soon
from napari_xa_layers.plugin.widgets.work_dock import Plan, Refresher, WorkDock

MASK_COLOUR = "#3ddc84"
_REVIEWED, _UNREVIEWED, _SELECTED, _MASK, _DOUBTFUL = range(max(Zone) + 1, max(Zone) + 6)
#: Each label's name in the legend, its colour, and its opacity out of 255.
_LOOKS = {
    _UNREVIEWED: ("unreviewed", "#ff2bd6", 255),
    _MASK: ("mask", MASK_COLOUR, 255),
    Zone.FOREGROUND: ("foreground", REGION_COLOURS["foreground"], 200),
    Zone.LOCAL_BACKGROUND: ("local background", REGION_COLOURS["local_background"], 150),
    Zone.LEFT_OUT: ("left out", "#8e4ec6", 200),
    _DOUBTFUL: ("doubtful", "#ff3b30", 255),
    _REVIEWED: ("", "#ffe629", 255),
    _SELECTED: ("", "#ffffff", 255),
}
LEGEND = " ".join(
    f'<span style="color: {colour}">■</span>&nbsp;{name.replace(" ", "&nbsp;")}&nbsp;'
    for name, colour, _ in _LOOKS.values()
    if name
)
MARK_COLOUR = "#00e5ff"
#: Reads on the dark original and on the white vessel layer.
_NAME_COLOUR = "#f76b15"
_POINTS_ACROSS_FRAME = 85
_SHARP_SIDE_PX = 600
_POINTS_DELAY_MS = 60
_PREPARE_DELAY_MS = 200
_FRAMES_PREPARED = 12

#: A point, its colour and its caption.
Mark = tuple[Array, str, str]


def colour_of(trace: Trace, selected: Trace | None) -> str:
    return _LOOKS[_label_of(trace, selected)][1]


def _label_of(trace: Trace, selected: Trace | None) -> int:
    return _SELECTED if trace == selected else _REVIEWED if trace.reviewed else _UNREVIEWED


class Overlay:
    def __init__(
        self,
        dock: WorkDock,
        selected: Callable[[], Trace | None],
        marks: Callable[[], list[Mark]],
        on_added: Callable[[Layer], object],
    ) -> None:
        self._dock, self._session, self._selected, self._marks = dock, dock.session, selected, marks

        def lock(layer: Layer) -> None:
            on_added(locked(layer))

        colours = {
            int(label): f"{colour}{alpha:02x}" for label, (_, colour, alpha) in _LOOKS.items()
        }
        self.regions = OwnLayer(
            dock, "labels", "regions", lock, colormap=label_colours(colours), opacity=1.0
        )
        self.points = OwnLayer(
            dock,
            "points",
            "trace points",
            lock,
            ndim=2,
            border_color="black",
            text={"color": _NAME_COLOUR, "anchor": "upper_left", "size": 10},
        )
        self._shown_marks: list[tuple[list[float], str, str]] = []
        self._shown_frame: int | None = None
        #: Points are slow to draw, so the figures go first.
        self.points_soon = Soon(dock, self._catch_up, _POINTS_DELAY_MS)
        changes = dock.work.changed, dock.work.view_changed, dock.session.frame_changed
        self.refresher = Refresher(dock, self._plan, *changes)
        self._preparer = Refresher(dock, self._plan_ahead, *changes, delay_ms=_PREPARE_DELAY_MS)

    def remove(self) -> None:
        self.regions.remove()
        self.points.remove()

    def _catch_up(self) -> None:
        if self._shown_frame != self._session.frame_index:
            self._clear()  # another frame's regions must not stay while this one's are worked out
        current = self._session.current
        marks = self._marks() if current and self._dock.is_in_view else []
        plain = [(point.tolist(), colour, text) for point, colour, text in marks]
        is_there = self.points.layer is not None
        if current is None or (plain == self._shown_marks if is_there else not marks):
            return
        self._shown_marks = plain
        layer = self.points.show(np.reshape([point for point, _, _ in marks], (-1, 2)))
        if marks:
            layer.selected_data = set()
            layer.size = max(current.run.frame_shape) / _POINTS_ACROSS_FRAME
            layer.face_color = [colour for _, colour, _ in marks]
            layer.text.string = [text for _, _, text in marks]

    def _clear(self) -> None:
        self._shown_frame = None
        if (layer := self.regions.layer) is not None:
            self.regions.show(np.zeros_like(layer.data))

    def _plan(self) -> Plan | None:
        self.points_soon.request()
        current, index = self._session.current, self._session.frame_index
        if current is None or not self._dock.regions_are_wanted:
            self._clear()
            return None
        annotated, selected = current.annotated, self._selected()
        return lambda _: _labels(annotated, index, selected), partial(self._show, index)

    def _show(self, index: int, labels: Zones) -> None:
        # The layer is there from the start, as adding it would interrupt a brush stroke.
        if index == self._session.frame_index:
            self._shown_frame = index
            self.regions.show(labels)

    def _plan_ahead(self) -> Plan | None:
        if (current := self._session.current) is None or not self._dock.is_in_view:
            return None
        return partial(_prepare, current.annotated, self._session.frame_index), lambda _: None


def _prepare(annotated: AnnotatedRun, index: int, progress: Progress) -> None:
    """Do while the user looks what the next click or jump would wait for."""
    finder = annotated.maker.finder
    if annotated.annotations.region_settings.exclude_untraced_vessels:
        finder.vessel_mask(index)
    for other in sorted(annotated.frames, key=lambda i: abs(i - index))[:_FRAMES_PREPARED]:
        progress(0.0)
        if annotated.has_regions(other):
            annotated.regions(other)
    finder.tracer(index)


def _labels(annotated: AnnotatedRun, index: int, selected: Trace | None) -> Zones:
    work, shape = annotated.annotations, annotated.run.frame_shape
    frame = work.frame(index)
    if annotated.has_regions(index):
        zones = annotated.regions(index).zones
    else:
        zones = np.zeros(shape, np.uint8)
        zones[mask_of(frame.background, shape)] = Zone.LOCAL_BACKGROUND
    labels, size_px = np.zeros(shape, np.uint8), 2 * -(-max(shape) // _SHARP_SIDE_PX) - 1
    mask = mask_of(frame.mask, shape)
    near = (zones > 0) & (zones <= Zone.LOCAL_BACKGROUND.value) | mask & frame.mask_reviewed
    outlined = {
        # Its outer edge alone: the inner one runs beside the vessel, and would hide the wall.
        Zone.LOCAL_BACKGROUND: local_min(local_max(near, 3 * size_px), 3 * size_px),
        Zone.FOREGROUND: (zones == Zone.FOREGROUND) & (not frame.accepted_mask),
        Zone.LEFT_OUT: mask_of(frame.left_out + work.left_out, shape),
        _MASK if frame.mask_reviewed else _UNREVIEWED: mask,
    }
    for label, area in outlined.items():
        if area.any():  # drawn just outside, so that nothing inside is hidden
            labels[ndimage.binary_dilation(area, iterations=(size_px + 1) // 2) & ~area] = label
    for trace in sorted(frame.traces, key=lambda trace: trace == selected):
        path = np.array(trace.path)
        is_off = annotated.maker.finder.tracer(index).doubtful(path) & trace.snapped
        for down, right in np.ndindex(size_px, size_px):
            at = np.clip(path + np.array([down, right]) - size_px // 2, 0, np.subtract(shape, 1))
            labels[tuple(at.T)] = np.where(is_off, _DOUBTFUL, _label_of(trace, selected))
    return labels
