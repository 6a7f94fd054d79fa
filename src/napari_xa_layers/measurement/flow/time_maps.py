"""A time for each pixel: the agent's arrival in the tree, and its peak in a `dsa` run."""

from collections import deque
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from napari_xa_layers.annotation import Case
from napari_xa_layers.annotation.case import as_case
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.filters import blur
from napari_xa_layers.core.frames import Array
from napari_xa_layers.core.notebook import dataframe, new_figure, show_image
from napari_xa_layers.core.progress import Progress, ignore_progress
from napari_xa_layers.core.run import Run
from napari_xa_layers.measurement.flow.artery_flow import frame_or_fullest
from napari_xa_layers.measurement.flow.time_curve import times_ms_at
from napari_xa_layers.separation.recipe import Request, make_recipe
from napari_xa_layers.separation.separator import Separator
from napari_xa_layers.vessels.exposure import checked_index
from napari_xa_layers.vessels.flow.maps import arrival_frames
from napari_xa_layers.vessels.injections import injection_at, injections_in

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from pandas import DataFrame

MAP_COLOURS = "turbo"
#: A pixel's peak counts if it is this many times the usual change from one frame to the next.
_LEAST_PIXEL_PEAK_TO_NOISE = 6.0
_BLUR_PX = 1.0
#: The agent has begun to leave once it is below this share of its peak.
_PAST_PEAK_SHARE = 0.9


@dataclass(frozen=True, eq=False, repr=False)
class TimeMap:
    run: Run
    #: (Y, X), from the start of the run; NaN where there is no time.
    values: Array
    #: "ms", or "frame" if the run has no rate.
    unit: str
    #: The frame that the map lies on.
    frame: int
    title: str

    @classmethod
    def of(cls, run: Run, frames: Array, frame: int, title: str) -> Self:
        if run.frame_interval_ms:
            return cls(run, times_ms_at(run, frames).astype(np.float32), "ms", frame, title)
        return cls(run, frames.astype(np.float32), "frame", frame, title)

    @property
    def label(self) -> str:
        return f"{self.title} ({self.unit})"

    @property
    def limits(self) -> tuple[float, float]:
        """The ends of a colour scale."""
        early, late = np.nanpercentile(self.values, [1, 99]).tolist()
        return early, max(late, early + 1)

    def to_dataframe(self) -> "DataFrame":
        """Return a row for each pixel that has a time."""
        rows, columns = np.nonzero(np.isfinite(self.values))
        name = f"{self.title.lower().replace(' ', '_')}_{self.unit}"
        return dataframe({"row_px": rows, "column_px": columns, name: self.values[rows, columns]})

    def plot(self) -> "Figure":
        """Draw the times in colour over their frame."""
        figure, (axes,) = new_figure(1)
        image = np.asarray(self.run.frames_without_text[self.frame])
        show_image(axes, image, f"Frame {self.frame}", self.run.working_calibration.spacing_mm)
        self.draw(axes)
        return figure

    def draw(self, axes: "Axes") -> None:
        """Draw over the frame that the axes show, with a scale."""
        colours = axes.imshow(
            self.values,
            MAP_COLOURS,
            clim=self.limits,
            aspect=axes.get_aspect(),
            interpolation="nearest",
        )
        axes.figure.colorbar(colours, label=self.label)

    def __repr__(self) -> str:
        return "<Map on frame {}: {}, from {:.0f} to {:.0f}>".format(
            self.frame, self.label, *self.limits
        )


def arrival_map(
    run: Run | Case, frame: int | None = None, progress: Progress = ignore_progress
) -> TimeMap:
    """Follow the tree's branches back through the run, and map when the agent reached them.

    Parameters
    ----------
    run : Run or Case
    frame : int, optional
        A filled frame to draw the map on; by default, the one that shows the most vessels. Of
        several injections, its own is mapped.

    Returns
    -------
    TimeMap
        Its `values` are NaN off the tree, and on twigs and branches that cannot be timed. If no
        branch can, `InputError` says why.

    Examples
    --------
    >>> arrival = xa.arrival_map(xa.make_phantom(size_px=256, frame_count=30).run)
    >>> arrival.values.shape, arrival.unit
    ((256, 256), 'ms')
    >>> table, figure = arrival.to_dataframe(), arrival.plot()
    """
    case = as_case(run)
    index = frame_or_fullest(case.run, case.finder, frame)
    frames = arrival_frames(case.run, case.finder, index, progress)
    return TimeMap.of(case.run, frames, index, "Arrival")


def is_for_dsa(case: Case) -> bool:
    """Whether the run was last separated by `dsa`, or would be by default."""
    last = case.annotations.last_separation
    return bool(last and last.method == "dsa") or make_recipe(case, Request()).method.name == "dsa"


def time_to_peak_map(
    run: Run | Case,
    progress: Progress = ignore_progress,
    *,
    stands_still: bool = False,
    frame: int | None = None,
) -> TimeMap:
    """Map when each pixel of the `dsa` subtraction holds the most agent.

    Parameters
    ----------
    run : Run or Case
        Its anatomy must stand still; otherwise this raises `InputError`.
    progress : callable, optional
        It is called with the share that is done.
    stands_still : bool
        Vouch for that in a run that would not get `dsa` by default.
    frame : int, optional
        Of several injections, the one with this frame is mapped; by default, the strongest.

    Returns
    -------
    TimeMap
        Its `values` are NaN where the peak is lost in noise, or is not over when the run ends.

    Examples
    --------
    >>> frames = np.random.default_rng(0).normal(150, 1, (20, 64, 64))
    >>> frames[:, 28:36] -= 40 * np.exp(-((np.arange(20)[:, None, None] - 10) ** 2) / 8)
    >>> peaks = xa.time_to_peak_map(xa.Run(frames).with_frame_rate(2), stands_still=True)
    >>> round(peaks.values[32, 32] / 1000)  # frame 10 comes after 5 s
    5
    """
    case = as_case(run)
    run = case.run
    if not (stands_still or is_for_dsa(case)):
        raise InputError(
            "Time to peak needs anatomy that stands still; separate it with dsa first."
        )
    index = None if frame is None else checked_index(run, frame)
    frames, agent = _peak_frames(case, range(run.frame_count), progress)
    injections = injections_in(agent, run.new_frames.tolist(), run.frame_count)
    fullest = int(run.new_frames[agent.argmax()])
    if len(injections) > 1:
        own = injection_at(injections, fullest if index is None else index).frames
        frames, agent = _peak_frames(case, own, progress)
        fullest = int(run.new_frames[run.new_frames >= own.start][agent.argmax()])
    if np.isnan(frames).all():
        raise InputError("The agent passes its peak nowhere before the run ends.")
    return TimeMap.of(run, frames, fullest, "Time to peak")


def _peak_frames(case: Case, within: range, progress: Progress) -> tuple[Array, Array]:
    """Each pixel's frame of most agent, with fractions; and the agent in each new exposure."""
    run = case.run
    shown = np.intersect1d(run.new_frames, within).tolist()
    peak, at, noise = (np.zeros(run.frame_shape, np.float32) for _ in range(3))
    recent, totals = deque[Array](maxlen=3), []
    stream = Separator.for_run(case, "dsa").stream(run.frames, within, progress)
    for index, layers in zip(within, stream, strict=True):
        if index not in shown:
            continue
        recent.append(blur(layers.vessel * (1 if run.bright_contrast else -1), _BLUR_PX))
        totals.append(float(recent[-1].mean()))
        if len(recent) == 3:
            before, now, after = recent
            bend, agent = 2 * now - before - after, (before + 2 * now + after) / 4
            noise += np.abs(bend) / (2 * len(shown))
            # The top of a parabola through three frames lies between frames.
            offset = ((after - before) / (2 * np.maximum(bend, 1e-6))).clip(-0.5, 0.5)
            at, peak = np.where(agent > peak, len(totals) - 2 + offset, at), np.maximum(agent, peak)
    is_clear = peak > _LEAST_PIXEL_PEAK_TO_NOISE * np.median(noise[run.usable_pixels])
    is_clear &= (np.max(list(recent)[-2:], axis=0) < _PAST_PEAK_SHARE * peak) & run.usable_pixels
    frames = np.interp(at, range(len(shown)), shown)
    return np.where(is_clear & (peak > 0), frames, np.nan), np.array(totals)
