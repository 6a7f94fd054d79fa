import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pydicom
import pytest
from built_files import ramp, set_number, write_dicom
from pydicom import uid

from napari_xa_layers import InputError, read_run

NATIVE = [
    uid.ExplicitVRLittleEndian,
    uid.ImplicitVRLittleEndian,
    uid.ExplicitVRBigEndian,
    uid.DeflatedExplicitVRLittleEndian,
]
JPEGS = [uid.JPEGLosslessSV1, uid.JPEGLSLossless, uid.JPEG2000Lossless, uid.HTJ2KLossless]
LOSSLESS = [*NATIVE, uid.RLELossless, *JPEGS]


def pixels(path):
    return np.asarray(read_run(path).frames)


@pytest.mark.parametrize("syntax", LOSSLESS, ids=lambda syntax: syntax.keyword)
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_lossless_syntaxes_give_the_stored_values(tmp_path, syntax, dtype):
    frames = ramp(3, 15, 21, dtype)
    run = read_run(write_dicom(tmp_path / "run", frames, syntax))
    assert run.frames.dtype == dtype
    assert np.array_equal(run.frames, frames)


@pytest.mark.parametrize(
    ("syntax", "dtype"), [(uid.JPEGBaseline8Bit, np.uint8), (uid.JPEGExtended12Bit, np.uint16)]
)
def test_lossy_jpeg(tmp_path, syntax, dtype):
    frames = ramp(dtype=dtype)
    assert np.allclose(pixels(write_dicom(tmp_path / "run", frames, syntax)), frames, atol=3)


@pytest.mark.parametrize("syntax", JPEGS)
def test_frames_span_fragments_and_end_in_filler(tmp_path, syntax):
    def fill(streams):
        return [stream + bytes(15) for stream in streams]

    path = write_dicom(tmp_path / "run", ramp(), syntax, streams=fill, fragments=3)
    assert np.array_equal(pixels(path), ramp())


@pytest.mark.parametrize("syntax", [uid.RLELossless, *JPEGS])
def test_a_cut_frame_in_an_intact_file_is_refused_on_opening(tmp_path, syntax):
    def cut(streams):
        return [*streams[:2], streams[2][:-24], streams[3]]

    with pytest.raises(InputError, match="cut off"):
        read_run(write_dicom(tmp_path / "run", ramp(), syntax, streams=cut))


def test_a_frame_without_its_start_is_not_dropped(tmp_path):
    def behead(streams):
        return [streams[0], bytes(4) + streams[1][4:], *streams[2:]]

    with pytest.raises(InputError, match="damaged"):
        read_run(write_dicom(tmp_path / "run", ramp(), uid.JPEGLSLossless, streams=behead))


@pytest.mark.parametrize("declared", [None, 2, 6])
def test_all_compressed_frames_are_given_whatever_the_count_says(tmp_path, declared):
    run = read_run(write_dicom(tmp_path / "a", ramp(), uid.JPEGLSLossless, NumberOfFrames=declared))
    assert np.array_equal(run.frames, ramp())
    assert "4" in run.notes[0]


def test_a_misstated_size_of_uncompressed_frames_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"declares 4 frames of 8 × 24 .* for 8"):
        read_run(write_dicom(tmp_path / "run", ramp(), Rows=8))


def test_sizes_past_the_limit_are_refused(tmp_path):
    with pytest.raises(InputError, match="limit of 4096"):
        read_run(write_dicom(tmp_path / "wide", ramp(), Columns=60000))
    with pytest.raises(InputError, match="limit of 20000"):
        read_run(write_dicom(tmp_path / "long", ramp(), NumberOfFrames=10**9))


def test_junk_bits_are_masked_before_monochrome1_is_turned_over(tmp_path):
    stored = (4095 - ramp()) | 0xA000
    path = write_dicom(tmp_path / "run", stored, PhotometricInterpretation="MONOCHROME1")
    assert np.array_equal(pixels(path), ramp())


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.JPEGLSLossless])
def test_the_sign_is_extended(tmp_path, syntax):
    signed = ramp(dtype=np.int16) - 500
    path = write_dicom(tmp_path / "run", signed.view(np.uint16) & 0x0FFF, syntax)
    set_number(path, "PixelRepresentation", 1)
    assert np.array_equal(pixels(path), signed)


def test_a_contradicted_depth_is_accepted_only_where_it_changes_nothing(tmp_path):
    assert np.array_equal(pixels(write_dicom(tmp_path / "a", ramp(), HighBit=15)), ramp())
    with pytest.raises(InputError, match="HighBit"):
        pixels(write_dicom(tmp_path / "b", ramp() << 4, HighBit=15))


@pytest.mark.parametrize(
    ("syntax", "photometric"),
    [
        (uid.ExplicitVRLittleEndian, "RGB"),
        (uid.RLELossless, "RGB"),
        (uid.JPEGLSLossless, "RGB"),
        (uid.JPEG2000Lossless, "YBR_RCT"),
        (uid.JPEGBaseline8Bit, "YBR_FULL_422"),
        (uid.JPEGBaseline8Bit, "RGB"),
    ],
)
def test_grey_stored_as_colour(tmp_path, syntax, photometric):
    grey = ramp(dtype=np.uint8)
    colour = np.stack([grey] * 3, axis=-1)
    path = write_dicom(tmp_path / "run", colour, syntax, PhotometricInterpretation=photometric)
    assert np.allclose(pixels(path), grey, atol=2 * (syntax == uid.JPEGBaseline8Bit))


def rewritten(path, **attributes):
    dataset = pydicom.dcmread(path)
    dataset.update(attributes)
    dataset.save_as(path)
    return path


def test_planar_and_subsampled_colour(tmp_path):
    grey = ramp(dtype=np.uint8)
    path = write_dicom(tmp_path / "run", np.stack([grey] * 3, axis=-1))
    rewritten(path, PlanarConfiguration=1, PixelData=np.stack([grey] * 3, axis=1).tobytes())
    assert np.array_equal(pixels(path), grey)
    pairs = np.pad(grey.reshape(-1, 2), [(0, 0), (0, 2)], constant_values=128)
    rewritten(path, PhotometricInterpretation="YBR_FULL_422", PixelData=pairs.tobytes())
    assert np.array_equal(pixels(path), grey)


def test_a_palette_is_looked_up(tmp_path):
    grey = ramp(dtype=np.uint8)
    path = write_dicom(tmp_path / "run", 255 - grey, PhotometricInterpretation="PALETTE COLOR")
    dataset = pydicom.dcmread(path)
    for offset in range(3):
        dataset.add_new(0x00281101 + offset, "US", [256, 0, 16])
        dataset.add_new(0x00281201 + offset, "OW", (np.arange(255, -1, -1, "<u2") * 257).tobytes())
    dataset.save_as(path)
    assert np.array_equal(pixels(path), grey)


def test_bytes_packed_in_big_endian_words(tmp_path):
    frames = ramp(4, 15, 21, np.uint8)
    path = write_dicom(tmp_path / "run", frames, uid.ExplicitVRBigEndian)
    dataset = pydicom.dcmread(path)
    dataset.add_new("PixelData", "OW", frames.ravel().view("<u2").byteswap().tobytes())
    dataset.save_as(path)
    assert np.array_equal(pixels(path), frames)


@pytest.mark.parametrize("is_implicit", [True, False])
def test_a_bare_dataset_without_preamble(tmp_path, is_implicit):
    dataset = pydicom.Dataset(pydicom.dcmread(write_dicom(tmp_path / "a", ramp())))
    bare = pydicom.Dataset({element.tag: element for element in dataset})
    bare.save_as(tmp_path / "bare", implicit_vr=is_implicit, little_endian=True)
    assert np.array_equal(pixels(tmp_path / "bare"), ramp())


def test_a_preamble_that_looks_like_tiff(tmp_path):
    path = write_dicom(tmp_path / "run.tif", ramp())
    path.write_bytes(b"II*\0" + path.read_bytes()[4:])
    assert np.array_equal(pixels(path), ramp())


def test_an_icon_is_not_the_image(tmp_path):
    path = write_dicom(tmp_path / "run", ramp(1))
    dataset = pydicom.dcmread(path)
    dataset.IconImageSequence = [dataset.group_dataset(0x7FE0)]
    del dataset.PixelData
    dataset.save_as(path)
    with pytest.raises(InputError, match="no pixel data"):
        read_run(path)


def test_threads_get_their_own_frames(tmp_path):
    frames = ramp(12)
    run = read_run(write_dicom(tmp_path / "run", frames, uid.JPEGLosslessSV1))
    order = list(range(12)) * 10
    with ThreadPoolExecutor(4) as pool:
        assert np.array_equal(list(pool.map(run.frames.__getitem__, order)), frames[order])


def test_a_changed_or_removed_file_gives_no_pixels(tmp_path):
    path = write_dicom(tmp_path / "DOE JANE.dcm", ramp())
    run, before = read_run(path), path.stat()
    write_dicom(path, ramp()[::-1])
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(InputError, match="has changed"):
        run.frames[1]
    path.unlink()
    with pytest.raises(InputError, match="ejected") as error:
        run.frames[1]
    assert "DOE" not in str(error.value)


def test_frames_that_were_decoded_before_are_each_runs_own_and_cannot_be_spoilt(tmp_path):
    stored = {"a.dcm": ramp(), "b.dcm": ramp()[::-1].copy()}
    runs = {}
    for name, frames in stored.items():
        write_dicom(tmp_path / name, frames, uid.JPEGLosslessSV1)
        runs[name] = read_run(tmp_path / name)
    for name in ("a.dcm", "a.dcm", "b.dcm", "a.dcm"):
        frame = runs[name].frames[1]
        assert np.array_equal(frame, stored[name][1])
        frame[:] = 0
