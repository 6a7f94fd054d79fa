"""Running ONNX networks. The number of threads does not change a result."""

from contextlib import suppress
from functools import cache, partial
from importlib.resources import files
from typing import Any, Literal

import numpy as np

from napari_xa_layers.core.frames import Array, Image
from napari_xa_layers.core.kernels import thread_count
from napari_xa_layers.core.memo import memo

#: The U-Nets halve their input five times.
_UNET_MULTIPLE = 32


class Network:
    """An ONNX file's contents. It is opened on first use, and its session ends with it."""

    def __init__(self, weights: bytes) -> None:
        self._session = memo(partial(_opened, weights), 1)

    @property
    def inputs(self) -> list[Any]:
        return list(self._session(thread_count()).get_inputs())

    def run(self, batch: Array) -> Array:
        """Return the first output, for a network with one input."""
        session = self._session(thread_count())
        return np.asarray(session.run(None, {self.inputs[0].name: batch})[0])


def run_network(package: str, file_name: str, image: Array) -> Array:
    """Return the (channels, rows, columns) logits for one float32 image."""
    return np.asarray(run_network_on_batch(package, file_name, image[None, None])[0])


def padded_for_network(planes: Image, mode: Literal["symmetric", "constant"]) -> Image:
    """Add rows below and columns to the right, up to a size that the U-Nets take."""
    margins = [(0, 0)] * (planes.ndim - 2) + [
        (0, -side % _UNET_MULTIPLE) for side in planes.shape[-2:]
    ]
    return np.pad(planes, margins, mode) if np.any(margins) else planes


def run_network_on_batch(package: str, file_name: str, batch: Array) -> Array:
    """Return the output of a network with one input and one output."""
    return _shipped(package, file_name).run(batch)


@cache
def _shipped(package: str, file_name: str) -> Network:
    return Network(files(package).joinpath(file_name).read_bytes())


@cache
def _runtime() -> Any:
    import onnxruntime as runtime

    # The package's __init__ turns telemetry off. This is for builds that trace through Windows,
    # and for a program that loaded onnxruntime before this package.
    runtime.disable_telemetry_events()
    # The networks share one arena. With its own, each would keep the most that it ever needed.
    kind = runtime.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, runtime.OrtMemType.DEFAULT
    with suppress(RuntimeError):  # one that another thread or library has registered serves too
        runtime.create_and_register_allocator(runtime.OrtMemoryInfo("Cpu", *kind), None)
    return runtime


def _opened(weights: bytes, threads: int) -> Any:
    options = _runtime().SessionOptions()
    options.intra_op_num_threads, options.inter_op_num_threads = threads, 1
    # Idle threads would otherwise spin, and take their cores from the window and from other runs.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_session_config_entry("session.use_env_allocators", "1")
    # A pattern is one large block for each size of input, which fits no gap in the arena.
    options.enable_mem_pattern = False
    options.log_severity_level = 4
    return _runtime().InferenceSession(weights, options, providers=["CPUExecutionProvider"])
