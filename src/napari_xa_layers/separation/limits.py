"""The limit on what a method may hold in memory."""

from napari_xa_layers.core.errors import InputError

MAX_WORKING_BYTES = 4 * 2**30


def check_working_memory(needed_bytes: int, remedy: str) -> None:
    """Refuse a job past the limit before anything is allocated."""
    if needed_bytes > MAX_WORKING_BYTES:
        raise InputError(
            f"This separation needs {needed_bytes / 2**30:.2f} GiB of memory, past the limit of "
            f"{MAX_WORKING_BYTES / 2**30:g} GiB; {remedy}."
        )
