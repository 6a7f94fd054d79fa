"""How much memory an object holds, whatever other threads and the interpreter allocate."""

import gc
from types import FunctionType, ModuleType

import numpy as np


def bytes_held_by(holder):
    """Count every array and every container that can be reached from it."""
    seen, todo, total = set(), [holder], 0
    while todo:
        one = todo.pop()
        if id(one) in seen or isinstance(one, type | ModuleType | FunctionType):
            continue
        seen.add(id(one))
        total += one.__sizeof__()
        todo += [one.base] if isinstance(one, np.ndarray) else gc.get_referents(one)
    return total
