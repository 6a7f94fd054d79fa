"""Agent against time, and the values that describe such a curve."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from scipy import ndimage

from napari_xa_layers.core.chart import Chart, Curve
from napari_xa_layers.core.frames import Array
from napari_xa_layers.core.notebook import dataframe, new_figure, show_chart
from napari_xa_layers.core.run import Run

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

#: A peak counts if it is this many times the noise from frame to frame.
_LEAST_PEAK_TO_NOISE = 3.0
#: Slopes are read between these shares of the peak's height.
_LOW, _HIGH = 0.2, 0.8


def times_ms_at(run: Run, frames: Array) -> Array:
    """Return the time at whole or fractional frames; NaN if the run has no rate."""
    if run.times_ms is None or not run.frame_interval_ms:
        return np.full(np.shape(frames), np.nan)
    return np.asarray(np.interp(frames, np.arange(run.frame_count), run.times_ms))


def only_within(values: Array, frames: range) -> Array:
    """Return a value for each frame, with NaN for those of other injections."""
    return np.where(np.isin(range(len(values)), frames), values, np.nan)


def time_axis(run: Run) -> tuple[str, Array]:
    """Return the label and the values of a plot's axis over the frames."""
    if run.times_ms is None:
        return "Frame", np.arange(run.frame_count)
    return "Time (s)", run.times_ms / 1000


@dataclass(frozen=True, eq=False, repr=False)
class TimeCurve:
    """A value in each frame. What the curve does not show is NaN, and `reason` says why.

    Attributes
    ----------
    baseline, peak : float
        The mean before the agent comes, and the value at the peak of the smoothed curve.
    arrival_ms : float
        When it has risen half way, from the start of the run.
    time_to_peak_ms, washout_ms : float
        From arrival to the peak, and from the peak until it has fallen half way.
    rise_per_s, fall_per_s : float
        The mean slopes from 20 to 80 % of the peak's height, and from the peak to half of it.
    """

    run: Run
    #: NaN where there is no value.
    values: Array
    #: How many frames come before the agent.
    empty_count: int
    #: 1 if the agent raises the values, and -1 if it lowers them.
    sign: int = 1
    #: What the values are, as a column of a table.
    quantity: ClassVar[str] = "density"

    @cached_property
    def baseline(self) -> float:
        before = self.values[: self.empty_count]
        return float(np.nanmean(before)) if np.isfinite(before).any() else np.nan

    @property
    def peak(self) -> float:
        return self.baseline + self.sign * self._height

    @property
    def arrival_ms(self) -> float:
        return self._rise_ms(0.5)

    @property
    def time_to_peak_ms(self) -> float:
        return self._peak_ms - self.arrival_ms

    @property
    def washout_ms(self) -> float:
        return self._crossing_ms(0.5, 1) - self._peak_ms

    @property
    def rise_per_s(self) -> float:
        duration_ms = self._rise_ms(_HIGH) - self._rise_ms(_LOW)
        return 1000 * self.sign * (_HIGH - _LOW) * self._height / (duration_ms or np.nan)

    @property
    def fall_per_s(self) -> float:
        return -500 * self.sign * self._height / (self.washout_ms or np.nan)

    @property
    def reason(self) -> str:
        if np.isnan(self.baseline):
            return "no frame is known to come before the agent"
        if np.isnan(self._height):
            return "the curve does not rise clearly above its noise"
        if not self.run.frame_interval_ms:
            return "the run has no frame rate"
        if np.isnan(self._peak_ms):
            return "the curve still rises when the run ends"
        return "the run ends before half has washed out" if np.isnan(self.washout_ms) else ""

    def describe(self) -> str:
        values = (
            ("baseline {:z.3g}", self.baseline),
            ("peak {:.3g}", self.peak),
            ("arrival {:.2f} s", self.arrival_ms / 1000),
            ("time to peak {:.2f} s", self.time_to_peak_ms / 1000),
            ("washout {:.2f} s", self.washout_ms / 1000),
            ("rise {:.3g} per s", self.rise_per_s),
            ("fall {:.3g} per s", self.fall_per_s),
        )
        known = ", ".join(words.format(value) for words, value in values if np.isfinite(value))
        return " ".join(f"{part[0].upper()}{part[1:]}." for part in (known, self.reason) if part)

    def chart(self, y_label: str, label: str, colour: str, caption: str = "") -> Chart:
        x_label, times = time_axis(self.run)
        curves = [Curve(label, colour, times, self.values)]
        return Chart(x_label, y_label, curves, f"{caption} {self.describe()}".strip())

    def to_dataframe(self) -> "DataFrame":
        """Return a row for each frame."""
        frames = np.arange(len(self.values))
        times_ms = times_ms_at(self.run, frames)
        return dataframe({"frame": frames, "time_ms": times_ms, self.quantity: self.values})

    def plot(self) -> "Figure":
        """Draw the curve, with what describes it."""
        figure, (axes,) = new_figure(1)
        label = self.quantity.replace("_", " ")
        show_chart(axes, self.chart(label.capitalize(), label, "#f5a300"))
        return figure

    def __repr__(self) -> str:
        return f"<Curve over {len(self.values)} frames. {self.describe()}>"

    @cached_property
    def _rise(self) -> Array:
        """The smoothed curve above its baseline, with its gaps bridged."""
        frames, is_known = np.arange(len(self.values)), np.isfinite(self.values)
        if np.isnan(self.baseline):
            return np.zeros(len(frames))
        whole = np.interp(frames, frames[is_known], self.values[is_known])
        sigma = max(0.07 * (self.run.frames_per_s or 15), 0.5)
        return np.asarray(
            self.sign * (ndimage.gaussian_filter1d(whole, sigma, mode="nearest") - self.baseline)
        )

    @cached_property
    def _height(self) -> float:
        steps = np.abs(np.diff(self.values[np.isfinite(self.values)]))
        height = float(self._rise.max())
        is_clear = steps.size and height > _LEAST_PEAK_TO_NOISE * np.median(steps) and height > 0
        return height if is_clear and self._rise.argmax() >= self.empty_count else np.nan

    @property
    def _peak_ms(self) -> float:
        at = int(self._rise.argmax())
        is_passed = at < np.flatnonzero(np.isfinite(self.values)).max(initial=0)
        return (
            float(times_ms_at(self.run, np.array(at))) if is_passed and self._height > 0 else np.nan
        )

    def _rise_ms(self, share: float) -> float:
        return self._crossing_ms(share, -1)

    def _crossing_ms(self, share: float, step: int) -> float:
        """Going from the peak forwards or backwards, when the curve first falls below a share."""
        at, level = int(self._rise.argmax()), share * self._height
        side = self._rise[at::step]
        if not (side < level).any():
            return np.nan
        below = int((side < level).argmax())
        away = below - (level - side[below]) / (side[below - 1] - side[below])
        return float(times_ms_at(self.run, np.array(at + step * away)))
