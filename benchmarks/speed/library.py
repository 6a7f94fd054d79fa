"""The Python calls, in processor time on one thread."""

import os
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from statistics import fmean
from unittest.mock import patch

import cv2
import numpy as np
from PIL import Image
from real_runs import FRAME_COUNTS, RealRun, Size
from table import Row
from threadpoolctl import threadpool_limits

import napari_xa_layers as xa
from napari_xa_layers import io
from napari_xa_layers.core.inspection.overlays import Overlays

ONE_THREAD = dict.fromkeys(("XA_LAYERS_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
#: One from each source of data.
_TIMED_RUNS = 3


@dataclass(frozen=True)
class Given:
    """A decoded run whose text, border and polarity are known, so that no call pays for those."""

    real: RealRun
    run: xa.Run
    mask: np.ndarray
    output: Path

    @property
    def frame(self) -> np.ndarray:
        return self.run.frames[self.real.frame]


@dataclass(frozen=True)
class Feature:
    name: str
    call: Callable[[Given], object]
    is_per_frame: bool = False
    #: False where the run's length plays no part, or a long run would take many minutes.
    on_long_runs: bool = True
    most_mog2: dict[int, float] = field(default_factory=dict)
    most_s: dict[int, float] = field(default_factory=dict)


def _mog2(given: Given) -> None:
    deque(map(cv2.createBackgroundSubtractorMOG2().apply, given.run.frames), maxlen=1)


def _separate(method: str, given: Given) -> None:
    deque(xa.Separator.for_run(given.run, method).stream(given.run.frames), maxlen=1)


def _write(format: str, given: Given) -> None:
    path = io.layer_paths(given.output, format)[0]
    io.write_stack(path, given.run, given.run.frames, role="vessel", record=None, overwrite=True)


def _features() -> Iterator[Feature]:
    each_frame, short = partial(Feature, is_per_frame=True), partial(Feature, on_long_runs=False)
    yield Feature("`read_run`, to the first frame", lambda g: xa.read_run(g.real.path).frames[0])
    yield each_frame("Decoding, a frame", lambda g: deque(xa.read_run(g.real.path).frames, 1))
    yield each_frame(
        "Text search, a frame",
        lambda g: Overlays(g.run.frames).text_boxes,
        most_mog2={512: 1.0, 1024: 0.55},
    )
    targets = {"learned": {512: 2.4}, "steady": {512: 1.0}, "dsa": {1024: 0.9}}
    for name in xa.METHODS:
        yield each_frame(
            f"`{name}`, a frame",
            partial(_separate, name),
            on_long_runs=name in ("learned", "steady", "dsa", "sw-cf"),
            most_mog2=targets.get(name, {}),
        )
    yield short("`find_vessels(frame)`", lambda g: xa.find_vessels(g.frame))
    yield each_frame(
        "`find_vessels(run)`, a frame",
        lambda g: xa.find_vessels(g.run),
        on_long_runs=False,
        most_s={512: 0.06},
    )
    yield short("`find_tree(frame)`", lambda g: xa.find_tree(g.run.frames[g.real.frame]))
    yield short(
        "`find_tree(run)`, with lesions", lambda g: xa.find_tree(g.run, frame=g.real.frame).lesions
    )
    yield Feature("`find_lesions`", lambda g: xa.find_lesions(g.run), most_s={512: 3})
    yield short(
        "`trace_vessel`", lambda g: xa.trace_vessel(g.frame, g.real.clicks, g.run.spacing_mm)
    )
    yield short(
        "`measure_lumen`",
        lambda g: xa.measure_lumen(g.run, g.real.clicks, frame=g.real.frame).stenosis_percent,
    )
    yield short(
        "`measure_contrast`",
        lambda g: (
            xa.measure_contrast(g.frame, vessel_mask=g.mask, spacing_mm=g.run.spacing_mm).local_cnr
        ),
    )
    yield Feature(
        "`measure_flow`",
        lambda g: xa.measure_flow(g.run, g.real.clicks, frame=g.real.frame).velocity_mm_per_s,
    )
    for format in io.OUTPUT_FORMATS:
        yield each_frame(f"Writing {format}, a frame", partial(_write, format))


def rows(runs: dict[Size, list[RealRun]], scratch: Path, is_wanted: Callable) -> list[Row]:
    features = [Feature("OpenCV MOG2, a frame", _mog2, is_per_frame=True)]
    features += [feature for feature in _features() if is_wanted(feature.name)]
    found = [Row(feature.name, feature.most_mog2, feature.most_s) for feature in features]
    (output := scratch / "written").mkdir()
    cv2.setNumThreads(1)
    with patch.dict(os.environ, ONE_THREAD), threadpool_limits(1):
        for size, own in runs.items():
            # The features take turns, so that a slow spell of the machine hits them alike.
            seconds = {feature.name: [] for feature in features}
            for real in own[:_TIMED_RUNS]:
                given = _given(real, output)
                for feature in features:
                    if feature.on_long_runs or size.frame_count == FRAME_COUNTS[0]:
                        if not found[0].seconds and real is own[0]:
                            feature.call(given)  # loads and compiles what it needs
                        seconds[feature.name].append(_seconds(feature, given))
            for row in found:
                row.seconds |= {size: fmean(seconds[row.name])} if seconds[row.name] else {}
    return found


def _given(real: RealRun, output: Path) -> Given:
    stored = xa.read_run(real.path)
    run = replace(stored, frames=np.asarray(stored.frames))
    _ = run.usable_pixels, run.bright_contrast, run.run_id
    return Given(real, run, np.asarray(Image.open(next(real.masks.iterdir()))), output)


def _seconds(feature: Feature, given: Given) -> float:
    start = time.process_time()
    feature.call(given)
    return (time.process_time() - start) / (given.run.frame_count if feature.is_per_frame else 1)
