"""The parameters of the `steady` method."""

from typing import Literal

from pydantic import Field

from napari_xa_layers.separation.contract import MethodSettings

KeptFromStart = Literal["moving", "all", "none"]


class SteadySettings(MethodSettings, frozen=True):
    """The defaults suit coronary, peripheral and cerebral arteries."""

    diameter_mm: float = Field(
        8.5,
        ge=2,
        le=100,
        title="Disc (mm)",
        description="Diameter of the closing's disc, in mm. Wider vessels are lost to the "
        "breathing layer.",
    )
    sensitivity: float = Field(
        1.0,
        ge=0.25,
        le=4,
        title="Sensitivity",
        description="Factor on the evidence for a vessel. Above 1, fainter branches are kept in "
        "full, and more clutter with them.",
    )
    faint_share: float = Field(
        0.15,
        ge=0,
        le=1,
        title="Share kept elsewhere",
        description="Share of the smoothed residual, from 0 to 1, that the vessel layer keeps "
        "where no vessel is found.",
    )
    kept_from_start: KeptFromStart = Field(
        "moving",
        title="Kept from the start",
        description="Which dark lines of the first frame stay in the vessel layer. Choose all for "
        "a run that opens on filled vessels that never move; wires then stay too.",
    )
