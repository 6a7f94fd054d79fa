"""Read the contrast of every layer, compare methods and export the figures."""

from functools import partial
from typing import Any

from qtpy.QtWidgets import QApplication, QComboBox, QSizePolicy, QTabWidget

from napari_xa_layers.annotation import ALL_VESSELS, AnnotatedRun
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.progress import Progress
from napari_xa_layers.io.write.csv_file import table_text, write_csv
from napari_xa_layers.measurement import MEASURES
from napari_xa_layers.measurement.table import frame_rows, mean_row, score_layer, table_row
from napari_xa_layers.plugin.measure.charts import RunScores, score_run
from napari_xa_layers.plugin.measure.comparison import Comparison
from napari_xa_layers.plugin.measure.plots import Plots
from napari_xa_layers.plugin.viewer.qt import present
from napari_xa_layers.plugin.widgets.controls import (
    ask_new_file,
    button,
    column,
    row,
    set_entries,
    shrinkable,
    text_label,
)
from napari_xa_layers.plugin.widgets.figure_table import FigureTable, figure_row, row_notes
from napari_xa_layers.plugin.widgets.frame_figures import FrameFigures
from napari_xa_layers.plugin.widgets.scored_layers import ScoredLayer, bring_to_view, scored_layers
from napari_xa_layers.plugin.widgets.work_dock import Plan, Refresher, WorkDock

_TABLE_ROWS = 6
#: The whole run is scored a little later, so that the frame in view comes first.
_RUN_DELAY_MS = 250
_WHICH_FIGURE = (
    "How well does a vessel stand out? Local or global CNR. What does a lower dose cost? Noise "
    "CNR. Is a method better? Only if Lost stays near 0 and Width kept near 1."
)


class MeasureDock(WorkDock):
    shows_regions = True

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        self.vessel = shrinkable(QComboBox())
        self.vessel.setToolTip("Measure all traces together, or one named vessel.")
        self.listen(self.work.changed, self._list_vessels)
        self.frame = FrameFigures(
            self, FigureTable(list(MEASURES), _TABLE_ROWS), vessel=self._vessel
        )
        self.run_table, self.run_caption = FigureTable(list(MEASURES), _TABLE_ROWS), text_label()
        self.tables = QTabWidget()
        self.tables.addTab(self.frame.widget, "This frame")
        self.tables.addTab(column(self.run_table, self.run_caption), "Run: mean ± SD")
        self.plots = Plots(self, self._vessel)
        self.comparison = Comparison(self, lambda: self.tables.setCurrentIndex(1))
        self.export_button = button(
            "Export CSV…",
            "Save every value of every annotated frame, with the settings and spacing behind it.",
            self.guarded(self.export),
        )
        self.copy_button = button(
            "Copy table",
            "Copy the table on show, to paste it into a spreadsheet.",
            self.guarded(self.copy),
        )
        self.save_plot_button = button(
            "Save plot…", "Save the plot on show as PNG or SVG.", self.guarded(self.plots.save)
        )
        self.tables.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Maximum)
        self.tables.setCornerWidget(self.vessel)
        self.body.addWidget(row(self.export_button, self.copy_button, self.comparison.button))
        self.body.addWidget(self.tables)
        self.body.addWidget(text_label(_WHICH_FIGURE))
        self.body.addWidget(self.plots.widget, 1)
        self.body.addWidget(row(self.save_plot_button, self.next_step_button("Measure lumen")))
        self.body.addWidget(self.comparison.choices)
        self.run_refresher = Refresher(
            self,
            self._plan_run,
            self.work.changed,
            self.work.view_changed,
            self.work.images_changed,
            delay_ms=_RUN_DELAY_MS,
        )
        self.run_table.layer_chosen.connect(partial(bring_to_view, self.session))
        for table in (self.frame.table, self.run_table):
            table.layer_chosen.connect(self.plots.choose_layer)
        self.vessel.currentIndexChanged.connect(self._refresh)
        self.listen(self.work.run_switched, self._blank)
        self.follow_current_run()

    def export(self) -> None:
        """Ask for a file, and write the figures of all annotated frames to it."""
        annotated, layers = self._measurable(ALL_VESSELS)
        if len(annotated.frames_with_regions()) < len(annotated.frames):
            raise InputError(_what_is_missing(annotated))
        name = f"{annotated.run.run_id}-contrast.csv"
        if (path := ask_new_file(self, "Export the table", name, "Tables (*.csv)")) is None:
            return

        def write(progress: Progress) -> None:
            rows = []
            for position, index in enumerate(annotated.frames):
                progress(position / len(annotated.frames))
                rows += frame_rows(annotated, [layer.source for layer in layers], index)
            write_csv(path, rows, overwrite=True)

        self.run_shown_task("Exporting…", write, lambda _: self.say(f"Saved {path.name}."))

    def copy(self) -> None:
        """Put the table on show on the clipboard, with the columns that say how it came about."""
        vessel, index = self._vessel(), self.session.frame_index
        annotated, layers = self._measurable(vessel)
        of_run = self.tables.currentIndex() == 1
        if not of_run and not annotated.has_regions(index, vessel):
            raise InputError("This frame has no values to copy.")

        def text(progress: Progress) -> str:
            if of_run:
                by_layer = score_run(annotated, layers, vessel, progress).by_layer
                rows = [mean_row(annotated, x.source, own, vessel) for x, own in by_layer.items()]
            else:
                rows = [
                    table_row(
                        annotated, x.source, score_layer(annotated, x.source, index, vessel), vessel
                    )
                    for x in layers
                ]
            return table_text(rows, "\t")

        self.run_task(text, self._put_on_clipboard)

    def on_close(self) -> None:
        super().on_close()
        self.comparison.cancel()
        self.plots.region.own.remove()

    def _put_on_clipboard(self, text: str) -> None:
        present(QApplication.clipboard()).setText(text)
        self.say("Copied the table.")

    def _measurable(self, vessel: str) -> tuple[AnnotatedRun, list[ScoredLayer]]:
        current = self.session.require_current()
        if not current.annotated.frames_with_regions(vessel):
            raise InputError(_what_is_missing(current.annotated))
        return current.annotated, scored_layers(self.session, current)

    def _vessel(self) -> str:
        return str(self.vessel.currentText()) if self.vessel.currentIndex() > 0 else ALL_VESSELS

    def _list_vessels(self) -> None:
        current, chosen = self.session.current, self._vessel()
        names = current.annotations.vessels if current else []
        position = names.index(chosen) + 1 if chosen in names else 0
        set_entries(self.vessel, ["all vessels", *names], position)
        self.vessel.setVisible(bool(names))

    def _refresh(self, _index: object = None) -> None:
        self.frame.refresher.request()
        self.run_refresher.request()
        self.plots.refresh()

    def _blank(self) -> None:
        self.run_table.show_rows([])
        self.run_caption.setText("")
        self.plots.show_scores(None)

    def _plan_run(self) -> Plan | None:
        if (current := self.session.current) is None or not self.is_in_view:
            self._blank()
            return None
        layers = scored_layers(self.session, current)
        return partial(score_run, current.annotated, layers, self._vessel()), self._show_run

    def _show_run(self, scores: RunScores) -> None:
        rows = [figure_row(layer, own, as_mean=True) for layer, own in scores.by_layer.items()]
        self.run_table.show_rows(rows)
        count, unreviewed = len(scores.frames), scores.unreviewed_count
        caption = f"{count} frame{'s' * (count != 1)}" + f", {unreviewed} unreviewed" * bool(
            unreviewed
        )
        first = f"{caption}." if count else _what_is_missing(scores.annotated)
        self.run_caption.setText("\n".join([first, *row_notes(rows)]))
        self.plots.show_scores(scores)


def _what_is_missing(annotated: AnnotatedRun) -> str:
    if annotated.frames:
        return "Masks and traces need the pixel spacing; calibrate in Trace vessels."
    return "Nothing is marked yet; accept a mask or trace a vessel in Trace vessels."
