"""The parameters of the eight online robust PCA methods."""

from pydantic import Field

from napari_xa_layers.separation.closing_settings import ClosingSettings


class OnlineRpcaSettings(ClosingSettings, frozen=True):
    """Online robust PCA that forgets nothing."""

    rank: int = Field(
        5,
        ge=1,
        le=50,
        title="Rank",
        description="Number of images that the static layer is mixed from.",
    )
    lambda1: float = Field(
        2.1,
        ge=0.01,
        le=100,
        title="λ₁ × √pixels",
        description="Penalty on the static layer's size, in units of 1/√pixels. Higher values "
        "leave more of the frame out of it.",
    )
    lambda2: float = Field(
        2.1,
        ge=0.01,
        le=100,
        title="λ₂ × √pixels",
        description="Threshold of the vessel layer, in units of full scale/√pixels. Higher values "
        "remove more noise, and more of the vessels.",
    )
    seed: int = Field(
        0,
        ge=0,
        le=2**31 - 1,
        title="Seed",
        description="Number that fixes the random start.",
    )

    def history_weight(self, frame_number: int) -> float:
        """The w that the history is multiplied by at this frame, counted from 1."""
        return 1.0


class ExponentialDecaySettings(OnlineRpcaSettings, frozen=True):
    """Forgets a fixed share at each frame."""

    decay: float = Field(
        0.6,
        ge=0,
        le=1,
        title="Decay ε",
        description="Share of the history that is forgotten at each frame.",
    )

    def history_weight(self, frame_number: int) -> float:
        return 1 - self.decay


class SupralinearDecaySettings(OnlineRpcaSettings, frozen=True):
    """Forgets fast at first, and ever more slowly."""

    decay_exponent: float = Field(
        36.0,
        ge=0,
        le=1000,
        title="Decay exponent ρ",
        description="At frame t the history is multiplied by (1 − 1/t) to this power. Higher "
        "values forget faster.",
    )

    def history_weight(self, frame_number: int) -> float:
        return float((1 - 1 / frame_number) ** self.decay_exponent)


class SlidingWindowSettings(OnlineRpcaSettings, frozen=True):
    """Remembers the last few frames only."""

    window_frames: int = Field(
        3,
        ge=1,
        le=100,
        title="Last N frames",
        description="Number of past frames that the static layer is learnt from.",
    )
