"""Options that several commands share, and the progress bar."""

from collections import defaultdict
from dataclasses import asdict, dataclass, make_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from napari_xa_layers.core.calibration import Calibration, parse_spacing
from napari_xa_layers.core.errors import InputError, validated
from napari_xa_layers.core.overrides import Overrides
from napari_xa_layers.core.record import MethodChoice
from napari_xa_layers.separation.methods import DEFAULT_METHODS, METHODS, find_method, is_default
from napari_xa_layers.separation.recipe import Request, make_recipe

Output = Annotated[Path, Parameter(name=["--output", "-o"])]
Model = Annotated[
    Path | None,
    Parameter(help="Find vessels with your own network: an ONNX file, such as train writes."),
]
SavedWork = Annotated[
    bool,
    Parameter(
        negative="",
        show_default=False,
        help="Measure what you marked in the window, even if a run has centrelines or masks beside "
        "it.",
    ),
]
Overwrite = Annotated[
    bool,
    Parameter(negative="", show_default=False, help="Replace output files that exist already."),
]


@Parameter(name="*", group="About the run")
@dataclass(frozen=True)
class RunOptions:
    """What the user knows better than the file.

    Parameters
    ----------
    spacing_mm
        The size of a pixel in mm, such as 0.28, or 0.2x0.4 for its height and width. It overrides
        the file. It overrides a calibration that you made in the window only if you name that one
        run, and never in report or study.
    spacing_at
        Whether --spacing-mm is the size at the patient or at the detector.
    frames_per_s
        The frame rate, if the file gives none or a wrong one.
    contrast
        Whether the contrast agent is dark or bright. By default, this is judged from the pixels.
    mask_frames
        The reference frames for the method dsa, such as 0 1 2. They must show no agent; their mean
        is subtracted from every frame. By default, they are found automatically.
    """

    spacing_mm: str | None = None
    spacing_at: Literal["patient", "detector"] | None = None
    frames_per_s: float | None = None
    contrast: Literal["dark", "bright"] | None = None
    mask_frames: Annotated[
        tuple[int, ...], Parameter(consume_multiple=True, negative="", show_default=False)
    ] = ()

    def overrides(self) -> Overrides:
        """The options, checked."""
        if self.spacing_at and self.spacing_mm is None:
            raise InputError("--spacing-at needs --spacing-mm.")
        plane = self.spacing_at or "unstated"
        given = {
            "calibration": None
            if self.spacing_mm is None
            else Calibration.typed(parse_spacing(self.spacing_mm), plane),
            "frames_per_s": self.frames_per_s,
            "bright_contrast": self.contrast and self.contrast == "bright",
            "mask_plan": {"mask_frames": self.mask_frames} if self.mask_frames else None,
        }
        return validated(Overrides, given)


def _parameter_options() -> Any:
    """One option for each parameter of any method, from its declaration."""
    fields: dict[str, Any] = {}
    methods_by_default: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for method in METHODS.values():
        for name, field in type(method.defaults).model_fields.items():
            fields.setdefault(name, field)
            methods_by_default[name][str(getattr(method.defaults, name)).lower()].append(
                method.name
            )
    options = []
    for name, field in fields.items():
        defaults = [f"{v} for {', '.join(names)}" for v, names in methods_by_default[name].items()]
        text = f"{field.description} Default: {'; '.join(defaults)}."
        option = Parameter(help=text, group="Parameters of the methods (seldom needed)")
        options.append((name, Annotated[field.annotation | None, option], None))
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

    method: Annotated[
        str | None,
        Parameter(
            help="The separation method. By default, the one that suits each run is chosen. You "
            f"can name one of {', '.join(METHODS)}."
        ),
    ] = None
    preset: Annotated[
        str | None,
        Parameter(help="A ready-made set of parameters for the method, such as large-vessels."),
    ] = None
    settings: Annotated[
        Path | None,
        Parameter(
            help="Take the method and its parameters from a settings.json, as written by separate, "
            "study tune or the window."
        ),
    ] = None

    def choice(self) -> MethodChoice:
        """The method with all its parameters, checked. Options outrank the preset and the file."""
        given = {name: value for name, value in asdict(self).items() if value is not None}
        method, preset = given.pop("method", "default"), given.pop("preset", None)
        if path := given.pop("settings", None):
            saved = MethodChoice.load(path)
            method = _method_of_both(saved.method, self.method or saved.method)
            given = {**saved.parameters, **find_method(method).preset(preset), **given}
        request = Request(method, preset, given)
        choice = make_recipe(None, request).choice
        if request.depends_on_run:
            return MethodChoice(
                method="default", parameters={n: choice.parameters[n] for n in given}
            )
        return choice


def _method_of_both(saved: str, asked: str) -> str:
    """`default` agrees with any method that it can stand for, and gives way to that method."""
    named = [method for method in (saved, asked) if not is_default(method)]
    methods = set(map(find_method, named))
    if len(methods) > 1 or (len(named) == 1 and methods.isdisjoint(DEFAULT_METHODS)):
        raise InputError(f"The settings file is for {saved}, not for {asked}.")
    return named[0] if named else saved
