"""The viewer under load: `python benchmarks/viewer.py stalls|cycles|memory`. Needs a display."""

import gc
import os
import sys
import tempfile
import threading
import time
from dataclasses import replace
from itertools import pairwise

import psutil

SCRATCH = tempfile.TemporaryDirectory()
os.environ["XA_LAYERS_HOME"] = SCRATCH.name
if sys.argv[1:] == ["stalls"]:
    os.environ["NUMBA_CACHE_DIR"] = SCRATCH.name  # so that every kernel compiles

import napari
from qtpy.QtCore import QEventLoop, QTimer

import napari_xa_layers as xa
from napari_xa_layers.core.frames import LazyFrames
from napari_xa_layers.plugin.viewer.layers import run_layer_data
from napari_xa_layers.plugin.viewer.session import session_for
from napari_xa_layers.plugin.widgets.dock import DOCK_NAMES, show_dock


def spin(until, each_tick=lambda: None):
    """Run the event loop until a condition holds; return the longest gap between 10 ms ticks."""
    loop, timer, ticks = QEventLoop(), QTimer(), [time.perf_counter()]

    def tick():
        ticks.append(time.perf_counter())
        each_tick()
        if until():
            loop.quit()

    timer.timeout.connect(tick)
    timer.start(10)
    loop.exec()
    timer.stop()
    return max(later - earlier for earlier, later in pairwise(ticks))


def is_idle():
    return not session_for(napari.current_viewer()).jobs.running


def memory_mb():
    return psutil.Process().memory_info().rss / 1e6


def show(dock, run):
    dock.opener.add(run_layer_data(run))
    spin(is_idle)


def stalls(dock):
    show(dock, xa.make_phantom().run)
    gaps_s = []
    for _ in range(2):
        started = time.perf_counter()
        dock.separate()
        click_s = time.perf_counter() - started
        gaps_s.append(spin(is_idle))
        print(f"click {click_s:.2f} s, whole separation {time.perf_counter() - started:.1f} s")
    print(f"Longest stall: {gaps_s[0]:.2f} s while compiling, {gaps_s[1]:.2f} s once compiled")


def cycles(dock):
    run = xa.make_phantom(frame_count=40).run
    for cycle in range(1, 56):
        show(dock, replace(run, frames=run.frames.copy()))
        dock.separate()
        spin(lambda: any(r.done[5] for r in dock.session.current.results.values()))
        dock.status_area.cancel_button.click()
        dock.close_button.click()
        spin(is_idle)
        if cycle in (5, 30, 55):
            gc.collect()
            print(f"After {cycle} cycles: {memory_mb():.0f} MB, {threading.active_count()} threads")


def memory(dock):
    run = xa.make_phantom(size_px=1024, frame_count=10, injection_at_s=-2).run
    frames = LazyFrames((300, 1024, 1024), "u2", lambda i: run.frames[i % 10].astype("u2") * 4)
    show(dock, replace(run, frames=frames, full_scale=1023).with_frame_rate(15))
    samples_mb = []
    dock.separate()
    spin(is_idle, lambda: samples_mb.append(memory_mb()))
    print(f"{dock.status.text()}; peak memory {max(samples_mb):.0f} MB")


if __name__ == "__main__":
    viewer = napari.Viewer()
    for name in DOCK_NAMES:
        show_dock(viewer, name)
    {"stalls": stalls, "cycles": cycles, "memory": memory}[sys.argv[1]](
        show_dock(viewer, DOCK_NAMES[0])
    )
    viewer.close()
