"""How a result was made, and the settings file that makes it again."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, NonNegativeInt, PositiveInt, model_validator

from napari_xa_layers.core.calibration import Calibration
from napari_xa_layers.core.errors import InputError, validated
from napari_xa_layers.core.files import read_json
from napari_xa_layers.core.frames import Box
from napari_xa_layers.core.migration import Stored, migrated
from napari_xa_layers.core.version import __version__


class MethodInputs(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    """What a method is given of one particular run, besides its frames."""

    def describe(self) -> dict[str, Any]:
        """The inputs as a record holds them."""
        return self.model_dump(mode="json", exclude_defaults=True)


class MethodChoice(BaseModel, frozen=True):
    """A method with its parameters: the content of a settings file."""

    format_version: Literal[2] = 2
    method: str
    parameters: dict[str, Any] = {}

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read a settings file from `study tune`, `separate` or the dock."""
        values = read_json(path, "The settings file", most_mb=1)
        if not isinstance(values, dict):
            raise InputError('The settings file must hold an object with a "method".')
        if unknown := sorted(values.keys() - SeparationRecord.model_fields.keys()):
            raise InputError(
                f"The settings file has an unknown entry {unknown[0]!r:.40}; it takes "
                '"method" and, for the rest, "parameters".'
            )
        return validated(cls, {"format_version": 1, **values})

    @model_validator(mode="before")
    @classmethod
    def _migrate(cls, values: Any) -> Any:
        return migrated(values, [cls._from_version_1])

    @staticmethod
    def _from_version_1(values: Stored) -> Stored:
        """Version 1 could name parameters with which `steady` erased what it did not detect."""
        parameters = values.get("parameters")
        if not isinstance(parameters, dict):
            return values
        retired = {"given_motions"}
        if str(values.get("method")).strip().lower() in ("steady", "default"):
            retired |= {"sensitivity", "faint_share"}
            if parameters.get("kept_from_start") == "moving":
                retired.add("kept_from_start")
            if parameters.get("diameter_mm") == 8.5 and "sensitivity" in parameters:
                retired.add("diameter_mm")  # the default, written out with all the others
        return values | {"parameters": {k: v for k, v in parameters.items() if k not in retired}}


class LastSeparation(MethodChoice, frozen=True):
    """A whole recipe, with its frames: an online method's layers depend on where it started."""

    #: What the method was given of the run; see `MethodInputs`. None where that was not stored.
    inputs: dict[str, Any] | None = None
    first_frame: NonNegativeInt = 0
    #: None reaches to the end of the run.
    frame_count: PositiveInt | None = None

    def frame_range(self, run_length: int) -> range:
        stop = self.first_frame + (self.frame_count or run_length)
        return range(self.first_frame, min(stop, run_length))


class SeparationRecord(MethodChoice, frozen=True):
    """Everything behind a set of layers. It holds no path and no patient detail."""

    #: What the method was given of this run, such as mask frames; see `MethodInputs`.
    inputs: dict[str, Any] = {}
    run_id: str
    calibration: Calibration
    frame_interval_ms: float | None
    full_scale: float | None
    bright_contrast: bool
    first_frame: int
    frame_count: int
    warm_up_frames: int
    #: The text that was taken out of the frames. None in old records, whose layers may hold text.
    covered_boxes: tuple[Box, ...] | None = None
    #: The share of the agent that a simulation left in the run.
    simulated_alpha: float | None = None
    #: What a reader must know of the run, such as that frames are missing.
    run_notes: str = ""
    version: str = __version__

    @property
    def frames(self) -> range:
        return range(self.first_frame, self.first_frame + self.frame_count)

    def is_warm_up(self, index: int) -> bool:
        return index in self.frames[: self.warm_up_frames]

    @staticmethod
    def _from_version_1(values: Stored) -> Stored:
        """A record tells of the past, so it keeps every parameter; the motions were one of them."""
        parameters = dict(values.get("parameters", {}))
        motions = parameters.pop("given_motions", None)
        return values | {
            "parameters": parameters,
            "inputs": {"motions": motions} if motions else {},
        }
