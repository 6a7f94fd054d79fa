"""What is scored on a run: a method with its settings, or a user's function."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.record import MethodChoice
from napari_xa_layers.separation.choice import DefaultChoice
from napari_xa_layers.separation.contract import Method
from napari_xa_layers.separation.low_contrast import Simulation
from napari_xa_layers.separation.methods import METHODS, find_method
from napari_xa_layers.separation.recipe import Request, make_recipe
from napari_xa_layers.study.scoring.user_function import Function, UserFunction, names_a_function

#: A name, "name:preset", "name:rank=8,closing=false", a settings file or its content; a function,
#: "FILE.py:function", "module:function", or a (name, function) pair.
MethodLike = str | Path | MethodChoice | Function | tuple[str, Function | str]
MAX_NAME_LENGTH = 40
DEFAULT = "default"


@dataclass(frozen=True)
class Trial:
    """A method with every parameter. Equal trials give equal values."""

    #: The method's own name; or "default" with the parameters that were given, until `settled`.
    name: str
    parameters_json: str
    #: The share of contrast agent that is simulated first; None takes the run as it is.
    alpha: float | None = None
    #: The enhanced views that are measured too.
    betas: tuple[float, ...] = ()
    #: Whether the run is separated a second time, with faint vessels added.
    with_implants: bool = True
    simulation: Simulation = "dilution"
    #: The user's function, if the method is not one of ours.
    function: UserFunction | None = None

    @classmethod
    def of(
        cls, method: str, parameters: Mapping[str, Any] | None = None, preset: str | None = None
    ) -> Self:
        request = Request(method, preset, parameters or {})
        choice = make_recipe(None, request).choice
        if request.depends_on_run:
            given = {name: choice.parameters[name] for name in request.values}
            return cls(DEFAULT, json.dumps(given))
        return cls(choice.method, json.dumps(choice.parameters))

    def settled(self, *defaults: DefaultChoice) -> Self:
        """Return the trial with the method that `default` stands for, if it is one for all runs."""
        if self.name != DEFAULT:
            return self
        request = Request(values=self.parameters)
        choices = [make_recipe(None, request.settled_by(default)).choice for default in defaults]
        if any(choice != choices[0] for choice in choices):
            return self
        parameters_json = json.dumps(choices[0].parameters)
        return replace(self, name=choices[0].method, parameters_json=parameters_json)

    @property
    def method(self) -> Method:
        return self.function.as_method() if self.function else find_method(self.name)

    @property
    def warm_up_frames(self) -> int:
        return 0 if self.function else self.method.warm_up_frames

    def for_workers(self) -> Self:
        """Return the trial in a form that other processes can load."""
        return replace(self, function=self.function and self.function.for_workers())

    @property
    def parameters(self) -> dict[str, Any]:
        return dict(json.loads(self.parameters_json))

    @property
    def identity(self) -> str:
        return repr(self)

    @property
    def label(self) -> str:
        """The name, with the parameters that differ from its defaults."""
        if self.function:
            return self.name
        defaults = Trial.of(self.name).parameters
        changed = {name: v for name, v in self.parameters.items() if v != defaults.get(name)}
        return f"{self.name} ({describe_parameters(changed)})" if changed else self.name


def describe_parameters(parameters: Mapping[str, Any]) -> str:
    """For example "rank=8, closing=false"."""
    return ", ".join(
        f"{name}={value:.15g}" if isinstance(value, float) else f"{name}={str(value).lower()}"
        for name, value in parameters.items()
    )


def check_own_name(name: str) -> None:
    """Refuse a name for a user's function or layers that is empty, too long or one of ours."""
    if not name.strip() or len(name) > MAX_NAME_LENGTH:
        raise InputError(f"Your own method needs a name of 1 to {MAX_NAME_LENGTH} characters.")
    if name.strip().lower() in {*METHODS, DEFAULT, "original"}:
        raise InputError(f"The name {name!r} is taken; give your own method another.")


def trial_for(method: MethodLike) -> Trial:
    """Read any spelling of a method with its settings, or raise `InputError`."""
    own_name, method = method if isinstance(method, tuple) else (None, method)
    if callable(method) or (isinstance(method, str) and names_a_function(method)):
        function = UserFunction.of(method, own_name)
        check_own_name(function.name)
        return Trial(function.name, "{}", function=function)
    if own_name not in (None, method):
        raise InputError(
            f"Only a function can be named {own_name!r}; our methods keep their names."
        )
    if not isinstance(method, str | Path | MethodChoice):
        raise InputError(
            f"A method is a name, a settings file or a function, not {type(method).__name__}."
        )
    if isinstance(method, str) and method.lower().endswith(".json"):
        method = Path(method)
    if isinstance(method, Path):
        method = MethodChoice.load(method.expanduser())
    if isinstance(method, MethodChoice):
        return Trial.of(method.method, method.parameters)
    name, _, changes = method.partition(":")
    parameters: dict[str, Any] = {}
    preset = None
    for change in filter(None, map(str.strip, changes.split(","))):
        key, is_assignment, value = change.partition("=")
        if is_assignment:
            parameters[key.strip().replace("-", "_")] = value.strip()
        elif change[0].isdecimal():
            raise InputError(f"Write the numbers in {method!r} with a decimal point.")
        else:
            preset = change
    return Trial.of(name, parameters, preset)
