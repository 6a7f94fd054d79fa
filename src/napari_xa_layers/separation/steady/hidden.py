"""Cells that show no anatomy: shutters, black borders and burnt-in text.

They stay in place when the table pans and keep their grey when the exposure swings, so the static
pattern cannot describe them. Blades need no rule here, since the closing follows their edges.
"""

import numpy as np

from napari_xa_layers.core.filters import PATCH, Pair, blur, enlarge, fill_in, grow, median, shrink
from napari_xa_layers.core.frames import Image, Mask

#: Bright strokes exceed all broad anatomy near them by this share of the full scale.
_STROKE_EXCESS = 0.06
#: They also stand this far above the same cells smoothed, which X-rays are too blurred to do.
_STROKE_SHARPNESS = 0.015
#: Within this many cells of such a stroke, fainter ones count too.
_LABEL_REACH = 8
#: A frame's darkest pixels are black if they lie this near 0, as a share of its brightest.
_BLACK_SHARE = 0.08
#: How far black and white may vary, and how far a white border lies above the anatomy beside it.
_TOLERANCE = 0.01
_BORDER_STEP = 0.2


class HiddenCells:
    """Keeps track of the hidden cells of one run."""

    def __init__(self, shape: tuple[int, ...], field_of_view: Mask | None, factors: Pair) -> None:
        self._factors = factors
        self._shuttered = np.zeros(shape, bool)
        if field_of_view is not None:
            self._shuttered = self._touched_by(~field_of_view)
        self._brightest_so_far = np.full(shape, -np.inf, np.float32)
        self._labels = np.zeros(shape, bool)
        self._always_black: Mask | None = None
        self._always_white: Mask | None = None
        self._black_level = -np.inf

    def remove(self, frame: Image, cells: Image) -> tuple[Image, Mask]:
        """Return the next frame's cells with nothing to mislead the closing, and those visible."""
        # Anything bright here would be one bank of a false valley. So the outside turns as dark
        # as the darkest anatomy, and lettering takes the grey around it.
        outside = grow(self._white(cells) | self._shuttered, 1)
        if outside.any() and not outside.all():
            cells = np.where(outside, cells[~outside].min(), cells)
        lettering = grow(self._bright_strokes(cells), 1)
        if lettering.any():
            filled = fill_in(cells, (~lettering).astype(np.float32))
            cells = np.where(lettering, filled, cells)
        return cells, ~(lettering | grow(outside | self._black(frame), 2))

    def _bright_strokes(self, cells: Image) -> Mask:
        eroded = -grow(-cells, 2)
        broad = enlarge(blur(grow(shrink(eroded, PATCH), 4), 0.7), cells.shape, PATCH)
        np.maximum(self._brightest_so_far, broad, out=self._brightest_so_far)
        grain = cells - blur(cells, 0.5)
        noise = median(np.abs(grain[::4, ::4]))
        # A gap in a dense tree of vessels is no brighter than the place was before they filled.
        certain = cells > self._brightest_so_far + _STROKE_EXCESS
        certain &= grain > _STROKE_SHARPNESS + 7 * noise
        if not (certain.any() or self._labels.any()):
            return certain
        height = cells - grow(eroded, 2) - 16 * noise
        self._labels |= grow(certain & (height > 1.5 * _STROKE_EXCESS), _LABEL_REACH)
        strokes = self._labels & (height > _STROKE_EXCESS / 3)
        return ~grow(~grow(strokes, 4), 4)  # with the gaps between letters and lines

    def _white(self, cells: Image) -> Mask:
        """The border of a run that was inverted. Unlike overexposed lung, it ends in a step."""
        white = np.abs(cells - 1) < _TOLERANCE
        if self._always_white is None:
            rim = cells[grow(white, 2) & ~grow(white, 1)]
            is_border = (
                0.02 < white.mean() < 0.6 and rim.size > 0 and median(rim) < 1 - _BORDER_STEP
            )
            self._always_white = white & is_border
        self._always_white &= white
        return grow(self._always_white, 1)

    def _black(self, frame: Image) -> Mask:
        """The cells with a pixel that has been black in every frame, as no passing agent is."""
        if self._always_black is None:
            darkest, brightest = float(frame.min()), float(frame.max())
            if abs(darkest) < _BLACK_SHARE * brightest:
                self._black_level = darkest + _TOLERANCE * brightest
            self._always_black = np.ones(frame.shape, bool)
        if not self._always_black.any():
            return np.zeros_like(self._labels)
        self._always_black &= frame <= self._black_level
        return self._touched_by(self._always_black)

    def _touched_by(self, pixels: Mask) -> Mask:
        return shrink(pixels.astype(np.float32), self._factors) > 0
