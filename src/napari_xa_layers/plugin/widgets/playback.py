"""Playing the current run at its true rate."""

import time

import numpy as np
from qtpy.QtCore import Qt, QTimer

from napari_xa_layers.core.errors import InputError
from napari_xa_layers.plugin.widgets.controls import button
from napari_xa_layers.plugin.widgets.scope import Scope

_TICK_MS = 5


class Playback:
    """Plays by the clock, so a slow screen drops frames rather than slowing the heart."""

    def __init__(self, scope: Scope) -> None:
        self._session = scope.session
        self.button = button(
            "Play", "Play the run at its true frame rate.", scope.session.guarded(self.toggle)
        )
        self._timer = QTimer(scope.widget)
        self._timer.setTimerType(Qt.TimerType.PreciseTimer)
        self._timer.setSingleShot(True)
        self._timer.timeout.connect(self._advance)
        self._zero_s, self._loop_ms, self._times_ms = 0.0, 1.0, np.zeros(1)
        session = self._session
        scope.listen(self.stop, session.current_changed, session.view_changed)

    def stop(self) -> None:
        self._timer.stop()
        self.button.setText("Play")

    def toggle(self) -> None:
        current = self._session.current
        if self._timer.isActive() or current is None:
            self.stop()
            return
        run = current.run
        if run.frame_interval_ms is None and run.display_frames_per_s:
            run = run.with_frame_rate(run.display_frames_per_s)
        if run.times_ms is None or run.frame_interval_ms is None:
            raise InputError("The file gives no frame rate; type one under Spacing and rate.")
        self._times_ms, self._loop_ms = run.times_ms, run.times_ms[-1] + run.frame_interval_ms
        self._zero_s = time.monotonic() - run.times_ms[self._session.frame_index] / 1000
        self.button.setText("Stop")
        self._timer.start(_TICK_MS)

    def _advance(self) -> None:
        now_ms = (time.monotonic() - self._zero_s) * 1000 % self._loop_ms
        self._session.go_to_frame(int(np.searchsorted(self._times_ms, now_ms, "right")) - 1)
        self._timer.start(_TICK_MS)
