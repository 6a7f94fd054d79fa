"""H.264 films that play in a slide show, at the run's own rate."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import lru_cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from napari_xa_layers.core.calibration import Calibration
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.files import atomic_file
from napari_xa_layers.core.frames import (
    Array,
    Box,
    Frames,
    LazyFrames,
    checked_range,
)
from napari_xa_layers.core.progress import Progress, ignore_progress
from napari_xa_layers.core.run import ASSUMED_FRAMES_PER_S, Run
from napari_xa_layers.io.quantities import are_even
from napari_xa_layers.io.read.video import load_pyav
from napari_xa_layers.io.write.export import Export, find_window
from napari_xa_layers.io.write.figure import footer_text, scale_bar_of
from napari_xa_layers.io.write.framing import checked_crop
from napari_xa_layers.io.write.panels import Panel, describe_panels, panel_exports
from napari_xa_layers.io.write.privacy import blank_text

#: The largest picture that hardware decoders commonly play, (height, width).
_LARGEST_PX = (2160, 4096)
_PANELS_IN_A_ROW = 4
_SLOWEST = 16
_TICKS_PER_S = 90_000


def write_film(
    path: Path,
    run: Run,
    panels: Sequence[Panel],
    *,
    frame_range: range | None = None,
    crop: Box | None = None,
    slowed_by: float = 1.0,
    scale_bar: bool = True,
    footer: bool = True,
    overwrite: bool = False,
    progress: Progress = ignore_progress,
) -> None:
    """Write labelled panels side by side as MP4, with burnt-in text blanked.

    Parameters
    ----------
    path : Path
    run : Run
    panels : sequence of Panel
        As for `write_figure`.
    frame_range : range, optional
        The frames to write; all, if not given.
    crop : (top, left, bottom, right), optional
        In pixels.
    slowed_by : float
        2 plays at half the speed.
    scale_bar, footer : bool
        As in a picture. The bar is drawn only where the spacing is known.
    overwrite : bool
        Whether an existing file may be replaced.
    progress : callable, optional
        It is called with the share that is done.

    Returns
    -------
    None

    Examples
    --------
    >>> run = xa.make_phantom(size_px=128, frame_count=4).run
    >>> panels = [xa.io.Panel("original", run.frames, (0, 255))]
    >>> xa.io.write_film(Path("film.mp4"), run, panels, slowed_by=2)
    """
    load_pyav()
    if not 1 <= slowed_by <= _SLOWEST:
        raise InputError(f"A film can be slowed by a factor of 1 to {_SLOWEST}, not {slowed_by:g}.")
    indices = checked_range(frame_range, run.frames)
    exports = panel_exports(run, panels, indices)
    with atomic_file(Path(path), overwrite=overwrite) as partial:
        pictures = film_pictures(
            run, panels, indices, crop=crop, slowed_by=slowed_by, scale_bar=scale_bar, footer=footer
        )
        _encode(partial, pictures, exports[0], describe_panels(exports), progress, slowed_by)


def write(path: Path, export: Export, frames: Frames, progress: Progress) -> None:
    """Write one layer, unlabelled."""
    shown = LazyFrames(frames.shape, "f4", lambda i: export.as_shown(frames[i], export.indices[i]))
    export = replace(export, window=find_window(export, shown))
    part = checked_crop(None, export.run)
    pictures = _pictures(export, shown, part, _tile_size(export, part, 1, 1))
    provenance = export.provenance().model_copy(update={"is_timed": export.times_ms is not None})
    _encode(path, pictures, export, provenance.model_dump_json(), progress)


def _tile_size(
    export: Export, part: tuple[slice, slice], rows: int, columns: int
) -> tuple[int, int]:
    """(width, height) with square pixels, since players ignore any other shape."""
    sizes, aspect = np.array([side.stop - side.start for side in part]), export.row_to_column_size
    enlargement = min(np.divide(export.shape[1:], sizes))  # a part fills the whole frame's place
    height, width = enlargement * sizes * (aspect, 1) / min(aspect, 1)
    shrink = min(1, _LARGEST_PX[0] / (rows * height), _LARGEST_PX[1] / (columns * width))
    return max(1, round(width * shrink)), max(1, round(height * shrink))


def _pictures(
    export: Export, frames: Iterable[Array], part: tuple[slice, slice], size: tuple[int, int]
) -> Iterator[Image.Image]:
    black, white = export.window or (0, 1)
    for frame in (blank_text(frame, export.run) for frame in frames):
        grey = (
            np.clip((frame[part] - black) * (255 / (white - black)), 0, 255)
            .round()
            .astype(np.uint8)
        )
        yield Image.fromarray(grey).resize(size, Image.Resampling.BICUBIC)


def film_pictures(
    run: Run,
    panels: Sequence[Panel],
    frame_range: range,
    only: Sequence[int] | None = None,
    *,
    crop: Box | None,
    slowed_by: float,
    scale_bar: bool,
    footer: bool,
) -> Iterator[Image.Image]:
    """Yield the frames of a film or, for its preview, `only` some of them."""
    exports, part = panel_exports(run, panels, frame_range), checked_crop(crop, run)
    rows = math.ceil(len(exports) / _PANELS_IN_A_ROW)
    columns = math.ceil(len(exports) / rows)
    width, height = _tile_size(exports[0], part, rows, columns)
    strip = max(14, width // 16)
    lines = footer_text(exports).splitlines() if footer else []
    line_px, foot = 0.6 * strip, rows * (strip + height)
    sheet = Image.new("L", (columns * width, foot + math.ceil(len(lines) * line_px)))
    corners = [(i % columns * width, i // columns * (strip + height)) for i in range(len(exports))]
    labels = [export.role for export in exports]
    if exports[0].times_ms is None:
        labels[0] += f" (shown at {_shown_rate(exports[0]) / slowed_by:.3g} frames/s; rate unknown)"
    elif slowed_by != 1:
        labels[0] += f" ({slowed_by:g} times slower)"
    draw = ImageDraw.Draw(sheet)
    for label, (left, top) in zip(labels, corners, strict=True):
        font = _font_that_fits(label, 0.6 * strip, width)
        draw.text((left + width / 2, top + strip / 2), label, 255, font, "mm")
    for number, line in enumerate(lines):
        font = _font_that_fits(line, 0.7 * line_px, sheet.width)
        draw.text((sheet.width / 2, foot + (number + 0.5) * line_px), line, 200, font, "mm")
    indices = frame_range if only is None else only
    streams = [
        _pictures(
            export,
            map(export.as_shown, map(panel.frames.__getitem__, indices), indices),
            part,
            (width, height),
        )
        for export, panel in zip(exports, panels, strict=True)
    ]
    for tiles in zip(*streams, strict=True):
        if scale_bar and (calibration := exports[0].calibration):
            _draw_scale_bar(tiles[0], calibration, part[1].stop - part[1].start, 0.45 * strip)
        for tile, (left, top) in zip(tiles, corners, strict=True):
            sheet.paste(tile, (left, top + strip))
        yield sheet


def _draw_scale_bar(
    tile: Image.Image, calibration: Calibration, columns: int, font_px: float
) -> None:
    share, words = scale_bar_of(calibration, columns)
    draw, left, bottom = ImageDraw.Draw(tile), round(0.05 * tile.width), round(0.95 * tile.height)
    right, top = left + round(share * tile.width), bottom - max(2, round(font_px / 4))
    draw.rectangle((left - 1, top - 1, right, bottom + 1), fill=255, outline=0)
    font = _font_that_fits(words, font_px, 0.9 * tile.width)
    draw.text((left, top - 3), words, 255, font, "ld", stroke_width=1, stroke_fill=0)


@lru_cache(16)
def _font_that_fits(text: str, size_px: float, width_px: float) -> ImageFont.FreeTypeFont:
    """It is the pictures' font, since Pillow's own lacks signs such as "×"."""
    from matplotlib.font_manager import findfont

    font = ImageFont.truetype(findfont("DejaVu Sans"), size_px)
    share = min(1, 0.95 * width_px / (font.getlength(text) + 1))
    return font.font_variant(size=max(1, share * size_px))


def _shown_rate(export: Export) -> float:
    return export.run.display_frames_per_s or ASSUMED_FRAMES_PER_S


def _timeline(export: Export, slowed_by: float) -> tuple[Fraction, Fraction, list[int]]:
    """The frame rate, the length of a tick in seconds, and each frame's tick."""
    times_ms, count = export.times_ms, len(export.indices)
    rate = Fraction(_shown_rate(export) / slowed_by).limit_denominator(1001)
    if times_ms is not None:
        times_ms = times_ms * slowed_by
        rate = Fraction(1000 / np.median(np.diff(times_ms))).limit_denominator(1001)
    if times_ms is None or are_even(times_ms):
        return rate, 1 / rate, list(range(count))
    ticks = (times_ms * _TICKS_PER_S / 1000).round().astype(int).tolist()
    return rate, Fraction(1, _TICKS_PER_S), ticks


def _as_yuv420(picture: Image.Image) -> Array:
    """Luma in the video range of 16 to 235, over neutral chroma; the sides must be even."""
    grey = np.asarray(picture.point(lambda level: round(16 + level * 219 / 255)))
    grey = np.pad(grey, [(0, side % 2) for side in grey.shape], "edge")
    return np.pad(grey, [(0, len(grey) // 2), (0, 0)], constant_values=128)


def _encode(
    path: Path,
    pictures: Iterable[Image.Image],
    export: Export,
    comment: str,
    progress: Progress,
    slowed_by: float = 1.0,
) -> None:
    av = load_pyav()
    rate, tick_s, ticks = _timeline(export, slowed_by)
    with av.open(str(path.absolute()), "w", "mp4", options={"movflags": "faststart"}) as container:
        container.metadata["comment"] = comment
        # Without B-frames, the frames are stored in the order in which they are shown.
        options = {"crf": "16", "preset": "veryfast", "bf": "0", "g": "30"}
        stream = container.add_stream("libx264", rate, options, pix_fmt="yuv420p")
        stream.codec_context.time_base = tick_s
        for position, picture in enumerate(pictures):
            frame = av.VideoFrame.from_ndarray(_as_yuv420(picture), format="yuv420p")
            if position == 0:
                stream.codec_context.width, stream.codec_context.height = frame.width, frame.height
            frame.pts, frame.time_base = ticks[position], tick_s
            container.mux(stream.encode(frame))
            progress((position + 1) / len(ticks))
        container.mux(stream.encode())
