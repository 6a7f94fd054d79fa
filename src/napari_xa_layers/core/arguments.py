"""Naming an argument in a message as its reader types it: in Python, or on the command line."""

from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from typing import Any, TypeVar

Result = TypeVar("Result")

_is_command = ContextVar("is_command", default=False)


def argument(name: str, value: Any = None, *, of: str = "") -> str:
    """For example "spacing_mm" or "--spacing-mm". In Python, it may be a field `of` a class."""
    if _is_command.get():
        flag = f"--{name.replace('_', '-')}"
        return flag if value in (None, True) else f"{flag} {value}"
    if of:
        return f"{of}({name}={'…' if value is None else repr(value)})"
    return name if value is None else f"{name}={value!r}"


def either(in_python: str, as_command: str) -> str:
    """For advice that differs by more than an argument's spelling."""
    return as_command if _is_command.get() else in_python


def as_command(call: Callable[[], Result], is_command: bool = True) -> Result:
    token = _is_command.set(is_command)
    try:
        return call()
    finally:
        _is_command.reset(token)


def with_callers_wording(call: Callable[[], Result]) -> Callable[[], Result]:
    """Return a call that words its messages in another process as they would be worded here."""
    return partial(as_command, call, _is_command.get())
