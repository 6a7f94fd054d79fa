"""What the three plots show. All of it is worked out off the GUI thread."""

from dataclasses import dataclass

import numpy as np

from napari_xa_layers.annotation import ALL_VESSELS, Case
from napari_xa_layers.annotation.model import mask_of
from napari_xa_layers.core.chart import Chart, Curve
from napari_xa_layers.core.progress import Progress
from napari_xa_layers.measurement.contrast.curves import region_histograms
from napari_xa_layers.measurement.contrast.summary import FrameScore
from napari_xa_layers.measurement.contrast.table import score_layer
from napari_xa_layers.measurement.contrast.values import MEASURES
from napari_xa_layers.measurement.flow.region_curve import RegionCurve, read_region
from napari_xa_layers.plugin.widgets.own_layer import REGION_COLOURS
from napari_xa_layers.plugin.widgets.scored_layers import ScoredLayer

FRAME_AXIS = "Frame"


@dataclass(frozen=True, eq=False)
class RunScores:
    case: Case
    vessel: str
    frames: list[int]
    by_layer: dict[ScoredLayer, list[FrameScore]]

    @property
    def unreviewed_count(self) -> int:
        return sum(not self.case.is_reviewed(index) for index in self.frames)


def score_run(case: Case, layers: list[ScoredLayer], vessel: str, progress: Progress) -> RunScores:
    frames = case.frames_with_regions(vessel)
    by_layer: dict[ScoredLayer, list[FrameScore]] = {layer: [] for layer in layers}
    for position, index in enumerate(frames):
        progress(position / len(frames))
        for layer, scores in by_layer.items():
            scores.append(score_layer(case, layer.source, index, vessel))
    return RunScores(case, vessel, frames, by_layer)


def frames_chart(scores: RunScores, figure: str, layers: list[ScoredLayer]) -> Chart:
    case, frames, curves = scores.case, scores.frames, []
    for layer in layers:
        values = np.array([score.figures[figure] for score in scores.by_layer[layer]], float)
        hollow = [layer.source.is_warm_up(i) or not case.is_reviewed(i) for i in frames]
        if np.isfinite(values).any():
            curves.append(
                Curve(_label(layer), layer.colour, np.array(frames), values, np.array(hollow))
            )
    caption = _caption(case, scores.vessel, frames)
    if any(line.hollow is not None and line.hollow.any() for line in curves):
        caption += " Hollow points are unreviewed or warm-up frames."
    return Chart(FRAME_AXIS, MEASURES[figure].title, curves, caption)


def histogram_chart(case: Case, layer: ScoredLayer, index: int, vessel: str) -> Chart:
    curves = []
    if (image := layer.source.read(index)) is not None:
        found = region_histograms(image, case.regions(index, vessel))
        curves = [
            Curve(name.replace("_", " "), REGION_COLOURS[name], found.edges, 100 * shares)
            for name, shares in found.shares.items()
        ]
    caption = f"{_label(layer)}, frame {index}. {_caption(case, vessel, [index])}"
    return Chart("Grey level", "Pixels (%)", curves, caption)


def curve_chart(case: Case, layer: ScoredLayer, progress: Progress) -> tuple[Chart, RegionCurve]:
    work, run = case.annotations, case.run
    region = mask_of(work.curve_region, run.frame_shape)
    curve = read_region(case, layer.source, region, work.curve_frame, progress)
    return curve.chart("Grey level", _label(layer), layer.colour, f"{run.run_id}."), curve


def _label(layer: ScoredLayer) -> str:
    source = layer.source
    beta = f", β = {source.settings['beta']:g}" if "beta" in source.settings else ""
    return source.label + beta + " (out of date)" * source.stale


def _caption(case: Case, vessel: str, frames: list[int]) -> str:
    run, facts = case.run, [case.describe(index, vessel) for index in frames]
    parts = [run.run_id, "all vessels" if vessel == ALL_VESSELS else vessel]
    parts.append("regions: " + ", ".join(sorted({fact["regions"] for fact in facts})))
    if lengths_mm := [fact["traced_length_mm"] for fact in facts if fact["traced_length_mm"]]:
        parts.append(f"{np.mean(lengths_mm):.0f} mm traced per frame")
    if run.calibration:
        parts.append(run.calibration.describe())
    if unreviewed := sum(not fact["reviewed"] for fact in facts):
        parts.append(f"{unreviewed} of {len(frames)} frames unreviewed")
    return "; ".join(parts) + "."
