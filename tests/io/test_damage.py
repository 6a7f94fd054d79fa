"""Seeded damage gives the right frames or an InputError, never other pixels."""

import numpy as np
import pytest
import tifffile
from built_files import ramp, set_number, write_dicom
from pydicom import uid

from napari_xa_layers import InputError, Run, find_runs, read_run
from napari_xa_layers.io import write_stack

FRAMES = ramp(5)
FACTS = {"ImagerPixelSpacing": [0.3, 0.3], "RWavePointer": [2], "ShutterShape": "CIRCULAR"} | {
    "CenterOfCircularShutter": [8, 12],
    "RadiusOfCircularShutter": 7,
}
SYNTAXES = [
    uid.ExplicitVRLittleEndian,
    uid.ImplicitVRLittleEndian,
    uid.DeflatedExplicitVRLittleEndian,
    uid.RLELossless,
    uid.JPEGLosslessSV1,
    uid.JPEGLSLossless,
    uid.JPEG2000Lossless,
]


def write_our_tiff(path):
    write_stack(path.with_suffix(".tif"), Run(FRAMES), FRAMES, role="original", record=None)
    path.with_suffix(".tif").rename(path)


WRITERS = {
    syntax.keyword: lambda path, syntax=syntax: write_dicom(path, FRAMES, syntax, **FACTS)
    for syntax in SYNTAXES
} | {
    "our tiff": write_our_tiff,
    "imagej": lambda path: tifffile.imwrite(path, FRAMES, imagej=True),
    "plain tiff": lambda path: tifffile.imwrite(path, FRAMES, metadata=None),
    "zipped tiff": lambda path: tifffile.imwrite(path, FRAMES, metadata=None, compression="zlib"),
    "ome": lambda path: tifffile.imwrite(path, FRAMES, ome=True),
    "npy": lambda path: np.save(path, FRAMES),
}
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def outcome(path):
    try:
        frames = np.asarray(read_run(path).frames)
    except InputError:
        return "refused"
    return "right" if np.array_equal(frames, FRAMES) else "wrong"


@pytest.mark.parametrize("kind", WRITERS)
def test_truncations(tmp_path, kind):
    path = tmp_path / "run.npy"
    WRITERS[kind](path)
    data = path.read_bytes()
    assert outcome(path) == "right"
    for length in [*np.random.default_rng(1).integers(len(data), size=120), *range(-16, 0)]:
        path.write_bytes(data[:length])
        assert outcome(path) != "wrong", length


@pytest.mark.parametrize("kind", [syntax.keyword for syntax in SYNTAXES if not syntax.is_deflated])
def test_mutated_dicom_headers(tmp_path, kind):
    path = tmp_path / "run"
    WRITERS[kind](path)
    data = path.read_bytes()
    header_end = data.index(b"\xe0\x7f\x10\x00") + (28 if b"\xfe\xff\x00\xe0" in data else 8)
    rng = np.random.default_rng(2)
    for position, value in rng.integers((128, 0), (header_end, 256), size=(300, 2)):
        path.write_bytes(data[:position] + bytes([value]) + data[position + 1 :])
        assert outcome(path) != "wrong", (position, value)
        assert find_runs(tmp_path) in ([], [path])


@pytest.mark.parametrize("syntax", [SYNTAXES[0], *SYNTAXES[3:]])
@pytest.mark.parametrize(
    "keyword", ["Rows", "Columns", "BitsAllocated", "BitsStored", "HighBit", "SamplesPerPixel"]
)
def test_misstated_pixel_layouts(tmp_path, syntax, keyword):
    path = write_dicom(tmp_path / "run", FRAMES, syntax)
    for number in (0, 1, 3, 8, 12, 15, 16, 17, 23, 25, 32, 48, 65535):
        set_number(path, keyword, number)
        assert outcome(path) != "wrong", number


@pytest.mark.parametrize("kind", ["our tiff", "plain tiff", "zipped tiff"])
def test_mutated_tiff_tags(tmp_path, kind):
    path = tmp_path / "run"
    WRITERS[kind](path)
    data = path.read_bytes()
    with tifffile.TiffFile(path) as tiff:
        tags = [tag for page in tiff.pages for tag in page.tags]
    if kind != "our tiff":  # in any other, an offset may slip into padding without a trace
        tags = [tag for tag in tags if tag.name != "StripOffsets"]
    positions = [tag.offset + i for tag in tags for i in range(12)]
    rng = np.random.default_rng(3)
    emptied = [(tag.offset + 4, 0) for tag in tags]  # a count of zero
    changed = zip(rng.choice(positions, 250), rng.choice([0, 1, 2, 64, 255], 250), strict=True)
    for position, value in [*emptied, *changed]:
        path.write_bytes(data[:position] + bytes([value]) + data[position + 1 :])
        assert outcome(path) != "wrong", (position, value)
