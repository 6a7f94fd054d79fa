"""One click for the moving layers, their motion and the subtracted run."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from napari_xa_layers.plugin.export.dialog import export_button
from napari_xa_layers.plugin.motion.guides import GuideList
from napari_xa_layers.plugin.motion.mask_form import MaskForm
from napari_xa_layers.plugin.motion.plot import MotionPlot
from napari_xa_layers.plugin.motion.views import MotionViews
from napari_xa_layers.plugin.widgets.controls import (
    ask_new_file,
    button,
    folded,
    main_button,
    row,
    text_label,
)
from napari_xa_layers.plugin.widgets.dock import MOTION, TRACE, Dock
from napari_xa_layers.plugin.widgets.form import settings_form
from napari_xa_layers.separation.dsa import DSA
from napari_xa_layers.separation.motion.fields import Motion
from napari_xa_layers.separation.motion.storage import save_motions
from napari_xa_layers.separation.motion.subtraction import MOTION_DSA
from napari_xa_layers.separation.recipe import Request
from napari_xa_layers.workspace.open_case import OpenCase
from napari_xa_layers.workspace.result import Result
from napari_xa_layers.workspace.separations import REPEATED, Separation


class MotionDock(Dock):
    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer, MOTION)
        scope, session = self.scope, self.session
        self.subtract_button = main_button(
            "Subtract",
            "Find the parts of the background that move, and subtract them too (motion-dsa).",
            session.guarded(self.subtract),
        )
        self.mask_button = button(
            "Plain subtraction",
            "Subtract reference frames from before the agent (dsa). Use it if nothing moves.",
            session.guarded(self.subtract_mask),
        )
        self.mask_form, self.status = MaskForm(scope, self.subtract_mask), text_label()
        self.views, self.plot, self.guides = MotionViews(scope), MotionPlot(scope), GuideList(scope)
        self.form = settings_form(MOTION_DSA.defaults)
        self.advanced = folded("Advanced settings", "The parameters of motion-dsa.", self.form)
        self.save_button = button(
            "Save motions…",
            "Save the motions exactly (.npz), or the plotted shifts in pixels and mm (.csv).",
            session.guarded(self._save_motions),
        )
        self.export_button = export_button(scope)
        self.start(
            row(self.subtract_button, self.mask_button),
            row(self.save_button, self.export_button, self.next_step_button(TRACE)),
            self.views.widget,
            self.status,
            self.plot.widget,
            self.guides.widget,
            self.mask_form.widget,
            self.advanced,
        )
        scope.listen(self._refresh, session.work_changed, session.layers_changed)
        scope.listen(self._show_outcome, session.separations.ended)
        scope.listen(self._make_way, session.view_changed)
        self._refresh()

    def subtract(self) -> None:
        """Separate the current run with the settings on show, and with its given motions."""
        session, request = self.session, Request(MOTION_DSA, None, self.form.asdict())

        def subtract_mask_to_compare_with() -> None:
            if DSA.name not in session.require_current().results:
                session.separations.request(Request(DSA), None, REPEATED)

        session.when_open(subtract_mask_to_compare_with)
        session.when_open(partial(session.separations.request, request))

    def subtract_mask(self) -> None:
        self.session.when_open(partial(self.session.separations.request, Request(DSA)))

    def _make_way(self) -> None:
        """Hand the canvas over to the dock that has come to the front."""
        if MOTION not in self.session.in_view:
            self.views.leave()

    def _show_outcome(self, separation: Separation) -> None:
        """Show all of a new result, at a frame with vessels in it."""
        result, session = separation.result, self.session
        is_new = result.recipe.method is MOTION_DSA and separation.purpose.is_remembered
        is_seen = separation.opened is session.current and MOTION in session.in_view
        if is_new and is_seen and result.done.all():
            session.put_tool_away()
            session.go_to_frame(result.fullest_frame)
            self.views.show_all()
        self._refresh()

    def _save_motions(self) -> None:
        opened = self.session.require_current()
        run, motions = opened.run, _motions_of(opened)
        file_filter = "Motions (*.npz *.csv)"
        path = ask_new_file(self, "Save motions", f"{run.run_id}_motions.npz", file_filter)
        if path:
            self.session.jobs.start(
                lambda _: save_motions(path, motions, run, overwrite=True),
                lambda _: self.session.say(f"Saved {path.name}."),
            )

    def _refresh(self) -> None:
        current = self.session.current
        result, motions = (
            current.results.get(MOTION_DSA.name) if current else None,
            _motions_of(current),
        )
        self.subtract_button.setEnabled(self.session.source is not None)
        self.mask_button.setEnabled(current is not None)
        self.export_button.setEnabled(current is not None)
        self.save_button.setEnabled(bool(motions))
        self.status.setText(self._describe(current, result))
        self.views.widget.setVisible(result is not None)
        self.plot.show(current.run if current else None, motions)

    def _describe(self, current: OpenCase | None, result: Result | None) -> str:
        if current is None:
            return "Open a run in the Separate layers dock."
        if result is None or not result.done.all():
            return "Breathing and table pans are found without clicks."
        count = len(_motions_of(current))
        line = f"One still and {count or 'no'} moving layer{'s' * (count > 1)} subtracted."
        if result.is_stale(current.case):
            return f"{line} Out of date: the settings or your motions have changed; subtract again."
        return line


def _motions_of(opened: OpenCase | None) -> Sequence[Motion]:
    result = opened.results.get(MOTION_DSA.name) if opened else None
    motions: Sequence[Motion] = result.findings.get("motions", ()) if result else ()
    return motions
