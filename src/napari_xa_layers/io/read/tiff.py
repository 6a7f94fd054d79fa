"""TIFF stacks: plain, ImageJ and OME."""

import math
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import Any, BinaryIO
from xml.etree import ElementTree

import numpy as np
import tifffile

from napari_xa_layers.core.calibration import Calibration
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.frames import Array, check_size, sample_frames
from napari_xa_layers.core.run import Run
from napari_xa_layers.io.arrays import (
    FRAMES_LAST_NOTE,
    as_viewers_show,
    grey_frames,
    has_frames_last,
    to_grey,
)
from napari_xa_layers.io.provenance import Provenance, hatched_boxes, restore_plane
from napari_xa_layers.io.quantities import (
    Times,
    even_times,
    plausible_calibration,
    plausible_times,
)
from napari_xa_layers.io.sources import SourceFile, read_exactly

_MM_PER_UNIT = {"m": 1e3, "cm": 10.0, "mm": 1.0, "nm": 1e-6} | dict.fromkeys(
    ("micron", "microns", "um", "µm", "μm", "\\u00b5m"), 1e-3
)
_MS_PER_UNIT = {"s": 1e3, "sec": 1e3, "ms": 1.0, "msec": 1.0, "min": 6e4}


def recognises(head: bytes) -> bool:
    return head.startswith((b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"))


def holds_stack(path: Path) -> bool:
    """Whether a file is a run of its own, rather than one frame of a folder."""
    with SourceFile(path).open() as file, _parsed(file) as tiff:
        page = tiff.pages.first
        is_ours = _provenance(tiff) is not None
        return (
            is_ours or _declared_count(tiff) > 1 or len(_frame_pages(tiff)) > 1 or _depth(page) > 1
        )


def read_provenance(path: Path) -> Provenance | None:
    with SourceFile(path).open() as file, _parsed(file) as tiff:
        return _provenance(tiff)


def page_layout(file: BinaryIO) -> tuple[tuple[int, ...], np.dtype[Any]]:
    """The size and type of a single-page file, which must be whole."""
    with _parsed(file) as tiff:
        return _checked_layout(tiff.pages.first, tiff.filehandle.size)


def check_whole(tiff: Any) -> None:
    """Raise for a file that is cut off, which tifffile would pad with zeros."""
    for page in _frame_pages(tiff):
        _checked_layout(page, tiff.filehandle.size)


def decode_single_page(file: BinaryIO) -> Array:
    with _parsed(file) as tiff:
        return _grey_levels(tiff.pages.first)


def read(path: Path) -> Run:
    source = SourceFile(path, "The TIFF file")
    with source.open() as file, _parsed(file) as tiff:
        shape, dtype = _checked_layout(tiff.pages.first, source.size)
        if tiff.is_shaped and has_frames_last(stored := tuple(tiff.shaped_metadata[0]["shape"])):
            check_size(tuple(sorted(stored)[-3:]))
            stack = np.moveaxis(tiff.asarray(maxworkers=1).squeeze(), -1, 0).copy()
            return Run(stack, files=(source.path,), notes=(FRAMES_LAST_NOTE,))
        look = _look(tiff.pages.first)
        count, read_frame = _index_frames(source, tiff)
        provenance = _provenance(tiff)
        calibration, times_ms = _ome_scales(tiff, count) if tiff.is_ome else _ij_scales(tiff, count)
    frames = grey_frames((count, *shape), dtype, read_frame)
    frames[0]  # a compression that cannot be decoded is refused now
    full_scale = 255.0 if dtype == np.uint8 else None
    if provenance:
        # Fiji keeps our comment when it converts the values to another depth.
        peak = sample_frames(frames, 3).max() if dtype == np.uint16 else 0
        if dtype != np.uint8 and peak <= (provenance.full_scale or 0):
            full_scale = provenance.full_scale
        if provenance.times_ms and len(provenance.times_ms) == count:
            times_ms = plausible_times(provenance.times_ms, count)
    run = Run(
        frames,
        calibration=restore_plane(calibration, provenance),
        times_ms=times_ms,
        full_scale=full_scale,
        hatched_boxes=hatched_boxes(provenance, frames),
        files=(source.path,),
    )
    return as_viewers_show(run, *look)


def read_look(file: BinaryIO) -> tuple[int, float | None]:
    with _parsed(file) as tiff:
        return _look(tiff.pages.first)


def _look(page: Any) -> tuple[int, float | None]:
    """The orientation, and a pixel's height over its width."""
    (across, x_units), (down, y_units) = (
        page.tags.valueof(f"{axis}Resolution", (1, 1)) for axis in "XY"
    )
    aspect = across * y_units / (down * x_units) if down * x_units else None
    return int(page.tags.valueof("Orientation", 1)), aspect


def _parsed(file: BinaryIO) -> Any:
    return tifffile.TiffFile(file, name="run")  # its log would quote the real name


def _provenance(tiff: Any) -> Provenance | None:
    return Provenance.parse((tiff.imagej_metadata or {}).get("Info"))


def _frame_pages(tiff: Any) -> list[Any]:
    check_size((len(tiff.pages), 1, 1))
    # Plain iteration ends quietly at a page that cannot be parsed.
    pages = [tiff.pages[index] for index in range(len(tiff.pages))]
    return [page for page in pages if not page.is_reduced]


def _depth(page: Any) -> int:
    """Frames within one page: tifffile stores an array of three or four frames as colour planes."""
    is_planar = page.axes == "SYX" and page.is_shaped
    return int(page.samplesperpixel) if is_planar else 1


def _declared_count(tiff: Any) -> int:
    """The number of frames in the description, or 0 where it gives none."""
    page = tiff.pages.first
    if tiff.is_ome:
        pixels = _ome_pixels(tiff)
        if pixels.find("{*}TiffData/{*}UUID") is not None and len(tiff.pages) == 1:
            return 0  # the other planes lie in other files
        lengths = [int(pixels.get(f"Size{axis}", 1)) for axis in "TZC"]
        lengths[2] = max(1, lengths[2] // page.samplesperpixel)
    elif tiff.is_imagej:
        described = tiff.imagej_metadata
        lengths = [int(described.get(axis, 1)) for axis in ("frames", "slices", "channels")]
        if math.prod(lengths) == 1:
            lengths = [int(described.get("images", 1))]
    elif tiff.is_shaped and _depth(page) == 1:
        lengths = [length for length in tiff.shaped_metadata[0]["shape"] if length > 1]
        lengths = lengths[: len(lengths) - sum(length > 1 for length in page.shape)] or [1]
    else:
        return 0
    if sum(length > 1 for length in lengths) > 1:
        raise InputError(
            "The TIFF file has more than one of frames, slices and channels; "
            "save one channel of one slice."
        )
    return math.prod(lengths)


def _index_frames(source: SourceFile, tiff: Any) -> tuple[int, Callable[[int], Array]]:
    first, declared = tiff.pages.first, _declared_count(tiff)
    check_size((declared or 1, 1, 1))
    pages = _frame_pages(tiff)
    if len(pages) == 1 and declared > 1 and first.is_final:
        return declared, _contiguous_reader(source, first, tiff.byteorder, declared)
    if len(pages) < declared or not _ends_properly(tiff):
        raise EOFError
    layouts = {_checked_layout(page, source.size) for page in pages}
    if len(layouts) > 1:
        raise InputError("The pages of the TIFF file differ in size or bit depth.")
    if len({(p.compression, p.predictor, p.samplesperpixel, _photometric(p)) for p in pages}) > 1:
        raise InputError(
            "The pages of the TIFF file are stored in different ways; it may be damaged."
        )
    gaps = np.diff([page.dataoffsets[0] for page in pages]) - first.nbytes
    if _overlap(pages) or (_provenance(tiff) and gaps.any()):  # ours lie end to end
        raise EOFError
    offsets, depth = [page.offset for page in pages], _depth(first) if len(pages) == 1 else 1

    def read_page(index: int) -> Array:
        with source.open() as file, _parsed(file) as reopened:
            reopened.filehandle.seek(offsets[index // depth])  # no walk along the pages before it
            page = tifffile.TiffPage(reopened, index=index // depth)
            return page.asarray(maxworkers=1)[index] if depth > 1 else _grey_levels(page)

    return len(pages) * depth, read_page


def _overlap(pages: list[Any]) -> bool:
    """Whether pixels lie where other pixels or a page's tags do, as after damage to an offset."""
    spans = [(page.offset, 12 * len(page.tags)) for page in pages]
    for page in pages:
        spans += zip(page.dataoffsets, page.databytecounts, strict=True)
    return any(start + length > later for (start, length), (later, _) in pairwise(sorted(spans)))


def _photometric(page: Any) -> int:
    """Without a usable tag, tifffile would take zero for white."""
    stated = page.tags.valueof("PhotometricInterpretation")
    return int(stated if isinstance(stated, int) else tifffile.PHOTOMETRIC.MINISBLACK)


def _ends_properly(tiff: Any) -> bool:
    """Whether the last page says that it is the last: tifffile stops quietly at a broken link."""
    tiff.filehandle.seek(tiff.pages.next_page_offset)
    return bool(tiff.filehandle.read(tiff.tiff.offsetsize) == bytes(tiff.tiff.offsetsize))


def _contiguous_reader(
    source: SourceFile, page: Any, byte_order: str, count: int
) -> Callable[[int], Array]:
    """Past 4 GB, ImageJ describes the first frame alone, and the others follow it."""
    start, length, shape = page.dataoffsets[0], page.nbytes, page.shape
    dtype = page.dtype.newbyteorder(byte_order)
    if start + count * length > source.size:
        raise EOFError

    def read_frame(index: int) -> Array:
        with source.open() as file:
            data = read_exactly(file, start + index * length, length)
        return np.frombuffer(data, dtype).reshape(shape).copy()

    return read_frame


def _checked_layout(page: Any, file_size: int) -> tuple[tuple[int, ...], np.dtype[Any]]:
    shape = page.imagelength, page.imagewidth
    check_size((1, *shape))
    pieces = list(zip(page.dataoffsets, page.databytecounts, strict=True))
    is_cut = any(not 0 < start < start + length <= file_size for start, length in pieces)
    is_raw = page.compression == 1 and not page.is_tiled and page.bitspersample in (8, 16, 32, 64)
    is_misdescribed = is_raw and sum(page.databytecounts) != page.nbytes
    if is_cut or is_misdescribed or len(pieces) != math.prod(page.chunked) or page.dtype is None:
        raise EOFError
    return shape, np.dtype(np.uint8 if page.dtype == bool else page.dtype)


def _grey_levels(page: Any) -> Array:
    pixels: Array = page.asarray(maxworkers=1)
    if page.axes == "SYX":
        pixels = np.moveaxis(pixels, 0, -1)
    if _photometric(page) == tifffile.PHOTOMETRIC.PALETTE and not page.parent.is_imagej:
        shift = 8 if page.colormap.max() > 255 else 0
        pixels = (page.colormap.T >> shift).astype(pixels.dtype)[pixels]
    if _photometric(page) == tifffile.PHOTOMETRIC.MINISWHITE and pixels.dtype.kind == "u":
        pixels = 2**page.bitspersample - 1 - pixels
    return to_grey(pixels)


def _ij_scales(tiff: Any, count: int) -> tuple[Calibration | None, Times | None]:
    described, tags = tiff.imagej_metadata or {}, tiff.pages.first.tags
    spacing_mm = []
    for tag, unit_key in (("YResolution", "yunit"), ("XResolution", "unit")):
        pixels, units = tags.valueof(tag, (0, 1))
        unit = str(described.get(unit_key, described.get("unit"))).lower()
        spacing_mm.append(_MM_PER_UNIT.get(unit, 0) * units / pixels if pixels else 0)
    interval = described.get("finterval")
    ms_per_unit = _MS_PER_UNIT.get(described.get("tunit", "s"), 0)
    return (
        plausible_calibration(spacing_mm, "unstated", "ImageJ pixel size"),
        even_times(interval * ms_per_unit if isinstance(interval, int | float) else None, count),
    )


def _ome_pixels(tiff: Any) -> ElementTree.Element:
    found = ElementTree.fromstring(tiff.ome_metadata).findall("{*}Image/{*}Pixels")
    if len(found) > 1 and any(pixels.get("SizeT", "1") != "1" for pixels in found):
        raise InputError("The OME-TIFF file holds several series; save each as a file of its own.")
    return found[0]


def _ome_scales(tiff: Any, count: int) -> tuple[Calibration | None, Times | None]:
    def amount(element: ElementTree.Element, name: str, unit: str, per: dict[str, float]) -> float:
        return float(element.get(name, "nan")) * per.get(element.get(f"{name}Unit", unit), math.nan)

    pixels = _ome_pixels(tiff)
    spacing_mm = [amount(pixels, f"PhysicalSize{axis}", "µm", _MM_PER_UNIT) for axis in "YX"]
    stamps = [amount(plane, "DeltaT", "s", _MS_PER_UNIT) for plane in pixels.findall("{*}Plane")]
    times_ms = plausible_times(stamps, count)
    if times_ms is None:
        times_ms = even_times(amount(pixels, "TimeIncrement", "s", _MS_PER_UNIT), count)
    return plausible_calibration(spacing_mm, "unstated", "OME pixel size"), times_ms
