"""The reference frames and shifts of `dsa`, shown and open to correction."""

import re
from collections.abc import Callable

from qtpy.QtCore import QSignalBlocker
from qtpy.QtWidgets import QCheckBox, QDoubleSpinBox, QLineEdit

from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.mask_plan import MaskPlan
from napari_xa_layers.plugin.widgets.controls import button, column, row
from napari_xa_layers.plugin.widgets.scope import Scope
from napari_xa_layers.separation.dsa import DSA

_FURTHEST_PX = 500


class MaskForm:
    """Each correction is saved with the run, and `subtract` is called to show it."""

    def __init__(self, scope: Scope, subtract: Callable[[], object]) -> None:
        self._session, self._subtract = scope.session, subtract
        self.mask_frames = QLineEdit()
        self.mask_frames.setToolTip(
            "Frames from before the agent, counted from 0, such as 0, 1, 2. Their mean is "
            "subtracted from every frame. Leave this empty to have them found."
        )
        self.mask_frames.editingFinished.connect(scope.session.guarded(self._type_frames))
        self.down, self.right = QDoubleSpinBox(), QDoubleSpinBox()
        for box, direction in ((self.down, "down"), (self.right, "right")):
            box.setRange(-_FURTHEST_PX, _FURTHEST_PX)
            box.setSingleStep(0.25)
            box.setSuffix(f" {direction}")
            box.setKeyboardTracking(False)
            box.setToolTip(f"How many pixels the reference is moved {direction} for this frame.")
            box.valueChanged.connect(scope.session.guarded(self._type_shift))
        self.onwards = QCheckBox("And later frames")
        self.onwards.setToolTip("Correct, or fit again, every frame from this one to the last.")
        self.refit_button = button(
            "Fit again",
            "Forget the shift that was given, and find it automatically.",
            scope.session.guarded(self._refit),
        )
        self._shift = column(
            row("Shift (px)", self.down, self.right), row(self.onwards, self.refit_button)
        )
        self.widget = column(row("Reference frames", self.mask_frames), self._shift)
        session = scope.session
        changes = session.current_changed, session.frame_changed, session.separations.ended
        scope.listen(self._refresh, *changes)
        self._refresh()

    def _refresh(self, *_signal_arguments: object) -> None:
        current, index = self._session.current, self._session.frame_index
        plan = current.run.mask_plan if current else MaskPlan()
        result = current.results.get(DSA.name) if current else None
        found = result.findings if result else {}
        if not self.mask_frames.isModified():
            self.mask_frames.setText(", ".join(map(str, plan.mask_frames)))
        listed = ", ".join(map(str, found.get("mask_frames", ())))
        self.mask_frames.setPlaceholderText(f"found: {listed}" if listed else "to be found")
        self.widget.setEnabled(current is not None)
        self._shift.setEnabled(result is not None)
        self.refit_button.setEnabled(bool(plan.shifts_px))
        shift_px = plan.shifts_px.get(index, found["shifts_px"][index] if found else (0, 0))
        for box, pixels in zip((self.down, self.right), shift_px, strict=True):
            with QSignalBlocker(box):
                box.setValue(pixels)

    def _type_frames(self) -> None:
        count = self._session.require_current().run.frame_count
        words = re.findall(r"[^\s,;]+", self.mask_frames.text())
        self.mask_frames.setModified(False)
        if not all(word.isdecimal() and int(word) < count for word in words):
            self._refresh()
            raise InputError(f"List frames from 0 to {count - 1}, with commas between.")
        if (frames := tuple(map(int, words))) != self._plan.mask_frames:
            self._store(MaskPlan(mask_frames=frames))

    def _type_shift(self) -> None:
        typed = dict.fromkeys(self._frames, (self.down.value(), self.right.value()))
        self._store(self._plan.model_copy(update={"shifts_px": self._plan.shifts_px | typed}))

    def _refit(self) -> None:
        kept = {i: shift for i, shift in self._plan.shifts_px.items() if i not in self._frames}
        self._store(self._plan.model_copy(update={"shifts_px": kept}))

    @property
    def _plan(self) -> MaskPlan:
        return self._session.require_current().run.mask_plan

    @property
    def _frames(self) -> range:
        index, count = self._session.frame_index, self._session.require_current().run.frame_count
        return range(index, count if self.onwards.isChecked() else index + 1)

    def _store(self, plan: MaskPlan) -> None:
        self._session.require_current().set(mask_plan=plan)
        self._subtract()
