"""The figures of the frame in view, kept up to date."""

from collections.abc import Callable, Sequence
from functools import partial

from napari_xa_layers.annotation import ALL_VESSELS, AnnotatedRun
from napari_xa_layers.core.progress import Progress
from napari_xa_layers.measurement.table import score_layer
from napari_xa_layers.plugin.widgets.controls import column, text_label
from napari_xa_layers.plugin.widgets.figure_table import (
    FigureRow,
    FigureTable,
    figure_row,
    row_notes,
)
from napari_xa_layers.plugin.widgets.scored_layers import ScoredLayer, bring_to_view, scored_layers
from napari_xa_layers.plugin.widgets.work_dock import Plan, Refresher, WorkDock


class FrameFigures:
    def __init__(
        self,
        dock: WorkDock,
        table: FigureTable,
        *,
        vessel: Callable[[], str] = lambda: ALL_VESSELS,
        kinds: Sequence[str] | None = None,
    ) -> None:
        self._dock, self._vessel, self._kinds = dock, vessel, kinds
        self.table, self.caption = table, text_label()
        self.widget = column(self.table, self.caption)
        session = dock.session
        table.layer_chosen.connect(partial(bring_to_view, session))
        dock.listen(dock.work.run_switched, self._blank)
        self.refresher = Refresher(
            dock,
            self._plan,
            dock.work.changed,
            dock.work.view_changed,
            session.frame_changed,
            dock.work.images_changed,
            delay_ms=None,
        )

    def _plan(self) -> Plan | None:
        session, vessel = self._dock.session, self._vessel()
        if (current := session.current) is None or not self._dock.is_in_view:
            self._blank()  # rows that are not kept up would hold removed layers in memory
            return None
        index, annotated = session.frame_index, current.annotated
        layers = scored_layers(session, current)
        layers = [layer for layer in layers if self._kinds is None or layer.kind in self._kinds]
        if annotated.has_regions(index, vessel):
            return partial(_score_frame, annotated, layers, index, vessel), self._show
        frame = current.annotations.frame(index)
        if frame.mask and not frame.is_measurable:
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
    annotated: AnnotatedRun, layers: list[ScoredLayer], index: int, vessel: str, progress: Progress
) -> tuple[list[FigureRow], str]:
    rows = [
        figure_row(layer, [score_layer(annotated, layer.source, index, vessel)], as_mean=False)
        for layer in layers
    ]
    facts = annotated.describe(index, vessel)
    length_mm = facts["traced_length_mm"]
    basis = "painted regions" if length_mm is None else f"{length_mm:.0f} mm of vessel"
    return rows, f"Frame {index}: {basis}{'' if facts['reviewed'] else ', unreviewed'}."
