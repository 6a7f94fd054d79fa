"""PNG and SVG pictures of chosen frames and layers."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from napari_xa_layers.core.calibration import PLANE_WORDS, Calibration
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.files import atomic_file
from napari_xa_layers.core.frames import Box
from napari_xa_layers.core.run import Run
from napari_xa_layers.core.version import __version__
from napari_xa_layers.io.write.export import Export
from napari_xa_layers.io.write.framing import Drawing, PictureStyle, checked_crop
from napari_xa_layers.io.write.panels import Panel, describe_panels, panel_exports
from napari_xa_layers.io.write.privacy import blank_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MAX_TILES = 64
_TILE_INCHES = 2.6
_WORDS: dict[str, Any] = {
    "color": "w",
    "size": 7,
    "bbox": {"facecolor": "black", "edgecolor": "none", "alpha": 0.55, "pad": 1.5},
}


def write_figure(
    path: Path,
    run: Run,
    panels: Sequence[Panel],
    frame_indices: Sequence[int],
    *,
    crop: Box | None = None,
    style: PictureStyle | None = None,
    overwrite: bool = False,
) -> None:
    """Write a row for each panel and a column for each frame; for one frame, a single row.

    A panel's frames share its window. Burnt-in text is blanked, and a scale bar is drawn only
    where the spacing is known.

    Parameters
    ----------
    path : Path
        It ends in .png, .svg or .pdf.
    run : Run
    panels : sequence of Panel
        Each has a label, (T, Y, X) frames, and the grey levels of black and white.
    frame_indices : sequence of int
    crop : (top, left, bottom, right), optional
        In pixels.
    style : PictureStyle, optional
    overwrite : bool
        Whether an existing file may be replaced.

    Returns
    -------
    None

    Examples
    --------
    >>> run = xa.make_phantom(size_px=128, frame_count=4).run
    >>> panels = [xa.io.Panel("original", run.frames, (0, 255))]
    >>> xa.io.write_figure(Path("figure.png"), run, panels, [1, 3])
    """
    path = Path(path)
    kind = path.suffix.lower()
    if kind not in (".png", ".svg"):
        raise InputError("A picture's name must end in .png or .svg.")
    exports = panel_exports(run, panels, range(run.frame_count))
    if not 1 <= len(panels) * len(frame_indices) <= MAX_TILES:
        raise InputError(
            f"A picture holds between 1 and {MAX_TILES} tiles, "
            f"not {len(panels) * len(frame_indices)}."
        )
    if outside := [index for index in frame_indices if not 0 <= index < run.frame_count]:
        raise InputError(f"There is no frame {outside[0]}; use 0 to {run.frame_count - 1}.")
    metadata = {"Description": describe_panels(exports)}
    with atomic_file(path, overwrite=overwrite) as partial:
        figure = _draw(
            exports, frame_indices, panels, checked_crop(crop, run), style or PictureStyle()
        )
        figure.savefig(partial, format=kind[1:], metadata=metadata)


def _draw(
    exports: Sequence[Export],
    indices: Sequence[int],
    panels: Sequence[Panel],
    part: tuple[slice, slice],
    style: PictureStyle,
) -> "Figure":
    from matplotlib.figure import Figure  # pyplot works on the main thread only

    run, calibration = exports[0].run, exports[0].calibration
    (rows_px, columns_px), aspect = (
        (side.stop - side.start for side in part),
        exports[0].row_to_column_size,
    )
    is_row = len(indices) == 1
    rows, columns = (1, len(panels)) if is_row else (len(panels), len(indices))
    width = style.width_mm / 25.4 if style.width_mm else columns * _TILE_INCHES
    tile = (width - (0 if is_row else 0.2 + 0.5 * style.colour_bar)) / columns
    height = rows * max(tile, 0.2) * min(3, rows_px * aspect / columns_px) + 0.25
    height += 0.4 * (style.colour_bar and is_row) + 0.4 * style.footer
    figure = Figure((width, height), dpi=style.dpi, layout="compressed", facecolor="white")
    grid = figure.subplots(rows, columns, squeeze=False).reshape(len(panels), len(indices))
    for export, panel, tiles in zip(exports, panels, grid, strict=True):
        for index, axes in zip(indices, tiles, strict=True):
            # Cut first: an SVG file would hold what is merely out of view.
            frame = blank_text(export.as_shown(panel.frames[index], index), run)[part]
            shown = axes.imshow(
                frame, "gray", clim=export.window, aspect=aspect, interpolation="bicubic"
            )
            axes.set(xticks=[], yticks=[])
            axes.autoscale(False)
            for drawing in style.drawings.get(index, ()):
                _draw_overlay(axes, drawing, part, aspect)
        if style.colour_bar:
            side = "bottom" if is_row else "right"
            bar = figure.colorbar(shown, ax=list(tiles), location=side, shrink=0.85, pad=0.015)
            bar.ax.tick_params(labelsize=7)
        set_label = tiles[0].set_title if is_row else tiles[0].set_ylabel
        set_label(export.role, fontsize=9, parse_math=False)
    for index, axes in () if is_row else zip(indices, grid[0], strict=True):
        axes.set_title(_moment(run, index), fontsize=9)
    if calibration and style.scale_bar:
        draw_scale_bar(grid[0, 0], calibration, columns_px)
    if style.angles and run.angles_deg:
        first = grid[0, 0]
        first.text(0.03, 0.97, run.describe_angles(), va="top", transform=first.transAxes, **_WORDS)
    if style.footer:
        figure.supxlabel(
            footer_text(exports, indices), fontsize=6, color="0.3", parse_math=False, wrap=True
        )
    return figure


def _draw_overlay(axes: "Axes", drawing: Drawing, part: tuple[slice, slice], aspect: float) -> None:
    from matplotlib.collections import LineCollection

    corner = np.array([side.start for side in part])
    if drawing.colours is not None:
        axes.imshow(drawing.colours[part], aspect=aspect, interpolation="nearest")
    if drawing.lines:
        ends, colours = drawing.lines
        axes.add_collection(
            LineCollection(list((ends - corner)[..., ::-1]), colors=colours, linewidths=0.6)
        )
    for words, (row, column) in drawing.labels:
        axes.text(
            column - corner[1], row - corner[0], words, clip_on=True, parse_math=False, **_WORDS
        )


def _moment(run: Run, index: int) -> str:
    time = "" if run.times_ms is None else f" ({run.times_ms[index] / 1000:.2f} s)"
    return f"frame {index}{time}"


def footer_text(exports: Sequence[Export], indices: Sequence[int] = ()) -> str:
    run, calibration = exports[0].run, exports[0].calibration
    methods = dict.fromkeys(export.record.method for export in exports if export.record)
    moment = [_moment(run, indices[0])] if len(indices) == 1 else []
    made = " · ".join([run.run_id, *moment, *methods, f"napari-xa-layers {__version__}"])
    spacing = f"Pixel spacing {calibration.describe() if calibration else 'unknown'}"
    return "\n".join([made, spacing + ". Hatched: covered text" * bool(run.covered_boxes)])


def scale_bar_of(calibration: Calibration, columns: int) -> tuple[float, str]:
    """Return a round length as a share of so many columns of pixels, and in words."""
    width_mm = columns * calibration.spacing_mm[1]
    decade = 10.0 ** math.floor(math.log10(width_mm / 4))
    length_mm = max(step * decade for step in (1, 2, 5) if step * decade <= width_mm / 4 * 1.001)
    return length_mm / width_mm, f"{length_mm:g} mm{PLANE_WORDS[calibration.plane]}"


def draw_scale_bar(axes: "Axes", calibration: Calibration, columns: int) -> None:
    """Draw it on axes that show so many columns of pixels."""
    share, words = scale_bar_of(calibration, columns)
    ends = 0.05, 0.05 + share
    placed: dict[str, Any] = {"transform": axes.transAxes}
    for colour, thickness in (("black", 4), ("white", 2.5)):
        axes.plot(ends, (0.05, 0.05), color=colour, lw=thickness, solid_capstyle="butt", **placed)
    axes.text(0.055, 0.085, words, **_WORDS, **placed)
