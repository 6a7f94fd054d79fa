"""The choices that one kind of export has."""

import re
from typing import Any

from qtpy.QtWidgets import QCheckBox, QComboBox, QLineEdit, QSpinBox

from napari_xa_layers.core.errors import InputError
from napari_xa_layers.io.write.framing import LEAST_DPI, Drawing, PictureStyle
from napari_xa_layers.plugin.widgets.controls import column, row

_SLOWER = (1, 2, 4, 8)


def check_box(text: str, tooltip: str, checked: bool = True) -> QCheckBox:
    box = QCheckBox(text)
    box.setToolTip(tooltip)
    box.setChecked(checked)
    return box


def _scale_bar_box() -> QCheckBox:
    return check_box("Scale bar", "It is drawn only where the spacing is known.")


def _footer_box() -> QCheckBox:
    return check_box("Footer", "Name the run's ID, the method and the spacing.")


def _number(low: int, high: int, value: int, suffix: str, tooltip: str) -> QSpinBox:
    box = QSpinBox()
    box.setRange(low, high)
    box.setValue(value)
    box.setSuffix(suffix)
    box.setToolTip(tooltip)
    return box


class PictureOptions:
    def __init__(self, index: int) -> None:
        self._index = index
        self.frames = QLineEdit(str(index))
        self.frames.setToolTip("The picture's frames, counted from 0, such as 20, 35, 50.")
        self.width_mm = _number(
            40, 500, 170, " mm", "The width in print. A journal's column is about 85 mm."
        )
        self.dpi = _number(LEAST_DPI, 1200, LEAST_DPI, " dpi", "The picture's resolution.")
        self.overlays = check_box("Overlays", "Draw the outlines and walls that are on screen.")
        self.parts = {
            "scale_bar": _scale_bar_box(),
            "angles": check_box("Projection angles", "Write the C-arm's angles, if known."),
            "colour_bar": check_box(
                "Colour bar", "Show which grey levels are black and which are white.", False
            ),
            "footer": _footer_box(),
        }
        bar, angles, colours, footer = self.parts.values()
        self.widget = column(
            row("Frames", self.frames),
            row("Width", self.width_mm, self.dpi),
            row(self.overlays, angles),
            row(bar, colours, footer),
        )

    def indices(self, available: range) -> list[int]:
        words = re.findall(r"[^\s,;]+", self.frames.text())
        indices = [int(word) for word in words if word.isdecimal() and int(word) in available]
        if not words or len(indices) < len(words):
            raise InputError(
                f"List frames from {available[0]} to {available[-1]}, with commas between."
            )
        return indices

    def style(self, on_screen: list[Drawing]) -> PictureStyle:
        return PictureStyle(
            self.width_mm.value(),
            self.dpi.value(),
            drawings={self._index: on_screen} if self.overlays.isChecked() else {},
            **{name: box.isChecked() for name, box in self.parts.items()},
        )


class FilmOptions:
    def __init__(self, frame_count: int) -> None:
        last = frame_count - 1
        self.first = _number(0, last, 0, "", "The film's first frame, counted from 0.")
        self.last = _number(0, last, last, "", "The film's last frame.")
        self.speed = QComboBox()
        self.speed.setToolTip("Slow motion is named in the film.")
        for factor in _SLOWER:
            self.speed.addItem(f"{factor} times slower" if factor > 1 else "true speed", factor)
        self.scale_bar, self.footer = _scale_bar_box(), _footer_box()
        self.widget = column(
            row("Frames", self.first, "to", self.last),
            row("Speed", self.speed),
            row(self.scale_bar, self.footer),
        )

    def style(self) -> dict[str, Any]:
        """The arguments that a film and its preview share."""
        return {
            "slowed_by": self.speed.currentData(),
            "scale_bar": self.scale_bar.isChecked(),
            "footer": self.footer.isChecked(),
        }

    def indices(self, available: range) -> range:
        chosen = range(
            max(available.start, self.first.value()), min(available.stop, self.last.value() + 1)
        )
        if not chosen:
            raise InputError(f"Choose frames from {available[0]} to {available[-1]}.")
        return chosen
