"""The method, its preset and its parameters."""

from collections.abc import Mapping
from typing import Any

from magicgui.widgets import ComboBox, Container

from napari_xa_layers.core.files import atomic_file
from napari_xa_layers.core.record import MethodChoice
from napari_xa_layers.plugin.viewer.qt import present
from napari_xa_layers.plugin.widgets.controls import (
    ask_file,
    ask_new_file,
    button,
    column,
    row,
    shrinkable,
    text_label,
)
from napari_xa_layers.plugin.widgets.dock import Dock
from napari_xa_layers.plugin.widgets.form import settings_form
from napari_xa_layers.separation.methods import DEFAULT_METHOD, METHODS, find_method

_FILE_FILTER = "Settings (*.json)"
_STANDARD = "standard"


class MethodForm:
    def __init__(self, dock: Dock) -> None:
        self._dock = dock
        self.method = shrinkable(
            ComboBox(choices=[(_entry(name), name) for name in METHODS], value=DEFAULT_METHOD)
        )
        self.preset = shrinkable(
            ComboBox(choices=self._presets, tooltip="Ready-made parameters for a kind of run.")
        )
        self.parameters: Container[Any] = Container()
        self._summary = text_label()
        self._holder = column(self.parameters)
        self.widget = row("Method", self.method, self.preset)
        self.advanced = column(
            self._summary,
            self._holder,
            row(
                button("Reset", "Go back to the preset's parameters.", dock.guarded(self._reset)),
                button(
                    "Load…",
                    "Load a settings file, such as one from study tune.",
                    dock.guarded(self._load),
                ),
                button(
                    "Save…",
                    "Save the method and parameters for the command line.",
                    dock.guarded(self._save),
                ),
            ),
        )
        self.method.changed.connect(self._on_method)
        self.preset.changed.connect(self._reset)
        self._on_method()

    def choice(self) -> MethodChoice:
        settings = find_method(self.method.value).settings(self.parameters.asdict())
        return MethodChoice(method=self.method.value, parameters=settings.model_dump(mode="json"))

    def set_choice(self, choice: MethodChoice) -> None:
        method = find_method(choice.method)
        settings = method.settings(choice.parameters)  # a bad file changes nothing
        self.method.value = method.name
        matching = [
            name for name in method.presets if method.settings(method.preset(name)) == settings
        ]
        self.preset.value = matching[0] if matching else _STANDARD
        self._show(choice.parameters)

    def _presets(self, _box: object = None) -> list[tuple[str, str]]:
        names = [_STANDARD, *find_method(self.method.value).presets]
        return [(name.replace("-", " "), name) for name in names]

    def _on_method(self) -> None:
        method = find_method(self.method.value)
        self.method.tooltip = method.summary
        self._summary.setText(method.summary)
        self.preset.reset_choices()
        self.preset.native.setVisible(bool(method.presets))
        self._reset()

    def _reset(self) -> None:
        preset = None if self.preset.value == _STANDARD else self.preset.value
        self._show(find_method(self.method.value).preset(preset))

    def _show(self, parameters: Mapping[str, Any]) -> None:
        earlier = self.parameters.native
        self.parameters = settings_form(find_method(self.method.value).settings(parameters))
        present(self._holder.layout()).replaceWidget(earlier, self.parameters.native)
        earlier.hide()
        earlier.deleteLater()

    def _load(self) -> None:
        if path := ask_file(self._dock, "Load settings", _FILE_FILTER):
            self.set_choice(MethodChoice.load(path))
            self._dock.say(f"Loaded the settings of {self.method.value}.")

    def _save(self) -> None:
        text = self.choice().model_dump_json(indent=2)
        if path := ask_new_file(self._dock, "Save settings", "settings.json", _FILE_FILTER):
            with atomic_file(path, overwrite=True) as partial:
                partial.write_text(text + "\n", encoding="utf-8")
            self._dock.say(f"Saved {path.name}.")


def _entry(name: str) -> str:
    return f"{METHODS[name].title} ({name})"
