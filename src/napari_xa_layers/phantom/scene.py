"""The phantom in motion: heartbeat, breath, injection and photon noise."""

from functools import cache, cached_property
from typing import Any

import numpy as np
from pydantic import BaseModel, Field
from scipy import ndimage

from napari_xa_layers.core.calibration import TYPICAL_FIELD_MM, Calibration
from napari_xa_layers.core.errors import validated
from napari_xa_layers.core.frames import (
    MAX_FRAMES,
    MAX_SIDE_PX,
    Array,
    Frames,
    Image,
    LazyFrames,
    Mask,
)
from napari_xa_layers.core.layers import PARTS, Layers
from napari_xa_layers.core.run import Run
from napari_xa_layers.phantom import anatomy, tree

_UNATTENUATED_GREY = 225.0
_AGENT_PER_MM = 0.11
_CATHETER_PER_MM = 0.13
_BEATS_PER_S = 1.15
_BREATHS_PER_S = 0.25
_FOCAL_BLUR_MM = 0.15


class PhantomSettings(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    """What can be varied. The field is always 143 mm across."""

    seed: int = Field(default=0, ge=0)
    size_px: int = Field(default=512, ge=32, le=MAX_SIDE_PX)
    frame_count: int = Field(default=60, ge=1, le=MAX_FRAMES)
    frames_per_s: float = Field(default=15.0, gt=0)
    #: Share of the LAD's diameter that the stenosis takes away.
    stenosis: float = Field(default=0.6, ge=0, le=1)
    #: When the agent enters the tree; well below 0, the run opens on filled vessels.
    injection_at_s: float = 0.7
    #: How fast the agent's front runs along the arteries, as they lie at rest.
    velocity_mm_per_s: float = Field(default=150.0, gt=0)
    #: The agent's concentration, as a share of the usual one.
    agent_share: float = Field(default=1.0, ge=0, le=4)
    #: Size of the heartbeat; 0 gives vessels that only breathing moves.
    heartbeat: float = Field(default=1.0, ge=0, le=2)
    breathing_mm: float = Field(default=12.0, ge=0, le=40)
    #: Table motion, (row, column).
    pan_mm_per_s: tuple[float, float] = (0.0, 0.0)
    #: Photons per pixel before attenuation; None gives frames without noise.
    photons: float | None = Field(default=3000.0, gt=0)


class Phantom:
    """A seeded synthetic run. Each of its parts is drawn when first asked for."""

    def __init__(self, settings: PhantomSettings) -> None:
        self.settings = settings
        self.spacing_mm = TYPICAL_FIELD_MM / settings.size_px
        self.shape = (settings.frame_count, settings.size_px, settings.size_px)
        rng = np.random.default_rng(settings.seed)
        step_mm = self.spacing_mm / 2
        self._arteries = tree.grow_arteries(rng, step_mm, settings.stenosis)
        self._catheter = tree.lay_catheter(self._arteries["LAD"].points_mm[0], step_mm)
        self._bone_texture = anatomy.make_texture(rng, 0.006)
        self._lung_texture = anatomy.make_texture(rng, 0.016)
        self._beat_phase, self._breath_phase = rng.random(2).tolist()
        self._bones: tuple[tuple[float, ...], Array] | None = None

    @cached_property
    def run(self) -> Run:
        """The 8-bit run, with its frames in memory."""
        return self._as_run(np.stack([self.frame(index) for index in range(self.shape[0])]))

    def lazy_run(self) -> Run:
        """The same run, ready at once: each frame is drawn when it is first shown."""
        return self._as_run(LazyFrames(self.shape, np.uint8, cache(self.frame)))

    @cached_property
    def layers(self) -> Layers:
        """The true layers, each (T, Y, X); the frames are their sum plus noise."""
        frames = [self.true_layers(index) for index in range(self.shape[0])]
        return Layers(*(np.stack([getattr(frame, role) for frame in frames]) for role in PARTS))

    @cached_property
    def centrelines(self) -> Mask:
        """The centrelines of the arteries that the agent has filled, (T, Y, X)."""
        lines = np.zeros(self.shape, bool)
        for index, line in enumerate(lines):
            for name, artery in self._arteries.items():
                filled = self._concentration(artery, index) > 0.5
                at = np.rint(self.artery_px(name, index)[filled]).astype(int)
                line[tuple(at[((at >= 0) & (at < len(line))).all(axis=1)].T)] = True
        return lines

    @property
    def diameters_mm(self) -> dict[str, Array]:
        """Each artery's true diameter at the points of `artery_px`."""
        return {name: artery.diameters_mm for name, artery in self._arteries.items()}

    def artery_px(self, name: str, index: int) -> Array:
        """The (row, column) course of an artery in one frame, in half-pixel steps."""
        return self._moved_px(self._arteries[name], index)

    def stenosis_px(self, index: int) -> Array:
        """The (row, column) of the stenosis in one frame."""
        course = self.artery_px(tree.STENOSED_ARTERY, index)
        return np.asarray(course[tree.stenosis_index(self._arteries)])

    def frame(self, index: int) -> Array:
        """One 8-bit frame."""
        layers = self.true_layers(index)
        grey = layers.breathing + layers.static + layers.vessel
        if photons := self.settings.photons:
            rng = np.random.default_rng([self.settings.seed, index])
            per_grey_level = photons / _UNATTENUATED_GREY
            grey = (rng.poisson(grey * per_grey_level) / per_grey_level).astype(np.float32)
        return np.asarray(np.clip(np.rint(grey), 0, 255), np.uint8)

    def true_layers(self, index: int) -> Layers:
        """One frame's layers: what soft tissue lets through, and what bone and agent take."""
        pan = tuple(float(mm) / TYPICAL_FIELD_MM for mm in self._pan_mm(index))
        axis = np.arange(self.shape[1], dtype=np.float32) / self.shape[1]
        y, x = axis[:, None] - pan[0], axis - pan[1]
        bones = self._bones
        if bones is None or bones[0] != pan:
            bones = self._bones = pan, anatomy.bones(y, x, self._bone_texture)
        descent = self._descent_mm(index) / TYPICAL_FIELD_MM
        tissue = anatomy.soft_tissue(y, x, self._lung_texture, descent, 0.05 * self._beat(index))
        breathing = _UNATTENUATED_GREY * np.exp(-tissue)
        static = breathing * np.expm1(-bones[1])
        vessel = (breathing + static) * np.expm1(-self._agent_attenuation(index))
        return Layers(*(layer.astype(np.float32) for layer in (breathing, static, vessel)))

    def _as_run(self, frames: Frames) -> Run:
        spacing = (self.spacing_mm, self.spacing_mm)
        run = Run(
            frames,
            Calibration(spacing_mm=spacing, plane="patient", source="phantom"),
            full_scale=255.0,
            intensity="linear",
            bright_contrast_override=False,
            is_phantom=True,
            name="phantom",
        )
        return run.with_frame_rate(self.settings.frames_per_s)

    def _agent_attenuation(self, index: int) -> Image:
        shadow = np.zeros(self.shape[1:], np.float32)
        tubes = [
            (a, _AGENT_PER_MM * self._concentration(a, index)) for a in self._arteries.values()
        ]
        for tube, per_mm in [*tubes, (self._catheter, np.array(_CATHETER_PER_MM))]:
            radii_px = tube.diameters_mm / 2 / self.spacing_mm
            tree.cast_shadow(
                shadow, self._moved_px(tube, index), radii_px, per_mm * tube.diameters_mm
            )
        return np.asarray(ndimage.gaussian_filter(shadow, _FOCAL_BLUR_MM / self.spacing_mm))

    def _concentration(self, artery: tree.Tube, index: int) -> Array:
        front_mm = (
            self._time_s(index) - self.settings.injection_at_s
        ) * self.settings.velocity_mm_per_s
        return np.asarray(
            self.settings.agent_share * np.clip((front_mm - artery.travel_mm) / 30, 0, 1)
        )

    def _moved_px(self, tube: tree.Tube, index: int) -> Array:
        outward = tube.points_mm - anatomy.HEART_CENTRE * TYPICAL_FIELD_MM
        twist = outward[:, ::-1] * [1, -1]
        beat_mm = self._beat(index) * (-0.08 * outward + 0.04 * twist + [3.0, -2.0])
        shift_mm = beat_mm + np.array([0.5 * self._descent_mm(index), 0])
        held_by_aorta = np.exp(np.minimum(tube.travel_mm, 0) / 60)[:, None]
        moved_mm = tube.points_mm + held_by_aorta * shift_mm + self._pan_mm(index)
        return np.asarray(moved_mm / self.spacing_mm)

    def _time_s(self, index: int) -> float:
        return index / self.settings.frames_per_s

    def _beat(self, index: int) -> float:
        """Contraction from 0 to 1; the heart rests for the last third of each beat."""
        phase = (self._time_s(index) * _BEATS_PER_S + self._beat_phase) % 1
        return float(self.settings.heartbeat * (1 - np.cos(2 * np.pi * min(1.5 * phase, 1))) / 2)

    def _descent_mm(self, index: int) -> float:
        phase = self._time_s(index) * _BREATHS_PER_S + self._breath_phase
        return float(self.settings.breathing_mm / 2 * np.sin(2 * np.pi * phase))

    def _pan_mm(self, index: int) -> Array:
        return np.asarray(np.multiply(self.settings.pan_mm_per_s, self._time_s(index)))


def make_phantom(seed: int = 0, **settings: Any) -> Phantom:
    """Draw a synthetic coronary run whose truth is known. Its field is always 143 mm across.

    Parameters
    ----------
    seed : int
        The same seed and settings give the same run.
    **settings
        `size_px` (512), `frame_count` (60), `frames_per_s` (15), `stenosis` (0.6 of the LAD's
        diameter), `injection_at_s` (0.7; well below 0, the run starts filled), `agent_share` (1),
        `heartbeat` (1), `breathing_mm` (12), `pan_mm_per_s` (0, 0), `velocity_mm_per_s` (150) and
        `photons` (3000).

    Returns
    -------
    Phantom
        With its `run`, and the true `layers`, `centrelines`, `artery_px(name, frame)` and
        `stenosis_px(frame)`.

    Examples
    --------
    >>> xa.make_phantom(size_px=128, frame_count=4).run.frames.shape
    (4, 128, 128)
    """
    return Phantom(validated(PhantomSettings, {"seed": seed, **settings}))
