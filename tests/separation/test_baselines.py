import numpy as np
import pytest

import napari_xa_layers as xa
from napari_xa_layers.core.closing import close_with_disc
from napari_xa_layers.core.frames import LazyFrames
from napari_xa_layers.core.progress import ignore_progress
from napari_xa_layers.separation.rpca.batch import sparse_part

PHANTOM = xa.make_phantom(size_px=96, frame_count=16, frames_per_s=7.5)
SPACING_MM = (PHANTOM.spacing_mm,) * 2


def less_closing(frames):
    return np.stack([f - close_with_disc(f, SPACING_MM, 8.5) for f in np.float32(frames)])


def plain_pursuit(stack, sparsity):
    """Return the low-rank and the sparse part, with whole SVDs in float64."""
    z = stack.reshape(len(stack), -1).astype(float)
    weight, penalty = sparsity / np.sqrt(z.shape[1]), 1.25 / np.linalg.norm(z, 2)
    y = z / max(np.linalg.norm(z, 2), np.abs(z).max() / weight)
    x = e = np.zeros_like(z)
    while np.linalg.norm(z - x - e) > 1e-4 * np.linalg.norm(z):
        target = z - x + y / penalty
        e = np.sign(target) * np.maximum(np.abs(target) - weight / penalty, 0)
        u, s, vt = np.linalg.svd(z - e + y / penalty, full_matrices=False)
        x = u * np.maximum(s - 1 / penalty, 0) @ vt
        y, penalty = y + penalty * (z - x - e), 1.5 * penalty
    return x.reshape(stack.shape), e.reshape(stack.shape)


@pytest.mark.parametrize("count", [16, 4])
def test_median_subtraction_uses_the_first_ten_frames_or_all(count):
    frames = PHANTOM.run.frames[:count]
    for method, rest in ("ms", frames), ("mc-ms", less_closing(frames)):
        layers = xa.separate(frames, SPACING_MM, method)
        np.testing.assert_array_equal(layers.vessel, rest - np.median(rest[:10], axis=0))
        np.testing.assert_array_equal(layers.breathing + layers.static + layers.vessel, frames)


def test_rpca_equals_plain_pursuit_with_positive_values_clipped():
    layers = xa.separate(PHANTOM.run, method="rpca")
    low_rank, sparse = plain_pursuit(less_closing(PHANTOM.run.frames), 1.5)
    np.testing.assert_allclose(layers.static, low_rank, atol=0.05)
    np.testing.assert_allclose(layers.vessel, np.minimum(sparse, 0), atol=0.05)


@pytest.mark.parametrize(
    ("method", "size", "sparsity"), [("rpca-window", 4, 1.5), ("rpca-window-tuned", 7, 0.5)]
)
def test_each_block_gives_the_next_its_static_layer(method, size, sparsity):
    z = less_closing(PHANTOM.run.frames)
    vessel = xa.separate(PHANTOM.run, method=method).vessel
    for start in range(0, len(z), size):
        low_rank, _ = plain_pursuit(z[max(start - size, 0) :][:size], sparsity)
        block = slice(start, start + size)
        np.testing.assert_allclose(vessel[block], z[block] - low_rank.mean(axis=0), atol=0.05)


def test_pursuit_recovers_planted_outliers():
    random = np.random.default_rng(0)
    low_rank = random.normal(size=(60, 2)) @ random.normal(size=(2, 3000))
    outliers = (random.random(low_rank.shape) < 0.03) * random.normal(0, 10, low_rank.shape)
    found = sparse_part(np.float32(low_rank + outliers), 1 / np.sqrt(3000), 1e-6, ignore_progress)
    np.testing.assert_allclose(found, outliers, atol=0.01)


def test_rpca_reports_rising_progress_while_it_iterates():
    shares = []
    next(xa.Separator(SPACING_MM, "rpca").stream(PHANTOM.run.frames, progress=shares.append))
    assert shares == sorted(shares)
    assert shares[-1] == pytest.approx(1)
    assert len({share for share in shares if 0.1 < share < 1}) > 5


def counted_frames(shape):
    reads = []

    def read(index):
        reads.append(index)
        return np.resize(PHANTOM.run.frames[index % 16], shape[1:])

    return LazyFrames(shape, np.uint8, read), reads


@pytest.mark.parametrize("method", ["ms", "mc-ms", "rpca-window", "rpca-window-tuned"])
def test_streaming_methods_read_at_most_ten_frames_ahead(method):
    frames, reads = counted_frames((20_000, 96, 96))
    # The search for text would read every frame first; the method itself does not.
    run = xa.Run(frames, covered_boxes_override=(), bright_contrast_override=False)
    stream = xa.Separator.for_run(run, method, spacing_mm=SPACING_MM).stream(frames)
    reads.clear()
    for index, _ in zip(range(30), stream, strict=False):
        assert max(reads) < index + 10


@pytest.mark.parametrize(
    ("shape", "limit"), [((1001, 96, 96), "at most 1000 frames"), ((257, 1024, 1024), "4 GiB")]
)
def test_rpca_refuses_a_run_past_its_limits_before_reading_it(shape, limit):
    frames, reads = counted_frames(shape)
    with pytest.raises(xa.InputError, match=f"{limit}.*fewer frames"):
        next(xa.Separator(SPACING_MM, "rpca").stream(frames))
    assert not reads
