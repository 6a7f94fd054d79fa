"""Tools that take two points in one frame."""

from collections.abc import Callable

import numpy as np

from napari_xa_layers.core.frames import Array
from napari_xa_layers.workspace.desk import Desk
from napari_xa_layers.workspace.tool import Press, Tool


class TwoClicks(Tool):
    """`on_pair` gets the frame and the (2, 2) points. There is a hint for each click.

    The tool stays in hand until `on_pair` puts it away, so that clicks after a failure try again.
    """

    def __init__(
        self, desk: Desk, hints: tuple[str, str], on_pair: Callable[[int, Array], object]
    ) -> None:
        self._desk, self._hints, self._on_pair = desk, hints, on_pair
        self._first: Press | None = None

    @property
    def hint(self) -> str:
        return self._hints[self._first is not None]

    def first_clicks(self, index: int) -> list[Array]:
        return [self._first.point] if self._first and self._first.index == index else []

    def stop(self) -> None:
        self._first = None

    def click(self, press: Press) -> None:
        if not press.is_left:
            self._desk.put_tool_away()
        elif first := self.first_clicks(press.index):
            self._desk.use(self)
            self._on_pair(press.index, np.array([*first, press.point]))
        else:
            self._first = press
            self._desk.tool_changed.emit()
