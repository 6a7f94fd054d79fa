"""Parameter curves: what each stage of a search saw."""

from collections import defaultdict
from collections.abc import Callable

from napari_xa_layers.measurement import MEASURES
from napari_xa_layers.study.plots import Chart, curves
from napari_xa_layers.study.report import Plot
from napari_xa_layers.study.search import Point, StageOutcome, Tried

#: Values that span more than this factor are drawn on a logarithmic scale.
_LINEAR_SPAN = 12


def stage_plots(outcome: StageOutcome, floor: float, rpca_local_cnr: float | None) -> list[Plot]:
    """For each axis, the criterion and the retention. Plain CNR is drawn relative to `rpca`."""
    stage, plots = outcome.stage, []
    title, unit, levels = MEASURES[stage.criterion].title, 1.0, {}
    if stage.criterion == "local_cnr" and rpca_local_cnr:
        title, unit, levels = f"{title} relative to rpca", rpca_local_cnr, {"rpca": 1.0}
    for position, axis in enumerate(stage.axes):
        charts = [
            _chart(outcome, position, title, lambda tried: tried.criterion / unit, levels),
            _chart(outcome, position, "Retention", lambda t: t.retention, {"floor": floor}),
        ]
        caption = (
            f"{axis.title} with {stage.method}: means over all runs. The star has the highest "
            "value on the left among the settings that hold the floor on retention."
        )
        plots.append(curves(charts, caption))
    return plots


def _chart(
    outcome: StageOutcome,
    position: int,
    y_label: str,
    value_of: Callable[[Tried], float],
    levels: dict[str, float],
) -> Chart:
    axes = outcome.stage.axes
    axis, others = axes[position], [i for i in range(len(axes)) if i != position]
    in_even_steps = axis.names == ("decay",)  # its values crowd against 1

    def at(point: Point) -> tuple[float, float]:
        x = point[position] if in_even_steps else axis.values[point[position]]
        return x, value_of(outcome.tried[point])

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
    return Chart(axis.title, y_label, lines, dots, at(outcome.best), levels, ticks, log_x)
