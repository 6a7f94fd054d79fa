"""What a separation method is given, and what it returns."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from pydantic import BaseModel

from napari_xa_layers.core.errors import InputError, validated
from napari_xa_layers.core.filters import Pair
from napari_xa_layers.core.frames import Frames, Image, Mask
from napari_xa_layers.core.layers import Layers
from napari_xa_layers.core.progress import Progress
from napari_xa_layers.core.record import MethodInputs
from napari_xa_layers.core.run import Intensity, Run
from napari_xa_layers.separation.excerpt import Excerpt


@dataclass(frozen=True, eq=False)
class Acquisition:
    """What a method knows of a run before it sees a frame."""

    frame_shape: tuple[int, int]
    spacing_mm: tuple[float, float]
    full_scale: float
    frame_interval_ms: float | None = None
    field_of_view: Mask | None = None
    intensity: Intensity = "unknown"
    #: Where an offline method's frames lie in the run, for inputs and findings in the run's terms.
    excerpt: Excerpt | None = None

    def cells(self, least_mm: float) -> tuple[Pair, tuple[float, float]]:
        """Return the (rows, columns) of pixels in a cell of at least this size, and its size."""
        row_mm, column_mm = self.spacing_mm
        rows, columns = math.ceil(least_mm / row_mm), math.ceil(least_mm / column_mm)
        return (rows, columns), (rows * row_mm, columns * column_mm)


class MethodSettings(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    """A method's parameters. Each field's title, description and limits make its form row."""

    @property
    def has_breathing_layer(self) -> bool:
        """False where the breathing layer is all zeros and the static layer holds the rest."""
        return True


SettingsT = TypeVar("SettingsT", bound=MethodSettings)
InputsT = TypeVar("InputsT", bound=MethodInputs)


class Algorithm(Generic[SettingsT, InputsT]):
    """One separation of one run.

    Frames arrive checked: finite, C-contiguous float32 in their own grey levels, with the agent
    dark. They are copies that may be kept. Returned arrays must never be written to again.
    """

    def __init__(self, settings: SettingsT, acquisition: Acquisition, inputs: InputsT) -> None:
        self.settings, self.acquisition, self.inputs = settings, acquisition, inputs
        #: Filled by the time of the last frame; see the fields of `Layers`.
        self.extra: dict[str, Frames] = {}
        self.findings: dict[str, Any] = {}

    @classmethod
    def check_size(cls, frame_count: int, frame_shape: tuple[int, ...]) -> None:
        """Raise `InputError` for a run past the method's limits. No frame has been read yet."""


class OnlineAlgorithm(Algorithm[SettingsT, InputsT], ABC):
    """Separates each frame from that frame and earlier ones."""

    @abstractmethod
    def update(self, frame: Image) -> Layers:
        """Return the layers of the next frame, which is never blank."""


class OfflineAlgorithm(Algorithm[SettingsT, InputsT], ABC):
    """Needs later frames."""

    @abstractmethod
    def separate(self, frames: Frames, indices: range, progress: Progress) -> Iterator[Layers]:
        """Yield the layers of these frames of the run, calling `progress` during any long wait."""


class PreparedAlgorithm(OfflineAlgorithm[SettingsT, InputsT], ABC):
    """Looks through the run once, and can then separate any frame by itself."""

    @abstractmethod
    def prepare(self, frames: Frames) -> None: ...

    @abstractmethod
    def layers_of(self, frame: Image, index: int) -> Layers: ...

    def separate(self, frames: Frames, indices: range, progress: Progress) -> Iterator[Layers]:
        progress(0.0)
        self.prepare(frames)
        for index in indices:
            yield self.layers_of(frames[index], index)


@dataclass(frozen=True, eq=False)
class Method:
    """A row of the table of methods."""

    name: str
    #: A few plain words, shown beside the name.
    title: str
    #: One sentence for tooltips and help.
    summary: str
    algorithm: type[OnlineAlgorithm[Any, Any]] | type[OfflineAlgorithm[Any, Any]]
    defaults: MethodSettings
    #: How many frames at the start are poorly separated.
    warm_up_frames: int = 0
    #: Named sets of parameters, such as "large-vessels".
    presets: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    inputs: type[MethodInputs] = MethodInputs
    #: The inputs that a run brings with it.
    inputs_of: Callable[[Run], Mapping[str, Any]] = lambda run: {}

    @property
    def is_online(self) -> bool:
        return issubclass(self.algorithm, OnlineAlgorithm)

    @property
    def takes(self) -> set[str]:
        """The names of its parameters and of its inputs."""
        return {*type(self.defaults).model_fields, *self.inputs.model_fields}

    def preset(self, name: str | None) -> Mapping[str, Any]:
        """Return the parameters of a preset; None stands for the defaults."""
        if name is None:
            return {}
        if name not in self.presets:
            known = f"use {', '.join(self.presets)}" if self.presets else "it has none"
            raise InputError(f"{self.name} has no preset {name!r}; {known}.")
        return self.presets[name]

    def settings(self, parameters: Mapping[str, Any]) -> MethodSettings:
        """Return the defaults with these parameters changed, or raise `InputError`."""
        return validated(type(self.defaults), {**self.defaults.model_dump(), **parameters})
