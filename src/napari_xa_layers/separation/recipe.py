"""From what a user asks for to exactly what is run. Every front end goes through here."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from napari_xa_layers.core.case_like import CaseLike, run_of
from napari_xa_layers.core.errors import validated
from napari_xa_layers.core.record import MethodChoice, MethodInputs
from napari_xa_layers.core.run import Run
from napari_xa_layers.separation.choice import DefaultChoice, choose_default
from napari_xa_layers.separation.conditions import Conditions
from napari_xa_layers.separation.contract import Method, MethodSettings
from napari_xa_layers.separation.methods import DEFAULT_METHOD, find_method, is_default
from napari_xa_layers.separation.steady import ALL_VESSELS_PRESET


@dataclass(frozen=True, eq=False)
class Request:
    """A method as a user names it, for any run."""

    method: str | Method = "default"
    preset: str | None = None
    #: Parameters, which outrank the preset, and inputs, which outrank the case's.
    values: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, choice: MethodChoice) -> Self:
        return cls(choice.method, None, choice.parameters)

    @property
    def depends_on_run(self) -> bool:
        return is_default(self.method) and self.preset is None

    def settled_by(self, default: DefaultChoice) -> "Request":
        """Return the request with the method that `default` stands for.

        Its parameters are those of `steady`, so giving any asks for that method. In place of a
        subtraction, it gets the preset that keeps the most.
        """
        if not self.values:
            return Request(default.method)
        preset = None if default.method == DEFAULT_METHOD else ALL_VESSELS_PRESET
        return Request(find_method("default"), preset, self.values)


@dataclass(frozen=True, eq=False)
class Recipe:
    """A method with all its settings, and with its inputs for one run."""

    method: Method
    settings: MethodSettings
    inputs: MethodInputs
    preset: str | None = None
    #: Why `default` became this method; empty if the method was named.
    reason: str = ""

    @property
    def choice(self) -> MethodChoice:
        """The part that suits any run, as a settings file holds it."""
        parameters = self.settings.model_dump(mode="json")
        return MethodChoice(method=self.method.name, parameters=parameters)

    def describe(self) -> str:
        """For example "dsa, because the anatomy stands still"."""
        preset = f" ({self.preset.replace('-', ' ')})" if self.preset else ""
        because = f", because {self.reason}" if self.reason else ""
        return f"{self.method.name}{preset}{because}"


def make_recipe(
    source: Run | CaseLike | None, request: Request, conditions: Conditions | None = None
) -> Recipe:
    """Return what a request means for a run or a case. The same arguments give the same recipe.

    Without a run, `default` is `learned`, or `steady` if it is given parameters. `conditions`
    take the place of the run's own.
    """
    run, reason = run_of(source), ""
    if run is not None and request.depends_on_run:
        default = choose_default(run, conditions)
        request, reason = request.settled_by(default), default.reason
    elif request.depends_on_run and not request.values:
        request = Request(DEFAULT_METHOD)
    method = find_method(request.method)
    parameters = {**method.preset(request.preset), **request.values}
    names = method.inputs.model_fields
    inputs = {} if run is None else dict(method.inputs_of(run))
    if isinstance(source, CaseLike) and names:
        own = {name: v for name, v in source.method_inputs().items() if name in method.takes}
        # A case's parameters go with its inputs, unless the request brings other inputs.
        parameters = parameters if own.keys() & names & parameters.keys() else parameters | own
    inputs |= {name: parameters.pop(name) for name in names if name in parameters}
    settings = method.settings(parameters)
    return Recipe(method, settings, validated(method.inputs, inputs), request.preset, reason)
