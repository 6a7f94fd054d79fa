"""The settings of the closing that gives the breathing layer."""

import numpy as np
from pydantic import Field

from napari_xa_layers.core.closing import close_with_disc
from napari_xa_layers.core.frames import Image
from napari_xa_layers.separation.contract import MethodSettings


class ClosingSettings(MethodSettings, frozen=True):
    """The parameters of every method that starts with the closing."""

    closing: bool = Field(
        True,
        title="Closing",
        description="Take the breathing layer out first. Without it, the diaphragm stays in the "
        "vessel layer.",
    )
    diameter_mm: float = Field(
        8.5,
        ge=1,
        le=30,
        title="Disc (mm)",
        description="Diameter of the closing's disc, in mm. Wider vessels are lost to the "
        "breathing layer.",
    )

    @property
    def has_breathing_layer(self) -> bool:
        return self.closing

    def breathing_layer(self, frame: Image, spacing_mm: tuple[float, float]) -> Image:
        """Return the frame's closing, or zeros where the closing is skipped."""
        if not self.closing:
            return np.zeros_like(frame)
        return close_with_disc(frame, spacing_mm, self.diameter_mm)
