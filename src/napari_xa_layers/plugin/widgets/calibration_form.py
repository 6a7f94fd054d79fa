"""The controls that set the pixel spacing."""

from qtpy.QtCore import QSignalBlocker
from qtpy.QtWidgets import QComboBox, QDoubleSpinBox

from napari_xa_layers.plugin.widgets.controls import button, folded, row
from napari_xa_layers.plugin.widgets.run_form import RunForm
from napari_xa_layers.plugin.widgets.scope import Scope
from napari_xa_layers.plugin.widgets.tool_controls import tool_button

_FRENCH_SIZES = (3, 4, 5, 6, 7, 8, 9, 10)


class CalibrationForm:
    def __init__(self, scope: Scope) -> None:
        self._session = session = scope.session
        calibrator = session.tools.calibrator
        self.find_button = button(
            "Find the catheter",
            "Choose the catheter's size, then press this to calibrate on it with no click.",
            session.queued(calibrator.find_catheter),
        )
        self.catheter_button = tool_button(
            scope,
            calibrator.on_catheter,
            "Calibrate on catheter",
            "Press this, then click once to each side of a straight stretch of catheter.",
        )
        self.line_button = tool_button(
            scope,
            calibrator.on_line,
            "Calibrate on a line",
            "Press this, then click both ends of something of known length at the vessel's depth.",
        )
        self.french = QComboBox()
        self.french.addItems([f"{size} F" for size in _FRENCH_SIZES])
        self.french.setToolTip("The catheter's size in French; 3 F is 1 mm.")
        self.length = QDoubleSpinBox()
        self.length.setRange(0.1, 1000)
        self.length.setSuffix(" mm")
        self.length.setKeyboardTracking(False)
        self.length.setToolTip("The line's true length in mm.")
        self.french.currentIndexChanged.connect(lambda at: self._resize(_FRENCH_SIZES[at], True))
        self.length.valueChanged.connect(lambda length_mm: self._resize(length_mm, False))
        self.facts = RunForm(scope)
        self.reset_button = button(
            "Forget this calibration",
            "Go back to the spacing that the run's file gives, if any.",
            session.queued(lambda: session.require_current().calibrate(None)),
        )
        self.widget = folded(
            "Calibration",
            "Set the pixel spacing in mm: on the catheter, on a line, or by typing it.",
            row(self.find_button, self.french),
            self.catheter_button,
            row(self.line_button, self.length),
            self.facts.widget,
            self.reset_button,
        )
        scope.listen(self._show, session.work_changed, session.tool_changed)
        self._show()

    def _resize(self, size: float, is_catheter: bool) -> None:
        calibrator = self._session.tools.calibrator
        self._session.queue(lambda: calibrator.resize(size, is_catheter=is_catheter))

    def _show(self) -> None:
        current, calibrator = self._session.current, self._session.tools.calibrator
        self.reset_button.setEnabled(bool(current and current.annotations.calibration))
        with QSignalBlocker(self.french), QSignalBlocker(self.length):
            self.french.setCurrentText(f"{calibrator.size(is_catheter=True):g} F")
            self.length.setValue(calibrator.size(is_catheter=False))
