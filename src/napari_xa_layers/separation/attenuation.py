"""From grey levels to attenuation, in which layers add, and back."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from napari_xa_layers.core.frames import Array, Image
from napari_xa_layers.core.run import Intensity
from napari_xa_layers.separation.contract import Acquisition

#: Added before the logarithm, as a share of the typical level, so that black stays finite.
_PEDESTAL = 0.06
#: Fainter runs are stretched to this spread, for which the methods' depths are chosen.
_LEAST_SPREAD = 0.08
SAMPLED_LEVELS = 4096
#: Keeps the exponential finite where layers are extrapolated.
_LARGEST_EXPONENT = 10.0


@dataclass(frozen=True)
class GreyScale:
    """Attenuation is 0 at a run's typical grey level, whatever its bit depth."""

    black: float
    typical: float
    is_logarithmic: bool
    gain: float = 0.5

    @classmethod
    def of(cls, grey_levels: Array, darkest: float, intensity: Intensity) -> Self:
        """Fit the scale to a sample of the grey levels that show anatomy."""
        low, typical, high = np.quantile(grey_levels, [0.02, 0.5, 0.98]).tolist()
        black = min(darkest, 0.0)
        typical = max(typical, black + 0.1 * (high - black))
        scale = cls(black, typical if typical > black else black + 1, intensity == "log")
        spread = float(np.ptp(scale.attenuation(np.array([low, high], np.float32))))
        stretch = _LEAST_SPREAD / spread if 0 < spread < _LEAST_SPREAD else 1
        return cls(scale.black, scale.typical, scale.is_logarithmic, scale.gain * stretch)

    @classmethod
    def of_frame(cls, frame: Image, acquisition: Acquisition) -> Self:
        """Fit the scale to what one frame shows within the field of view."""
        step = max(1, math.isqrt(frame.size // SAMPLED_LEVELS))
        sample, field = frame[::step, ::step], acquisition.field_of_view
        if field is not None and field[::step, ::step].any():
            sample = sample[field[::step, ::step]]
        return cls.of(sample, float(sample.min()), acquisition.intensity)

    def attenuation(self, grey: Image) -> Image:
        levels = grey - np.float32(self.typical)
        levels /= self._unit
        if not self.is_logarithmic:
            np.log1p(levels.clip(_PEDESTAL / 2 - 1, np.inf, out=levels), out=levels)
        levels *= np.float32(-self.gain)
        return levels

    def grey(self, attenuation: Image, out: Image | None = None) -> Image:
        levels: Image = np.multiply(attenuation, np.float32(-1 / self.gain), out=out)
        if not self.is_logarithmic:
            np.expm1(levels.clip(-np.inf, _LARGEST_EXPONENT, out=levels), out=levels)
        levels *= self._unit
        levels += np.float32(self.typical)
        return levels

    @property
    def _unit(self) -> np.float32:
        return np.float32((1 + _PEDESTAL) * (self.typical - self.black))
