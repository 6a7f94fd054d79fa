"""Thin, pale and narrowed vessels that are added to a run, to count the gaps that a method leaves.

Annotations miss the faintest vessels, so a method that erases those loses nothing on them. The
added ones are rings, which cross the anatomy in every direction, and they beat and rest.
"""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy import ndimage

from napari_xa_layers.core.frames import Array, Image, LazyFrames, infer_full_scale
from napari_xa_layers.core.run import Run

#: Each vessel's ring as a share of the frame's shorter side, its diameter in mm and its agent.
_RINGS = {
    "thin_gaps": (0.34, 0.5, 1.0),
    "pale_gaps": (0.16, 3.0, 0.25),
    "throat_gaps": (0.25, 2.5, 1.0),
}
GAP_MEASURES = tuple(_RINGS)
#: Attenuation of a millimetre of full agent, as in a proximal coronary artery.
_PER_MM = 0.06
#: The narrowed vessel loses this share of its diameter in each of this many throats.
_NARROWING, _THROATS = 0.8, 8
_STRETCH_MM, _THROAT_MM = 5.0, 2.0
#: A stretch has a gap if the layer gains less than this share of it.
_GAP_SHARE = 0.5
_BEAT_MM, _BEAT_MS = (4.0, 3.0), 870.0
_USUAL_INTERVAL_MS = 1000 / 7.5


class Implants:
    """The vessels appear in `first_frame`, so that the frames before show what lies behind them."""

    def __init__(self, run: Run, frames: LazyFrames, first_frame: int) -> None:
        self._run, self._frames, self._first_frame = run, frames, first_frame
        self._white = run.full_scale or infer_full_scale(np.asarray(frames[0]))
        self._spacing_mm = np.array(run.working_calibration.spacing_mm)
        self._side_mm = float((self._spacing_mm * run.picture.shape).min())
        self._middle = np.add(run.picture.box[:2], run.picture.box[2:]) / 2
        rows, columns = ((np.indices(run.frame_shape).T - self._middle) * self._spacing_mm).T
        radius, angle = np.hypot(rows, columns), np.arctan2(rows, columns)
        attenuation = np.zeros(run.frame_shape)
        for name, (share, diameter_mm, agent) in _RINGS.items():
            width = diameter_mm * (
                1 - (name == "throat_gaps") * _NARROWING * np.cos(_THROATS * angle / 2) ** 4
            )
            # A vessel thinner than a pixel is spread over one, with as much agent.
            shown = np.maximum(width, 1.5 * self._spacing_mm.max())
            chord = np.sqrt(np.maximum(shown**2 - 4 * (radius - share * self._side_mm) ** 2, 0))
            attenuation += _PER_MM * agent * chord * (width / shown) ** 2
        self._dimming = np.expm1(-ndimage.gaussian_filter(attenuation, 0.6)).astype(np.float32)

    def added_to_run(self) -> Run:
        run = self._run
        return replace(
            run,
            frames=LazyFrames(
                run.frames.shape, np.float32, lambda i: self._frames[i] + self._shadow(i)
            ),
            full_scale=self._white,
            known_overlays=run.overlays,
            bright_contrast_override=run.bright_contrast,
        )

    def along(self, image: Image, index: int) -> dict[str, Array]:
        """Return an image's mean over each stretch, or each throat, of each vessel in a frame."""
        centre, means = self._middle + self._shift_px(index), {}
        for name, (share, _, _) in _RINGS.items():
            radius_mm, is_throat = share * self._side_mm, name == "throat_gaps"
            count = _THROATS if is_throat else max(1, round(2 * math.pi * radius_mm / _STRETCH_MM))
            half = (_THROAT_MM if is_throat else _STRETCH_MM) / radius_mm / 2
            angles = 2 * math.pi * np.arange(count)[:, None] / count + np.linspace(-half, half, 15)
            points = (
                centre
                + radius_mm * np.stack([np.sin(angles), np.cos(angles)], -1) / self._spacing_mm
            ).T
            means[name] = ndimage.map_coordinates(image, points, order=1).mean(axis=0)
        return means

    def gaps(self, gained: Mapping[int, Mapping[str, Array]], gain: float) -> dict[str, float]:
        """Return the share of gaps, given by how much the layer grew along the vessels by frame."""
        kept: dict[str, list[float]] = {name: [] for name in _RINGS}
        for index, growth in gained.items():
            usable = self.along(self._run.usable_pixels.astype(np.float32), index)
            for name, added in self.along(self._shadow(index), index).items():
                counts = (usable[name] > 0.99) & (added != 0)
                kept[name].extend(growth[name][counts] / added[counts])
        return {
            name: float(np.mean(np.less(v, _GAP_SHARE * gain))) for name, v in kept.items() if v
        }

    def _shift_px(self, index: int) -> Array:
        phase = index * (self._run.frame_interval_ms or _USUAL_INTERVAL_MS) / _BEAT_MS % 1
        beat = math.sin(math.pi * min(1.5 * phase, 1)) ** 2
        return np.asarray(np.rint(beat * np.divide(_BEAT_MM, self._spacing_mm)).astype(int))

    def _shadow(self, index: int) -> Image:
        """What the vessels add to a frame."""
        frame = np.asarray(self._frames[index], np.float32)
        light = frame - self._white if self._run.bright_contrast else frame - min(frame.min(), 0)
        dimming = np.roll(self._dimming, self._shift_px(index), (0, 1))
        return np.asarray(light * dimming * (index >= self._first_frame), np.float32)
