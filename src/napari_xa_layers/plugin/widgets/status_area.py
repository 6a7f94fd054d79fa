"""What stays in sight at the foot of every dock: the jobs, the last message, and lost saving."""

from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QProgressBar

from napari_xa_layers.plugin.widgets.controls import button, column, row, text_label
from napari_xa_layers.plugin.widgets.scope import Scope

_REFRESH_MS = 100
_UNNOTICED_TICKS = 2
# Reads on the dark and on the light theme.
_COMPLAINT_STYLE = "background: #8c1d18; color: white; padding: 4px; border-radius: 3px"


class StatusArea:
    def __init__(self, scope: Scope) -> None:
        self._session, jobs = scope.session, scope.session.jobs
        self.caption, self.message, self.warning = text_label(), text_label(), text_label()
        self.warning.setStyleSheet(_COMPLAINT_STYLE)
        self.bar = QProgressBar()
        self.bar.setToolTip("Share of the work that is done.")
        self.pause_button = button("Pause", "Hold this work, or go on with it.", jobs.toggle_pause)
        self.cancel_button = button(
            "Cancel", "Stop this work. Frames that are separated are kept.", jobs.cancel_shown
        )
        self._progress = column(self.caption, row(self.bar, self.pause_button, self.cancel_button))
        self.widget = column(self._progress, self.message, self.warning)
        self._busy_ticks = 0
        timer = QTimer(scope.widget)
        timer.timeout.connect(self._tick)
        timer.start(_REFRESH_MS)
        scope.listen(self._show_progress, jobs.changed)
        scope.listen(self._show_message, self._session.message_changed)
        self._show_progress()
        self._show_message()

    def _tick(self) -> None:
        """Work that is usually too quick for a caption shows as soon as the user has to wait."""
        session = self._session
        is_opening = session.source is not None and session.current is None
        is_busy = session.edits.is_busy or session.shelf.is_busy or is_opening
        self._busy_ticks = self._busy_ticks + 1 if is_busy else 0
        self._show_progress()

    def _show_progress(self) -> None:
        jobs = self._session.jobs.shown
        self._progress.setVisible(bool(jobs) or self._busy_ticks > _UNNOTICED_TICKS)
        self.caption.setText(" ".join(dict.fromkeys(job.caption for job in jobs)) or "Working…")
        for control in (self.bar, self.pause_button, self.cancel_button):
            control.setVisible(bool(jobs))
        self._set_percent(int(100 * min((job.share_done for job in jobs), default=0)))
        self.pause_button.setText("Resume" if any(job.is_paused for job in jobs) else "Pause")
        problem = next(filter(None, (one.saving_problem for one in self._session.open_cases)), None)
        self.warning.setText(f"Your work is not being saved. {problem}" if problem else "")
        self.warning.setVisible(bool(problem))

    def _set_percent(self, percent: int) -> None:
        """The bar would have the window drawn at once, and again with whatever else changes."""
        if percent != self.bar.value():
            self.bar.setUpdatesEnabled(False)
            self.bar.setValue(percent)
            self.bar.setUpdatesEnabled(True)

    def _show_message(self) -> None:
        session = self._session
        self.message.setStyleSheet(_COMPLAINT_STYLE if session.is_complaint else "padding: 4px")
        self.message.setText(session.message)
        self.message.setVisible(bool(session.message))
