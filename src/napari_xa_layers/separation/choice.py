"""Which method `default` stands for, for one run. In doubt, the one that keeps more."""

from dataclasses import dataclass

from napari_xa_layers.core.frames import Frames
from napari_xa_layers.core.record import MethodChoice
from napari_xa_layers.separation.contract import Acquisition, Method
from napari_xa_layers.separation.dsa import DSA
from napari_xa_layers.separation.steady import ALL_VESSELS_PRESET, STEADY
from napari_xa_layers.separation.survey import Survey


@dataclass(frozen=True)
class DefaultChoice:
    method: Method
    preset: str | None
    #: Completes "…, because".
    reason: str

    @property
    def settings(self) -> MethodChoice:
        parameters = self.method.settings(self.method.preset(self.preset)).model_dump(mode="json")
        return MethodChoice(method=self.method.name, parameters=parameters)

    def describe(self) -> str:
        """For example "dsa, because the anatomy stands still"."""
        preset = f" ({self.preset.replace('-', ' ')})" if self.preset else ""
        return f"{self.method.name}{preset}, because {self.reason}"


def choose_default(frames: Frames, acquisition: Acquisition, has_mask: bool) -> DefaultChoice:
    """Choose from frames whose agent is dark. `has_mask`: the file or the user asks for a mask."""
    if has_mask:
        return DefaultChoice(DSA, None, "mask frames are given for this run")
    survey = Survey(frames, acquisition)
    if survey.is_still:
        return DefaultChoice(DSA, None, "the anatomy stands still")
    if survey.has_wide_vessel:
        return DefaultChoice(STEADY, ALL_VESSELS_PRESET, "a vessel wider than 10 mm fills")
    return DefaultChoice(STEADY, None, "the anatomy moves, or no frame is free of agent")
