"""The values of one image on one frame's regions.

To add a measure, add a method marked `@measure` to `Contrast`. The dock, the tables and the
command line list `MEASURES`.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Self, overload

import numpy as np

from napari_xa_layers.annotation.regions import Regions, Zone
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.frames import Array
from napari_xa_layers.core.notebook import dataframe, new_figure, show_image
from napari_xa_layers.measurement.contrast import noise
from napari_xa_layers.measurement.contrast.fidelity import Stretches
from napari_xa_layers.measurement.contrast.noise import fine_detail

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

# Relative to the grey levels, a deviation this small is only rounding error.
_ROUNDING = 1e-12
# Against a background that was drawn by hand, more retention comes from the anatomy.
_MOST_RETENTION = 1.2


class UndefinedError(Exception):
    """A measure has no value; the message is the reason."""


@dataclass(frozen=True)
class Measure:
    """One measure of `Contrast`. Read as an attribute, it is a number, or None if undefined."""

    name: str
    title: str
    description: str
    compute: Callable[["Contrast"], float]
    #: Whether it belongs to a vessel layer alone.
    for_vessel_layer: bool
    #: Whether two decimals say enough on the screen, however small it is.
    is_ratio: bool

    @property
    def column(self) -> str:
        """Its name, with its unit unless it has none or names it already."""
        return self.name + "_grey_levels" * self.description.endswith("in grey levels.")

    @overload
    def __get__(self, contrast: None, owner: type) -> Self: ...
    @overload
    def __get__(self, contrast: "Contrast", owner: type) -> float | None: ...
    def __get__(self, contrast: "Contrast | None", owner: type) -> Self | float | None:
        if contrast is None:
            return self
        try:
            return self.compute(contrast)
        except UndefinedError:
            return None


MEASURES: dict[str, Measure] = {}


def measure(
    title: str, *, for_vessel_layer: bool = False, is_ratio: bool = False
) -> Callable[[Callable[["Contrast"], float]], Measure]:
    """Register a method as a measure; its docstring becomes the tooltip."""

    def register(compute: Callable[["Contrast"], float]) -> Measure:
        name, description = compute.__name__, compute.__doc__ or title
        MEASURES[name] = Measure(name, title, description, compute, for_vessel_layer, is_ratio)
        return MEASURES[name]

    return register


class _Sample:
    """The grey levels of one region."""

    def __init__(self, name: str, image: Array, selection: Array) -> None:
        self._name = name
        self._values = image.ravel()[selection].astype(np.float64)
        self.count = self._values.size

    @cached_property
    def mean(self) -> float:
        if not self.count:
            raise UndefinedError(f"the {self._name} is empty")
        with np.errstate(invalid="ignore", over="ignore"):
            mean = float(self._values.mean())
        if not math.isfinite(mean):
            raise UndefinedError(f"the {self._name} holds NaN or infinite values")
        return mean

    @cached_property
    def sd(self) -> float:
        sd = math.sqrt(np.square(self._values - self.mean).mean())
        return sd if sd > _ROUNDING * abs(self.mean) else 0.0

    def noise(self, extra_variance: float = 0.0) -> float:
        if not (spread := math.sqrt(self.sd**2 + extra_variance)):
            raise UndefinedError(f"the {self._name} has zero deviation")
        return spread


class Contrast:
    """The values of an image, each computed when it is read.

    Parameters
    ----------
    image : (Y, X) array
    regions : Regions
    frame : (Y, X) array, optional
        The original frame, if `image` is a vessel layer. Retention needs it.
    layer_sum : (Y, X) array, optional
        The sum of all three layers. Corrected CNR and reconstruction error need it too.
    """

    def __init__(
        self,
        image: Array,
        regions: Regions,
        frame: Array | None = None,
        layer_sum: Array | None = None,
    ) -> None:
        for given in (image, frame, layer_sum):
            if given is not None and given.shape != regions.zones.shape:
                raise InputError(
                    f"The image has shape {given.shape}, but the regions have "
                    f"{regions.zones.shape}."
                )
        self._image, self._regions, self._frame, self._layer_sum = image, regions, frame, layer_sum

    def figures(self) -> dict[str, float | None]:
        """Return every value by name; None if undefined or if it is not this layer's."""
        return {name: getattr(self, name) for name in MEASURES}

    def reasons(self, names: Iterable[str] = MEASURES) -> dict[str, str]:
        """Return why each undefined value is so."""
        reasons = {}
        for name in names:
            one = MEASURES[name]
            try:
                if self._frame is not None or not one.for_vessel_layer:
                    one.compute(self)
            except UndefinedError as reason:
                reasons[name] = str(reason)
        return reasons

    def to_dataframe(self) -> "DataFrame":
        """Return one row with every value. An undefined one is NaN, and `note` says why."""
        is_layer = self._frame is not None
        own = [one for one in MEASURES.values() if is_layer or not one.for_vessel_layer]
        note = "; ".join(dict.fromkeys(self.reasons().values()))
        return dataframe([{one.column: getattr(self, one.name) for one in own} | {"note": note}])

    def plot(self) -> "Figure":
        """Draw the foreground and the local background, beside their grey levels."""
        figure, (picture, histogram) = new_figure(2)
        role = "original" if self._frame is None else "vessel"
        show_image(picture, self._image, self._describe(), self._regions.spacing_mm or (1, 1), role)
        for zone, colour in ((Zone.FOREGROUND, "#f5a300"), (Zone.LOCAL_BACKGROUND, "#3e9bf5")):
            if (inside := self._regions.zones == zone.value).any():
                picture.contour(inside, [0.5], colors=colour, linewidths=0.6)
                label = zone.name.lower().replace("_", " ")
                histogram.hist(
                    self._image[inside], 40, density=True, color=colour, alpha=0.6, label=label
                )
                histogram.legend(frameon=False)
        histogram.set(xlabel="Grey level", yticks=[])
        return figure

    def __repr__(self) -> str:
        return f"<Contrast: {self._describe()}>"

    def _describe(self) -> str:
        values = {"local CNR": self.local_cnr, "global CNR": self.global_cnr}
        known = [f"{name} {value:.2f}" for name, value in values.items() if value is not None]
        return ", ".join(
            dict.fromkeys([*known, *self.reasons(["local_cnr", "global_cnr"]).values()])
        )

    @measure("Local CNR", is_ratio=True)
    def local_cnr(self) -> float:
        """|foreground mean − local background mean| / local background SD; no unit."""
        return self._cnr(self._local)

    @measure("Global CNR", is_ratio=True)
    def global_cnr(self) -> float:
        """|foreground mean − global background mean| / global background SD; no unit."""
        return self._cnr(self._global)

    @measure("Noise CNR", is_ratio=True)
    def noise_cnr(self) -> float:
        """Local contrast over the noise alone; no unit. This one follows the dose."""
        if not self._noise_sd > _ROUNDING * abs(self._local.mean):
            raise UndefinedError("the local background has no noise")
        return abs(self._local.mean - self._foreground.mean) / self._noise_sd

    @measure("Lost", for_vessel_layer=True, is_ratio=True)
    def stretches_lost(self) -> float:
        """Share of the vessels' length that the method has all but erased; 0 is none."""
        return self._stretches.lost_share

    @measure("Width kept", for_vessel_layer=True, is_ratio=True)
    def width_kept(self) -> float:
        """How well the vessels' widths agree with the frame's; 1 is exactly."""
        return self._stretches.width_kept

    @measure("Noise left", for_vessel_layer=True, is_ratio=True)
    def noise_left(self) -> float:
        """Share of the frame's noise that is left, divided by the retention; 1 is all of it."""
        layer, frame = (
            fine_detail(x, self._regions.local_background) for x in (self._image, self._original)
        )
        gain = MEASURES["retention"].compute(self)
        is_background_given = self._local.count == self._global.count
        if is_background_given and not 0 <= gain <= _MOST_RETENTION:
            raise UndefinedError("the frame's anatomy differs between the two regions")
        if not (present := float(np.vdot(frame, frame))) or not gain:
            raise UndefinedError(
                "the layer has no contrast" if present else "the frame has no noise"
            )
        return float(np.vdot(layer, frame)) / present / gain

    @measure("Retention", for_vessel_layer=True, is_ratio=True)
    def retention(self) -> float:
        """Share of the frame's local contrast that the layer keeps; 1 is all of it."""
        if not (present := self._frame_contrast):
            raise UndefinedError("the frame has no contrast")
        return (self._local.mean - self._foreground.mean) / present

    @measure("Jeffries-Matusita distance")
    def jm_distance(self) -> float:
        """How well grey levels tell foreground from local background, from 0 to √2."""
        first, second = self._foreground.noise(), self._local.noise()
        variance = first**2 + second**2
        bhattacharyya = (self._foreground.mean - self._local.mean) ** 2 / (4 * variance)
        bhattacharyya += max(0.0, math.log(variance / (2 * first * second)) / 2)
        return math.sqrt(-2 * math.expm1(-bhattacharyya))

    @measure("Corrected local CNR", for_vessel_layer=True, is_ratio=True)
    def corrected_local_cnr(self) -> float:
        """Local CNR with what the layers miss in the vessel area added to the noise; no unit."""
        return self._cnr(self._local, self._missed_variance)

    @measure("Corrected global CNR", for_vessel_layer=True, is_ratio=True)
    def corrected_global_cnr(self) -> float:
        """Global CNR with what the layers miss in the vessel area added to the noise; no unit."""
        return self._cnr(self._global, self._missed_variance)

    @measure("Reconstruction error", for_vessel_layer=True)
    def reconstruction_error(self) -> float:
        """Σ|frame − sum of the layers| / Σ|frame|, over the pixels that count; no unit."""
        missed, level = self._missed_and_present
        if not level:
            raise UndefinedError("the frame is black")
        return missed / level

    @measure("Noise SD")
    def noise_sd(self) -> float:
        """Standard deviation of the noise alone in the local background, in grey levels."""
        return self._noise_sd

    @measure("Local contrast")
    def local_contrast(self) -> float:
        """Local background mean − foreground mean, in grey levels."""
        return self._local.mean - self._foreground.mean

    @measure("Frame's contrast", for_vessel_layer=True)
    def frame_contrast(self) -> float:
        """The local contrast of the original frame, in grey levels."""
        return self._frame_contrast

    @measure("Foreground mean")
    def foreground_mean(self) -> float:
        """Mean of the foreground, in grey levels."""
        return self._foreground.mean

    @measure("Foreground SD")
    def foreground_sd(self) -> float:
        """Standard deviation of the foreground, in grey levels."""
        return self._foreground.sd

    @measure("Foreground pixels")
    def foreground_pixels(self) -> float:
        """Size of the foreground, in pixels."""
        return self._foreground.count

    @measure("Local mean")
    def local_mean(self) -> float:
        """Mean of the local background, in grey levels."""
        return self._local.mean

    @measure("Local SD")
    def local_sd(self) -> float:
        """Standard deviation of the local background, in grey levels."""
        return self._local.sd

    @measure("Local pixels")
    def local_pixels(self) -> float:
        """Size of the local background, in pixels."""
        return self._local.count

    @measure("Global mean")
    def global_mean(self) -> float:
        """Mean of the global background, in grey levels."""
        return self._global.mean

    @measure("Global SD")
    def global_sd(self) -> float:
        """Standard deviation of the global background, in grey levels."""
        return self._global.sd

    @measure("Global pixels")
    def global_pixels(self) -> float:
        """Size of the global background, in pixels."""
        return self._global.count

    def _cnr(self, background: _Sample, extra_variance: float = 0.0) -> float:
        return abs(self._foreground.mean - background.mean) / background.noise(extra_variance)

    @cached_property
    def _noise_sd(self) -> float:
        _ = self._local.mean  # it says why, if the region is of no use
        try:
            return noise.noise_sd(self._image, self._regions.local_background)
        except noise.HiddenNoiseError as reason:
            raise UndefinedError(f"the local background {reason}") from None

    @cached_property
    def _stretches(self) -> Stretches:
        _ = self._frame_contrast, self._local.mean, self._foreground.mean
        stretches = Stretches(self._image, self._original, self._regions)
        if not stretches.count:
            raise UndefinedError("no stretch of vessel is plain to see in the frame")
        return stretches

    @cached_property
    def _foreground(self) -> _Sample:
        return _Sample("foreground", self._image, self._regions.foreground)

    @cached_property
    def _local(self) -> _Sample:
        return _Sample("local background", self._image, self._regions.local_background)

    @cached_property
    def _global(self) -> _Sample:
        return _Sample("global background", self._image, self._regions.global_background)

    @property
    def _original(self) -> Array:
        if self._frame is None:
            raise UndefinedError("this is not a vessel layer")
        return self._frame

    @cached_property
    def _frame_contrast(self) -> float:
        original = Contrast(self._original, self._regions)
        return original._local.mean - original._foreground.mean

    @cached_property
    def _missed(self) -> Array:
        if self._layer_sum is None:
            raise UndefinedError("the other layers of this separation are not known")
        precision = np.result_type(self._original, self._layer_sum, np.float32)
        return np.subtract(self._original, self._layer_sum, dtype=precision)

    @cached_property
    def _missed_variance(self) -> float:
        missed = _Sample("vessel area", self._missed, self._regions.vessel_area)
        return missed.sd**2 + missed.mean**2

    @cached_property
    def _missed_and_present(self) -> tuple[float, float]:
        missed, present = (
            _Sample("frame", np.abs(image, dtype=self._missed.dtype), self._regions.counted).mean
            for image in (self._missed, self._original)
        )
        return missed, present
