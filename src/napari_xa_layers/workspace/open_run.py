"""A run that is open, with all that the user has done to it."""

from dataclasses import replace

from psygnal import Signal

from napari_xa_layers.calibration import Calibration
from napari_xa_layers.record import MethodChoice
from napari_xa_layers.run import Run
from napari_xa_layers.workspace.result import Result


class OpenRun:
    """Build it off the GUI thread, as it reads the pixels; use it on that thread alone."""

    #: The calibration, frame rate or polarity changed, and `run` is a new object.
    run_changed = Signal()
    #: A result was added, replaced, finished or removed.
    results_changed = Signal()

    def __init__(self, run: Run) -> None:
        self.run = run
        self.results: dict[str, Result] = {}
        self.last_choice: MethodChoice | None = None
        _ = run.fingerprint, run.bright_contrast

    def calibrate(self, calibration: Calibration) -> None:
        self._change(replace(self.run, calibration=calibration))

    def set_frame_rate(self, frames_per_s: float) -> None:
        self._change(self.run.with_frame_rate(frames_per_s))

    def set_bright_contrast(self, bright: bool) -> None:
        self._change(replace(self.run, bright_contrast_override=bright))

    def add_result(self, result: Result) -> None:
        """Keep a result in place of any earlier one of its method."""
        record = result.record
        self.results[record.method] = result
        self.last_choice = MethodChoice(method=record.method, parameters=record.parameters)
        self.results_changed.emit()

    def remove_result(self, method: str) -> None:
        if self.results.pop(method, None):
            self.results_changed.emit()

    def close(self) -> None:
        """Let go of the results."""
        self.results.clear()

    def _change(self, run: Run) -> None:
        self.run = run
        self.run_changed.emit()
