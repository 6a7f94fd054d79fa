"""A session in a real window: how long each action takes, and how long the window stands still."""

import json
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from itertools import pairwise
from pathlib import Path

from commands import watch
from real_runs import RealRun, Size
from table import Row

#: Controls start their work after a pause of up to this long, in case more input follows.
_QUIET_S = 0.4
_TICK_MS = 5


class User:
    """Works through a run as the tutorial does."""

    def __init__(self, draws_canvas: bool) -> None:
        from napari_xa_layers.plugin.launch import (
            keep_window_responsive,
            open_window,
            share_one_heap,
        )

        share_one_heap()
        self.viewer, self.dock = open_window()
        keep_window_responsive()
        self.session = self.dock.session
        self.viewer.window._qt_viewer.canvas.native.setUpdatesEnabled(draws_canvas)

    def steps(
        self, path: str, frame: int, clicks: list[list[float]], other: str
    ) -> dict[str, Callable]:
        session = self.session
        return {
            "open a run": lambda: session.opener.open(Path(path)),
            "Separate": lambda: self.press("Separate"),
            "frame slider": lambda: session.go_to_frame(frame),
            "β slider": lambda: session.results.set_beta(2.0),
            "go to the Trace dock": lambda: self.go_to("Trace vessels"),
            "trace by two clicks": lambda: self.click(frame, clicks),
            "Undo": lambda: self.press("Undo"),
            "Propose mask": lambda: self.press("Propose mask"),
            "go to the Contrast dock": lambda: self.go_to("Measure contrast"),
            "frame slider, with CNR": lambda: session.go_to_frame(frame - 1),
            "go to the Lumen dock": lambda: self.go_to("Measure lumen"),
            "lumen by two clicks": lambda: self.click(frame - 1, clicks),
            "Find lesions": lambda: self.press("Find lesions"),
            "go to the Flow dock": lambda: self.go_to("Measure flow"),
            "flow by two clicks": lambda: (session.go_to_frame(frame), self.click(frame, clicks)),
            "open another view": lambda: session.opener.open(Path(other)),
            "go back to the first view": lambda: session.choose(session.sources()[0]),
        }

    def go_to(self, dock_name: str) -> None:
        from napari_xa_layers.plugin.widgets.dock import show_dock

        self.dock = show_dock(self.viewer, dock_name)

    def press(self, text: str) -> None:
        from qtpy.QtWidgets import QAbstractButton

        buttons = self.dock.findChildren(QAbstractButton)
        next(button for button in buttons if button.text() == text and button.isEnabled()).click()

    def click(self, frame: int, points: list[list[float]]) -> None:
        import numpy as np

        from napari_xa_layers.workspace.tool import Press

        for point in points:
            self.session.click(Press(frame, np.array(point), 3))

    def timed(self, action: Callable) -> tuple[float, float, float, bool]:
        """Return the seconds until all work has ended, and the longest gap between timer ticks.

        The gap is given by the clock, and in this thread's processor time. Last comes whether
        layers were added.
        """
        from qtpy.QtCore import QEventLoop, QTimer

        loop, timer, ticks = QEventLoop(), QTimer(), [time.perf_counter()]
        own_ticks, before = [time.thread_time()], set(self.viewer.layers)
        action()
        last_busy = time.perf_counter()

        def tick() -> None:
            nonlocal last_busy
            ticks.append(now := time.perf_counter())
            own_ticks.append(time.thread_time())
            if self.session.jobs.running:
                last_busy = now
            elif now > last_busy + _QUIET_S:
                loop.quit()

        timer.timeout.connect(tick)
        timer.start(_TICK_MS)
        loop.exec()
        timer.stop()
        if self.session.is_complaint:
            raise SystemExit(self.session.message)
        stall_s, own_s = (max(b - a for a, b in pairwise(times)) for times in (ticks, own_ticks))
        return (
            max(last_busy - ticks[0], stall_s),
            stall_s,
            own_s,
            bool({*self.viewer.layers} - before),
        )


def rows(runs: dict[Size, list[RealRun]], is_wanted: Callable, draws_canvas: bool) -> Iterator[Row]:
    if not is_wanted("Window"):
        return
    found, whole = {}, Row("Window: start, and peak memory", most_mb={1024: 1000})
    for size, (real, *_) in runs.items():
        other = str(real.other_view)
        with tempfile.TemporaryDirectory() as home:
            results = Path(home) / "results.json"
            given = [str(results), draws_canvas, str(real.path), real.frame, real.clicks, other]
            cost = watch([__file__, json.dumps(given)], {"XA_LAYERS_HOME": home})
            whole.seconds[size], steps = json.loads(results.read_text())
            for name, times in steps.items():
                row = found.setdefault(name, Row(f"Window: {name}"))
                row.seconds[size], row.stall_s[size], row.own_stall_s[size], adds_layers = times
                row.adds_layers |= adds_layers
        whole.peak_mb[size] = cost.peak_mb
    yield from (*found.values(), whole)


def _session(results: str, draws_canvas: bool, *run: object) -> None:
    start = time.perf_counter()
    user = User(draws_canvas)
    start_s = time.perf_counter() - start
    user.timed(lambda: None)
    times = {name: user.timed(action) for name, action in user.steps(*run).items()}
    Path(results).write_text(json.dumps([start_s, times]))
    user.viewer.close()


if __name__ == "__main__":
    _session(*json.loads(sys.argv[1]))
