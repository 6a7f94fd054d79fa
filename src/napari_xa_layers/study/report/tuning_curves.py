"""Parameter curves: what each stage of a search saw."""

from collections import defaultdict
from dataclasses import replace

from napari_xa_layers.core.chart import Chart, Curve
from napari_xa_layers.study.report.page import Plot
from napari_xa_layers.study.report.plots import Estimate, curve_with_intervals, curves
from napari_xa_layers.study.scoring.score import TITLES
from napari_xa_layers.study.search.search import Floors, Point, StageOutcome

#: Values that span more than this factor are drawn on a logarithmic scale.
_LINEAR_SPAN = 12


def stage_plots(outcome: StageOutcome, floors: Floors, rpca_local_cnr: float | None) -> list[Plot]:
    """For each axis, the criterion and what has a floor. Plain CNR is drawn relative to `rpca`."""
    stage, plots = outcome.stage, []
    rpca = rpca_local_cnr if stage.criterion == "local_cnr" else None
    for position in range(len(stage.axes)):
        criterion = _chart(outcome, position, stage.criterion, unit=rpca or 1.0)
        if rpca:
            criterion = replace(criterion, y_label="Local CNR relative to rpca", levels={"rpca": 1})
        guards = [
            replace(_chart(outcome, position, measure), levels={"limit": floor})
            for measure, floor in floors.items()
        ]
        caption = (
            f"Means of {stage.method} over all runs. The star is the highest in the first panel, "
            "of the settings that pass no limit. Bars are 95 % confidence intervals over patients."
        )
        plots.append(curves([criterion, *guards[:3]], caption))
        plots += [curves(guards[3:], "The gaps in added vessels, likewise.")] if guards[3:] else []
    return plots


def _chart(outcome: StageOutcome, position: int, measure: str, unit: float = 1.0) -> Chart:
    axes = outcome.stage.axes
    axis, others = axes[position], [i for i in range(len(axes)) if i != position]
    in_even_steps = axis.names == ("decay",)  # its values crowd against 1

    def at(point: Point) -> Estimate:
        x, tried = (
            point[position] if in_even_steps else axis.values[point[position]],
            outcome.tried[point],
        )
        low, high = tried.intervals[measure]
        return x, tried.means[measure] / unit, low and low / unit, high and high / unit

    lines, dots = defaultdict(list), []
    for point in sorted(outcome.tried):
        held = [(axes[i], axes[i].values[point[i]]) for i in others]
        if all(value in other.coarse for other, value in held):
            lines[", ".join(f"{other.title} {value:g}" for other, value in held)].append(at(point))
        else:
            dots.append(at(point))
    ticks = {float(index): f"{value:.10g}" for index, value in enumerate(axis.values)}
    is_wide = axis.values[0] > 0 and axis.values[-1] > _LINEAR_SPAN * axis.values[0]
    log_x = is_wide and not in_even_steps and isinstance(axis.values[0], float)
    if not in_even_steps:
        ticks = {value: f"{value:g}" for value in axis.coarse} if len(axis.coarse) <= 15 else {}
    drawn = [curve_with_intervals(label, points) for label, points in lines.items()]
    drawn += (
        [Curve.through("also tried", [dot[:2] for dot in dots], "#98a2ad", style="dots")]
        if dots
        else []
    )
    drawn.append(Curve.through("chosen", [at(outcome.best)[:2]], "black", style="star"))
    return Chart(axis.title, TITLES[measure], drawn, ticks=ticks, log_x=log_x)
