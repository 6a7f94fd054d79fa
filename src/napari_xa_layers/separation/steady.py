"""`steady`: each frame less an estimate of its background.

docs/reference/default-method.md explains it.

The background is estimated in attenuation, on cells of about half a millimetre, and is then taken
from the frame's own pixels. Nothing else is done to them, so the layer keeps the frame's noise and
whatever is faint.
"""

from typing import Literal

import numpy as np
from pydantic import Field

from napari_xa_layers.core.closing import without_ridges
from napari_xa_layers.core.filters import binned, blur, grow, median, unbinned
from napari_xa_layers.core.frames import Image, Mask
from napari_xa_layers.core.layers import Layers
from napari_xa_layers.core.record import MethodInputs
from napari_xa_layers.separation.cells import Cells
from napari_xa_layers.separation.contract import (
    Acquisition,
    Method,
    MethodSettings,
    OnlineAlgorithm,
)
from napari_xa_layers.separation.lines import possible_vessels
from napari_xa_layers.separation.shifts import (
    Shift,
    fitted_shift,
    rough_shift,
    shifted,
)
from napari_xa_layers.separation.wide_vessels import WideVessels

#: The preset that keeps most: wide vessels, and those that are filled from the start.
ALL_VESSELS_PRESET = "all-vessels"

#: Cells in a patch. What varies slowly is worked out on patches.
_PATCH = (4, 4)
#: Sigma, in cells. It keeps noise from lifting the closing, and out of the pattern.
_SMOOTHING = 0.6
#: Sigma, in cells. It keeps the closing from following a thin vessel that lies on a slope.
_CLOSING_SMOOTHING = 1.5
#: A cell's background is the mean of its first so many frames. After that it can only brighten.
_LEARNING_FRAMES = 4
#: The search for lines is slow, so it is repeated only once a pan has revealed this share.
_LEAST_NEW_SHARE = 0.05
#: Sigmas, in patches, of the windows for the local level, gain and slope.
_LEVEL_WINDOW, _GAIN_WINDOW, _SLOPE_WINDOW = 8.0, 4.0, 3.0
#: Across a wider disc the anatomy is too uneven to be closed, so it is subtracted first.
_EVEN_GROUND_MM = 20.0


class SteadySettings(MethodSettings, frozen=True):
    """The defaults suit coronary arteries."""

    diameter_mm: float = Field(
        13.0,
        ge=2,
        le=100,
        title="Disc (mm)",
        description="Diameter of the closing's disc, in mm. A wider vessel is kept only if it "
        "is dense and fills during the run.",
    )
    kept_from_start: Literal["all", "none"] = Field(
        "all",
        title="Kept from the start",
        description="Whether the dark lines of the first frames stay in the vessel layer. With "
        "none, wires go, but so do vessels that are filled from the start and hardly move.",
    )


class Steady(OnlineAlgorithm[SteadySettings, MethodInputs]):
    """The background is the frame's closing, and a pattern of what the closing leaves."""

    def __init__(
        self, settings: SteadySettings, acquisition: Acquisition, inputs: MethodInputs
    ) -> None:
        super().__init__(settings, acquisition, inputs)
        self._cells = Cells(acquisition)
        self._factors, self._cell_mm = self._cells.factors, self._cells.size_mm
        self._pattern = binned(np.zeros(acquisition.frame_shape), self._factors)
        #: For how many frames each cell has been in view.
        self._age = np.zeros_like(self._pattern)
        self._wide: WideVessels | None = None

    def update(self, frame: Image) -> Layers:
        smooth = blur(self._cells.attenuation(frame), _SMOOTHING)
        if is_even := self.settings.diameter_mm <= _EVEN_GROUND_MM:
            broad = self._closed_on_slopes(smooth)
            detail = smooth - broad
            self._follow_pan(detail, rough_shift(self._pattern, detail))
        else:
            if not self._age.any():
                self._pattern += smooth - self._lines(smooth)
            self._follow_pan(smooth, fitted_shift(self._pattern, smooth))
            broad = self._closed(blur(smooth - self._pattern, _CLOSING_SMOOTHING))
            detail = smooth - broad
        change = detail - self._pattern
        levelled, noise = _levelled(change)
        clear = ~grow(levelled > noise, 1)
        static = self._pattern * (_gain(self._pattern, detail, clear) if is_even else 1)
        # Noise raises a closing. Once the pattern is learnt, it includes that offset.
        has_offset = not (is_even and self._age.any())
        level = np.float32(median((detail - static)[::3, ::3]) if has_offset else 0)
        if is_even:
            self._wide = self._wide or WideVessels(broad, self._cell_mm)
            broad = self._wide.without_agent(broad)
        self._learn(smooth, change, noise)
        broad = broad + level if has_offset else broad
        return self._cells.layers(frame, broad, broad + static)

    def _closed(self, image: Image) -> Image:
        return without_ridges(image, self._cell_mm, self.settings.diameter_mm)

    def _closed_on_slopes(self, image: Image) -> Image:
        """A closing fills a vessel on a slope only up to its darker bank, so close again, level.

        Levelling raises a false ridge at every step. The second closing may therefore at most
        double the depth that the first one found, and less where the ground is high.
        """
        first = self._closed(image)
        slope = unbinned(blur(binned(first, _PATCH), _SLOPE_WINDOW), image.shape, _PATCH)
        allowance = image - first
        allowance -= (first - slope).clip(0, np.inf)
        first -= allowance.clip(0, np.inf, out=allowance)
        second = self._closed(image - slope)
        second += slope
        return blur(np.maximum(second, first, out=second), _CLOSING_SMOOTHING)

    def _follow_pan(self, detail: Image, shift: Shift) -> None:
        """Move the pattern with the anatomy, except where it fits better in place, as blades do."""
        if not np.rint(np.multiply(shift, self._factors)).any():
            return
        if self._wide:
            self._wide = self._wide.panned(shift)
        panned = shifted(self._pattern, shift)
        misfits = (_levelled(detail - pattern)[0] ** 2 for pattern in (self._pattern, panned))
        still, moving = (blur(binned(misfit, _PATCH), _GAIN_WINDOW / 3) for misfit in misfits)
        # Under a vessel both misfits are large, so assume that the anatomy moves there.
        moves = unbinned(still - 0.85 * moving, detail.shape, _PATCH) > 0
        np.copyto(self._pattern, panned, where=moves)
        self._age[[0, -1]] = self._age[:, [0, -1]] = 0  # so what comes into view is new
        np.copyto(self._age, shifted(self._age, (round(shift[0]), round(shift[1]))), where=moves)

    def _learn(self, smooth: Image, change: Image, noise: np.float32) -> None:
        """The agent only darkens, so a pattern that only brightens cannot take up a vessel."""
        step = change + 2 * noise
        step.clip(-np.inf, 0, out=step)
        step *= 1 / _LEARNING_FRAMES
        is_new = self._age < _LEARNING_FRAMES
        if np.count_nonzero(is_new) >= _LEAST_NEW_SHARE * is_new.size:
            self._age += 1
            np.copyto(step, (change - self._lines(smooth)) / self._age, where=is_new)
        self._pattern += step

    def _lines(self, smooth: Image) -> Image:
        """The depth of the dark lines that may be vessels, and 0 elsewhere."""
        if self.settings.kept_from_start == "none":
            return np.zeros_like(smooth)
        return possible_vessels(smooth, self._cell_mm)


def _levelled(change: Image) -> tuple[Image, np.float32]:
    """The change less its local mean, in which dark patches have little say, and its spread."""
    patches = binned(change, _PATCH)
    patches = np.minimum(patches, blur(patches, 2 * _LEVEL_WINDOW))
    levelled = change - unbinned(blur(patches, _LEVEL_WINDOW), change.shape, _PATCH)
    return levelled, np.float32(1.48 * median(np.abs(levelled[::3, ::3])))


def _gain(pattern: Image, detail: Image, clear: Mask) -> Image:
    """Regress the detail on the pattern, locally. The gain falls where the anatomy has moved."""
    weight = clear.astype(np.float32)
    weight += 1e-3
    weighted = weight * pattern
    count, details, patterns, products, squares = (
        binned(image, _PATCH)
        for image in (weight, weight * detail, weighted, weighted * detail, weighted * pattern)
    )
    support = blur(count, _LEVEL_WINDOW)
    level, mean = (blur(image, _LEVEL_WINDOW) / support for image in (details, patterns))
    covariance = blur(products - level * patterns - mean * (details - count * level), _GAIN_WINDOW)
    variance = blur(squares - mean * (2 * patterns - count * mean), _GAIN_WINDOW)
    gain = (covariance + 2e-7) / (np.maximum(variance, 0) + 2e-7)  # 1 for a featureless pattern
    return unbinned(gain.clip(0, 1), detail.shape, _PATCH)


STEADY = Method(
    name="steady",
    title="Beating heart, fast",
    summary="Subtracts a background that cannot take up a vessel; for a beating heart.",
    algorithm=Steady,
    defaults=SteadySettings(),
    warm_up_frames=_LEARNING_FRAMES,
    presets={
        "large-vessels": {"diameter_mm": 70.0, "kept_from_start": "none"},
        ALL_VESSELS_PRESET: {"diameter_mm": 70.0},
    },
)
