"""Runs whose frames lie in several files, lack some, or are interlaced."""

from itertools import pairwise

import numpy as np
import pytest
from built_files import item, ramp, write_dicom, write_images
from films import write_film

import napari_xa_layers as xa
from napari_xa_layers.io.read.runs import read_stack

FRAMES = ramp(12, dtype=np.uint8)


def write_parts(folder, cuts=(0, 5, 6, 12), own=lambda start, stop: {}):
    """The files' names run against their order."""
    return [
        write_dicom(
            folder / f"{9 - at}.dcm",
            FRAMES[start:stop],
            ConcatenationUID="2.25.7",
            InConcatenationNumber=at + 1,
            ConcatenationFrameOffsetNumber=start,
            InstanceNumber=1,
            **own(start, stop),
        )
        for at, (start, stop) in enumerate(pairwise(cuts))
    ]


def stamped(start, stop):
    times = (f"20200101120000.{40 * t:03}" for t in range(start, stop))
    groups = [item(FrameContentSequence=[item(FrameReferenceDateTime=time)]) for time in times]
    return {"FrameTime": None, "PerFrameFunctionalGroupsSequence": groups}


def listed(start, stop):
    return {"FrameTime": None, "FrameTimeVector": [0] + [40] * (stop - start - 1)}


@pytest.mark.parametrize("own", [lambda *_: {}, stamped, listed])
def test_the_parts_of_a_concatenation_are_one_run(tmp_path, own):
    parts = write_parts(tmp_path, own=own)
    write_dicom(tmp_path / "other.dcm", FRAMES[:3])
    joined, _ = xa.find_runs(tmp_path)
    for run in (xa.read_run(joined), xa.read_run(parts[1]), *read_stack(parts)):
        assert np.array_equal(run.frames, FRAMES)
        np.testing.assert_allclose(run.times_ms, 40 * np.arange(12))


def test_a_missing_part_is_never_passed_over(tmp_path):
    first, middle, last = write_parts(tmp_path)
    middle.unlink()
    with pytest.raises(xa.InputError, match="3 parts, but 2"):
        xa.read_run(tmp_path)
    last.unlink()
    assert "only one part" in xa.read_run(first).notes[0]


@pytest.mark.parametrize(
    "timing", [{"FrameTime": 40}, {"CineRate": 25}, {"FrameTimeVector": [0] + [40] * 11}]
)
@pytest.mark.parametrize("kept", [range(12), [0, 1, 2, 5, 6, 7, 8, 11]])
def test_a_cine_that_was_split_keeps_its_rate_and_its_gaps(tmp_path, timing, kept):
    for at in kept:
        tags = {"InstanceNumber": at + 1, "AcquisitionTime": "120000"} | timing
        write_dicom(tmp_path / f"{at}.dcm", FRAMES[at : at + 1], **tags)
    run = xa.read_run(tmp_path)
    assert run.frames_per_s == 25 and run.times_ms.tolist() == [40 * at for at in kept]
    assert run.with_frame_rate(10).times_ms.tolist() == [100 * at for at in kept]


def test_chosen_pictures_keep_the_gaps_in_their_numbers(tmp_path):
    paths = write_images(tmp_path, FRAMES)
    (run,) = read_stack(paths[:3] + paths[5:])
    assert run.with_frame_rate(10).times_ms[2:4].tolist() == [200, 500]


def test_an_interlaced_video_shows_one_moment_in_each_frame(tmp_path):
    def bar_at(column):
        return np.tile(np.where(np.abs(np.arange(96) - column) < 4, 60, 180), (64, 1))

    frames = np.array([bar_at(20 + 20 * t) for t in range(3)], np.uint8)
    woven = frames.copy()
    woven[:, 1::2] = np.roll(frames, 10, axis=2)[:, 1::2]
    run = xa.read_run(write_film(tmp_path / "a.mp4", woven, flags="+ildct+ilme", crf="8"))
    np.testing.assert_allclose(run.frames, frames, atol=8)
    assert "interlaced" in run.notes[0]
    progressive = xa.read_run(write_film(tmp_path / "b.mp4", woven, crf="0"))
    np.testing.assert_allclose(progressive.frames, woven, atol=8)
