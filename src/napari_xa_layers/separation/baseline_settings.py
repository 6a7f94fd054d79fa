"""The parameters of the methods that the paper compares itself with."""

from pydantic import Field

from napari_xa_layers.separation.closing_settings import ClosingSettings
from napari_xa_layers.separation.contract import MethodSettings


class MedianSettings(MethodSettings, frozen=True):
    """Median subtraction on the frames as they are."""

    median_frames: int = Field(
        10,
        ge=1,
        le=200,
        title="Median of (frames)",
        description="Number of frames at the start whose median is the static layer.",
    )

    @property
    def has_breathing_layer(self) -> bool:
        return False


class ClosedMedianSettings(ClosingSettings, MedianSettings, frozen=True):
    """Median subtraction after the closing."""


class BatchRpcaSettings(ClosingSettings, frozen=True):
    """Principal component pursuit on the whole run."""

    sparsity: float = Field(
        1.5,
        ge=0.01,
        le=100,
        title="λ × √pixels",
        description="Penalty on the vessel layer, in units of 1/√pixels. Higher values remove "
        "more background, and more of the vessels.",
    )
    tolerance: float = Field(
        1e-4,
        ge=1e-6,
        le=0.1,
        title="Tolerance",
        description="The fit stops when less than this share of the frames is unexplained.",
    )


class BlockRpcaSettings(BatchRpcaSettings, frozen=True):
    """Principal component pursuit on consecutive blocks of frames."""

    block_frames: int = Field(
        4,
        ge=2,
        le=100,
        title="Block (frames)",
        description="Number of frames in a block; each block gives the next its static layer.",
    )
