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
from napari_xa_layers.plugin.widgets.form import settings_form
from napari_xa_layers.plugin.widgets.scope import Scope
from napari_xa_layers.separation.methods import METHODS, find_method
from napari_xa_layers.separation.recipe import Request, make_recipe

_FILE_FILTER = "Settings (*.json)"
_STANDARD, _DEFAULT = "standard", "default"
_DEFAULT_SUMMARY = "The method is chosen for each run. Name one to change its parameters."


class MethodForm:
    def __init__(self, scope: Scope) -> None:
        self._scope, self._session = scope, scope.session
        entries = [("default: the best for this run", _DEFAULT), *((_entry(n), n) for n in METHODS)]
        self.method = shrinkable(ComboBox(choices=entries, value=_DEFAULT))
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
                button(
                    "Reset",
                    "Go back to the preset's parameters.",
                    scope.session.guarded(self._reset),
                ),
                button(
                    "Load…",
                    "Load a settings file, such as one from study tune.",
                    scope.session.guarded(self._load),
                ),
                button(
                    "Save…",
                    "Save the method and parameters for the command line.",
                    scope.session.guarded(self._save),
                ),
            ),
        )
        self.method.changed.connect(self._on_method)
        self.preset.changed.connect(self._reset)
        self._on_method()

    @property
    def is_default(self) -> bool:
        return bool(self.method.value == _DEFAULT)

    def request(self) -> Request:
        return Request(self.method.value, None, {} if self.is_default else self.parameters.asdict())

    def set_choice(self, choice: MethodChoice) -> None:
        if choice.method == _DEFAULT and not choice.parameters:
            self.method.value = _DEFAULT
            return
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
        self.method.tooltip = summary = _DEFAULT_SUMMARY if self.is_default else method.summary
        self._summary.setText(summary)
        self._holder.setVisible(not self.is_default)
        self.preset.reset_choices()
        self.preset.native.setVisible(bool(method.presets) and not self.is_default)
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
        def adopt(choice: MethodChoice) -> None:
            self.set_choice(choice)
            self._session.say(f"Loaded the settings of {self.method.value}.")

        if path := ask_file(self._scope.widget, "Load settings", _FILE_FILTER):
            request, current = Request.of(saved := MethodChoice.load(path)), self._session.current
            if current and request.depends_on_run and request.values:
                case = current.case
                self._scope.run(lambda _: make_recipe(case, request).choice, adopt)
            else:
                adopt(saved)

    def _save(self) -> None:
        choice = make_recipe(None, self.request()).choice
        choice = MethodChoice(method=_DEFAULT) if self.is_default else choice
        text = choice.model_dump_json(indent=2)
        if path := ask_new_file(self._scope.widget, "Save settings", "settings.json", _FILE_FILTER):
            with atomic_file(path, overwrite=True) as partial:
                partial.write_text(text + "\n", encoding="utf-8")
            self._session.say(f"Saved {path.name}.")


def _entry(name: str) -> str:
    return f"{name}: {METHODS[name].title[0].lower()}{METHODS[name].title[1:]}"
