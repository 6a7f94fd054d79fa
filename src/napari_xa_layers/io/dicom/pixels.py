"""The stored values of a DICOM image, one frame at a time."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from math import prod
from typing import Any, BinaryIO

import numpy as np
from pydicom import uid
from pydicom.encaps import encapsulate
from pydicom.pixels.decoders.base import get_decoder
from pydicom.pixels.processing import apply_color_lut

from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.frames import Array, LazyFrames, check_size
from napari_xa_layers.io import codestreams
from napari_xa_layers.io.arrays import grey_frames, to_grey
from napari_xa_layers.io.dicom import encapsulation
from napari_xa_layers.io.dicom.header import UNDEFINED_LENGTH, Header, Tags
from napari_xa_layers.io.sources import read_exactly

_ReadStored = Callable[[BinaryIO, int], Array]
#: A run up to this size is decoded once. In a longer one, each pass would push out what the next
#: one needs first.
_MOST_KEPT_BYTES = 32 * 2**20
_SAMPLES_OF = {"MONOCHROME1": 1, "MONOCHROME2": 1, "PALETTE COLOR": 1} | dict.fromkeys(
    ("RGB", "YBR_FULL", "YBR_FULL_422", "YBR_RCT", "YBR_ICT"), 3
)


@dataclass(frozen=True)
class Layout:
    """What the header says of each frame."""

    shape: tuple[int, int]
    samples: int
    sample_bytes: int
    bits_stored: int
    is_signed: bool
    photometric: str
    is_planar: bool
    #: HighBit contradicts BitsStored, so no bit may be taken for junk.
    is_depth_doubtful: bool

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(f"{'i' if self.is_signed else 'u'}{self.sample_bytes}")

    @property
    def full_scale(self) -> float:
        return 2.0**self.bits_stored - 1


def read_layout(tags: Tags) -> Layout:
    def whole(name: str, default: int = 0) -> int:
        number = tags.number(name)
        return default if number is None else int(number)

    shape, allocated = (whole("Rows"), whole("Columns")), whole("BitsAllocated")
    samples, stored = whole("SamplesPerPixel", 1), whole("BitsStored", allocated)
    photometric = tags.text("PhotometricInterpretation").upper()
    photometric = photometric or ("RGB" if samples == 3 else "MONOCHROME2")
    if min(shape) < 1:
        raise InputError("The DICOM header gives no number of rows and columns.")
    check_size((max(1, whole("NumberOfFrames")), *shape))
    if allocated not in (8, 16, 32) or not 1 <= stored <= allocated:
        raise InputError(f"DICOM pixels of {stored} bits stored in {allocated} cannot be read.")
    if _SAMPLES_OF.get(photometric) != samples or whole("PixelRepresentation") > 1:
        raise InputError("The DICOM header describes a kind of pixel that cannot be read.")
    return Layout(
        shape,
        samples,
        allocated // 8,
        stored,
        is_signed=whole("PixelRepresentation") == 1,
        photometric=photometric,
        is_planar=whole("PlanarConfiguration") == 1,
        is_depth_doubtful=whole("HighBit", stored - 1) != stored - 1,
    )


def open_frames(header: Header, layout: Layout) -> LazyFrames:
    """Check that every frame is whole, and return them undecoded."""
    is_compressed = header.pixel_length == UNDEFINED_LENGTH
    count, read_stored = (_compressed if is_compressed else _native)(header, layout)
    palette = header.tags.datasets[0] if layout.photometric == "PALETTE COLOR" else None
    if is_compressed and count * prod(layout.shape) * layout.sample_bytes <= _MOST_KEPT_BYTES:
        read_stored = _remembering(read_stored)

    def read_frame(index: int) -> Array:
        with header.open() as file:
            frame = _meaningful_bits(read_stored(file, index), layout)
            if palette is not None:
                colours = apply_color_lut(frame, palette)
                frame = colours >> max(0, 8 * colours.itemsize - layout.bits_stored)
            return frame

    return grey_frames((count, *layout.shape), layout.dtype, read_frame)


def _remembering(read_stored: _ReadStored) -> _ReadStored:
    def read_once(file: BinaryIO, index: int) -> Array:
        if index not in (decoded := _decoded_frames(key)):
            decoded[index] = read_stored(file, index)
        return decoded[index]

    key = object()
    return read_once


@lru_cache(1)
def _decoded_frames(_key: object) -> dict[int, Array]:
    """Only the run that was read last keeps its frames, however many are open."""
    return {}


def _native(header: Header, layout: Layout) -> tuple[int, _ReadStored]:
    rows, columns = layout.shape
    is_subsampled = layout.photometric == "YBR_FULL_422"
    length = rows * columns * layout.sample_bytes * (2 if is_subsampled else layout.samples)
    start = header.pixel_offset or 0
    if start + header.pixel_length > header.size:
        raise InputError(f"{header.source.subject} is cut off inside a frame.")
    count = int(header.tags.number("NumberOfFrames") or 0) or header.pixel_length // length
    # Less than a row or column for each frame is padding; more means that the size is misstated.
    if not 0 <= header.pixel_length - count * length < max(2, count * min(rows, columns)):
        raise InputError(
            f"The header declares {count} frames of {rows} × {columns} pixels, but there are "
            f"pixels for {header.pixel_length / length:.4g}."
        )
    syntax = uid.ExplicitVRLittleEndian if header.is_little_endian else uid.ExplicitVRBigEndian

    def read_stored(file: BinaryIO, index: int) -> Array:
        if is_subsampled:  # Y Y Cb Cr, of which pydicom misplaces a single frame's
            stored = read_exactly(file, start + index * length, length)
            return np.frombuffer(stored, layout.dtype).reshape(-1, 4)[:, :2].reshape(layout.shape)
        file.seek(start)
        return _by_pydicom(syntax, file, layout, index, count, pixel_vr=header.pixel_vr or "OW")

    return count, read_stored


def _compressed(header: Header, layout: Layout) -> tuple[int, _ReadStored]:
    syntax = header.tags.text("TransferSyntaxUID")
    if syntax in uid.MPEGTransferSyntaxes:
        raise InputError("DICOM that wraps an MPEG video cannot be read; export it as MP4.")
    is_rle = syntax == uid.RLELossless
    declared = int(header.tags.number("NumberOfFrames") or 1)
    check = encapsulation.check_rle if is_rle else encapsulation.check_jpeg
    with header.open() as file:
        frames = encapsulation.index_frames(
            file, header.pixel_offset or 0, header.size, declared, is_rle=is_rle
        )
        for index, fragments in enumerate(frames):
            check(file, fragments, layout.shape, index)

    def read_stored(file: BinaryIO, index: int) -> Array:
        stream = encapsulation.read_stream(file, frames[index])
        if is_rle:
            return _by_pydicom(uid.RLELossless, encapsulate([stream]), layout, 0, 1)
        frame = codestreams.decode(stream)
        if frame.itemsize > layout.sample_bytes and frame.max() > layout.full_scale:
            raise InputError(f"Frame {index} has more bits than the header says.")
        return _luma_of_decoded(frame) if frame.ndim == 3 else frame

    return len(frames), read_stored


def _by_pydicom(
    syntax: uid.UID, source: BinaryIO | bytes, layout: Layout, index: int, count: int, **more: Any
) -> Array:
    """Decode one frame to its stored bits, all of them, in one channel."""
    more.update(
        number_of_frames=count,
        rows=layout.shape[0],
        columns=layout.shape[1],
        samples_per_pixel=layout.samples,
        bits_allocated=8 * layout.sample_bytes,
        bits_stored=8 * layout.sample_bytes,
        pixel_representation=0,
        photometric_interpretation=layout.photometric,
        planar_configuration=int(layout.is_planar),
        pixel_keyword="PixelData",
    )
    frame, _ = get_decoder(syntax).as_array(source, index=index, raw=True, **more)
    return to_grey(frame) if layout.samples == 1 or layout.photometric == "RGB" else frame[..., 0]


def _luma_of_decoded(frame: Array) -> Array:
    """Headers often misname a JPEG's colour space; in a grey picture the channels show it."""
    first, second, third = np.moveaxis(frame[::4, ::4].astype(np.float32), -1, 0)
    as_ybr = np.abs(second - 128).mean() + np.abs(third - 128).mean()
    as_rgb = np.abs(second - first).mean() + np.abs(third - first).mean()
    return frame[..., 0] if as_ybr < as_rgb else to_grey(frame)


def _meaningful_bits(stored: Array, layout: Layout) -> Array:
    """Mask to BitsStored, extend the sign, and turn MONOCHROME1 over."""
    spare = 8 * layout.sample_bytes - layout.bits_stored
    frame = stored.astype(layout.dtype)
    if spare:
        frame <<= spare
        frame >>= spare
        if layout.is_depth_doubtful and not np.array_equal(frame, stored.astype(layout.dtype)):
            raise InputError("BitsStored and HighBit disagree on which bits hold the image.")
    if layout.photometric != "MONOCHROME1":
        return frame
    # Signed values turn over within their own range, which 2**bits - 1 - v would leave.
    return ~frame if layout.is_signed else 2**layout.bits_stored - 1 - frame
