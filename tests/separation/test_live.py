"""Frames as a grabber gives them, and keeping up with them, without a window."""

import threading
from functools import cache
from queue import Queue

import numpy as np
import pytest
from built_files import burn_in
from films import drawn_on, ecg, on_a_screen, with_bars
from memory import bytes_held_by

import napari_xa_layers as xa
from napari_xa_layers.core.inspection.scenes import Scenes
from napari_xa_layers.separation.live import LiveSeparator
from napari_xa_layers.separation.recipe import Request
from napari_xa_layers.workspace.jobs import Jobs
from napari_xa_layers.workspace.live_feed import LiveFeed

SIDE, SPACING_MM = 256, (0.56, 0.56)


@cache
def frames():
    phantom = xa.make_phantom(size_px=SIDE, frame_count=8, frames_per_s=7.5, injection_at_s=0.2)
    return np.asarray(phantom.run.frames)


def another_view():
    return frames()[:, ::-1].transpose(0, 2, 1)


def followed(stack, method="default"):
    separator = LiveSeparator(Request(method), SPACING_MM)
    return [separator.update(frame) for frame in stack]


def updated(stack, method="default"):
    return [layers.vessel for layers in xa.Separator(SPACING_MM, method).stream(iter(stack))]


@pytest.mark.parametrize("method", ["default", "sw-cf"])
def test_each_scene_is_separated_as_a_run_of_its_own(method):
    made = followed([*frames(), 0 * frames()[0], *another_view()], method)
    assert [one.scene for one in made] == [1] * 9 + [2] * 8
    expected = [*updated(frames(), method), 0 * frames()[0], *updated(another_view(), method)]
    assert np.array_equal([one.vessel for one in made], expected)


def test_bars_and_a_screen_are_taken_out_from_the_frame_that_brings_them():
    barred = frames().copy()
    barred[:, :, :40] = 0
    made = followed([*frames()[:3], *barred[3:], *on_a_screen(frames())])
    assert not any(one.vessel[:, :40].any() for one in made[3:])
    assert np.array_equal([one.vessel[:, 40:] for one in made[3:8]], updated(frames()[3:, :, 40:]))
    on_screen = [one.vessel[70 : 70 + SIDE, 230 : 230 + SIDE] for one in made[8:]]
    assert np.array_equal(on_screen, updated(frames()))


def test_a_name_and_a_trace_are_taken_out_as_they_appear():
    written, letters = burn_in(frames(), "DOE^JANE 1961", (12, 10))
    film, ink = drawn_on(written, ecg(0, 240))
    made, plain = followed([*frames()[:4], *film[4:]]), updated(frames())
    assert [(one.scene, one.has_text) for one in made] == [(1, False)] * 4 + [(1, True)] * 4
    for index in range(4, 8):
        one, drawn = made[index], ink[index]
        assert not one.vessel[letters].any() and not one.usable[letters | drawn].any()
        assert np.abs(one.vessel - plain[index])[drawn].mean() < 3
        assert np.corrcoef(one.vessel[one.usable], plain[index][one.usable])[0, 1] > 0.97


def test_text_that_has_gone_is_uncovered_and_memory_stays_flat():
    separator, sizes = LiveSeparator(Request("steady"), SPACING_MM), []
    small = with_bars(frames()[:, :128, :160], 0, columns=(20, 20))
    assert separator.update(burn_in(small[:1], "DOE^JANE", (12, 40))[0][0]).has_text
    for index in range(60):
        has_text = separator.update(small[index % 4]).has_text
        assert has_text == (index < 45)
        sizes.append(bytes_held_by(separator))
    assert small[0].size < sizes[-1] < sizes[20] + small[0].size


def test_noise_alone_is_one_scene():
    scenes, noise = Scenes(), np.random.default_rng(0).normal(120, 3, (6, 256, 256))
    assert [scenes.starts_with(frame) for frame in noise] == [True] + [False] * 5


def test_every_real_run_is_one_scene(real_data):
    scenes = Scenes()
    for path in xa.find_runs(real_data / "runs"):
        starts = [*map(scenes.starts_with, xa.read_run(path).frames)]
        assert np.flatnonzero(starts).tolist() == [0], path.name


def test_a_slow_worker_or_window_drops_frames_and_ends_on_the_newest():
    posted, outcomes = Queue(), []
    entered, gate = threading.Semaphore(0), threading.Semaphore(0)

    class Slow(LiveSeparator):
        def update(self, grabbed, **options):
            entered.release()
            assert gate.acquire(timeout=60)
            return super().update(grabbed, **options)

    feed = LiveFeed(Slow(Request("steady"), SPACING_MM), frames()[0], posted.put)
    feed.made.connect(outcomes.append)
    job = Jobs(posted.put, pytest.fail).start(feed.work)
    try:
        posted.get(timeout=240)()  # it is warm
        for coming in ([1, 2, 3], [4, 4], [5]):
            assert entered.acquire(timeout=60)
            for index in coming:
                feed.offer(frames()[index])
            gate.release()
        assert entered.acquire(timeout=60) and posted.qsize() == 1
        gate.release()
        while not (outcomes and np.array_equal(outcomes[-1].made.frame, frames()[5])):
            posted.get(timeout=60)()
    finally:
        job.cancel()
    assert feed.shown_count == len(outcomes) <= 2 and feed.shown_count + feed.dropped_count == 6
