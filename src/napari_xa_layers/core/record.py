"""How a result was made, and the settings file that makes it again."""

import json
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, NonNegativeInt, PositiveInt

from napari_xa_layers.core.calibration import Calibration
from napari_xa_layers.core.errors import InputError, validated
from napari_xa_layers.core.version import __version__

_MAX_SETTINGS_BYTES = 1_000_000


class MethodChoice(BaseModel, frozen=True):
    """A method with its parameters: the content of a settings file."""

    format_version: Literal[1] = 1
    method: str
    parameters: dict[str, Any] = {}

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read a settings file from `study tune`, `separate` or the dock."""
        if path.stat().st_size > _MAX_SETTINGS_BYTES:
            raise InputError("The settings file is past the limit of 1 MB.")
        try:
            values = json.loads(path.read_bytes())
        except (ValueError, RecursionError) as error:
            raise InputError(f"The settings file is not valid JSON: {error}.") from None
        if not isinstance(values, dict):
            raise InputError('The settings file must hold an object with a "method".')
        if unknown := sorted(values.keys() - SeparationRecord.model_fields.keys()):
            raise InputError(
                f"The settings file has an unknown entry {unknown[0]!r:.40}; it takes "
                '"method" and, for the rest, "parameters".'
            )
        return validated(cls, values)


class LastSeparation(MethodChoice, frozen=True):
    """A choice with its frames: an online method's layers depend on where it started."""

    first_frame: NonNegativeInt = 0
    #: None reaches to the end of the run.
    frame_count: PositiveInt | None = None

    def frame_range(self, run_length: int) -> range:
        stop = self.first_frame + (self.frame_count or run_length)
        return range(self.first_frame, min(stop, run_length))


class SeparationRecord(MethodChoice, frozen=True):
    """Everything behind a set of layers. It holds no path and no patient detail."""

    run_id: str
    calibration: Calibration
    frame_interval_ms: float | None
    full_scale: float | None
    bright_contrast: bool
    first_frame: int
    frame_count: int
    warm_up_frames: int
    #: The share of the agent that a simulation left in the run.
    simulated_alpha: float | None = None
    version: str = __version__
