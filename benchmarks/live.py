"""The delay and the dropped frames of the dock Separate, fed at 15 frames/s in a real window.

    python benchmarks/live.py DATA_FOLDER [--draw]

It fails if a frame is dropped, or the delay reaches 100 ms. Without a screen, use xvfb-run.
"""

import sys
import time
from pathlib import Path

import napari
import numpy as np
import psutil
from qtpy.QtCore import QEventLoop, Qt, QTimer

import napari_xa_layers as xa
from napari_xa_layers.annotation.own_marks import Meaning

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from built_files import burn_in
from films import drawn_on, ecg, with_bars

RUNS = ("runs/p2_c3", "other-runs/xacv2828_rao2_cra32", "runs/p8_c5", "runs/p5_c3")
INTERVAL_MS, LONGEST_DELAY_MS = 67, 100


def fed(frames, draws):
    """Return each frame's delay, the processor time, memory and scene by then, and the drops."""
    viewer = napari.Viewer()
    viewer.window._qt_viewer.canvas.native.setUpdatesEnabled(draws)
    layer = viewer.add_image(frames[0], scale=(0.279, 0.279), units="mm")
    labels = np.zeros(frames.shape[1:], np.uint8)
    labels[200:220, 250:300], labels[300:400, 200:400] = 1, 2
    regions = viewer.add_labels(labels, scale=layer.scale, units="mm")
    _, dock = viewer.window.add_plugin_dock_widget("napari-xa-layers", "Separate layers")
    dock.session.own_regions.meanings(regions).update(
        {1: Meaning.FOREGROUND, 2: Meaning.BACKGROUND}
    )
    loop, waiting, seen = QEventLoop(), iter(frames[1:]), []

    def grab():
        if (frame := next(waiting, None)) is None:
            QTimer.singleShot(500, loop.quit)
        else:
            layer.data = frame

    def note(outcome):
        if outcome.arrived_s:
            megabytes = psutil.Process().memory_info().rss / 2**20
            seen.append(
                (1000 * feed.delays_s[-1], time.process_time(), megabytes, outcome.made.scene)
            )

    timer = QTimer(interval=INTERVAL_MS, timeout=grab, timerType=Qt.TimerType.PreciseTimer)
    dock.follow(layer, when_ready=timer.start)
    dock.live.regions.layer.setCurrentIndex(1)
    (feed := dock.live.feed).made.connect(note)
    loop.exec()
    timer.stop()
    dock.live.stop()
    viewer.close()
    return *np.transpose(seen), feed.dropped_count


def main(data, draws):
    plain = np.concatenate([xa.read_run(data / name).frames for name in RUNS])
    written = burn_in(plain, "DOE^JANE 1961", (30, 20))[0]
    screens = drawn_on(with_bars(written, 0), ecg(255, 470))[0]
    print("| Frames | Usual delay | Longest | Dropped | Processor time | Scenes | Memory growth |")
    print("|---" * 7 + "|")
    is_met = True
    for name, frames in (("as they are", plain), ("with bars, a name and an ECG", screens)):
        delays_ms, spent_s, megabytes, scenes, dropped = fed(frames, draws)
        growth_mb = megabytes[-1] - megabytes[len(megabytes) // 2]
        print(
            f"| {name} | {np.median(delays_ms):.0f} ms | {delays_ms.max():.0f} ms "
            f"| {dropped} of {len(frames)} | {1000 * np.diff(spent_s).mean():.0f} ms "
            f"| {scenes[-1]:.0f} of {len(RUNS)} | {growth_mb:+.0f} MB |"
        )
        is_met &= not dropped and delays_ms.max() < LONGEST_DELAY_MS
    return is_met


if __name__ == "__main__":
    sys.exit(not main(Path(sys.argv[1]), "--draw" in sys.argv))
