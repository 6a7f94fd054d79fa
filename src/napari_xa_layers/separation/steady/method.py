"""The steps of the `steady` method for one frame; docs/default-method.md explains them.

Everything is decided on cells of about half a millimetre, in shares of the full scale. Only the
last step, which measures the vessels, works on the frame's own pixels.
"""

import math

import numpy as np

from napari_xa_layers.core.filters import (
    PATCH,
    TINY,
    blur,
    enlarge,
    fill_in,
    grow,
    neighbours,
    pad,
    shrink,
    widen,
)
from napari_xa_layers.core.frames import Array, Image
from napari_xa_layers.core.kernels import kernel
from napari_xa_layers.core.layers import ROLES, Layers
from napari_xa_layers.separation.closing import close_with_disc
from napari_xa_layers.separation.contract import Acquisition, OnlineAlgorithm
from napari_xa_layers.separation.steady.detection import VesselDetector, local_noise
from napari_xa_layers.separation.steady.hidden import HiddenCells
from napari_xa_layers.separation.steady.memory import StaticMemory, fit_pattern
from napari_xa_layers.separation.steady.settings import SteadySettings

_SMALLEST_CELL_MM = 0.45
#: Sigma of the smoothing, in cells, that keeps noise from lifting the closing.
_SMOOTHING = 0.5
#: The least noise assumed, as a share of the frame's standard deviation.
_NOISE_FLOOR = 0.002
#: Cells darker than this many times the noise may be vessel, so no first estimate uses them.
_SUSPECT_DEPTH = 3.0
#: How far around a vessel nothing is learnt, in cells.
_BERTH = 2
#: The most by which the surroundings may raise the closing, as a share of a wide vessel's depth.
_LARGEST_LIFT = 0.3
#: Across a wider disc, the anatomy is too uneven to be continued under a vessel.
_EVEN_GROUND_MM = 20.0


class Steady(OnlineAlgorithm[SteadySettings]):
    """Subtracts a background that it learns only where it sees no vessel."""

    def __init__(self, settings: SteadySettings, acquisition: Acquisition) -> None:
        super().__init__(settings, acquisition)
        row_mm, column_mm = acquisition.spacing_mm
        self._factors = (
            math.ceil(_SMALLEST_CELL_MM / row_mm),
            math.ceil(_SMALLEST_CELL_MM / column_mm),
        )
        self._cell_mm = row_mm * self._factors[0], column_mm * self._factors[1]
        self._disc_cells = settings.diameter_mm / min(self._cell_mm)
        #: Sigma, in patches, of the window for local means: a third of the disc.
        self._window = max(self._disc_cells / 3 / PATCH[0], 1.0)
        self._ground_is_even = settings.diameter_mm <= _EVEN_GROUND_MM
        self._memory = StaticMemory(
            acquisition.frame_shape,
            self._factors,
            acquisition.frame_interval_ms,
            settings.kept_from_start,
        )
        self._shape = self._memory.trusted.shape
        self._hidden = HiddenCells(self._shape, acquisition.field_of_view, self._factors)
        level_count = max(math.ceil(math.log2(self._disc_cells / 2.5)), 1)
        self._detector = VesselDetector(self._shape, level_count, settings.sensitivity)

    def update(self, frame: Image) -> Layers:
        cells = shrink(frame, self._factors) / np.float32(self.acquisition.full_scale)
        cells, visible = self._hidden.remove(frame, cells)
        noise_floor = max(_NOISE_FLOOR * float(cells[::2, ::2].std()), 1e-6)
        smooth = blur(cells, _SMOOTHING)
        closed = (self._closing_on_slopes if self._ground_is_even else self._closing)(smooth)
        detail = (smooth - closed) * visible
        self._memory.follow_pan(detail)
        pattern = self._memory.pattern()

        # A first fit, away from whatever is dark, leaves the residual in which vessels are sought.
        rough = self._levelled(detail - pattern)
        grain = np.abs(cells - smooth)
        noise = local_noise(rough, grain, noise_floor)
        clear = (visible & ~grow(rough < -_SUSPECT_DEPTH * noise, 1)).astype(np.float32)
        fit = fit_pattern(pattern, detail, clear, self._window, noise_floor)
        residual = detail - self._to_cells(fit.gain) * pattern - self._to_cells(fit.offset)
        residual *= visible
        clear *= grain > TINY  # a clipped area says nothing about the clutter beside it
        sureness = self._detector.detect(residual, clear, noise, noise_floor)

        # A second fit, away from the vessels found, gives the background to measure them against.
        covered = grow(sureness > 0, _BERTH)
        clear = (visible & ~covered).astype(np.float32)
        fit = fit_pattern(pattern, detail, clear, self._window, noise_floor)
        gain, level = self._to_cells(fit.gain) * self._memory.trusted, self._to_cells(fit.level)
        keep = blur(grow(sureness, 1), 0.6) * visible
        breathing = closed + self._to_cells(fit.offset)
        if self._ground_is_even:
            # Noise raises the closing, hence the offset. But over a wide vessel the disc rests on
            # the banks' lowest point, so there the surroundings may take a little of that back.
            shortfall = fill_in(smooth - gain * pattern, clear) - breathing
            most = np.minimum(-_LARGEST_LIFT * grow(residual, 3), 2 * noise)
            breathing += np.maximum(np.minimum(shortfall, most), 0) * keep
        faint = (1 - keep) * self.settings.faint_share * residual
        rate, level = self._memory.learn(detail, level, closed, noise, covered, visible)
        return self._layers(frame, breathing, gain, keep, faint, rate, closed + level)

    def _levelled(self, image: Image) -> Image:
        """The image less its local mean, in which dark patches have little say."""
        patches = shrink(image, PATCH)
        patches = np.maximum(patches, blur(patches, 2 * self._window))
        return image - self._to_cells(blur(patches, self._window))

    def _closing_on_slopes(self, cells: Image) -> Image:
        """A closing fills a vessel on a slope only up to its darker bank, so close again, level.

        Levelling digs a false valley at the foot of every step. The second closing may therefore
        at most double the depth that the first one found, and less where the ground is hollow.
        """
        first = self._closing(cells)
        slope = self._to_cells(blur(shrink(first, PATCH), 0.8 * self._window))
        highest = first + np.maximum(first - cells - np.maximum(slope - first, 0), 0)
        closed: Image = np.minimum(self._closing(cells - slope) + slope, highest)
        return closed

    def _closing(self, cells: Image) -> Image:
        """Continue the frame outwards first, or a narrow blade would count as a vessel."""
        margin = min(math.ceil(self._disc_cells / 2), max(cells.shape))
        closed = close_with_disc(pad(cells, margin), self._cell_mm, self.settings.diameter_mm)
        return closed[margin:-margin, margin:-margin].copy()

    def _to_cells(self, patches: Image) -> Image:
        return enlarge(patches, self._shape, PATCH)

    def _layers(self, frame: Image, *maps: Image) -> Layers:
        rows, columns = frame.shape
        layers = Layers(*(np.empty_like(frame) for _ in ROLES))
        _measure_and_learn(
            frame,
            np.float32(self.acquisition.full_scale),
            tuple(widen(cells, columns, self._factors[1]) for cells in maps),
            neighbours(rows, self._factors[0]),
            self._memory.pixels,
            (layers.breathing, layers.static, layers.vessel),
        )
        return layers


@kernel
def _measure_and_learn(
    frame: Image,
    full_scale: np.float32,
    maps: tuple[Image, ...],
    map_rows: tuple[Array, Array, Array],
    pattern: Image,
    layers: tuple[Image, Image, Image],
) -> None:
    """Write the layers and update the pattern, enlarging the widened maps a row at a time."""
    columns = frame.shape[1]
    line = np.empty((len(maps), columns), np.float32)
    broad, gain, keep, faint, rate, level = line[0], line[1], line[2], line[3], line[4], line[5]
    for row in range(len(frame)):
        share = map_rows[2][row]
        for index in range(len(maps)):
            upper, lower = maps[index][map_rows[0][row]], maps[index][map_rows[1][row]]
            target = line[index]
            for x in range(columns):
                target[x] = upper[x] + share * (lower[x] - upper[x])
        values, known = frame[row], pattern[row]
        breathing, static, vessel = layers[0][row], layers[1][row], layers[2][row]
        for x in range(columns):
            breathing[x] = full_scale * broad[x]
        for x in range(columns):
            residual = values[x] - breathing[x] - gain[x] * known[x]
            vessel[x] = keep[x] * residual + full_scale * faint[x]
        for x in range(columns):
            static[x] = values[x] - breathing[x] - vessel[x]
        for x in range(columns):
            known[x] += rate[x] * (values[x] - full_scale * level[x] - known[x])
