"""Playing the current run at its true rate."""

import time

import numpy as np
from qtpy.QtCore import Qt, QTimer

from napari_xa_layers.core.errors import InputError
from napari_xa_layers.plugin.widgets.controls import button
from napari_xa_layers.plugin.widgets.dock import Dock

_TICK_MS = 5


class Playback:
    """Plays by the clock, so a slow screen drops frames rather than slowing the heart."""

    def __init__(self, dock: Dock) -> None:
        self._session = dock.session
        self.button = button(
            "Play", "Play the run at its true frame rate.", dock.guarded(self._toggle)
        )
        self._timer = QTimer(dock)
        self._timer.setTimerType(Qt.TimerType.PreciseTimer)
        self._timer.setSingleShot(True)
        self._timer.timeout.connect(self._advance)
        self._zero_s = 0.0
        dock.listen(self._session.current_changed, self.stop)

    def stop(self) -> None:
        self._timer.stop()
        self.button.setText("Play")

    def _toggle(self) -> None:
        current = self._session.current
        if self._timer.isActive() or current is None:
            self.stop()
            return
        if current.run.times_ms is None or current.run.frame_interval_ms is None:
            raise InputError("The file gives no frame rate; type one under Frames per s.")
        self._zero_s = time.monotonic() - current.run.times_ms[self._session.frame_index] / 1000
        self.button.setText("Stop")
        self._timer.start(_TICK_MS)

    def _advance(self) -> None:
        current = self._session.current
        if current is None or (times_ms := current.run.times_ms) is None:
            return
        loop_ms = times_ms[-1] + (current.run.frame_interval_ms or 1)
        now_ms = (time.monotonic() - self._zero_s) * 1000 % loop_ms
        self._session.go_to_frame(int(np.searchsorted(times_ms, now_ms, "right")) - 1)
        self._timer.start(_TICK_MS)
