"""ImageJ TIFF, which Fiji opens with its spacing and frame interval, at any size."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from napari_xa_layers.core.frames import Array, Frames
from napari_xa_layers.core.progress import Progress
from napari_xa_layers.core.windows import Window
from napari_xa_layers.io.quantities import are_even
from napari_xa_layers.io.write.export import Export, WindowFinder, each_frame
from napari_xa_layers.io.write.privacy import blank_text

#: Offsets have 32 bits. Past this, only the first frame is described, as ImageJ itself does.
FULLY_INDEXED_BYTES = 2**32 - 2**25


def write(path: Path, export: Export, frames: Frames, progress: Progress) -> None:
    with stream(path, export) as add:
        for frame in each_frame(frames, progress):
            add(frame)


@contextmanager
def stream(path: Path, export: Export) -> Iterator[Callable[[Array], None]]:
    """Lay the whole file out, then fill in each frame as it comes."""
    is_native = export.dtype in (np.uint8, np.uint16)
    dtype = np.dtype(export.dtype if is_native else np.float32).newbyteorder("<")
    place = tifffile.imwrite(
        path,
        shape=export.shape,
        dtype=dtype,
        byteorder="<",
        imagej=True,
        photometric="minisblack",
        truncate=int(np.prod(export.shape)) * dtype.itemsize > FULLY_INDEXED_BYTES,
        returnoffset=True,
        **_scales(export),
    )
    assert place is not None
    offset = place[0]
    finder, positions = WindowFinder(export), count()
    with path.open("r+b") as file:
        file.seek(offset)

        def add(frame: Array) -> None:
            frame = blank_text(frame, export.run)
            finder.see(next(positions), frame)
            file.write(np.ascontiguousarray(frame, dtype).data)

        yield add
        # Fiji would take its window from the first frame, where no vessel shows yet.
        file.seek(0)
        file.seek(file.read(offset).index(_window_lines((0, 1))))
        file.write(_window_lines(finder.window()))


def _window_entries(window: Window) -> dict[str, str]:
    return {"min": f"{window[0]:+.8e}", "max": f"{window[1]:+.8e}"}


def _window_lines(window: Window) -> bytes:
    return "\n".join(map("=".join, _window_entries(window).items())).encode()


def _scales(export: Export) -> dict[str, Any]:
    provenance, times_ms = export.provenance(), export.times_ms
    metadata: dict[str, Any] = {"axes": "TYX", **_window_entries((0, 1))}
    if times_ms is not None:
        metadata["finterval"] = float(np.median(np.diff(times_ms))) / 1000
        metadata["fps"] = 1 / metadata["finterval"]
        if not are_even(times_ms):
            provenance = provenance.model_copy(update={"times_ms": tuple(times_ms.tolist())})
    metadata["Info"] = provenance.model_dump_json()
    if export.calibration is None:
        return {"metadata": metadata, "resolution": (1, 1 / export.run.pixel_aspect)}
    row_mm, column_mm = export.calibration.spacing_mm
    return {"metadata": metadata | {"unit": "mm"}, "resolution": (1 / column_mm, 1 / row_mm)}
