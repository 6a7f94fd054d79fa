import shutil
import subprocess
import sys

import imagecodecs
import numpy as np
import pytest
import tifffile
from built_files import ramp, write_dicom, write_images

from napari_xa_layers import InputError, find_runs, read_run
from napari_xa_layers.io import looks_readable, write_stack

FRAMES = ramp(12, dtype=np.uint8)


def write_series(folder, frames, prefix="", series="1.2.3.4", **attributes):
    """The files' names run against their instance numbers."""
    return [
        write_dicom(
            folder / f"{prefix}{len(frames) - index}",
            frame[None],
            **{"SeriesInstanceUID": series, "InstanceNumber": index + 8} | attributes,
        )
        for index, frame in enumerate(frames)
    ]


def opens_as(path, frames):
    return np.array_equal(read_run(path).frames, frames)


@pytest.mark.parametrize(
    "name", ["{}.png", "Frame {}.PNG", "run7_{:04d}.bmp", "f{}.tif", "frame ({}).png", "{}_x2.tiff"]
)
def test_frames_come_in_natural_order_among_strays(tmp_path, name):
    write_images(tmp_path, FRAMES, name)
    write_images(tmp_path, FRAMES[:1, :8], "thumbnail.png")
    write_images(tmp_path, FRAMES[:2, :8], "screenshot{}.jpg")
    for stray in ("._3.png", "Thumbs.db", "notes.txt"):
        (tmp_path / stray).write_text("stray")
    assert opens_as(tmp_path, FRAMES)
    assert find_runs(tmp_path) == [tmp_path]


def test_depth_is_kept_and_grey_is_taken_from_colour(tmp_path):
    for index, frame in enumerate(ramp()):
        (tmp_path / f"{index}.png").write_bytes(imagecodecs.png_encode(np.dstack([frame] * 3)))
    assert opens_as(tmp_path, ramp())


@pytest.mark.parametrize("copy", ["frame_00011 (1).jpg", "frame_00011 - Copy.jpg", "frame_11.jpg"])
def test_an_identical_copy_is_skipped_and_a_differing_one_named(tmp_path, copy):
    paths = write_images(tmp_path, FRAMES, "frame_{:05d}.jpg")
    shutil.copy(paths[11], tmp_path / copy)
    assert read_run(tmp_path).frame_count == 12
    (tmp_path / copy).write_bytes(paths[3].read_bytes())
    with pytest.raises(InputError) as error:
        read_run(tmp_path)
    assert copy in str(error.value)
    assert tmp_path.name not in str(error.value)


def test_a_copy_without_its_original_is_the_frame(tmp_path):
    write_images(tmp_path, FRAMES)[5].rename(tmp_path / "005 (1).png")
    assert opens_as(tmp_path, FRAMES)


def test_a_gap_in_the_numbers_is_pointed_out(tmp_path):
    write_images(tmp_path, FRAMES)[5].unlink()
    run = read_run(tmp_path)
    assert run.frame_count == 11
    assert "after number 4" in run.notes[0]


@pytest.mark.parametrize("suffix", ["png", "jpg", "bmp", "tif"])
@pytest.mark.parametrize("kept", [0, 0.9])
def test_a_cut_frame_is_named_on_opening(tmp_path, suffix, kept):
    path = write_images(tmp_path, FRAMES, "{}." + suffix)[7]
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(InputError, match=path.name):
        read_run(tmp_path)


@pytest.mark.parametrize("odd", [FRAMES[:1, :8], ramp(1)], ids=["size", "depth"])
def test_an_unlike_frame_is_named(tmp_path, odd):
    write_images(tmp_path, FRAMES)
    write_images(tmp_path, odd, first=4)
    with pytest.raises(InputError, match=r"differ.*004\.png"):
        read_run(tmp_path)


def test_a_folder_with_frames_and_centrelines_is_one_run(tmp_path):
    folder = tmp_path / "study" / "p1.c1"
    write_images(folder / "frames", FRAMES)
    write_images(folder / "centrelines", FRAMES[:3])
    write_images(folder / "drawn", (FRAMES % 7 == 0).astype(np.uint8) * 255)
    assert find_runs(tmp_path) == [folder]
    for path in (tmp_path, folder, folder / "frames"):
        assert read_run(path).name == "p1.c1"
    assert read_run(tmp_path).path == folder


def test_masks_beside_their_frames_are_no_frames(tmp_path):
    write_images(tmp_path, FRAMES)
    write_images(tmp_path, FRAMES[::-1], "{:03d}_mask.png")
    assert opens_as(tmp_path, FRAMES)


@pytest.mark.parametrize("names", [("lca{}.png", "rca{}.png"), ("run1_{}.png", "run2_{}.png")])
def test_two_sequences_in_one_folder_are_two_runs(tmp_path, names):
    write_images(tmp_path, FRAMES, names[0])
    write_images(tmp_path, FRAMES[::-1], names[1])
    first, second = find_runs(tmp_path)
    assert opens_as(first, FRAMES)
    assert opens_as(second, FRAMES[::-1])
    with pytest.raises(InputError, match="holds 2 runs"):
        read_run(tmp_path)


def test_unnumbered_images_open_in_order_of_name_but_are_not_found(tmp_path):
    for name, frame in zip("abc", FRAMES, strict=False):
        write_images(tmp_path, [frame], f"{name}.png")
    assert opens_as(tmp_path, FRAMES[:3])
    assert find_runs(tmp_path) == []


def test_numbered_stacks_are_runs_not_frames(tmp_path):
    for index in (1, 2):
        tifffile.imwrite(tmp_path / f"run{index}.tif", FRAMES)
    assert find_runs(tmp_path) == [tmp_path / "run1.tif", tmp_path / "run2.tif"]


def test_our_results_are_found_only_where_there_is_no_run(tmp_path):
    run = read_run(write_dicom(tmp_path / "cine", ramp()))
    results = [tmp_path / "out" / name for name in ("static.dcm", "vessel.tif")]
    for path in results:
        write_stack(path, run, run.frames, role=path.stem, record=None, frame_range=range(1))
    assert find_runs(tmp_path) == [tmp_path / "cine"]
    assert find_runs(tmp_path / "out") == results


def test_a_series_is_ordered_by_instance_number_and_timed_past_midnight(tmp_path):
    for index, time in enumerate(["235959.90", "235959.95", "000000.00"]):
        path = tmp_path / f"{3 - index}.dcm"
        write_dicom(path, ramp()[index, None], InstanceNumber=9 + index, AcquisitionTime=time)
    assert opens_as(tmp_path, ramp(3))
    assert read_run(tmp_path).times_ms.tolist() == [0, 50, 100]
    assert read_run(tmp_path / "1.dcm").frame_count == 1


def test_series_cines_and_stills_in_one_folder(tmp_path):
    write_series(tmp_path, ramp(), "a")
    write_series(tmp_path, ramp(5)[::-1], "b", series="1.2.3.5")
    write_dicom(tmp_path / "cine", ramp(6))
    write_dicom(tmp_path / "still", ramp(1), SeriesInstanceUID="1.2.3.6")
    write_dicom(tmp_path / "ultrasound", ramp(), Modality="IVUS")
    found = find_runs(tmp_path)
    expected = [ramp(), ramp(5)[::-1], ramp(6), ramp(1)]
    assert all(opens_as(path, frames) for path, frames in zip(found, expected, strict=True))
    assert [read_run(path).path for path in found] == found


def test_a_series_skips_copies_and_refuses_rivals_and_other_sizes(tmp_path):
    paths = write_series(tmp_path, ramp())
    shutil.copy(paths[1], tmp_path / "again")
    assert opens_as(tmp_path, ramp())
    write_dicom(tmp_path / "again", ramp(1), InstanceNumber=9)
    with pytest.raises(InputError, match="again"):
        read_run(tmp_path)
    write_dicom(tmp_path / "again", ramp(1, rows=8), InstanceNumber=12)
    with pytest.raises(InputError, match="differ in size"):
        read_run(tmp_path)


def test_no_cut_of_a_series_last_file_shortens_the_run_silently(tmp_path):
    path = write_series(tmp_path, ramp())[-1]
    data = path.read_bytes()
    for length in range(0, len(data), 23):
        path.write_bytes(data[:length])
        with pytest.raises(InputError):
            read_run(tmp_path)


def test_a_bad_file_on_a_disc_hides_no_other(tmp_path, recwarn):
    good = [write_dicom(tmp_path / "DICOM" / name, ramp()) for name in ("IM2", "IM10")]
    (tmp_path / "DICOMDIR").write_bytes(bytes(128) + b"DICM")
    (tmp_path / "DICOM" / "IM1").write_bytes(bytes(128) + b"DICM" + b"\xff" * 99)
    (tmp_path / "DICOM" / "IM11").write_bytes(good[0].read_bytes()[:-99])
    write_images(tmp_path / "VIEWER", FRAMES, "icon{}.png")
    assert find_runs(tmp_path) == [*good, tmp_path / "DICOM" / "IM11"]
    assert not any(tmp_path.name in str(warning.message) for warning in recwarn)


@pytest.mark.skipif(sys.platform == "win32", reason="links need privileges")
def test_links_are_followed_once(tmp_path):
    run = write_dicom(tmp_path / "a" / "run", ramp())
    (tmp_path / "a" / "up").symlink_to(tmp_path)
    (tmp_path / "itself").symlink_to(tmp_path / "itself")
    assert find_runs(tmp_path) == [run]


@pytest.mark.parametrize(
    ("content", "cause"), [(None, "no such file"), (b"", "empty"), (b"words", "not DICOM")]
)
def test_what_is_no_run_is_refused_without_its_name(tmp_path, content, cause):
    path = tmp_path / "DOE.dcm"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(InputError, match=cause) as error:
        read_run(path)
    assert "DOE" not in str(error.value)
    assert not looks_readable(path)
    assert not looks_readable(tmp_path)


def test_damaged_dicom_and_folders_with_runs_look_readable(tmp_path):
    (tmp_path / "IM1").write_bytes(bytes(128) + b"DICM")
    write_images(tmp_path / "deep" / "run", FRAMES)
    assert looks_readable(tmp_path / "IM1")
    assert looks_readable(tmp_path)


def test_importing_io_loads_no_heavy_library():
    check = (
        "import sys, napari_xa_layers.io;"
        "print([name for name in ('matplotlib', 'av', 'pandas', 'napari') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", check], text=True).strip() == "[]"
