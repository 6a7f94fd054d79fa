"""The network behind the finder: ours, or a user's ONNX file with the same interface."""

import hashlib
import os
import re
from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache
from importlib.resources import files
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.frames import Image
from napari_xa_layers.core.network import Network, padded_for_network
from napari_xa_layers.vessels.network_input import WORKING_SIDE_PX

_INTERFACE = "docs/reference/vessel-finder.md states the interface"
_MOST_MB = 1000
#: How a tensor names the file that holds it: field 13, `external_data`, with the key "location".
_EXTERNAL_WEIGHTS = re.compile(rb"\x6a[\x80-\xff]?[\x00-\x7f]\x0a\x08location\x12")


@dataclass(frozen=True, eq=False)
class FinderModel:
    #: What results record: "built-in" or "own", and the start of the file's SHA-256.
    name: str
    onnx_bytes: bytes = field(repr=False)

    @cached_property
    def _network(self) -> Network:
        return Network(self.onnx_bytes)

    @property
    def is_built_in(self) -> bool:
        return self is _built_in()

    def __reduce__(self) -> tuple[Any, ...]:
        return (_built_in, ()) if self.is_built_in else (model_from_bytes, (self.onnx_bytes,))

    def logits(self, detail: Image) -> Image:
        """Return (channels, rows, columns) for a frame that `network_input` has prepared."""
        padded = padded_for_network(detail, "symmetric")
        # A network that was exported for one size gets every frame padded to that size.
        sizes = zip(self._network.inputs[0].shape[2:], padded.shape, strict=True)
        margins = [(0, max(size - has, 0) if isinstance(size, int) else 0) for size, has in sizes]
        padded = np.pad(padded, margins, "symmetric")
        try:
            logits = self._network.run(padded[None, None])
        except Exception as error:  # onnxruntime's errors share no narrower class
            raise InputError(
                "The model cannot take a float32 frame of shape (1, 1, {}, {}); {}.".format(
                    *padded.shape, _INTERFACE
                )
            ) from error
        if logits.ndim != 4 or logits.shape[2:] != padded.shape or logits.dtype.kind != "f":
            raise InputError(
                f"The model gives {logits.dtype} values of shape {logits.shape}, not logits for "
                f"each of the frame's {padded.shape} pixels; {_INTERFACE}."
            )
        if not np.isfinite(logits).all():
            raise InputError("The model gives NaN or infinite values.")
        return np.ascontiguousarray(logits[0, :, : len(detail), : detail.shape[1]], np.float32)


#: The path of an ONNX file, or None for the network that ships.
ModelLike: TypeAlias = FinderModel | str | os.PathLike[str] | None


def load_model(model: ModelLike = None) -> FinderModel:
    """Return the network, or raise `InputError` if the file does not keep to the interface."""
    if model is None:
        return _built_in()
    if isinstance(model, FinderModel):
        return model
    if not isinstance(model, str | os.PathLike):
        raise InputError(f"model= takes the path of an ONNX file, not {type(model).__name__}.")
    if not (path := Path(model)).is_file():
        raise InputError("The model's file does not exist.")
    if (status := path.stat()).st_size > _MOST_MB * 1e6:
        raise InputError(f"The model's file is past the limit of {_MOST_MB} MB.")
    return _own(path.resolve(), status.st_mtime_ns, status.st_size)


def model_from_bytes(onnx_bytes: bytes) -> FinderModel:
    # onnxruntime would take that file from the working directory, and `name` would not cover it.
    if _EXTERNAL_WEIGHTS.search(onnx_bytes):
        raise InputError(
            "The model keeps its weights in a second file. Export it as one ONNX file with its "
            "weights inside; in PyTorch, give external_data=False."
        )
    model = _named("own", onnx_bytes)
    try:
        inputs = model._network.inputs
    except Exception as error:  # as above
        raise InputError("The model is no ONNX file with its weights inside.") from error
    if [len(given.shape) for given in inputs] != [4]:
        raise InputError(f"The model must have one input, with four axes; {_INTERFACE}.")
    return model


def _named(kind: str, onnx_bytes: bytes) -> FinderModel:
    return FinderModel(f"{kind} {hashlib.sha256(onnx_bytes).hexdigest()[:12]}", onnx_bytes)


@cache
def _built_in() -> FinderModel:
    return _named("built-in", files(__package__).joinpath("finder.onnx").read_bytes())


@lru_cache(2)
def _own(path: Path, modified_ns: int, size: int) -> FinderModel:
    if (onnx_bytes := path.read_bytes()) == _built_in().onnx_bytes:
        return _built_in()
    model = model_from_bytes(onnx_bytes)
    noise = np.random.default_rng(0).normal(size=(WORKING_SIDE_PX,) * 2).astype(np.float32)
    # Probabilities, read as logits, would call every pixel a vessel.
    if model.logits(noise)[0].min() >= 0:
        raise InputError(
            "The model's first channel is nowhere below 0 on noise; it must hold the vessels' "
            f"logits, not probabilities or the background's; {_INTERFACE}."
        )
    return model
