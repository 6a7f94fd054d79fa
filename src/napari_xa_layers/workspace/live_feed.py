"""Keeping up with frames that keep coming: only the newest one waits, so none can pile up."""

import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from psygnal import Signal

from napari_xa_layers.annotation.regions import Regions, Zone, Zones
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.frames import Array
from napari_xa_layers.core.progress import Progress
from napari_xa_layers.core.windows import Window
from napari_xa_layers.io.arrays import to_grey
from napari_xa_layers.measurement import Contrast
from napari_xa_layers.separation.live import LiveFrame, LiveSeparator
from napari_xa_layers.workspace.jobs import Action

NO_ZONES = np.zeros((0, 0), np.uint8)
#: How long an idle worker takes to notice that it is cancelled.
_IDLE_S = 0.05
_TIMED_FRAMES = 30
#: The window is at first as deep as this share of the frame's range, and then grows by this step.
_LEAST_DEPTH_SHARE, _DEPTH_STEP = 0.25, 1.15
#: It reaches this share of its depth to the other side of 0, so the background is a light grey.
_LIGHT_SHARE = 0.22


@dataclass(frozen=True, eq=False)
class Outcome:
    """What the worker made of one frame."""

    #: None if the frame was refused, and `problem` then says why.
    made: LiveFrame | None
    #: On `time.perf_counter`; None if only the regions are new.
    arrived_s: float | None
    #: How far from 0 the scene's vessels reach, in grey levels.
    depth: float = 0.0
    problem: str = ""
    #: Of the frame and of its vessel layer, as a sentence; empty without regions.
    contrast: str = ""


class LiveFeed:
    """`work` runs as a job, and all else on the main thread, which `post` has make a call."""

    #: The warm-up has ended. Frames are counted from here.
    ready = Signal()
    #: Carries the newest `Outcome`.
    made = Signal(Outcome)

    def __init__(
        self, separator: LiveSeparator, first: Array, post: Callable[[Action], object]
    ) -> None:
        self.separator, self._post = separator, post
        self.is_ready, self.shown_count, self.dropped_count = False, 0, 0
        #: From a frame's arrival until its layer is handed on, for the last frames.
        self.delays_s: deque[float] = deque(maxlen=_TIMED_FRAMES)
        self._news = threading.Condition()
        self._newest, self._zones = np.array(first), NO_ZONES
        #: When the newest frame came, while it waits; and the outcome that waits to be handed on.
        self._waiting_since_s: float | None = None
        self._outcome: Outcome | None = None
        #: How many frames were dropped just before the newest.
        self._gap = 0

    def offer(self, frame: Array, skipped: int = 0) -> None:
        """Take a grey or colour frame, after some that were never offered. Repeats are ignored."""
        if np.array_equal(frame, self._newest, equal_nan=frame.dtype.kind == "f"):
            return
        with self._news:
            self._newest = np.array(frame)  # a grabber may fill the same array again
            if self.is_ready:
                missed = skipped + (self._waiting_since_s is not None)
                self.dropped_count += missed
                self._gap += missed
                self._waiting_since_s = time.perf_counter()
                self._news.notify()

    def measure_in(self, zones: Zones) -> None:
        with self._news:
            self._zones = zones
            self._news.notify()

    def describe(self, latest: Outcome) -> str:
        if not self.is_ready:
            return "Warming up… The very first use also compiles the method."
        lines = [f"Frames: {self.shown_count} shown, {self.dropped_count} dropped.", latest.problem]
        if made := latest.made:
            usual_ms, longest_ms = 1000 * np.percentile(self.delays_s, [50, 100])
            lines.insert(0, f"Delay: {usual_ms:.0f} ms, lately at most {longest_ms:.0f} ms.")
            spacing = "the layer's" if self.separator.spacing_mm else "an assumed"
            lines.append(f"Scene {made.scene}, by {self.separator.method} with {spacing} spacing.")
            lines.append("Text is covered; it hides any vessel there." if made.has_text else "")
        return "\n".join(filter(None, lines))

    def window(self, outcome: Outcome) -> Window:
        deep, light = outcome.depth, _LIGHT_SHARE * outcome.depth
        return (-light, deep) if self.separator.bright_contrast else (-deep, light)

    def work(self, progress: Progress) -> None:
        self.separator.warm_up(self._newest.shape[:2])
        self._post(self._begin)
        outcome, zones = Outcome(None, None), NO_ZONES
        while True:
            with self._news:
                if self._waiting_since_s is None and zones is self._zones:
                    self._news.wait(_IDLE_S)
                frame, arrived_s, self._waiting_since_s = self._newest, self._waiting_since_s, None
                has_new_zones, zones = zones is not self._zones, self._zones
                gap, self._gap = self._gap, 0
            progress(0.0)
            if arrived_s is not None:
                outcome = self._separated(frame, gap, outcome)
            if arrived_s is not None or has_new_zones:
                contrast = _describe_contrast(outcome.made, zones)
                self._hand_on(replace(outcome, arrived_s=arrived_s, contrast=contrast))

    def _begin(self) -> None:
        with self._news:
            self.is_ready, self._waiting_since_s = True, time.perf_counter()
            self._news.notify()
        self.ready.emit()

    def _separated(self, frame: Array, gap: int, earlier: Outcome) -> Outcome:
        try:
            made = self.separator.update(to_grey(frame), after_gap=gap > 1)
        except InputError as error:
            return Outcome(None, None, problem=str(error))
        is_same_scene = earlier.made is not None and earlier.made.scene == made.scene
        depth = _depth(made, earlier.depth if is_same_scene else 0.0)
        return Outcome(made, None, depth)

    def _hand_on(self, outcome: Outcome) -> None:
        """At most one call waits for the main thread, however busy that is."""
        with self._news:
            overtaken, self._outcome = self._outcome, outcome
            if overtaken and outcome.arrived_s is None:
                self._outcome = replace(outcome, arrived_s=overtaken.arrived_s)
            elif overtaken:
                self.dropped_count += overtaken.arrived_s is not None
        if overtaken is None:
            self._post(self._deliver)

    def _deliver(self) -> None:
        with self._news:
            outcome, self._outcome = self._outcome, None
            assert outcome is not None
            self.dropped_count += outcome.arrived_s is not None and outcome.made is None
        if outcome.arrived_s is not None and outcome.made:
            self.shown_count += 1
            self.delays_s.append(time.perf_counter() - outcome.arrived_s)
        self.made.emit(outcome)


def _depth(made: LiveFrame, so_far: float) -> float:
    """Within a scene it only grows, and in steps, so that the picture does not flicker."""
    if not (usable := made.usable[::4, ::4]).any():
        return so_far
    if not so_far:  # a scene starts without agent
        so_far = _LEAST_DEPTH_SHARE * float(np.ptp(made.frame[::4, ::4][usable]))
    depth = float(np.percentile(np.abs(made.vessel[::4, ::4][usable]), 99.7))
    return _DEPTH_STEP * depth if depth > so_far else so_far


def _describe_contrast(made: LiveFrame | None, zones: Zones) -> str:
    if made is None or zones.shape != made.frame.shape:
        return ""
    regions = Regions(np.where(made.usable, zones, Zone.LEFT_OUT.value))
    parts = []
    for name, image in (("vessel layer", made.vessel), ("frame", made.frame)):
        contrast = Contrast(image, regions)
        if contrast.local_cnr is None:
            return f"No CNR: {contrast.reasons(['local_cnr'])['local_cnr']}."
        parts.append(f"{name} {contrast.local_cnr:.2f}")
    return f"CNR: {', '.join(parts)}"
