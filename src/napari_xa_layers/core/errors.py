"""The error that users see, and the sentences made from other errors."""

from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

Model = TypeVar("Model", bound=BaseModel)


class InputError(ValueError):
    """Input that cannot be used. The message is one sentence that names the cause."""


def validated(model: type[Model], values: Mapping[str, Any]) -> Model:
    """Build a model, turning its first complaint into an `InputError`."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        problem = error.errors()[0]
    if isinstance(cause := problem.get("ctx", {}).get("error"), InputError):
        raise cause
    name = ".".join(map(str, problem["loc"]))
    reason = problem["msg"].removeprefix("Value error, ").rstrip(".")
    if problem["type"] == "extra_forbidden":
        raise InputError(f"There is no setting {name!r}; use {', '.join(model.model_fields)}.")
    if problem["type"] == "missing":
        raise InputError(f"The value {name!r} is missing.")
    if not name:
        raise InputError(f"{reason}.")
    raise InputError(f"{name} cannot be {problem['input']!r:.60}: {reason[0].lower()}{reason[1:]}.")


def explain(error: BaseException) -> str:
    """Say what went wrong in one sentence, without paths: they often hold a patient's name."""
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, MemoryError):
        return "There is not enough memory; close other runs or choose fewer frames."
    if isinstance(error, OSError):
        return f"A file could not be read or written: {error.strerror or type(error).__name__}."
    return f"Unexpected {type(error).__name__}: {error}"
