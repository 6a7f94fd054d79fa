"""Keeping NumPy's matrix products on the thread that asks for them."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from threading import Lock

from threadpoolctl import ThreadpoolController

_lock = Lock()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """BLAS's own threads would fight ours and reorder sums. Its limit is global: take turns."""
    with _lock, _thread_controller().limit(limits=1, user_api="blas"):
        yield


@cache
def _thread_controller() -> ThreadpoolController:
    return ThreadpoolController()
