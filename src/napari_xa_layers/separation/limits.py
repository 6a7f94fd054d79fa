"""The limit on what a method may hold in memory, and the reuse of what it frees."""

import numpy as np

from napari_xa_layers.core.errors import InputError

MAX_WORKING_BYTES = 4 * 2**30


def check_working_memory(needed_bytes: int, remedy: str) -> None:
    """Refuse a job past the limit before anything is allocated."""
    if needed_bytes > MAX_WORKING_BYTES:
        raise InputError(
            f"This separation needs {needed_bytes / 2**30:.2f} GiB of memory, past the limit of "
            f"{MAX_WORKING_BYTES / 2**30:g} GiB; {remedy}."
        )


def reuse_freed_frames() -> None:
    """Keep glibc from handing each frame's arrays back to the system, only to fault them in again.

    It keeps up to twice the largest block that was ever freed, counting blocks below 32 MiB
    (see mallopt(3)). At 1024 × 1024, the page faults take a quarter of a frame's time.
    """
    np.empty(30 * 2**20, np.uint8)
