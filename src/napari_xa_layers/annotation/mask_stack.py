"""The masks of a run as one (T, Y, X) array, of which a frame is made when it is asked for."""

from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from napari_xa_layers.core.frames import Array, LazyFrames, selects_whole_frames

_ARRAY_METHODS = ("all", "any", "astype", "copy", "max", "mean", "min", "nonzero", "sum")


class MaskStack(NDArrayOperatorsMixin, LazyFrames):
    """Indexing reads only the frames that it names. Arithmetic and `any` or `sum` read all."""

    def __getattr__(self, name: str) -> Any:
        if name not in _ARRAY_METHODS:
            raise AttributeError(name)
        return getattr(np.asarray(self), name)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if any(target is self for target in options.get("out", ())):
            self[:] = self.__array_ufunc__(ufunc, method, *inputs)
            return self
        whole = (np.asarray(one) if isinstance(one, MaskStack) else one for one in inputs)
        return getattr(ufunc, method)(*whole, **options)

    def __getitem__(self, key: Any) -> Any:
        if selects_whole_frames(key if isinstance(key, tuple) and key else (key,)):
            return super().__getitem__(key)
        _, part, key_in_part = self._part(key)
        return part[key_in_part]

    def __setitem__(self, key: Any, values: Any) -> None:
        indices, part, key_in_part = self._part(key)
        part[key_in_part] = values
        self._write(dict(zip(indices, part, strict=True)))

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return np.asarray(self)  # what is done to a duplicated layer must not change the masks

    def __repr__(self) -> str:
        return "<Masks of {} frames, {} × {} pixels>".format(*self.shape)

    def _write(self, frames: dict[int, Array]) -> None:
        raise ValueError("These masks cannot be changed; np.array(masks) makes a copy that can.")

    def _part(self, key: Any) -> tuple[list[int], Array, Any]:
        """The frames that a key touches, their pixels, and the key into those pixels alone."""
        first, *within = key if isinstance(key, tuple) and key else (key,)
        every = np.arange(len(self))
        if isinstance(first, slice):
            indices, key = every[first], (slice(None), *within)
        elif first is not None and np.asarray(first).dtype.kind in "iu":
            indices, places = np.unique(chosen := every[first], return_inverse=True)
            key = (places.reshape(chosen.shape)[()], *within)
        else:
            indices = every
        part = np.empty((len(indices), *self.shape[1:]), self.dtype)
        for frame, index in zip(part, indices.tolist(), strict=True):
            frame[:] = self._read_frame(index)
        return indices.tolist(), part, key
