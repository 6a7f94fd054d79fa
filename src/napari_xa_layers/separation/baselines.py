"""The methods that Ma et al. 2017 compare theirs with (doi 10.1016/j.media.2017.04.011)."""

import math
from abc import abstractmethod
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, islice

import numpy as np

from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.frames import Array, Frames, Image, is_blank
from napari_xa_layers.core.layers import Layers
from napari_xa_layers.core.progress import Progress
from napari_xa_layers.core.record import MethodInputs
from napari_xa_layers.separation.baseline_settings import (
    BatchRpcaSettings,
    BlockRpcaSettings,
    ClosedMedianSettings,
    MedianSettings,
)
from napari_xa_layers.separation.closing_settings import ClosingSettings
from napari_xa_layers.separation.contract import Method, OfflineAlgorithm, SettingsT
from napari_xa_layers.separation.limits import check_working_memory
from napari_xa_layers.separation.rpca.batch import sparse_part

#: Past this, the frames × frames matrices cost more than the pixels do.
MAX_BATCH_FRAMES = 1000
# A held frame is its breathing layer, the rest of it, and two working copies, all float32.
_BYTES_PER_HELD_PIXEL = 16

_StaticAndVessel = Iterator[tuple[Image, Image]]


class _Baseline(OfflineAlgorithm[SettingsT, MethodInputs]):
    """Takes out the breathing layers and steps over blank frames; a subclass splits the rest."""

    #: How much of the work is done once every frame has been read.
    _reading_share = 1.0

    def separate(self, frames: Frames, indices: range, progress: Progress) -> Iterator[Layers]:
        frame_count, share_read = len(indices), 0.0
        # For each frame that is read but not returned: its breathing layer, or its one grey level.
        waiting: deque[Image | float] = deque()

        def report(share_solved: float) -> None:
            progress(self._reading_share * share_read + (1 - self._reading_share) * share_solved)

        def remainders() -> Iterator[Image]:
            nonlocal share_read
            for count, index in enumerate(indices, start=1):
                frame, share_read = frames[index], count / frame_count
                report(0.0)
                if is_blank(frame):
                    waiting.append(float(frame[0, 0]))
                else:
                    waiting.append(breathing := self._breathing_layer(frame))
                    yield frame - breathing

        for static, vessel in self._split(remainders(), frame_count, report):
            while isinstance(breathing := waiting.popleft(), float):
                yield self._blank_layers(breathing)
            yield Layers(breathing, static, vessel)
        yield from map(self._blank_layers, waiting)

    @abstractmethod
    def _split(
        self, remainders: Iterator[Image], frame_count: int, progress: Progress
    ) -> _StaticAndVessel:
        """Split each of at most `frame_count` frames, less its breathing layer."""

    def _hold(self, remainders: Iterable[Image], most: int, remedy: str) -> Array:
        """Read up to `most` remainders into one stack."""
        shape = (most, *self.acquisition.frame_shape)
        check_working_memory(_BYTES_PER_HELD_PIXEL * math.prod(shape), remedy)
        stack, count = np.empty(shape, np.float32), 0
        for remainder in islice(remainders, most):
            stack[count] = remainder
            count += 1
        return stack[:count]

    def _breathing_layer(self, frame: Image) -> Image:
        if isinstance(self.settings, ClosingSettings):
            return self.settings.breathing_layer(frame, self.acquisition.spacing_mm)
        return np.zeros_like(frame)

    def _blank_layers(self, level: Image | float) -> Layers:
        levels = (level, 0, 0) if self.settings.has_breathing_layer else (0, level, 0)
        return Layers(*(np.full(self.acquisition.frame_shape, v, np.float32) for v in levels))


class MedianSubtraction(_Baseline[MedianSettings]):
    """The static layer is the median of the first frames."""

    def _split(
        self, remainders: Iterator[Image], frame_count: int, progress: Progress
    ) -> _StaticAndVessel:
        count = min(self.settings.median_frames, frame_count)
        first = self._hold(remainders, count, "take the median of fewer frames")
        if len(first):
            median = np.median(first, axis=0)
            for remainder in chain(first, remainders):
                yield median.copy(), remainder - median


class BatchRpca(_Baseline[BatchRpcaSettings]):
    """The static layers are the low-rank part of the whole run."""

    _reading_share = 0.1
    _remedy = "choose fewer frames, or rpca-window"

    @classmethod
    def check_size(cls, frame_count: int, frame_shape: tuple[int, ...]) -> None:
        if frame_count > MAX_BATCH_FRAMES:
            raise InputError(
                f"rpca takes at most {MAX_BATCH_FRAMES} frames, not {frame_count}; {cls._remedy}."
            )
        needed_bytes = _BYTES_PER_HELD_PIXEL * frame_count * math.prod(frame_shape)
        check_working_memory(needed_bytes, cls._remedy)

    def _split(
        self, remainders: Iterator[Image], frame_count: int, progress: Progress
    ) -> _StaticAndVessel:
        stack = self._hold(remainders, frame_count, self._remedy)
        if len(stack):
            sparse = _sparse_frames(stack, self.settings, progress)
            for remainder, outliers in zip(stack, sparse, strict=True):
                yield remainder - outliers, np.minimum(outliers, 0)


class BlockRpca(_Baseline[BlockRpcaSettings]):
    """The static layer is the mean low-rank frame of the block before; the first uses its own."""

    def _split(
        self, remainders: Iterator[Image], frame_count: int, progress: Progress
    ) -> _StaticAndVessel:
        count = min(self.settings.block_frames, frame_count)
        static: Image | None = None
        while len(block := self._hold(remainders, count, "choose a shorter block")):
            own = (block - _sparse_frames(block, self.settings, progress)).mean(axis=0)
            static = own if static is None else static
            for remainder in block:
                yield static.copy(), remainder - static
            static = own


def _sparse_frames(stack: Array, settings: BatchRpcaSettings, progress: Progress) -> Array:
    z = stack.reshape(len(stack), -1)
    sparsity = settings.sparsity / math.sqrt(z.shape[1])
    return sparse_part(z, sparsity, settings.tolerance, progress).reshape(stack.shape)


METHODS: tuple[Method, ...] = (
    Method(
        "ms",
        "Median subtraction",
        "Subtracts the median of the first 10 frames from every frame.",
        MedianSubtraction,
        MedianSettings(),
    ),
    Method(
        "mc-ms",
        "Median subtraction, after breathing",
        "Takes out the breathing layer, then subtracts the median of the first 10 frames.",
        MedianSubtraction,
        ClosedMedianSettings(),
    ),
    Method(
        "rpca",
        "Robust PCA, whole run",
        "Robust PCA of the whole run at once, which is slow and holds every frame in memory.",
        BatchRpca,
        BatchRpcaSettings(),
    ),
    Method(
        "rpca-window",
        "Robust PCA in blocks",
        "Robust PCA of each block of 4 frames gives the static layer of the next block.",
        BlockRpca,
        BlockRpcaSettings(),
    ),
    Method(
        "rpca-window-tuned",
        "Robust PCA in blocks, tuned",
        "Like rpca-window, with the paper's tuned settings: 7 frames and a lower λ.",
        BlockRpca,
        BlockRpcaSettings(block_frames=7, sparsity=0.5),
    ),
)
