"""Options that several commands share, and the progress bar."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, make_dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter
from rich.console import Console
from rich.progress import Progress as Bar

from napari_xa_layers.core.calibration import Calibration, parse_spacing
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.progress import Progress
from napari_xa_layers.core.record import MethodChoice
from napari_xa_layers.core.run import Run
from napari_xa_layers.separation.methods import METHODS, find_method

Output = Annotated[Path, Parameter(name=["--output", "-o"])]
Overwrite = Annotated[bool, Parameter(negative="", help="Replace files that are in the way.")]


@Parameter(name="*", group="About the run")
@dataclass(frozen=True)
class RunOptions:
    """What the user knows better than the file.

    Parameters
    ----------
    spacing_mm
        Pixel spacing in mm, such as 0.28, or 0.2x0.4 for row and column.
    spacing_at
        Where --spacing-mm holds.
    frames_per_s
        Frame rate.
    contrast
        How the agent looks; without this, the pixels decide.
    """

    spacing_mm: str | None = None
    spacing_at: Literal["patient", "detector"] | None = None
    frames_per_s: float | None = None
    contrast: Literal["dark", "bright"] | None = None

    @property
    def calibration(self) -> Calibration | None:
        if self.spacing_mm is not None:
            return Calibration.typed(parse_spacing(self.spacing_mm), self.spacing_at or "unstated")
        if self.spacing_at is not None:
            raise InputError("--spacing-at needs --spacing-mm.")
        return None

    def applied_to(self, run: Run) -> Run:
        run = replace(run, calibration=self.calibration or run.calibration)
        if self.contrast is not None:
            run = replace(run, bright_contrast_override=self.contrast == "bright")
        return run if self.frames_per_s is None else run.with_frame_rate(self.frames_per_s)


def _parameter_options() -> Any:
    """One option for each parameter of any method, from its declaration."""
    fields: dict[str, Any] = {}
    for method in METHODS.values():
        for name, field in type(method.defaults).model_fields.items():
            option = Parameter(help=field.description, group="Parameters of the method")
            fields.setdefault(name, Annotated[field.annotation | None, option])  # type: ignore[operator]
    options = [(name, annotation, None) for name, annotation in fields.items()]
    return make_dataclass("_Parameters", options, frozen=True)


if TYPE_CHECKING:

    @dataclass(frozen=True)
    class _Parameters:
        pass

else:
    _Parameters = _parameter_options()


@Parameter(name="*")
@dataclass(frozen=True)
class MethodOptions(_Parameters):
    """The method, and the parameters that differ from its defaults."""

    method: Annotated[str | None, Parameter(help=f"One of default, {', '.join(METHODS)}.")] = None
    preset: Annotated[
        str | None, Parameter(help="A named set of parameters, such as large-vessels.")
    ] = None
    settings: Annotated[
        Path | None, Parameter(help="A settings file from study tune, separate or the dock.")
    ] = None

    def choice(self) -> MethodChoice:
        """The method with all its parameters, checked. Options outrank the preset and the file."""
        given = {name: value for name, value in asdict(self).items() if value is not None}
        method, preset = given.pop("method", "default"), given.pop("preset", None)
        if path := given.pop("settings", None):
            saved = MethodChoice.load(path)
            if self.method and find_method(method) is not find_method(saved.method):
                raise InputError(f"The settings file is for {saved.method}, not for {method}.")
            method = saved.method
            given = {**saved.parameters, **find_method(method).preset(preset), **given}
        found = find_method(method)
        settings = found.settings({**found.preset(preset), **given})
        return MethodChoice(method=found.name, parameters=settings.model_dump(mode="json"))


@contextmanager
def progress_bar(description: str) -> Iterator[Progress]:
    """Show progress and the time left on standard error."""
    with Bar(console=Console(stderr=True, markup=False)) as bar:
        task = bar.add_task(description, total=1.0)
        yield lambda share_done: bar.update(task, completed=share_done)
