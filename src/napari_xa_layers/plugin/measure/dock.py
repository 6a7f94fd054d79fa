"""Read the contrast of every layer, compare methods and export the figures."""

from functools import partial
from typing import Any

from qtpy.QtWidgets import QApplication, QComboBox, QSizePolicy, QTabWidget

from napari_xa_layers.annotation import ALL_VESSELS, Case
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.progress import Progress
from napari_xa_layers.io.write.csv_file import table_text, write_csv
from napari_xa_layers.measurement import MEASURES
from napari_xa_layers.measurement.contrast.table import frame_rows, mean_row, score_layer, table_row
from napari_xa_layers.plugin.measure.charts import RunScores, score_run
from napari_xa_layers.plugin.measure.comparison import Comparison
from napari_xa_layers.plugin.measure.plots import Plots
from napari_xa_layers.plugin.measure.region_choice import RegionChoice
from napari_xa_layers.plugin.viewer.qt import present
from napari_xa_layers.plugin.widgets.controls import (
    ask_new_file,
    button,
    column,
    note_area,
    row,
    set_entries,
    shrinkable,
    text_label,
)
from napari_xa_layers.plugin.widgets.dock import CONTRAST, LUMEN, Dock
from napari_xa_layers.plugin.widgets.figure_table import FigureTable, figure_row, row_notes
from napari_xa_layers.plugin.widgets.frame_figures import FrameFigures
from napari_xa_layers.plugin.widgets.scored_layers import ScoredLayer, bring_to_view, scored_layers
from napari_xa_layers.workspace.jobs import Plan

_TABLE_ROWS = 6
#: The whole run is scored a little later, so that the frame in view comes first.
_RUN_DELAY_MS = 250
_WHICH_FIGURE = (
    "How well does a vessel stand out? Local or global CNR. What does a lower dose cost? Noise "
    "CNR. Is a method better? Only if Lost stays near 0 and Width kept near 1."
)


class MeasureDock(Dock):
    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer, CONTRAST)
        scope, session = self.scope, self.session
        self.vessel = shrinkable(QComboBox())
        self.vessel.setToolTip("Measure all traces together, or one named vessel.")
        scope.listen(self._list_vessels, session.work_changed, session.own_regions.changed)
        self.frame = FrameFigures(
            scope, FigureTable(list(MEASURES), _TABLE_ROWS), vessel=self._vessel
        )
        self.run_table, self.run_caption = FigureTable(list(MEASURES), _TABLE_ROWS), text_label()
        self.tables = QTabWidget()
        self.tables.addTab(self.frame.widget, "This frame")
        self.tables.addTab(
            column(self.run_table, note_area(self.run_caption, lines=3)), "Run: mean ± SD"
        )
        self.plots = Plots(scope, self._vessel)
        self.comparison = Comparison(session, lambda: self.tables.setCurrentIndex(1))
        self.export_button = button(
            "Export CSV…",
            "Save every value of every annotated frame, with the settings and spacing behind it.",
            session.guarded(self.export),
        )
        self.copy_button = button(
            "Copy table",
            "Copy the table on show, to paste it into a spreadsheet.",
            session.guarded(self.copy),
        )
        self.save_plot_button = button(
            "Save plot…", "Save the plot on show as PNG or SVG.", session.guarded(self.plots.save)
        )
        self.tables.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Fixed)
        self.tables.setCornerWidget(self.vessel)
        self.regions = RegionChoice(scope)
        self.body.addWidget(self.regions.widget)
        self.body.addWidget(row(self.export_button, self.copy_button, self.comparison.button))
        self.body.addWidget(self.tables)
        self.body.addWidget(text_label(_WHICH_FIGURE))
        self.body.addWidget(self.plots.widget, 1)
        self.body.addWidget(row(self.save_plot_button, self.next_step_button(LUMEN)))
        self.body.addWidget(self.comparison.choices)
        changes = session.work_changed, session.view_changed, session.images_changed
        self._refresh_run = scope.keep_fresh(
            self._plan_run, *changes, delay_ms=_RUN_DELAY_MS, restart_on=session.own_regions.changed
        )
        scope.listen(self._blank, session.own_regions.changed)
        self.run_table.layer_chosen.connect(partial(bring_to_view, self.session))
        for table in (self.frame.table, self.run_table):
            table.layer_chosen.connect(self.plots.choose_layer)
        self.vessel.currentIndexChanged.connect(self._refresh)
        scope.listen(self._blank, session.case_switched)
        self.start()
        self._list_vessels()

    def export(self) -> None:
        """Ask for a file, and write the figures of all annotated frames to it."""
        case, layers = self._measurable(ALL_VESSELS)
        if len(case.frames_with_regions()) < len(case.annotated_frames):
            raise InputError(_what_is_missing(case))
        name = f"{case.run.run_id}-contrast.csv"
        if (path := ask_new_file(self, "Export the table", name, "Tables (*.csv)")) is None:
            return

        def write(progress: Progress) -> None:
            rows = []
            for position, index in enumerate(case.annotated_frames):
                progress(position / len(case.annotated_frames))
                rows += frame_rows(case, [layer.source for layer in layers], index)
            write_csv(path, rows, overwrite=True)

        session = self.session
        session.jobs.start(write, lambda _: session.say(f"Saved {path.name}."), "Exporting…")

    def copy(self) -> None:
        """Put the table on show on the clipboard, with the columns that say how it came about."""
        vessel, index = self._vessel(), self.session.frame_index
        case, layers = self._measurable(vessel)
        of_run = self.tables.currentIndex() == 1
        if not of_run and not case.has_regions(index, vessel):
            raise InputError("This frame has no values to copy.")

        def text(progress: Progress) -> str:
            if of_run:
                by_layer = score_run(case, layers, vessel, progress).by_layer
                rows = [mean_row(case, x.source, own, vessel) for x, own in by_layer.items()]
            else:
                rows = [
                    table_row(case, x.source, score_layer(case, x.source, index, vessel), vessel)
                    for x in layers
                ]
            return table_text(rows, "\t")

        self.scope.run(text, self._put_on_clipboard)

    def _put_on_clipboard(self, text: str) -> None:
        present(QApplication.clipboard()).setText(text)
        self.session.say("Copied the table.")

    def _measurable(self, vessel: str) -> tuple[Case, list[ScoredLayer]]:
        case = self.session.own_regions.case
        if not case.frames_with_regions(vessel):
            raise InputError(_what_is_missing(case))
        return case, scored_layers(self.session, self.session.require_current())

    def _vessel(self) -> str:
        return str(self.vessel.currentText()) if self.vessel.currentIndex() > 0 else ALL_VESSELS

    def _list_vessels(self) -> None:
        current, chosen = self.session.current, self._vessel()
        names = self.session.own_regions.case.annotations.vessels if current else []
        position = names.index(chosen) + 1 if chosen in names else 0
        set_entries(self.vessel, ["all vessels", *names], position)
        self.vessel.setVisible(bool(names))

    def _refresh(self, _index: object = None) -> None:
        self.frame.refresh()
        self._refresh_run()
        self.plots.refresh()

    def _blank(self) -> None:
        self.run_table.show_rows([])
        self.run_caption.setText("")
        self.plots.show_scores(None)

    def _plan_run(self) -> Plan | None:
        if (current := self.session.current) is None or not self.scope.is_in_view:
            self._blank()
            return None
        case, layers = self.session.own_regions.case, scored_layers(self.session, current)
        return partial(score_run, case, layers, self._vessel()), self._show_run

    def _show_run(self, scores: RunScores) -> None:
        rows = [figure_row(layer, own, as_mean=True) for layer, own in scores.by_layer.items()]
        self.run_table.show_rows(rows)
        count, unreviewed = len(scores.frames), scores.unreviewed_count
        caption = f"{count} frame{'s' * (count != 1)}" + f", {unreviewed} unreviewed" * bool(
            unreviewed
        )
        first = f"{caption}." if count else _what_is_missing(scores.case)
        self.run_caption.setText("\n".join([first, *row_notes(rows)]))
        self.plots.show_scores(scores)


def _what_is_missing(case: Case) -> str:
    if case.annotated_frames:
        return "Masks and traces need the pixel spacing; calibrate in Trace vessels."
    if case.source == "regions":
        return "The chosen layer has no foreground yet."
    return "Nothing is marked yet; mark a vessel in Trace vessels, or choose a layer of your own."
