import numpy as np
import pytest

import napari_xa_layers as xa
from napari_xa_layers.core.closing import close_with_disc
from napari_xa_layers.separation.contract import Acquisition
from napari_xa_layers.separation.rpca import online as online_rpca
from napari_xa_layers.separation.rpca.huber import fit_coefficients
from napari_xa_layers.separation.rpca.image_bank import ImageBank

NAMES = [method.name for method in online_rpca.METHODS]
every_method = pytest.mark.parametrize("name", NAMES)
PHANTOM = xa.make_phantom(size_px=96, frame_count=10, frames_per_s=7.5, injection_at_s=0.2)
SPACING_MM = (PHANTOM.spacing_mm,) * 2


def shrink(values, threshold):
    return np.sign(values) * np.maximum(np.abs(values) - threshold, 0)


def alternate(z, basis, lambda1, lambda2):
    """Step 2 in float64, by solving for r and for e in turn until neither moves."""
    solver = np.linalg.solve(basis.T @ basis + lambda1 * np.eye(basis.shape[1]), basis.T)
    e = np.zeros_like(z)
    while True:
        r, earlier = solver @ (z - e), e
        e = shrink(z - basis @ r, lambda2)
        if np.abs(e - earlier).max() < 1e-9:
            return r, e


@pytest.mark.parametrize(("shape", "rank"), [((5, 7), 1), ((40, 50), 14), ((250, 260), 4)])
@pytest.mark.parametrize("start", [0.0, 30.0])
def test_step_2_finds_the_minimum(shape, rank, start):
    random, pixels = np.random.default_rng(0), shape[0] * shape[1]
    basis = -random.integers(0, 30, (pixels, rank)) / 255
    dark = (random.random(pixels) < 0.1) * random.integers(20, 90, pixels)
    z = np.rint(255 * basis @ random.random(rank) + random.normal(0, 3, pixels) - dark) / 255
    bank = ImageBank(rank + 1, shape)
    for index, image in enumerate([*basis.T, z]):
        bank.store_difference(index, np.float32(image), np.zeros(pixels, np.float32), 1.0)
    lambda1, lambda2 = 3 / np.sqrt(pixels), 2 / np.sqrt(pixels)

    r = fit_coefficients(bank, rank, np.eye(rank + 1, rank), lambda1, lambda2, np.full(rank, start))

    expected, _ = alternate(z, basis, lambda1, lambda2)
    assert np.abs(basis @ (r - expected)).max() < 0.01 / 255


def transcription(frames, name, settings):
    """The paper's five steps in float64, with the product's random start and nudges."""
    random, pixels, rank = np.random.default_rng(settings.seed), frames[0].size, settings.rank
    basis = random.random((rank, pixels), np.float32).T.astype(float)
    lambda1, lambda2 = settings.lambda1 / np.sqrt(pixels), settings.lambda2 / np.sqrt(pixels)
    a, b, past = 0, 0, []
    for t, frame in enumerate(frames.astype(np.float32), start=1):
        z = (frame - close_with_disc(frame, SPACING_MM, settings.diameter_mm)).ravel() / 255.0
        r, e = alternate(z.astype(float), basis, lambda1, lambda2)
        yield 255 * (basis @ r), 255 * np.minimum(e, 0)
        r += online_rpca._NUDGE * np.sqrt(lambda1) * random.standard_normal(rank)
        past.append((np.outer(r, r), np.outer(z - e, r)))
        if name.startswith("sw-"):
            a, b = map(sum, zip(*past[-settings.window_frames :], strict=True))
        else:
            w = 1 - settings.decay if name.startswith("ed-") else 1
            w = (1 - 1 / t) ** settings.decay_exponent if name.startswith("sld-") else w
            a, b = w * a + past[-1][0], w * b + past[-1][1]
        damped = a + lambda1 * np.eye(rank)
        if name.endswith("cf"):
            basis = b @ np.linalg.inv(damped)
        else:
            for j in range(rank):
                basis[:, j] += (b[:, j] - basis @ damped[:, j]) / damped[j, j]


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        *((name, {}) for name in NAMES),
        ("sw-cf", {"rank": 2, "window_frames": 4}),
        ("sw-cf", {"rank": 3, "window_frames": 3, "seed": 5}),
        ("sld-cf", {"decay_exponent": 1.5, "lambda1": 0.7, "lambda2": 1.0}),
        ("ed-bcd", {"rank": 3, "decay": 0.2, "diameter_mm": 14}),
    ],
)
def test_steps_3_to_5_follow_the_formulas(name, parameters):
    separator = xa.Separator(SPACING_MM, name, **parameters)
    frames = PHANTOM.run.frames[:7]
    expected = transcription(frames, name, separator.settings)
    for layers, (static, vessel) in zip(separator.stream(frames), expected, strict=True):
        np.testing.assert_allclose(layers.static.ravel(), static, atol=0.2)
        np.testing.assert_allclose(layers.vessel.ravel(), vessel, atol=0.2)


@every_method
def test_8_bits_16_bits_and_floats_agree_to_rounding(name):
    frames = np.tile(PHANTOM.run.frames, (4, 1, 1))
    expected = xa.separate(frames, SPACING_MM, name).vessel
    for stored, gain in (frames * np.uint16(257), 257), (frames / 255, 1 / 255):
        vessel = xa.separate(stored, SPACING_MM, name).vessel
        np.testing.assert_allclose(vessel / gain, expected, atol=1e-4)


@pytest.mark.parametrize("name", ["sw-cf", "ed-bcd"])
def test_large_frames_give_the_same_layers_on_any_number_of_threads(name, monkeypatch):
    frames, results = np.tile(PHANTOM.run.frames[:4], (1, 8, 9)), []
    for threads in "125":
        monkeypatch.setenv("XA_LAYERS_THREADS", threads)
        results.append(xa.separate(frames, SPACING_MM, name).vessel)
    assert all(np.array_equal(result, results[0]) for result in results)


def test_a_shared_closing_gives_the_same_layers():
    method, frames = xa.METHODS["sw-cf"], PHANTOM.run.frames.astype(np.float32)
    closed = []

    def close_frame(frame):
        closed.append(method.defaults.breathing_layer(frame, SPACING_MM))
        return closed[-1]

    shared = xa.separate(frames, SPACING_MM, method, close_frame=close_frame)
    np.testing.assert_array_equal(shared.vessel, xa.separate(frames, SPACING_MM, method).vessel)
    assert len(closed) == len(frames) and shared.record.inputs == {}


def test_without_the_closing_the_diaphragm_stays_in_the_vessel_layer():
    phantom = xa.make_phantom(size_px=256, frame_count=14, frames_per_s=4, injection_at_s=99)
    closed = xa.separate(phantom.run, method="sw-cf")
    unclosed = xa.separate(phantom.run, method="sw-cf", closing=False)
    assert not unclosed.breathing.any()
    assert unclosed.static[-1].mean() == pytest.approx(phantom.run.frames[-1].mean(), rel=0.05)
    assert unclosed.vessel[5:].mean() < 1.3 * closed.vessel[5:].mean()


@every_method
@pytest.mark.parametrize("dull", ["repeated", "smooth"])
def test_learning_recovers_from_a_long_dull_stretch(name, dull):
    frames = PHANTOM.run.frames
    # A ramp is its own closing: nothing is left to learn, and the history decays to nothing.
    ramp = np.broadcast_to(np.arange(96, dtype=np.uint8).clip(10, 80), frames.shape[1:])
    separator = xa.Separator(SPACING_MM, name)
    for frame in [frames[0], *[frames[0] if dull == "repeated" else ramp] * 200]:
        separator.update(frame)
    stored = np.abs(separator._updates.algorithm._bank._blocks)
    assert stored[stored > 0].min(initial=1) > np.finfo(np.float32).tiny
    vessel = [separator.update(frame).vessel for frame in frames][-1]
    fresh = xa.separate(frames, SPACING_MM, name).vessel[-1]
    assert np.corrcoef(vessel.ravel(), fresh.ravel())[0, 1] > 0.8


@pytest.mark.parametrize("name", ["cf", "sw-cf", "sld-bcd"])
def test_a_very_long_run_does_not_drift(name):
    frames = PHANTOM.run.frames[:, 24:72, 24:72]
    separator = xa.Separator(SPACING_MM, name, rank=3)
    errors = []
    for frame in np.tile(frames, (200, 1, 1)):
        layers = separator.update(frame)
        errors.append(np.abs(frame - layers.breathing - layers.static - layers.vessel).mean())
    assert np.mean(errors[-100:]) < 1.1 * np.mean(errors[100:200])


def test_a_state_past_the_memory_limit_is_refused():
    method = xa.METHODS["sw-cf"]
    with pytest.raises(xa.InputError, match="limit of 4 GiB; lower rank or window_frames"):
        method.algorithm(
            method.settings({"window_frames": 100}),
            Acquisition((4096, 4096), SPACING_MM, 255),
            method.inputs(),
        )
