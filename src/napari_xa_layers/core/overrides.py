"""What the user knows about a run better than its file does."""

from dataclasses import replace
from typing import Any

from pydantic import BaseModel, NonNegativeInt, field_validator

from napari_xa_layers.core.calibration import Calibration
from napari_xa_layers.core.mask_plan import MaskPlan
from napari_xa_layers.core.run import Run, checked_frame_rate


class Overrides(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    """Each value that is None is left to the run's file or its pixels."""

    calibration: Calibration | None = None
    frames_per_s: float | None = None
    bright_contrast: bool | None = None
    mask_plan: MaskPlan | None = None
    #: (top, left, bottom, right) of each box around burnt-in text.
    covered_boxes: (
        tuple[tuple[NonNegativeInt, NonNegativeInt, NonNegativeInt, NonNegativeInt], ...] | None
    ) = None

    @field_validator("frames_per_s")
    @classmethod
    def _check_rate(cls, frames_per_s: float | None) -> float | None:
        return None if frames_per_s is None else checked_frame_rate(frames_per_s)

    @property
    def given(self) -> dict[str, Any]:
        """The overrides that are set, by name."""
        values = {name: getattr(self, name) for name in Overrides.model_fields}
        return {name: value for name, value in values.items() if value is not None}

    def applied_to(self, run: Run) -> Run:
        if self.frames_per_s is not None:
            run = run.with_frame_rate(self.frames_per_s)
        if self.bright_contrast is not None:
            run = replace(run, bright_contrast_override=self.bright_contrast)
        if self.covered_boxes is not None:
            run = replace(run, covered_boxes_override=self.covered_boxes)
        return replace(
            run,
            calibration=self.calibration or run.calibration,
            mask_plan=self.mask_plan or run.mask_plan,
        )
