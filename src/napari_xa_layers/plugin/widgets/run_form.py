"""The current run's spacing, rate and polarity: shown, and open to correction."""

import weakref
from collections.abc import Callable

from magicgui.widgets import ComboBox, LineEdit
from qtpy.QtCore import QSignalBlocker

from napari_xa_layers.core.calibration import Calibration, parse_spacing
from napari_xa_layers.core.run import parse_frame_rate
from napari_xa_layers.plugin.widgets.controls import column, row, shrinkable, text_label
from napari_xa_layers.plugin.widgets.scope import Scope

_PLANES = [
    ("at patient", "patient"),
    ("at detector", "detector"),
    ("unstated", "unstated"),
]


def plane_box() -> ComboBox:
    """The list that says where a typed spacing holds."""
    tooltip = (
        "Where the spacing was measured. At the detector, anatomy measures about a third too large."
    )
    shrinkable(box := ComboBox(choices=_PLANES, value="unstated", tooltip=tooltip))
    return box


def spacing_text(spacing_mm: tuple[float, float] | None) -> str:
    return " x ".join(dict.fromkeys(f"{mm:.6g}" for mm in spacing_mm or ()))


class RunForm:
    def __init__(self, scope: Scope) -> None:
        self._session = scope.session
        self._shown_case: Callable[[], object] = lambda: None
        self.spacing = LineEdit(
            tooltip="Pixel spacing in mm, such as 0.28, or 0.2 x 0.4 for row and column."
        )
        self.plane = plane_box()
        self.rate = LineEdit(
            tooltip="Frame rate in frames per second, for playing, films and flow."
        )
        self.polarity = shrinkable(
            ComboBox(
                choices=[("dark agent", False), ("bright agent", True)],
                tooltip="How the agent looks, as judged from the pixels. Change it if it is wrong.",
            )
        )
        self.summary = text_label()
        for field, commit in ((self.spacing, self._type_spacing), (self.rate, self._type_rate)):
            field.native.setPlaceholderText("unknown")
            field.native.editingFinished.connect(scope.session.guarded(commit))
            field.native.returnPressed.connect(field.native.clearFocus)  # or shortcuts get typed
        self.plane.native.currentIndexChanged.connect(scope.session.guarded(self._choose_plane))
        self.polarity.native.currentIndexChanged.connect(
            scope.session.guarded(self._choose_polarity)
        )
        self.widget = column(
            row("Spacing (mm)", self.spacing, self.plane),
            row("Frames per s", self.rate, self.polarity),
        )
        scope.listen(self._refresh, self._session.current_changed)
        self._refresh()

    def _refresh(self) -> None:
        current = self._session.current
        self.widget.setEnabled(current is not None)
        if current is None:
            self.summary.setText(
                "Opening the run…" if self._session.source else "Open a run to begin."
            )
            self.spacing.value = self.rate.value = ""
            return
        run = current.run
        size = "{} × {} pixels".format(*run.frame_shape)
        facts = ", ".join(filter(None, [f"{run.frame_count} frames", size, run.describe_angles()]))
        spacing = f"Spacing: {run.working_calibration.describe()}"
        notes = *run.describe_picture(), *run.notes, *run.cautions
        self.summary.setText("\n".join([facts, spacing, *notes]))
        self.spacing.value = spacing_text(run.spacing_mm)
        self.rate.value = f"{run.frames_per_s:.4g}" if run.frames_per_s else ""
        with QSignalBlocker(self.plane.native), QSignalBlocker(self.polarity.native):
            if run.calibration or current is not self._shown_case():  # else it is chosen ahead
                self.plane.value = run.calibration.plane if run.calibration else "unstated"
            self.polarity.value = run.bright_contrast
        self._shown_case = weakref.ref(current)

    def _type_spacing(self) -> None:
        if self._session.current and (text := self._typed(self.spacing)):
            self._calibrate(Calibration.typed(parse_spacing(text), self.plane.value))

    def _calibrate(self, typed: Calibration) -> None:
        self._session.tools.calibrator.type_spacing(typed)
        self._refresh()

    def _type_rate(self) -> None:
        if (current := self._session.current) and (text := self._typed(self.rate)):
            current.set(frames_per_s=parse_frame_rate(text))

    def _typed(self, field: LineEdit) -> str:
        """Return what the user changed the field to, and show the value in use again."""
        text = field.value.strip()
        self._refresh()
        return "" if text == field.value else str(text)

    def _choose_plane(self) -> None:
        if (current := self._session.current) and (known := current.run.calibration):
            self._calibrate(Calibration.typed(known.spacing_mm, self.plane.value))

    def _choose_polarity(self) -> None:
        if current := self._session.current:
            current.set(bright_contrast=self.polarity.value)
