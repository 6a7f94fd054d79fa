"""One page for one lesion: its picture, plot, figures and calibration."""

from pathlib import Path

import numpy as np

from napari_xa_layers.annotation.model import Heartbeat
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.files import atomic_file
from napari_xa_layers.core.run import Run
from napari_xa_layers.core.version import __version__
from napari_xa_layers.core.windows import display_window
from napari_xa_layers.io import blank_text
from napari_xa_layers.io.write.privacy import describe_blanking
from napari_xa_layers.measurement.chart import draw_chart
from napari_xa_layers.measurement.lumen_table import (
    LESION_COLOUR,
    describe_lesion,
    describe_unit,
    lumen_chart,
    lumen_sentences,
    section_colours,
)
from napari_xa_layers.vessels.lumen import Lumen
from napari_xa_layers.vessels.paths import window_around
from napari_xa_layers.vessels.stenosis import Lesion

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

    frame = blank_text(np.asarray(run.frames[index]), run)
    part = window_around(np.rint(lumen.path).astype(int), max(frame.shape) / 12)
    row_mm, column_mm = run.working_calibration.spacing_mm
    window = display_window(frame[part], "original")
    picture.imshow(frame, "gray", clim=window, aspect=row_mm / column_mm, interpolation="bicubic")
    rows, columns = (side.indices(length) for side, length in zip(part, frame.shape, strict=True))
    picture.set(
        xlim=(columns[0], columns[1] - 1), ylim=(rows[1] - 1, rows[0]), xticks=[], yticks=[]
    )
    for colour, on in section_colours(lumen).values():
        for wall in np.where(on[:, None], lumen.walls, np.nan):
            picture.plot(*wall.T[::-1], color=colour, linewidth=0.7)
    picture.plot(*lumen.path[0, ::-1], "w.", label="start of the plot")
    picture.legend(loc="lower right", fontsize=7)

    entries = draw_chart(plot, lumen_chart(lumen))
    plot.set_ylim(bottom=0)
    plot.axvline(lumen.along[lesion.narrowest], color=LESION_COLOUR, linewidth=0.7, linestyle=":")
    plot.legend(entries.values(), entries, frameon=False, ncols=4, loc="lower right")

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
        describe_unit(lumen),
        f"Pixel spacing: {run.calibration.describe()}." if run.calibration else "",
        "Corrected by the user." if lumen.corrections else "Fitted automatically, not corrected.",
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
