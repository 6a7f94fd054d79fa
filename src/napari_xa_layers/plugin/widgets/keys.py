"""Shortcuts on the viewer. Docks can share a key, as each takes it only while it is wanted."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from app_model.types import KeyCode, KeyMod
from napari.utils.key_bindings import coerce_keybinding

from napari_xa_layers.plugin.widgets.dock import Dock

# On a Mac these take Cmd, which "Control-Z" would not.
UNDO = KeyMod.CtrlCmd | KeyCode.KeyZ
REDO = KeyMod.CtrlCmd | KeyMod.Shift | KeyCode.KeyZ


class Keys:
    def __init__(
        self, dock: Dock, actions: Mapping[Any, Callable[[], object]], is_wanted: Callable[[], bool]
    ) -> None:
        self._session, self._is_wanted = dock.session, is_wanted
        self._actions = {coerce_keybinding(key): action for key, action in actions.items()}
        self._earlier = {key: dock.viewer.keymap.get(key) for key in self._actions}
        self._bound = {key: partial(self._act, key) for key in self._actions}
        self.bind_to(dock.viewer)

    def bind_to(self, provider: Any) -> None:
        """A selected layer's own keys come first, so the dock's layers get these too."""
        for key, act in self._bound.items():
            provider.bind_key(key, act, overwrite=True)

    def release(self) -> None:
        self._actions = {}
        if viewer := self._session.viewer:
            for key, earlier in self._earlier.items():
                if viewer.keymap.get(key) is self._bound[key]:
                    viewer.bind_key(key, earlier, overwrite=True)

    def _act(self, key: Any, _provider: object) -> None:
        if key in self._actions and self._session.current and self._is_wanted():
            self._actions[key]()
        elif callable(earlier := self._earlier[key]):
            earlier(self._session.viewer)
