"""A cache for results that several threads ask for at the same moment."""

import threading
from collections.abc import Callable
from functools import lru_cache
from typing import TypeVar, TypeVarTuple

Key = TypeVarTuple("Key")
Value = TypeVar("Value")


def memo(compute: Callable[[*Key], Value], size: int) -> Callable[[*Key], Value]:
    """Like `lru_cache`, but a second thread waits for a value instead of computing it too."""

    @lru_cache(size)
    def slot_for(key: object) -> "tuple[threading.Lock, list[Value]]":
        return threading.Lock(), []

    def remembered(*key: *Key) -> Value:
        lock, found = slot_for(key)
        with lock:
            if not found:
                found.append(compute(*key))
        return found[0]

    return remembered
