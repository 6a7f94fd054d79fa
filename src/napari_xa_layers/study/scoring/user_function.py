"""A user's Python function, wrapped as a method so that it is scored exactly as ours are."""

import importlib
import inspect
import sys
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any, Self

import cloudpickle
import numpy as np

from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.frames import Array, Frames, checked_frame
from napari_xa_layers.core.layers import Layers
from napari_xa_layers.core.progress import Progress
from napari_xa_layers.core.record import MethodInputs
from napari_xa_layers.separation.contract import (
    Acquisition,
    Method,
    MethodSettings,
    OfflineAlgorithm,
)
from napari_xa_layers.separation.methods import METHODS

Function = Callable[..., Any]

_LONGEST_MESSAGE = 200


class _NoSettings(MethodSettings, frozen=True):
    @property
    def has_breathing_layer(self) -> bool:
        return False


@dataclass(frozen=True)
class UserFunction:
    """A function from frames (T, Y, X) to their vessel layer. A study knows it by its name."""

    name: str
    load: Callable[[], Function] = field(compare=False, repr=False)

    @classmethod
    def of(cls, given: Function | str, name: str | None = None) -> Self:
        """Take a function, or the text "FILE.py:function" or "module:function"."""
        if isinstance(given, str):
            source, _, attribute = given.rpartition(":")
            if source.endswith(".py"):
                source = str(Path(source).expanduser().absolute())
            load = partial(_imported, source, attribute)
            load()  # a mistake should show before any run is read
            return cls(attribute if name is None else name, load)
        if name is None:
            inner = given.func if isinstance(given, partial) else given
            name = getattr(inner, "__name__", type(inner).__name__).strip("<>")
        return cls(name, lambda: given)

    def for_workers(self) -> Self:
        """Return a copy that other processes can load, even if it was defined in a notebook."""
        try:
            return replace(self, load=partial(_unpickled, self.name, cloudpickle.dumps(self.load)))
        except Exception as error:
            raise InputError(
                f"{self.name} cannot be sent to worker processes ({_described(error)}); "
                "give workers=0 to run it in this process."
            ) from error

    def as_method(self) -> Method:
        name, function = self.name, self.load()

        class Algorithm(OfflineAlgorithm[_NoSettings, MethodInputs]):
            def separate(
                self, frames: Frames, indices: range, progress: Progress
            ) -> Iterator[Layers]:
                vessel = _vessel_layer(name, function, frames, self.acquisition)
                for index in indices:
                    layer = checked_frame(vessel[index], f"Frame {index} of what {name} returned")
                    # Only the vessel layer is scored.
                    yield Layers(np.zeros_like(layer), np.zeros_like(layer), layer)

        summary = "The user's Python function."
        return Method(name, name, summary, Algorithm, _NoSettings())


def names_a_function(text: str) -> bool:
    """Whether a text reads "FILE.py:function" or "module:function", and not "method:preset"."""
    source, _, attribute = text.rpartition(":")
    is_module = all(map(str.isidentifier, source.split(".")))
    is_ours = source.lower() in {*METHODS, "default"}
    return attribute.isidentifier() and (source.endswith(".py") or (is_module and not is_ours))


def _vessel_layer(name: str, function: Function, frames: Frames, run: Acquisition) -> Array:
    stack = np.asarray(frames)  # a new array, so the function may overwrite it
    try:
        returned = function(stack, **_required_facts(function, run))
        vessel = np.asarray(returned.vessel if isinstance(returned, Layers) else returned)
    except (Exception, SystemExit) as error:
        inside = traceback.extract_tb(error.__traceback__)[1:]
        place = f" in line {inside[0].lineno}" if inside else ""
        raise InputError(f"{name} failed{place} with {_described(error)}.") from error
    if vessel.shape != frames.shape:
        got = f"shape {vessel.shape}" if vessel.ndim else type(returned).__name__
        raise InputError(
            f"{name} returned {got}, but must return a vessel layer of shape {frames.shape}."
        )
    return vessel


def _required_facts(function: Function, run: Acquisition) -> dict[str, Any]:
    """The facts about the run that the function has parameters without a default for."""
    rate = 1000 / run.frame_interval_ms if run.frame_interval_ms else None
    facts = {"spacing_mm": run.spacing_mm, "frames_per_s": rate}
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # compiled functions may have no signature
        return {}
    return {p.name: facts[p.name] for p in parameters if p.name in facts and p.default is p.empty}


def _imported(source: str, attribute: str) -> Function:
    try:
        is_file = source.endswith(".py")
        module = _file_module(Path(source)) if is_file else importlib.import_module(source)
    except (Exception, SystemExit) as error:
        raise InputError(
            f"{Path(source).name} is no method of ours, and importing it failed with "
            f"{_described(error)}."
        ) from error
    if not callable(function := getattr(module, attribute, None)):
        raise InputError(f"{Path(source).name} has no function {attribute!r}.")
    return function  # type: ignore[no-any-return]


def _file_module(path: Path) -> ModuleType:
    """Run the file's present text: a cached module or its bytecode could predate an edit."""
    module = ModuleType(f"_xa_layers_{path.stem}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # dataclasses look their module up
    if str(path.parent) not in sys.path:  # as for a script, the files beside it can be imported
        sys.path.append(str(path.parent))
    exec(compile(path.read_bytes(), path, "exec"), module.__dict__)
    return module


def _unpickled(name: str, pickled: bytes) -> Function:
    try:
        load: Callable[[], Function] = cloudpickle.loads(pickled)
    except Exception as error:
        raise InputError(f"A worker could not load {name}: {_described(error)}.") from error
    return load()


def _described(error: BaseException) -> str:
    """The error on one line. That of a file loses its path, as reports are shared."""
    message = error.strerror if isinstance(error, OSError) and error.strerror else str(error)
    text = f"{type(error).__name__}: {' '.join(message.split())[:_LONGEST_MESSAGE]}"
    return text.rstrip(" :.")
