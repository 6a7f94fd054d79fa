"""Foreground and backgrounds, by their distance to a centreline (Ma et al. 2017)."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field, model_validator
from scipy import ndimage
from scipy.spatial import KDTree

from napari_xa_layers.core.calibration import Calibration
from napari_xa_layers.core.frames import Indices, Mask
from napari_xa_layers.vessels.paths import window_around

Zones = NDArray[np.uint8]

# A pixel exactly on a limit belongs to the inner region, however its distance was rounded.
_ROUNDING_MM = 1e-9
_STRETCH_MM = 5.0


class Zone(IntEnum):
    """What a pixel counts as."""

    UNUSED = 0
    FOREGROUND = 1
    #: The vessel area outside the foreground.
    MARGIN = 2
    LOCAL_BACKGROUND = 3
    #: The global background outside the local one.
    FAR_BACKGROUND = 4
    OTHER_VESSEL = 5
    LEFT_OUT = 6


class RegionSettings(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    """The regions' widths, with the paper's as defaults."""

    foreground_mm: float = Field(
        default=0.5,
        ge=0,
        le=50,
        title="Foreground to",
        description="Pixels up to this many mm from the centreline are the foreground.",
    )
    vessel_area_mm: float = Field(
        default=2.0,
        ge=0,
        le=50,
        title="Background from",
        description="Both backgrounds start this many mm from the centreline.",
    )
    local_background_mm: float = Field(
        default=5.0,
        gt=0,
        le=100,
        title="Local background to",
        description="The local background ends this many mm from the centreline.",
    )
    exclude_untraced_vessels: bool = Field(
        default=True,
        title="Keep untraced vessels out",
        description="Vessels and catheters that you have not marked do not count as background. "
        "Switch this off for the regions as Ma et al. (2017) published them.",
    )

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if not self.foreground_mm <= self.vessel_area_mm < self.local_background_mm:
            raise ValueError(
                "The background must start at or beyond the foreground's edge, "
                "and the local background must end further out than that"
            )
        return self


PAPER_REGIONS = RegionSettings(exclude_untraced_vessels=False)


@dataclass(frozen=True, eq=False)
class Regions:
    """The regions of one frame, as selections of its flattened pixels that are found once."""

    #: The `Zone` of each pixel, (Y, X).
    zones: Zones
    #: None for painted regions of an uncalibrated run.
    spacing_mm: tuple[float, float] | None = None

    @cached_property
    def foreground(self) -> Indices:
        return np.flatnonzero(self.zones == Zone.FOREGROUND.value)

    @cached_property
    def vessel_area(self) -> Indices:
        return np.flatnonzero(self._either(Zone.FOREGROUND, Zone.MARGIN))

    @cached_property
    def local_background(self) -> Indices:
        return np.flatnonzero(self.zones == Zone.LOCAL_BACKGROUND.value)

    @cached_property
    def global_background(self) -> Mask:
        """A mask, as it covers most of the frame and indices would take eight times the room."""
        return self._either(Zone.LOCAL_BACKGROUND, Zone.FAR_BACKGROUND)

    @cached_property
    def counted(self) -> Mask:
        """Every pixel that is not left out."""
        return np.ravel(self.zones != Zone.LEFT_OUT.value)

    @cached_property
    def stretches(self) -> list[tuple[Indices, Indices]]:
        """Foreground, vessel area and local background, each with its pixels' stretch numbers."""
        spacing_mm = self.spacing_mm or Calibration.assumed(self.zones.shape).spacing_mm
        parts = self.foreground, self.vessel_area, self.local_background
        at_mm = [
            np.transpose(np.unravel_index(part, self.zones.shape)) * spacing_mm for part in parts
        ]
        _, numbers = np.unique(at_mm[0] // _STRETCH_MM, axis=0, return_inverse=True)
        middles = KDTree(at_mm[0][::3])
        nearest = [middles.query(points)[1] for points in at_mm]
        return [(part, numbers.ravel()[::3][at]) for part, at in zip(parts, nearest, strict=True)]

    def _either(self, first: Zone, second: Zone) -> Mask:
        return np.ravel((self.zones == first.value) | (self.zones == second.value))


def zones_around(
    centreline: Mask, spacing_mm: tuple[float, float], settings: RegionSettings
) -> Zones:
    """Return each pixel's zone by its distance to the centreline; all unused without one."""
    if not centreline.any():
        return np.zeros(centreline.shape, np.uint8)
    window = window_around(
        np.argwhere(centreline), [settings.local_background_mm / side for side in spacing_mm]
    )
    distance_mm = ndimage.distance_transform_edt(~centreline[window], sampling=spacing_mm)
    zones = np.full(centreline.shape, Zone.FAR_BACKGROUND, np.uint8)
    for limit_mm, zone in (
        (settings.local_background_mm, Zone.LOCAL_BACKGROUND),
        (settings.vessel_area_mm, Zone.MARGIN),
        (settings.foreground_mm, Zone.FOREGROUND),
    ):
        zones[window][distance_mm <= limit_mm + _ROUNDING_MM] = zone
    return zones


def with_paint(zones: Zones, foreground: Mask, background: Mask) -> Zones:
    """Return the zones in which a region that is painted has exactly the painted pixels."""
    zones = zones.copy()
    if background.any():
        zones[np.isin(zones, (Zone.LOCAL_BACKGROUND, Zone.FAR_BACKGROUND))] = Zone.UNUSED
        zones[background] = Zone.LOCAL_BACKGROUND
    if foreground.any():
        zones[zones == Zone.FOREGROUND.value] = Zone.MARGIN
        zones[foreground] = Zone.FOREGROUND
    return zones
