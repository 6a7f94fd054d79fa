from dataclasses import replace

import numpy as np
import pytest

import napari_xa_layers as xa
from napari_xa_layers.core.record import MethodChoice
from napari_xa_layers.separation.low_contrast import simulate_low_contrast
from napari_xa_layers.separation.methods import DEFAULT_METHOD


@pytest.fixture(scope="module")
def phantom():
    return xa.make_phantom(size_px=128, frame_count=10, injection_at_s=-0.4)


def test_results_name_the_method_and_never_the_alias(phantom):
    assert (
        xa.Separator.for_run(phantom.run, " Default").record(phantom.run).method == DEFAULT_METHOD
    )


def test_a_given_spacing_outranks_the_runs_and_is_recorded(phantom):
    record = xa.Separator.for_run(phantom.run, spacing_mm=0.5).record(phantom.run)
    assert (record.calibration.spacing_mm, record.calibration.plane) == ((0.5, 0.5), "unstated")


def test_a_run_without_spacing_gets_one_that_is_marked_as_assumed(phantom):
    run = replace(phantom.run, calibration=None)
    assert xa.Separator.for_run(run).record(run).calibration.plane == "assumed"
    assert run.spacing_mm is None


def test_a_blank_first_frame_does_not_set_the_full_scale(phantom):
    separator = xa.Separator(1.0)
    assert not separator.update(np.zeros((128, 128), np.uint16)).vessel.any()
    separator.update(phantom.run.frames[0].astype(np.uint16) * 16)
    assert separator.full_scale == 4095


def test_a_refused_frame_changes_nothing(phantom):
    frames, separator = phantom.run.frames, xa.Separator(1.0)
    separator.update(frames[0])
    with pytest.raises(xa.InputError, match="NaN"):
        separator.update(np.full((128, 128), np.nan))
    with pytest.raises(xa.InputError, match=r"shape \(64, 128\)"):
        separator.update(frames[1, :64])
    assert np.array_equal(
        separator.update(frames[1]).vessel, xa.separate(frames[:2], 1.0).vessel[1]
    )


@pytest.mark.parametrize("method", ["default", "ms"])
def test_a_bright_agent_gives_mirrored_layers_that_add_up(phantom, method):
    inverted = replace(phantom.run, frames=255 - phantom.run.frames, bright_contrast_override=True)
    dark, bright = xa.separate(phantom.run, method=method), xa.separate(inverted, method=method)
    assert np.array_equal(bright.vessel, -dark.vessel)
    assert np.allclose(
        bright.breathing + bright.static, 255 - dark.breathing - dark.static, atol=1e-3
    )
    assert bright.breathing.any() == dark.breathing.any()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"spacing_mm": 0}, "spacing must lie between"),
        ({"spacing_mm": float("nan")}, "spacing must lie between"),
        ({"spacing_mm": (1, 2, 3)}, "one number or"),
        ({"method": "magic"}, "no method 'magic'"),
        ({"method": "cf", "rank": 0}, "rank cannot be 0"),
        ({"method": "cf", "rnak": 3}, "no setting 'rnak'"),
        ({"preset": "tiny"}, "no preset 'tiny'"),
        ({"full_scale": -1}, "full_scale must be"),
    ],
)
def test_an_impossible_parameter_is_named(options, cause):
    with pytest.raises(xa.InputError, match=cause):
        xa.Separator(**options)


@pytest.mark.parametrize(
    "frames",
    [np.zeros((8, 8)), np.zeros((0, 8, 8)), [np.ones((8, 8)), np.ones((8, 9))], "run.dcm",
     np.broadcast_to(np.uint8(0), (30_000, 512, 512)), np.ones((2, 8, 8), complex)],
)  # fmt: skip
def test_what_is_no_run_is_refused(frames):
    with pytest.raises(xa.InputError):
        xa.separate(frames, spacing_mm=0.3)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_settings_file_survives_notepad(tmp_path, encoding):
    path = tmp_path / "settings.json"
    path.write_text('{"method": "cf",\r\n"parameters": {"rank": 3}}\r\n', encoding)
    assert MethodChoice.load(path) == MethodChoice(method="cf", parameters={"rank": 3})


def test_a_misplaced_parameter_is_not_passed_over(tmp_path):
    (tmp_path / "settings.json").write_text('{"method": "cf", "rank": 3}')
    with pytest.raises(xa.InputError, match="unknown entry 'rank'"):
        MethodChoice.load(tmp_path / "settings.json")


def test_less_agent_weakens_the_vessels_and_makes_another_run(phantom):
    half, whole = (
        simulate_low_contrast(phantom.run, alpha, simulation="paper") for alpha in (0.5, 1)
    )
    vessel = xa.separate(phantom.run, method="rpca").vessel
    assert np.allclose(whole.frames - half.frames, vessel / 2, atol=1e-3)
    assert half.run_id != phantom.run.run_id


@pytest.mark.parametrize("method", ["steady", "sw-cf", "ms"])
def test_each_stream_starts_afresh_and_reports_its_progress(method):
    run, shares = xa.make_phantom(size_px=64, frame_count=6).run, []
    separator = xa.Separator.for_run(run, method)
    first, second = (
        [x.vessel for x in separator.stream(run.frames, None, shares.append)] for _ in "12"
    )
    np.testing.assert_array_equal(first, second)
    assert len(shares) >= 12 and shares[-1] == 1


def test_separate_takes_a_path_and_says_what_it_assumed_and_did(tmp_path, capsys):
    np.save(tmp_path / "run.npy", xa.make_phantom(size_px=64, frame_count=6).run.frames)
    with pytest.warns(UserWarning, match="assumed"):
        layers = xa.separate(tmp_path / "run.npy", frames_per_s=10, progress=True)
    assert layers.record.frame_interval_ms == 100 and "100%" in capsys.readouterr().err
    assert repr(layers) == "<Layers by learned, (6, 64, 64): breathing, static, vessel>"
    run = xa.read_run(tmp_path / "run.npy", spacing_mm=2)
    assert repr(run) == "<Run: 6 frames, 64 × 64 pixels, 2 mm (given by the user)>"


def test_other_frames_are_another_run(tmp_path):
    np.save(tmp_path / "run.npy", xa.make_phantom(size_px=64, frame_count=6).run.frames)
    run = xa.read_run(tmp_path / "run.npy").with_frame_rate(10)
    turned = replace(run, frames=np.asarray(run.frames)[::-1])
    assert run.run_id != turned.run_id == replace(turned, shutter=np.eye(64, dtype=bool)).run_id
    with pytest.raises(xa.InputError, match="3 frames but 6 frame times"):
        replace(run, frames=run.frames[:3])


def test_any_iterable_streams_like_updates_and_reset_starts_anew():
    frames = xa.make_phantom(size_px=96, frame_count=5).run.frames
    separator = xa.Separator(1.5, "sw-cf")
    updated = [separator.update(frame).vessel for frame in frames]
    for given in (list(frames), iter(frames)):
        assert np.array_equal([layers.vessel for layers in separator.stream(given)], updated)
    separator.reset()
    assert np.array_equal([separator.update(frame).vessel for frame in frames], updated)
    with pytest.raises(xa.InputError, match="needs later frames"):
        xa.Separator(1.5, "rpca").stream(iter(frames))


@pytest.mark.parametrize("method", ["default", "sw-cf"])
def test_warming_up_changes_no_result(method):
    frames = xa.make_phantom(size_px=96, frame_count=3).run.frames
    cold, warm = xa.Separator(1.5, method), xa.Separator(1.5, method)
    for frame in frames:
        warm.warm_up(frame.shape)
        assert np.array_equal(warm.update(frame).vessel, cold.update(frame).vessel)
    with pytest.raises(xa.InputError, match="needs later frames"):
        xa.Separator(1.5, "rpca").warm_up()
