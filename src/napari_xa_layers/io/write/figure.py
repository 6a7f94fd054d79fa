"""PNG and SVG figures of chosen frames and layers."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from napari_xa_layers.core.calibration import PLANE_WORDS, Calibration
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.files import atomic_file
from napari_xa_layers.core.run import Run
from napari_xa_layers.core.version import __version__
from napari_xa_layers.io.write.export import Export
from napari_xa_layers.io.write.panels import Panel, describe_panels, panel_exports
from napari_xa_layers.io.write.privacy import text_blanker

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MAX_TILES = 64
_TILE_INCHES = 2.6
_DOTS_PER_INCH = 200
_CAPTION_INCHES = 0.4


def write_figure(
    path: Path,
    run: Run,
    panels: Sequence[Panel],
    frame_indices: Sequence[int],
    *,
    overwrite: bool = False,
) -> None:
    """Write a row for each panel and a column for each frame; for one frame, a single row.

    A panel's frames share its window. Burnt-in text is blanked, and a scale bar is drawn only
    where the spacing is known.
    """
    path = Path(path)
    kind = path.suffix.lower()
    if kind not in (".png", ".svg"):
        raise InputError("A figure's name must end in .png or .svg.")
    exports = panel_exports(run, panels, range(run.frame_count))
    if not 1 <= len(panels) * len(frame_indices) <= MAX_TILES:
        raise InputError(
            f"A figure holds between 1 and {MAX_TILES} pictures, "
            f"not {len(panels) * len(frame_indices)}."
        )
    if outside := [index for index in frame_indices if not 0 <= index < run.frame_count]:
        raise InputError(f"There is no frame {outside[0]}; use 0 to {run.frame_count - 1}.")
    metadata = {"Description": describe_panels(exports)}
    with atomic_file(path, overwrite=overwrite) as partial:
        figure = _draw(exports, panels, frame_indices)
        figure.savefig(partial, format=kind[1:], metadata=metadata, bbox_inches="tight")


def _draw(exports: Sequence[Export], panels: Sequence[Panel], indices: Sequence[int]) -> "Figure":
    from matplotlib.figure import Figure  # pyplot works on the main thread only

    run, calibration = exports[0].run, exports[0].calibration
    row_mm, column_mm = calibration.spacing_mm if calibration else (1, 1)
    tallness = min(3, max(1 / 3, run.frame_shape[0] * row_mm / (run.frame_shape[1] * column_mm)))
    is_row = len(indices) == 1
    rows, columns = (1, len(panels)) if is_row else (len(panels), len(indices))
    width = columns * _TILE_INCHES + (0.2 if is_row else 1.0)
    height = rows * _TILE_INCHES * tallness + (0.7 if is_row else 0.3) + _CAPTION_INCHES
    figure = Figure((width, height), dpi=_DOTS_PER_INCH, layout="compressed", facecolor="white")
    grid = figure.subplots(rows, columns, squeeze=False).reshape(len(panels), len(indices))
    blank = text_blanker(run)
    for export, panel, tiles in zip(exports, panels, grid, strict=True):
        for index, axes in zip(indices, tiles, strict=True):
            frame = blank(export.as_shown(panel.frames[index], index))
            shown = axes.imshow(frame, "gray", clim=export.window, aspect=row_mm / column_mm)
            axes.set(xticks=[], yticks=[])
        side = "bottom" if is_row else "right"
        bar = figure.colorbar(shown, ax=list(tiles), location=side, shrink=0.85, pad=0.015)
        bar.ax.tick_params(labelsize=7)
        set_label = tiles[0].set_title if is_row else tiles[0].set_ylabel
        set_label(export.role, fontsize=10, parse_math=False)
    for index, axes in () if is_row else zip(indices, grid[0], strict=True):
        axes.set_title(_moment(run, index), fontsize=10)
    if calibration:
        _draw_scale_bar(grid[0, 0], calibration, run.frame_shape[1])
    figure.supxlabel(_caption(exports, indices), fontsize=6, color="0.3", parse_math=False)
    return figure


def _moment(run: Run, index: int) -> str:
    time = "" if run.times_ms is None else f" ({run.times_ms[index] / 1000:.2f} s)"
    return f"frame {index}{time}"


def _caption(exports: Sequence[Export], indices: Sequence[int]) -> str:
    run, calibration = exports[0].run, exports[0].calibration
    methods = dict.fromkeys(export.record.method for export in exports if export.record)
    moment = [_moment(run, indices[0])] if len(indices) == 1 else []
    made = " · ".join([run.run_id, *moment, *methods, f"napari-xa-layers {__version__}"])
    return f"{made}\nPixel spacing {calibration.describe() if calibration else 'unknown'}"


def _draw_scale_bar(axes: "Axes", calibration: Calibration, columns: int) -> None:
    width_mm = columns * calibration.spacing_mm[1]
    decade = 10.0 ** math.floor(math.log10(width_mm / 4))
    length_mm = max(step * decade for step in (1, 2, 5) if step * decade <= width_mm / 4 * 1.001)
    where = PLANE_WORDS[calibration.plane]
    backing = {"facecolor": "black", "edgecolor": "none", "alpha": 0.55, "pad": 1.5}
    ends = 0.05, 0.05 + length_mm / width_mm
    placed: dict[str, Any] = {"transform": axes.transAxes}
    for colour, thickness in (("black", 4), ("white", 2.5)):
        axes.plot(ends, (0.05, 0.05), color=colour, lw=thickness, solid_capstyle="butt", **placed)
    axes.text(0.055, 0.085, f"{length_mm:g} mm{where}", color="w", size=7, bbox=backing, **placed)
