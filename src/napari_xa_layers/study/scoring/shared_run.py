"""Separating one run many times: frames and closings are shared, and the method is timed."""

import time
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import suppress
from itertools import count
from typing import Any

import numpy as np

from napari_xa_layers.core.case_like import RunWithInputs
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.frames import Array, Image, LazyFrames
from napari_xa_layers.core.layers import Layers
from napari_xa_layers.core.run import Run
from napari_xa_layers.separation.contract import MethodSettings
from napari_xa_layers.separation.rpca.settings import OnlineRpcaSettings
from napari_xa_layers.separation.separator import Separator
from napari_xa_layers.study.scoring.trials import Trial

#: What does not fit is made again each time, so memory does not grow with the run.
_SHARED_BYTES = 512 * 2**20
_COMPILING_SHAPE = (4, 64, 64)
_compiled: set[Hashable] = set()


class SharedRun:
    """A run whose frames are decoded once, and closed once for all the paper's methods."""

    def __init__(self, run: Run, inputs: Mapping[str, Any]) -> None:
        self.run, self._source = run, RunWithInputs(run, inputs)
        self.frames = LazyFrames(run.frames.shape, run.frames.dtype, self._frame)
        self._kept: dict[Hashable, tuple[Array, float]] = {}
        self._bytes_left = _SHARED_BYTES
        #: Processor time that the last separation took for each frame, without decoding.
        self.ms_per_frame = 0.0
        self._correction_s = 0.0

    def layers(self, trial: Trial, indices: list[int]) -> Iterator[tuple[int, Layers]]:
        """Yield the layers of the given frames. An online method stops after the last."""
        if not trial.function:
            self._compile(trial)
        # Our methods work on the calling thread here; a user's function may start others.
        method, clock = trial.method, time.process_time if trial.function else time.thread_time
        stop = indices[-1] + 1 if method.is_online else self.run.frame_count
        separator = Separator.for_run(
            self._source,
            method,
            **trial.parameters,
            **self._inputs(method.settings(trial.parameters)),
        )
        stream, wanted, spent_s = separator.stream(self.frames, range(stop)), set(indices), 0.0
        for index in range(stop):
            self._correction_s, start = 0.0, clock()
            layers = next(stream)
            spent_s += clock() - start + self._correction_s
            if index in wanted:
                yield index, layers
        self.ms_per_frame = 1000 * max(0.0, spent_s) / stop

    def _frame(self, index: int) -> Array:
        return self._once(index, lambda: np.asarray(self.run.frames[index]))[0]

    def _once(self, key: Hashable, make: Callable[[], Array]) -> tuple[Array, float]:
        """Return an image and the seconds that it took to make, which no separation is charged."""
        if key in self._kept:
            return self._kept[key]
        start = time.thread_time()
        image = make()
        made = image, time.thread_time() - start
        self._correction_s -= made[1]
        if image.nbytes <= self._bytes_left:
            self._kept[key] = made
            self._bytes_left -= image.nbytes
        return made

    def _inputs(self, settings: MethodSettings) -> dict[str, Any]:
        frame_numbers = count()
        if not isinstance(settings, OnlineRpcaSettings):
            return {}

        def close_frame(frame: Image) -> Image:
            key = settings.closing, settings.diameter_mm, next(frame_numbers)
            spacing_mm = self.run.working_calibration.spacing_mm
            breathing, seconds = self._once(
                key, lambda: settings.breathing_layer(frame, spacing_mm)
            )
            self._correction_s += seconds  # on its own, each method would close the frame
            return breathing

        return {"close_frame": close_frame}

    def _compile(self, trial: Trial) -> None:
        """Keep the loading and compiling of a method's loops out of its time."""
        if (key := (trial.name, self.frames.dtype)) not in _compiled:
            _compiled.add(key)
            middle = tuple(
                slice(max(0, (side - part) // 2), (side + part) // 2)
                for side, part in zip(self.frames.shape, _COMPILING_SHAPE, strict=True)
            )
            separator = Separator(self.run.spacing_mm, trial.name, full_scale=self.run.full_scale)
            with suppress(InputError):
                list(separator.stream(self.frames[middle]))
