"""Scoring the layers of an annotated run, and the rows that say what is behind each value."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, Self

import numpy as np

from napari_xa_layers.annotation import ALL_VESSELS, Case
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.frames import Array
from napari_xa_layers.core.layers import Layers
from napari_xa_layers.core.record import SeparationRecord
from napari_xa_layers.core.run import Run
from napari_xa_layers.core.version import __version__
from napari_xa_layers.measurement.contrast.summary import FrameScore, Summary, summarise
from napari_xa_layers.measurement.contrast.values import MEASURES, Contrast
from napari_xa_layers.measurement.lumen.table import vessel_columns

UNDEFINED = "undefined"


@dataclass(frozen=True, eq=False)
class LayerSource:
    """An image layer of a run's shape."""

    #: What tables call it: `original`, `vessel` and so on, or a name free of patient details.
    name: str
    #: Returns a frame, or None where the layer has none yet.
    read: Callable[[int], Array | None]
    record: SeparationRecord | None = None
    is_vessel_layer: bool = False
    #: Returns the sum of the three layers of a frame, for a vessel layer.
    read_sum: Callable[[int], Array] | None = None
    #: Further settings behind the layer, such as β.
    settings: Mapping[str, float] = field(default_factory=dict)
    #: Whether the layer was made from something that has changed since.
    stale: bool = False

    @classmethod
    def of_vessel_layer(cls, layers: Layers, run: Run) -> Self:
        if layers.vessel.shape != run.frames.shape:
            raise InputError(
                f"The layers have shape {layers.vessel.shape}, but the run has {run.frames.shape}."
            )

        def read_sum(index: int) -> Array:
            return np.asarray(layers.breathing[index] + layers.static[index] + layers.vessel[index])

        return cls("vessel", layers.vessel.__getitem__, layers.record, True, read_sum)

    @property
    def label(self) -> str:
        """For example "sw-cf vessel"."""
        return f"{self.record.method} {self.name}" if self.record else self.name

    def is_warm_up(self, index: int) -> bool:
        return self.record is not None and self.record.is_warm_up(index)


def score_layer(
    case: Case, layer: LayerSource, index: int, vessel: str = ALL_VESSELS
) -> FrameScore:
    """Measure one frame of a layer on that frame's regions."""
    image = layer.read(index)
    if image is None:
        missing = [
            n for n, m in MEASURES.items() if layer.is_vessel_layer or not m.for_vessel_layer
        ]
        reason = "the frame is not separated yet"
        reasons = dict.fromkeys(missing, reason)
        return FrameScore(index, dict.fromkeys(MEASURES), reasons, skipped=reason)
    contrast = Contrast(
        image,
        case.regions(index, vessel),
        np.asarray(case.run.frames_without_ink[index]) if layer.is_vessel_layer else None,
        layer.read_sum(index) if layer.read_sum else None,
    )
    return FrameScore.of(contrast, index, layer.is_warm_up(index))


def frame_rows(case: Case, layers: Iterable[LayerSource], index: int) -> list[dict[str, Any]]:
    """Return a frame's rows: one per layer for all vessels, and one more per named vessel."""
    named = case.annotations.frame(index).vessels
    vessels = [ALL_VESSELS, *(vessel for vessel in named if case.has_regions(index, vessel))]
    lesions = {vessel: vessel_columns(case, index, vessel) for vessel in vessels}
    return [
        table_row(case, layer, score_layer(case, layer, index, vessel), vessel)
        | (lesions[vessel] if layer.name == "original" else {})
        for layer in layers
        for vessel in vessels
    ]


def table_row(case: Case, layer: LayerSource, score: FrameScore, vessel: str) -> dict[str, Any]:
    """Return a score with the settings and calibration behind it."""
    run, record = case.run, layer.record
    parameters = {**(record.parameters if record else {}), **layer.settings}
    return {
        "run": run.run_id,
        "frame": score.frame,
        "time_ms": None if run.times_ms is None else run.times_ms[score.frame],
        "vessel": vessel,
        "layer": layer.name,
        "method": record and record.method,
        **score.figures,
        "note": "; ".join(dict.fromkeys(score.reasons.values())),
        "warm_up": score.is_warm_up,
        "stale": layer.stale,
        **case.describe(score.frame, vessel),
        "bright_contrast": run.bright_contrast,
        "simulated_alpha": run.simulated_alpha,
        "parameters": json.dumps(parameters) if parameters else None,
        "inputs": json.dumps(record.inputs) if record and record.inputs else None,
        "separated_from_frame": record and record.first_frame,
        "separated_with_spacing": record and record.calibration.describe(),
        "run_notes": run.all_notes,
        "version": __version__,
    }


def mean_row(
    case: Case, layer: LayerSource, scores: Sequence[FrameScore], vessel: str
) -> dict[str, Any]:
    """Return the mean and SD of one layer's scores, with the settings behind them."""
    rows, summary = [table_row(case, layer, s, vessel) for s in scores], summarise(scores)
    merged: dict[str, Any] = {}
    for column in rows[0]:
        values = [row[column] for row in rows if row[column] not in (None, "")]
        if column in MEASURES:
            merged[column] = summary.means.get(column)
            merged[f"sd_of_{column}"] = summary.sds.get(column)
        elif column == "traced_length_mm":
            merged[column] = fmean(values) if values else None
        elif column == "frame":
            merged["frames"] = len(summary.frames)
        elif column in ("warm_up", "painted", "masked", "reviewed"):
            merged[f"{column}_frames"] = sum(values)
        elif column != "time_ms":
            distinct = list(dict.fromkeys(values))
            merged[column] = distinct[0] if len(distinct) == 1 else "; ".join(distinct)
    return merged


def describe_figure(value: float | None, *, is_ratio: bool = False) -> str:
    """A figure for the screen: three significant digits, two below 1, and counts in full."""
    if value is None:
        return UNDEFINED
    if isinstance(value, int) or abs(value) >= 99.95:
        return f"{value:.0f}"
    if is_ratio and abs(value) < 1:
        return f"{value:z.2f}"
    return f"{value:#.3g}" if abs(value) >= 0.995 else f"{value:#.2g}"


def describe_mean(summary: Summary, name: str) -> str:
    """For example "4.90 ± 0.31"."""
    text = describe_figure(summary.means.get(name), is_ratio=MEASURES[name].is_ratio)
    sd = summary.sds.get(name)
    if sd is None:
        return text
    return f"{text} ± {sd:.2g}" if "e" in text else f"{text} ± {sd:.{len(text.partition('.')[2])}f}"
