"""The figures of the frame in view, kept up to date."""

from collections.abc import Callable
from functools import partial

from napari_xa_layers.annotation import ALL_VESSELS, Case
from napari_xa_layers.core.layers import ROLES
from napari_xa_layers.core.progress import Progress
from napari_xa_layers.measurement.contrast.table import score_layer
from napari_xa_layers.plugin.widgets.controls import column, note_area, text_label
from napari_xa_layers.plugin.widgets.figure_table import (
    FigureRow,
    FigureTable,
    figure_row,
    row_notes,
)
from napari_xa_layers.plugin.widgets.scope import Scope
from napari_xa_layers.plugin.widgets.scored_layers import ScoredLayer, bring_to_view, scored_layers
from napari_xa_layers.workspace.jobs import Plan


class FrameFigures:
    def __init__(
        self,
        scope: Scope,
        table: FigureTable,
        *,
        vessel: Callable[[], str] = lambda: ALL_VESSELS,
        compared_only: bool = False,
    ) -> None:
        self._scope, self._vessel, self._compared_only = scope, vessel, compared_only
        self.table, self.caption = table, text_label()
        self.widget = column(self.table, note_area(self.caption, lines=3))
        session = scope.session
        table.layer_chosen.connect(partial(bring_to_view, session))
        scope.listen(self._blank, scope.session.case_switched)
        changes = session.work_changed, session.frame_changed, session.images_changed
        more = session.view_changed, session.own_regions.changed
        self.refresh = scope.keep_fresh(self._plan, *changes, *more, delay_ms=None)

    def _plan(self) -> Plan | None:
        session, vessel = self._scope.session, self._vessel()
        if (current := session.current) is None or not self._scope.is_in_view:
            self._blank()  # rows that are not kept up would hold removed layers in memory
            return None
        index, case = session.frame_index, session.own_regions.case
        layers = scored_layers(session, current)
        layers = [
            layer for layer in layers if ROLES[layer.kind].is_compared or not self._compared_only
        ]
        if case.has_regions(index, vessel):
            return partial(_score_frame, case, layers, index, vessel), self._show
        frame = case.annotations.frame(index)
        if case.source == "regions":
            nearest = min(case.annotated_frames, key=lambda i: abs(i - index), default=None)
            reason = "your layer has no foreground here"
            reason += "" if nearest is None else f", but frame {nearest} has one"
        elif frame.mask and not frame.is_measurable:
            reason = "accept the mask to measure"
        elif frame.needs_spacing and current.run.calibration is None:
            reason = "regions in millimetres need the pixel spacing"
        else:
            reason = (
                "nothing is masked or traced"
                if vessel == ALL_VESSELS
                else f"{vessel} is not traced"
            )
        rows = [figure_row(layer, [], as_mean=False) for layer in layers]
        self._show((rows, f"Frame {index}: {reason}."))
        return None

    def _blank(self) -> None:
        self._show(([], ""))

    def _show(self, outcome: tuple[list[FigureRow], str]) -> None:
        rows, caption = outcome
        if not (rows or self.table.rows):
            return
        self.table.show_rows(rows)
        self.caption.setText("\n".join([caption, *row_notes(rows)]))


def _score_frame(
    case: Case, layers: list[ScoredLayer], index: int, vessel: str, progress: Progress
) -> tuple[list[FigureRow], str]:
    rows = [
        figure_row(layer, [score_layer(case, layer.source, index, vessel)], as_mean=False)
        for layer in layers
    ]
    facts = case.describe(index, vessel)
    length_mm = facts["traced_length_mm"]
    frame = case.annotations.frame(index)
    if length_mm is None:
        basis = "the regions of your layer" if case.source == "regions" else "painted regions"
    else:
        basis = f"{length_mm:.0f} mm of vessel"
        basis += "".join(
            f", painted {n}" for n in ("foreground", "background") if getattr(frame, n)
        )
    return rows, f"Frame {index}: {basis}{'' if facts['reviewed'] else ', unreviewed'}."
