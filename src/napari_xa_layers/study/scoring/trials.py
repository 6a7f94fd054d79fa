"""What is scored on a run: a method with its settings, or layers that the user made."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.record import MethodChoice
from napari_xa_layers.separation.contract import Method
from napari_xa_layers.separation.low_contrast import Simulation
from napari_xa_layers.separation.methods import find_method

#: A name, "name:preset", "name:rank=8,closing=false", a settings file, or its content.
MethodLike = str | Path | MethodChoice


@dataclass(frozen=True)
class Trial:
    """A method with every parameter. Equal trials give equal figures."""

    #: The method's own name, never the alias.
    name: str
    parameters_json: str
    #: The share of contrast agent that is simulated first; None takes the run as it is.
    alpha: float | None = None
    #: The enhanced views that are measured too.
    betas: tuple[float, ...] = ()
    #: Whether the run is separated a second time, with faint vessels added.
    probed: bool = True
    simulation: Simulation = "dilution"

    @classmethod
    def of(cls, method: str, parameters: Mapping[str, Any] | None = None) -> Self:
        found = find_method(method)
        return cls(found.name, json.dumps(found.settings(parameters or {}).model_dump(mode="json")))

    @property
    def method(self) -> Method:
        return find_method(self.name)

    @property
    def parameters(self) -> dict[str, Any]:
        return dict(json.loads(self.parameters_json))

    @property
    def identity(self) -> str:
        return repr(self)

    @property
    def label(self) -> str:
        """The name, with the parameters that differ from its defaults."""
        defaults = Trial.of(self.name).parameters
        changed = {name: v for name, v in self.parameters.items() if v != defaults[name]}
        return f"{self.name} ({describe_parameters(changed)})" if changed else self.name


def describe_parameters(parameters: Mapping[str, Any]) -> str:
    """For example "rank=8, closing=false"."""
    return ", ".join(
        f"{name}={value:.15g}" if isinstance(value, float) else f"{name}={str(value).lower()}"
        for name, value in parameters.items()
    )


def distinct_trials(methods: Iterable[MethodLike]) -> list[Trial]:
    """`default` and the method that it stands for are one, and so are equal settings."""
    return list(dict.fromkeys(map(trial_for, methods)))


def trial_for(method: MethodLike) -> Trial:
    """Read any spelling of a method with its settings, or raise `InputError`."""
    if isinstance(method, str) and method.lower().endswith(".json"):
        method = Path(method)
    if isinstance(method, Path):
        method = MethodChoice.load(method.expanduser())
    if isinstance(method, MethodChoice):
        return Trial.of(method.method, method.parameters)
    name, _, changes = method.partition(":")
    parameters: dict[str, Any] = {}
    for change in filter(None, map(str.strip, changes.split(","))):
        key, is_assignment, value = change.partition("=")
        if is_assignment:
            parameters[key.strip().replace("-", "_")] = value.strip()
        elif change[0].isdecimal():
            raise InputError(f"Write the numbers in {method!r} with a decimal point.")
        else:
            parameters = {**find_method(name).preset(change), **parameters}
    return Trial.of(name, parameters)
