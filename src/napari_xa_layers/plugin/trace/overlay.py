"""The regions, centrelines and points that are drawn over the frame in view."""

from functools import partial

import numpy as np
from scipy import ndimage

from napari_xa_layers.annotation import Case
from napari_xa_layers.annotation.model import Trace, mask_of
from napari_xa_layers.annotation.regions import Zone, Zones
from napari_xa_layers.core.inspection.neighbourhoods import local_max, local_min
from napari_xa_layers.core.progress import Progress
from napari_xa_layers.plugin.viewer.session import Session
from napari_xa_layers.plugin.widgets.dock import CONTRAST, TRACE
from napari_xa_layers.plugin.widgets.own_layer import (
    REGION_COLOURS,
    UNREVIEWED_COLOUR,
    OwnLayer,
    label_colours,
)
from napari_xa_layers.plugin.widgets.scope import Scope
from napari_xa_layers.workspace.jobs import Plan

MASK_COLOUR = "#3ddc84"
_REVIEWED, _UNREVIEWED, _SELECTED, _MASK, _DOUBTFUL = range(max(Zone) + 1, max(Zone) + 6)
#: Each label's name in the legend, its colour, and its opacity out of 255.
_LOOKS = {
    _UNREVIEWED: ("unreviewed", UNREVIEWED_COLOUR, 255),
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
#: Reads on the dark original and on the white vessel layer.
_NAME_COLOUR = "#f76b15"
_POINTS_ACROSS_FRAME = 85
_SHARP_SIDE_PX = 600
_POINTS_DELAY_MS = 60
_PREPARE_DELAY_MS = 200
_FRAMES_PREPARED = 12


def regions_are_wanted(session: Session) -> bool:
    """Whether the user is tracing or measuring contrast, rather than working in another dock."""
    return TRACE in session.in_view or CONTRAST in session.in_view


def _label_of(trace: Trace, selected: Trace | None) -> int:
    return _SELECTED if trace == selected else _REVIEWED if trace.reviewed else _UNREVIEWED


class Overlay:
    def __init__(self, scope: Scope) -> None:
        self._scope, self._session = scope, scope.session
        colours = {
            int(label): f"{colour}{alpha:02x}" for label, (_, colour, alpha) in _LOOKS.items()
        }
        self.regions = OwnLayer(
            scope, "labels", "regions", colormap=label_colours(colours), opacity=1.0
        )
        self.points = OwnLayer(
            scope,
            "points",
            "trace points",
            ndim=2,
            border_color="black",
            text={"color": _NAME_COLOUR, "anchor": "upper_left", "size": 10},
        )
        self._shown_marks: list[tuple[tuple[int, int], str, str]] = []
        self._shown_frame: int | None = None
        # Points are slow to draw, so the figures go first.
        self._points_soon = scope.soon(self._catch_up, delay_ms=_POINTS_DELAY_MS)
        session = self._session
        changes = session.work_changed, session.view_changed, session.frame_changed
        scope.keep_fresh(self._plan, *changes, session.tool_changed, session.own_regions.changed)
        scope.keep_fresh(self._plan_ahead, *changes, delay_ms=_PREPARE_DELAY_MS)

    def _marks(self) -> list[tuple[tuple[int, int], str, str]]:
        """Each trace's points, with their colour and caption."""
        session, selected = self._session, self._session.tools.pen.selected
        return [
            (
                point,
                _LOOKS[_label_of(trace, selected)][1],
                trace.vessel if number == len(trace.points) else "",
            )
            for trace in session.require_current()
            .annotations.frame(session.frame_index)
            .contrast_traces
            for number, point in enumerate(trace.points, start=1)
        ]

    def _catch_up(self) -> None:
        if self._shown_frame != self._session.frame_index:
            self._clear()  # another frame's regions must not stay while this one's are worked out
        current = self._session.current
        marks = self._marks() if current and self._scope.is_in_view else []
        is_there = self.points.layer is not None
        if current is None or (marks == self._shown_marks if is_there else not marks):
            return
        self._shown_marks = marks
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
        self._points_soon()
        current, index = self._session.current, self._session.frame_index
        if current is None or not regions_are_wanted(self._session):
            self._clear()
            return None
        cases, selected = (
            (current.case, self._session.own_regions.case),
            self._session.tools.pen.selected,
        )
        return lambda _: _labels(*cases, index, selected), partial(self._show, index)

    def _show(self, index: int, labels: Zones) -> None:
        # The layer is there from the start, as adding it would interrupt a brush stroke.
        if index == self._session.frame_index:
            self._shown_frame = index
            self.regions.show(labels)

    def _plan_ahead(self) -> Plan | None:
        if (current := self._session.current) is None or not self._scope.is_in_view:
            return None
        return partial(_prepare, current.case, self._session.frame_index), lambda _: None


def _prepare(case: Case, index: int, progress: Progress) -> None:
    """Do while the user looks what the next click or jump would wait for."""
    finder = case.finder
    if case.annotations.region_settings.exclude_untraced_vessels:
        finder.vessel_mask(index)
    for other in sorted(case.annotated_frames, key=lambda i: abs(i - index))[:_FRAMES_PREPARED]:
        progress(0.0)
        if case.has_regions(other):
            case.regions(other)
    finder.tracer(index)


def _labels(case: Case, measured: Case, index: int, selected: Trace | None) -> Zones:
    """The marks are those of `case`. The regions are those of `measured`, which may be another."""
    shape, frame = case.run.frame_shape, case.annotations.frame(index)
    basis = measured.annotations.frame(index)
    has_regions = measured.has_regions(index)
    zones = measured.regions(index).zones if has_regions else np.zeros(shape, np.uint8)
    labels, size_px = np.zeros(shape, np.uint8), 2 * -(-max(shape) // _SHARP_SIDE_PX) - 1
    if basis.background:
        background = mask_of(basis.background, shape)
    else:  # its outer edge alone: the inner one runs beside the vessel, and would hide the wall
        near = (zones > 0) & (zones <= Zone.LOCAL_BACKGROUND.value)
        near = (near | mask_of(basis.accepted_mask, shape)) & basis.needs_spacing
        background = local_min(local_max(near, 3 * size_px), 3 * size_px)
    shows_foreground = bool(basis.foreground or not basis.accepted_mask)
    outlined = {
        Zone.LOCAL_BACKGROUND: background,
        Zone.FOREGROUND: (zones == Zone.FOREGROUND) & shows_foreground,
        Zone.LEFT_OUT: mask_of(basis.left_out + measured.annotations.left_out, shape),
        _MASK if frame.mask_reviewed else _UNREVIEWED: mask_of(frame.mask, shape),
    }
    for label, area in outlined.items():
        if area.any():  # drawn just outside, so that nothing inside is hidden
            labels[ndimage.binary_dilation(area, iterations=(size_px + 1) // 2) & ~area] = label
    for trace in sorted(frame.contrast_traces, key=lambda trace: trace == selected):
        path = np.array(trace.path)
        is_off = case.finder.tracer(index).doubtful(path) & trace.snapped
        for down, right in np.ndindex(size_px, size_px):
            at = np.clip(path + np.array([down, right]) - size_px // 2, 0, np.subtract(shape, 1))
            labels[tuple(at.T)] = np.where(is_off, _DOUBTFUL, _label_of(trace, selected))
    return labels
