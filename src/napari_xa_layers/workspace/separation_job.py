"""Filling a result frame by frame, with the windows and the speed that the viewer shows."""

import statistics
import time
from collections import deque

import numpy as np

from napari_xa_layers.annotation import Case
from napari_xa_layers.core.frames import Frames, spread_indices
from napari_xa_layers.core.layers import ROLES, SUBTRACTION
from napari_xa_layers.core.progress import Progress
from napari_xa_layers.core.views import evened_frames
from napari_xa_layers.core.windows import Window, display_window
from napari_xa_layers.separation.separator import Separator
from napari_xa_layers.workspace.result import Result

_WINDOW_SAMPLE_FRAMES = 6
_TIMED_FRAMES = 60
_RATED_FRAMES = 16


class SeparationJob:
    """One separation under way. `work` runs as a job; the rest may be read at any time."""

    def __init__(self, case: Case, separator: Separator, frame_range: range | None = None) -> None:
        self._run, self._separator = case.run, separator
        self.result = Result(case, separator, frame_range)
        self.windows: dict[str, Window] = {}

    def work(self, progress: Progress) -> None:
        indices = self.result.record.frames
        durations_s: deque[float] = deque(maxlen=_TIMED_FRAMES)
        started = time.perf_counter()
        stream = self._separator.stream(self._run.frames, indices, progress)
        for count, (index, layers) in enumerate(zip(indices, stream, strict=True), start=1):
            self.result.store(index, layers)
            durations_s.append(time.perf_counter() - started)
            # The median passes over compiling on the first frames.
            if self.result.recipe.method.is_online:
                self.result.ms_per_frame = 1000 * statistics.median(durations_s)
            if count.bit_count() == 1 or count == len(indices):
                self._fit_windows()
            started = time.perf_counter()
        self.result.extra, self.result.findings = self._separator.extra, self._separator.findings
        rated = [indices[position] for position in spread_indices(len(indices), _RATED_FRAMES)]
        self.result.fullest_frame = max(rated, key=self._agent_in)

    def _agent_in(self, index: int) -> float:
        """Motion leaves light and dark streaks alike, and the agent only one kind."""
        low, high = np.percentile(self.result.stacks["vessel"][index][::4, ::4], [3, 97])
        return float(low + high) * (1 if self._run.bright_contrast else -1)

    def _fit_windows(self) -> None:
        done, usable = self.result.done_range, self._run.usable_pixels
        settled = done[min(self.result.record.warm_up_frames, len(done) // 2) :]
        chosen = settled[:: -max(1, len(settled) // _WINDOW_SAMPLE_FRAMES)][:_WINDOW_SAMPLE_FRAMES]
        black, white = display_window(np.asarray(self._run.frames[done[-1]]), "original", usable)
        windows = {}
        stacks: dict[str, Frames] = {**self.result.stacks}
        stacks[SUBTRACTION] = evened_frames(stacks["vessel"], self._run, self.result.record)
        for name, stack in stacks.items():
            role = "vessel" if name == SUBTRACTION else name
            low, high = display_window(np.stack([stack[index] for index in chosen]), role, usable)
            widen = max(1.0, ROLES[name].least_window_share * (white - black) / (high - low))
            fixed = float(np.clip(0, low, high))  # the background keeps its shade
            windows[name] = fixed + (low - fixed) * widen, fixed + (high - fixed) * widen
        self.windows = windows
