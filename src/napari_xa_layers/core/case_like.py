"""How the parts below `annotation` take a case, which they cannot import."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar, runtime_checkable

from napari_xa_layers.core.run import Run

Other = TypeVar("Other")


@runtime_checkable
class CaseLike(Protocol):
    @property
    def run(self) -> Run:
        """The run, with what the user has said of it."""

    def method_inputs(self) -> Mapping[str, Any]:
        """What the user has given for methods to use, such as motions."""


@dataclass(frozen=True, eq=False)
class RunWithInputs:
    """A run that was derived from a case, and keeps its inputs."""

    run: Run
    inputs: Mapping[str, Any]

    def method_inputs(self) -> Mapping[str, Any]:
        return self.inputs


def model_of(source: object, given: Any) -> Any:
    """Return the vessel finder that was given, or else a case's own."""
    return (
        getattr(source, "model", None) if given is None and isinstance(source, CaseLike) else given
    )


def run_of(source: CaseLike | Other) -> Run | Other:
    """Return a case's run, and anything else as it is."""
    return source.run if isinstance(source, CaseLike) else source
