"""Compiled loops, and the threads that run them.

Numba's own `parallel=True` aborts the process when two runs separate at once. Kernels therefore
release the GIL and work on fixed blocks, which also makes sums independent of the thread count.
"""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise
from typing import Any, TypeVar, cast

import numba

from napari_xa_layers.core.errors import InputError

Function = TypeVar("Function", bound=Callable[..., Any])
Result = TypeVar("Result")

THREADS_VARIABLE = "XA_LAYERS_THREADS"
_MOST_USEFUL_THREADS = 8


def kernel(function: Function) -> Function:
    """Compile a per-pixel loop. Its input must be finite, as fast-math assumes.

    Each NumPy function that a kernel calls is compiled too, which a new user waits for. So the
    kernels of the default method are given their scratch arrays.
    """
    compiled = numba.njit(nogil=True, fastmath=True, error_model="numpy")(function)
    try:
        compiled.enable_caching()
    except RuntimeError:  # neither the install nor the user's cache folder is writable
        return cast(Function, compiled)
    return cast(Function, compiled)


def thread_count() -> int:
    """Threads to use: `XA_LAYERS_THREADS`, else the cores that this process may run on."""
    if chosen := os.environ.get(THREADS_VARIABLE):
        if not chosen.isdecimal() or int(chosen) < 1:
            raise InputError(f"{THREADS_VARIABLE} must be a whole number from 1, not {chosen!r}.")
        return int(chosen)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, _MOST_USEFUL_THREADS)


def run_blocks(work: Callable[[int, int], Result], block_count: int) -> list[Result]:
    """Call `work(first, stop)` on consecutive shares of `range(block_count)`, one per thread.

    The shares depend on the thread count, so `work` must keep one partial sum per block.
    """
    shares = max(1, min(thread_count(), block_count))
    edges = [block_count * share // shares for share in range(shares + 1)]
    others = [(_pool().submit(work, *ends), ends) for ends in pairwise(edges[1:])]
    first = work(edges[0], edges[1])
    # A share that has not begun is done here: the pool's threads may be waiting for this one.
    return [first, *(work(*ends) if other.cancel() else other.result() for other, ends in others)]


def on_threads(work: Callable[..., Result], *columns: Sequence[Any]) -> list[Result]:
    """Like `map`, with the items shared among the threads."""

    def share(first: int, stop: int) -> list[Result]:
        return [*map(work, *(column[first:stop] for column in columns))]

    return [result for results in run_blocks(share, len(columns[0])) for result in results]


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max(1, thread_count() - 1), thread_name_prefix="xa-layers-kernel")


if hasattr(os, "register_at_fork"):  # a forked child inherits the pool but not its threads
    os.register_at_fork(after_in_child=_pool.cache_clear)
