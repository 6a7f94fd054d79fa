"""Lines that are there from the start: filled vessels, or bones and wires.

No frame has shown what lies behind them, so they count as vessels until they prove static.
"""

import numpy as np

from napari_xa_layers.frames import Image, Mask
from napari_xa_layers.separation.steady.grid import Pair, grow
from napari_xa_layers.separation.steady.pan import shifted_roughly, shifted_smoothly

#: A line has moved where a cell has lost this share of the line's first depth, beyond the noise.
_LOST_SHARE = 0.3
#: How far along and across the line that verdict holds, in cells.
_REACH = 6


class FirstSight:
    """Remembers how each cell looked when it came into view."""

    def __init__(self, shape: tuple[int, ...], patience_frames: float) -> None:
        self._patience_frames = patience_frames
        self._age, self._detail, self._margin, self._brightness = np.zeros((4, *shape), np.float32)
        self._moved = np.zeros(shape, bool)

    def follow_pan(self, shift_px: Pair, factors: Pair, where: Mask) -> None:
        np.copyto(self._detail, shifted_smoothly(self._detail, shift_px, factors), where=where)
        for state in (self._age, self._moved, self._margin, self._brightness):
            np.copyto(state, shifted_roughly(state, shift_px, factors), where=where)

    def note(self, detail: Image, brightness: Image, visible: Mask) -> Mask:
        """Count a frame, and return the cells that it shows for the first time."""
        is_new = visible & (self._age == 0)
        self._age += 1
        self._age *= visible
        if is_new.any():
            np.copyto(self._detail, detail, where=is_new)
            np.copyto(self._margin, _LOST_SHARE * grow(np.abs(detail), 3), where=is_new)
            np.copyto(self._brightness, brightness, where=is_new)
            self._moved &= ~is_new
        return is_new

    def proves_static(self, detail: Image, brightness: Image, noise: Image) -> Mask:
        """Return where the first lines have stayed in place for long enough."""
        # In linear grey levels, a static line also pales when the exposure falls.
        dimming = np.clip(brightness / np.maximum(self._brightness, 1e-6), 0, 1)
        dimming[self._brightness <= 0] = 1
        lost = np.minimum(detail, 0) - dimming * self._detail
        vacated = (lost > self._margin + 4 * noise) & (self._age > 0)
        self._moved |= grow(vacated, _REACH)
        proved: Mask = (self._age > self._patience_frames) & ~self._moved
        return proved
