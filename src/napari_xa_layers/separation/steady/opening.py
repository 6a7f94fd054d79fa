"""Lines that are there from the start: filled vessels, or bones and wires.

No frame has shown what lies behind them, so they count as vessels until they prove static.
"""

import numpy as np

from napari_xa_layers.core.filters import TINY, Pair, grow
from napari_xa_layers.core.frames import Image, Mask
from napari_xa_layers.separation.steady.pan import shifted_roughly, shifted_smoothly

#: A line has moved where a cell has lost this share of the line's first depth, beyond the noise.
_LOST_SHARE = 0.3
#: A stretch that slides along itself loses nothing, so the verdict also runs along the line, for as
#: long as that keeps this share of its depth.
_SAME_LINE_SHARE = 0.8
#: How far beside a line the verdict holds, in cells.
_REACH = 4
#: A line that moves within this many times the patience was only resting after all.
_PROBATION = 1.5


class FirstSight:
    """Remembers how each cell looked when it came into view."""

    def __init__(self, shape: tuple[int, ...], patience_frames: float) -> None:
        self._patience_frames = patience_frames
        self._age, self._depth, self._line_depth, self._brightness = np.zeros(
            (4, *shape), np.float32
        )
        #: One over the depth of the moved line that a cell belongs to; 0 without one.
        self._moved = np.zeros(shape, np.float32)
        self._acquitted = np.zeros(shape, bool)

    def follow_pan(self, shift_px: Pair, factors: Pair, where: Mask) -> None:
        np.copyto(self._depth, shifted_smoothly(self._depth, shift_px, factors), where=where)
        for state in (self._age, self._line_depth, self._brightness, self._moved, self._acquitted):
            np.copyto(state, shifted_roughly(state, shift_px, factors), where=where)

    def note(self, detail: Image, brightness: Image, visible: Mask) -> Mask:
        """Count a frame, and return the cells that it shows for the first time."""
        is_new: Mask = visible & (self._age == 0)
        self._age += 1
        self._age *= visible
        if is_new.any():
            np.copyto(self._depth, -detail, where=is_new)
            np.copyto(self._line_depth, grow(np.abs(detail), 3), where=is_new)
            np.copyto(self._brightness, brightness, where=is_new)
            self._moved[is_new] = self._acquitted[is_new] = 0
        return is_new

    def judge(
        self, doubted: Mask, detail: Image, brightness: Image, noise: Image
    ) -> tuple[Mask, Mask]:
        """Return the doubted cells that now count as static, and those that no longer do."""
        if not self._patience_frames:
            return doubted, np.zeros_like(doubted)
        on_trial = self._age <= _PROBATION * self._patience_frames
        self._acquitted &= on_trial
        if not (on_trial & (doubted | self._acquitted)).any():
            return np.zeros_like(doubted), np.zeros_like(doubted)
        moved = self._near_moved_lines(detail, brightness, noise)
        static = doubted & ~moved & (self._age > self._patience_frames)
        revoked = self._acquitted & moved
        self._acquitted = (self._acquitted | static) & ~moved
        return static, revoked

    def _near_moved_lines(self, detail: Image, brightness: Image, noise: Image) -> Mask:
        # In linear grey levels, a static line also pales when the exposure falls.
        dimming = np.clip(brightness / np.maximum(self._brightness, TINY), 0, 1)
        dimming[self._brightness <= 0] = 1
        lost = dimming * self._depth + np.minimum(detail, 0)
        vacated = (lost > _LOST_SHARE * self._line_depth + 4 * noise) & (self._age > 0)
        moved = np.maximum(self._moved, vacated / (self._line_depth + TINY))
        for _ in range(3):
            near = grow(moved, 2)
            np.copyto(moved, near, where=near * self._depth > _SAME_LINE_SHARE)
        self._moved = moved
        return grow(moved > 0, _REACH)
