"""One page for one lesion: its picture, plot, values and calibration."""

import base64
from collections.abc import Sequence
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from napari_xa_layers.annotation.model import Heartbeat
from napari_xa_layers.core.chart import draw_chart
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.files import atomic_file
from napari_xa_layers.core.run import Run
from napari_xa_layers.core.version import __version__
from napari_xa_layers.core.windows import display_window
from napari_xa_layers.io import blank_text
from napari_xa_layers.io.write.figure import draw_scale_bar
from napari_xa_layers.io.write.privacy import describe_blanking
from napari_xa_layers.measurement.lumen.table import describe_lesion, lumen_sentences
from napari_xa_layers.vessels.lumen.result import LESION_COLOUR, Lumen
from napari_xa_layers.vessels.lumen.stenosis import Lesion

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_A4_INCHES = (8.27, 11.69)


def write_lesion_page(
    path: Path,
    run: Run,
    index: int,
    lumen: Lumen,
    lesion: Lesion,
    beat: Heartbeat | None = None,
    *,
    vessel: str = "",
    cautions: Sequence[str] = (),
    overwrite: bool = False,
) -> None:
    """Write a PDF, PNG or SVG, by the path's suffix. It holds no patient detail."""
    from matplotlib.figure import Figure

    if (kind := path.suffix.lower().lstrip(".")) not in ("pdf", "png", "svg"):
        raise InputError("A lesion's page must end in .pdf, .png or .svg.")
    figure = Figure(_A4_INCHES, layout="constrained")
    figure.get_layout_engine().set(rect=(0.06, 0.04, 0.88, 0.92))  # type: ignore[union-attr,call-arg]
    picture, plot, table = figure.subplots(3, height_ratios=(5, 2.2, 2.4))
    title = " · ".join(filter(None, [run.run_id, vessel, f"frame {index}", run.describe_angles()]))
    picture.set_title(title, parse_math=False)

    _draw_walls(picture, run, index, lumen, lesion)
    _draw_diameters(plot, lumen, lesion)

    frames = list(beat.lesions) if beat else []
    over = f"Median ± SD, {len(frames)} frames" if frames[1:] else ""
    cells = describe_lesion(lumen, lesion, beat)
    table.table(
        cells,
        colLabels=["", "This frame", over],
        cellLoc="left",
        colLoc="left",
        edges="horizontal",
        bbox=(0, 0.48, 1, 0.5),
    )
    notes = [
        *cautions,
        lumen.describe_unit(),
        f"Pixel spacing: {run.calibration.describe()}." if run.calibration else "",
        "Edited by the user." if lumen.corrections else "Fitted automatically, not edited.",
        *lumen_sentences(lumen, lesion),
        describe_blanking(run) if run.covered_boxes else "",
        f"napari-xa-layers {__version__}. Research software, not for diagnosis.",
    ]
    table.text(
        0, 0.4, "\n".join(filter(None, notes)), va="top", size=9, wrap=True, parse_math=False
    )
    table.set_axis_off()
    with atomic_file(path, overwrite=overwrite) as partial:
        figure.savefig(partial, format=kind, dpi=300)


def lesion_picture(run: Run, index: int, lumen: Lumen, lesion: Lesion | None) -> str:
    """Return the walls above the diameters, as a PNG in Base64."""
    from matplotlib.figure import Figure

    figure, file = Figure((3.6, 4.7)), BytesIO()
    _draw_walls(figure.add_axes((0, 0.234, 1, 0.766)), run, index, lumen, lesion)
    plot = figure.add_axes((0.13, 0.07, 0.86, 0.15))
    _draw_diameters(plot, lumen, lesion, has_legend=False)
    plot.tick_params(labelsize=6, pad=1, length=2)
    for axis in (plot.xaxis, plot.yaxis):
        axis.label.set_fontsize(6)
        axis.labelpad = 1
    figure.savefig(file, format="png", dpi=150)
    return base64.b64encode(file.getvalue()).decode()


def _draw_walls(axes: "Axes", run: Run, index: int, lumen: Lumen, lesion: Lesion | None) -> None:
    """A square around the trace. An arrow marks the narrowest place, and a dot the start."""
    frame = blank_text(np.asarray(run.frames[index]), run)
    spacing_mm, shape = np.array(run.working_calibration.spacing_mm), np.array(frame.shape)
    low, high = lumen.path.min(axis=0), lumen.path.max(axis=0)
    side_mm = ((high - low) * spacing_mm).max() + (shape * spacing_mm).max() / 6
    size = np.minimum(np.ceil(side_mm / spacing_mm), shape).astype(int)
    corner = np.clip(np.rint((low + high - size) / 2), 0, shape - size).astype(int)
    part = frame[corner[0] : corner[0] + size[0], corner[1] : corner[1] + size[1]]
    window, aspect = display_window(part, "original"), spacing_mm[0] / spacing_mm[1]
    axes.imshow(part, "gray", clim=window, aspect=aspect, interpolation="bicubic")
    axes.set(xticks=[], yticks=[])
    axes.autoscale(False)
    lumen.draw_walls(axes, corner)
    if lesion:
        along = np.gradient(lumen.path, axis=0)[lesion.narrowest]
        across = along[::-1] * [1, -1] / (np.hypot(*along) or 1)
        gap_px = np.hypot(*(lumen.walls[1] - lumen.walls[0]).T).max() * 0.7
        tip, tail = (
            (lumen.path[lesion.narrowest] - corner + away * across)[::-1]
            for away in (gap_px, gap_px + size.max() / 12)
        )
        axes.annotate("", tip, tail, arrowprops={"color": "white", "arrowstyle": "-|>", "lw": 1.5})
    if run.calibration:
        draw_scale_bar(axes, run.calibration, int(size[1]))


def _draw_diameters(
    axes: "Axes", lumen: Lumen, lesion: Lesion | None, has_legend: bool = True
) -> None:
    entries = draw_chart(axes, lumen.chart())
    axes.set_ylim(bottom=0)
    if lesion:
        at = lumen.along[lesion.narrowest]
        axes.axvline(at, color=LESION_COLOUR, linewidth=0.7, linestyle=":")
    if has_legend:
        axes.legend(entries.values(), entries, frameon=False, ncols=4, loc="lower right")
