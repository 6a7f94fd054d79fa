"""A case's masks or painted areas as (T, Y, X) labels that can be written to."""

from collections.abc import Callable

import numpy as np

from napari_xa_layers.annotation.mask_stack import MaskStack
from napari_xa_layers.annotation.painting import Palette
from napari_xa_layers.core.frames import Array
from napari_xa_layers.workspace.open_case import OpenCase


class PaintedStack(MaskStack):
    """It holds only the frames that were written to since the last `store`."""

    def __init__(
        self, opened: OpenCase, palette: Palette, on_written: Callable[[], object]
    ) -> None:
        super().__init__(opened.annotations.run_shape, np.uint8, self._frame)
        self._opened, self._palette, self._on_written = opened, palette, on_written
        #: Such frames as they were, and as they are.
        self._written: dict[int, tuple[Array, Array]] = {}

    def store(self, *, goes_on: bool = False) -> bool:
        """Make what was written an edit of the case, and return whether that changed anything."""
        written, self._written = self._written, {}
        work = before = self._opened.annotations
        for index, (old, new) in written.items():
            work = self._palette.with_labels(work, index, new, new != old)
        self._opened.edit(work, goes_on=goes_on)
        return self._opened.annotations is not before

    def _frame(self, index: int) -> Array:
        if written := self._written.get(index):
            return written[1].copy()
        return self._palette.labels(self._opened.annotations, index)

    def _write(self, frames: dict[int, Array]) -> None:
        for index, new in frames.items():
            old = self._written[index][0] if index in self._written else self._frame(index)
            self._written[index] = old, new
        self._on_written()
