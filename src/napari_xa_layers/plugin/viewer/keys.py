"""The shortcuts of one viewer. A key that nothing of ours wants does what it did before."""

import weakref
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from app_model.types import KeyCode, KeyMod
from napari.utils.key_bindings import coerce_keybinding

from napari_xa_layers.plugin.viewer.run_layers import RunLayers

# On a Mac these take Cmd, which "Control-Z" would not.
UNDO = KeyMod.CtrlCmd | KeyCode.KeyZ
REDO = KeyMod.CtrlCmd | KeyMod.Shift | KeyCode.KeyZ

Shortcuts = Mapping[Any, Callable[[], object]]


class Keys:
    def __init__(self, runs: RunLayers) -> None:
        self._runs: RunLayers = weakref.proxy(runs)
        self._actions: dict[Any, tuple[Callable[[], object], Callable[[], bool]]] = {}
        self._earlier: dict[Any, Any] = {}

    def add(self, shortcuts: Shortcuts, is_wanted: Callable[[], bool] = lambda: True) -> None:
        viewer = self._runs.viewer
        for name, action in shortcuts.items():
            key = coerce_keybinding(name)
            self._earlier.setdefault(key, viewer.keymap.get(key))
            self._actions[key] = action, is_wanted
        self.bind_to(viewer)

    def remove(self, shortcuts: Shortcuts) -> None:
        for key in map(coerce_keybinding, shortcuts):
            if self._actions.pop(key, None) and (viewer := self._runs.viewer):
                viewer.bind_key(key, self._earlier.pop(key), overwrite=True)

    def bind_to(self, provider: Any, but: Sequence[str] = ()) -> None:
        """A selected layer's own keys come first, so our overlays get ours too, `but` some."""
        napari_keys = set(map(coerce_keybinding, but))
        for key in self._actions:
            action = None if key in napari_keys else partial(self._act, key)
            provider.bind_key(key, action, overwrite=True)

    def _act(self, key: Any, _provider: object) -> None:
        action, is_wanted = self._actions.get(key, (None, bool))
        if action and self._runs.current and is_wanted():
            action()
        elif callable(earlier := self._earlier.get(key)):
            earlier(self._runs.viewer)
