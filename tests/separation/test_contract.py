"""What every entry of the table of methods promises."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Literal, get_origin

import numpy as np
import pytest

import napari_xa_layers as xa
from napari_xa_layers.core.layers import PARTS

every_method = pytest.mark.parametrize("method", xa.METHODS)
ONLINE = [name for name, method in xa.METHODS.items() if method.is_online]
OFFLINE = [name for name in xa.METHODS if name not in ONLINE]

PHANTOM = xa.make_phantom(size_px=192, frame_count=16, frames_per_s=7.5, injection_at_s=0.8)


@cache
def frames():
    """Not square, and read-only, so that any method that writes to its input fails."""
    cut = np.ascontiguousarray(PHANTOM.run.frames[:, :, 16:176])
    cut.flags.writeable = False
    return cut


def separate(frames, method, **options):
    return xa.separate(frames, PHANTOM.spacing_mm, method, **options)


@cache
def layers_of(method):
    return separate(frames(), method)


def stacked(layers):
    return np.stack([getattr(layers, role) for role in PARTS])


def quiet_level(method):
    """With its low λ, rpca-window-tuned leaves the closing's offset of about 4 grey levels.

    `learned` keeps a frame's fine noise even if the frame is repeated.
    """
    return {"rpca-window-tuned": 6, "learned": 3.5}.get(method, 2.5)


def assert_sound(layers, frames):
    for role in PARTS:
        layer = getattr(layers, role)
        assert type(layer) is np.ndarray
        assert (layer.dtype, layer.shape) == (np.float32, frames.shape)
        assert np.isfinite(layer).all()


def relative_difference(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


@every_method
def test_layers_add_up_to_the_frame(method):
    layers = layers_of(method)
    assert_sound(layers, frames())
    missed = frames() - stacked(layers).sum(axis=0)
    if method.endswith(("cf", "bcd")) or method == "rpca":
        # The paper's methods drop the noise and what is bright, but neither layer nor vessel.
        assert np.abs(missed).mean() < 0.5 * np.abs(layers.static).mean()
        assert abs(np.sum(missed * layers.vessel)) < 0.6 * np.sum(layers.vessel**2)
    else:
        np.testing.assert_allclose(missed, 0, atol=1e-3)
    assert layers.breathing.any() == xa.METHODS[method].defaults.has_breathing_layer


@every_method
def test_vessels_are_negative_on_a_background_near_zero(method):
    truth, found = PHANTOM.layers.vessel[-1, :, 16:176], layers_of(method).vessel[-1]
    inside = truth < truth.min() / 2
    assert found[inside].mean() < 0.25 * truth[inside].mean()
    assert abs(np.median(found[truth > -0.5])) < quiet_level(method)


@every_method
@pytest.mark.parametrize(
    ("gain", "dtype"), [(257, np.uint16), (16, np.uint16), (1 / 255, np.float32), (1, np.float64)]
)
def test_another_bit_depth_gives_the_same_layers_to_scale(method, gain, dtype):
    layers = separate((frames() * float(gain)).astype(dtype), method)
    assert relative_difference(layers.vessel / gain, layers_of(method).vessel) < 0.03


@pytest.mark.parametrize("method", ONLINE)
def test_separate_equals_update_and_nothing_returned_is_overwritten(method):
    separator, reused = xa.Separator(PHANTOM.spacing_mm, method), np.empty_like(frames()[0])
    results = []
    for frame in frames():
        reused[:] = frame
        results.append(separator.update(reused))
    np.testing.assert_array_equal(
        np.stack([stacked(result) for result in results], axis=1), stacked(layers_of(method))
    )


@every_method
def test_writing_to_returned_layers_changes_no_later_frame(method):
    expected = stacked(layers_of(method))
    for index, layers in enumerate(xa.Separator(PHANTOM.spacing_mm, method).stream(frames())):
        np.testing.assert_array_equal(stacked(layers), expected[:, index])
        for role in PARTS:
            getattr(layers, role)[:] = 1e6


@pytest.mark.parametrize("method", OFFLINE)
def test_an_offline_method_refuses_update_and_can_be_cancelled(method):
    with pytest.raises(xa.InputError, match="later frames"):
        xa.Separator(method=method).update(frames()[0])

    def cancel(share_done):
        raise InterruptedError

    with pytest.raises(InterruptedError):
        list(xa.Separator(method=method).stream(frames(), progress=cancel))


@every_method
def test_threads_and_a_second_run_change_nothing(method, monkeypatch):
    expected = stacked(layers_of(method))
    monkeypatch.setenv("XA_LAYERS_THREADS", "3")
    with ThreadPoolExecutor(2) as pool:
        for layers in pool.map(separate, [frames()] * 2, [method] * 2):
            np.testing.assert_array_equal(stacked(layers), expected)


@every_method
def test_blank_frames_hold_no_vessel_and_upset_no_other_frame(method):
    positions = [0, 5, 5, 16]
    with_blanks = np.insert(frames(), positions, np.reshape([0, 255, 7, 0], (4, 1, 1)), axis=0)
    is_blank = np.insert(np.zeros(16, bool), positions, True)
    layers = separate(with_blanks, method)
    assert_sound(layers, with_blanks)
    assert not layers.vessel[is_blank].any()
    np.testing.assert_array_equal(stacked(layers).sum(axis=0)[is_blank], with_blanks[is_blank])
    assert relative_difference(layers.vessel[~is_blank], layers_of(method).vessel) < 0.05


@every_method
def test_a_run_of_blank_frames_is_all_background(method):
    blank = np.full((3, 40, 40), 9, np.uint8)
    layers = separate(blank, method)
    assert_sound(layers, blank)
    assert not layers.vessel.any()


@every_method
def test_a_repeated_frame_leaves_a_quiet_vessel_layer(method):
    still = np.repeat(frames()[:1], 12, axis=0)
    layers = separate(still, method)
    assert_sound(layers, still)
    assert np.abs(layers.vessel[-1]).mean() < quiet_level(method)


@every_method
@pytest.mark.parametrize("shape", [(2, 40, 50), (2, 1, 1), (3, 1, 9), (3, 9, 1), (12, 2, 3)])
def test_tiny_runs_work(method, shape):
    tiny = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    assert_sound(xa.separate(tiny, (0.3, 0.5), method), tiny)


@pytest.mark.parametrize("method", [name for name in xa.METHODS if name != "motion-dsa"])
def test_a_single_frame_works_where_no_motion_is_needed(method):
    assert_sound(separate(frames()[:1], method), frames()[:1])


@every_method
@pytest.mark.parametrize("gain", [1e-20, 1e20])
def test_floats_of_any_size_work(method, gain):
    scaled = (frames()[:5, ::4, ::4] - 100.0) * gain
    assert_sound(separate(scaled, method), scaled)


@every_method
def test_every_parameter_can_make_a_form_row_and_works_at_its_limits(method):
    settings = type(xa.METHODS[method].defaults)
    small = frames()[-5:, ::4, ::4]
    for name, row in settings.model_json_schema()["properties"].items():
        kind = settings.model_fields[name].annotation
        assert kind in (bool, int, float) or get_origin(kind) is Literal
        assert settings.model_fields[name].title and row["description"]
        for value in row.get("enum") or (
            (False, True) if kind is bool else (row["minimum"], row["maximum"])
        ):
            assert_sound(separate(small, method, **{name: value}), small)
        if "maximum" in row:
            with pytest.raises(xa.InputError, match=name):
                xa.Separator(method=method, **{name: row["maximum"] + 1})


def test_a_parameter_name_has_one_type_in_every_method():
    kinds = {}
    for method in xa.METHODS.values():
        for name, field in type(method.defaults).model_fields.items():
            assert kinds.setdefault(name, field.annotation) == field.annotation, name
