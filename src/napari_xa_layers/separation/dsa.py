"""`dsa`: digital subtraction angiography, for anatomy that stands still."""

from functools import lru_cache, partial

import numpy as np

from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.filters import binned, blur, nearest_inside, unbinned
from napari_xa_layers.core.frames import Frames, Image, is_blank, part_of_run
from napari_xa_layers.core.layers import Layers
from napari_xa_layers.core.mask_plan import MaskPlan
from napari_xa_layers.separation.attenuation import GreyScale
from napari_xa_layers.separation.contract import (
    Acquisition,
    Method,
    MethodSettings,
    PreparedAlgorithm,
)
from napari_xa_layers.separation.shifts import Pattern, Shift, shifted
from napari_xa_layers.separation.survey import Survey
from napari_xa_layers.vessels.devices.early_lines import CELL_MM

#: The reference frame stays unshifted where that leaves under this share of the squared misfit.
_STAYING_SHARE = 0.25


class DsaSettings(MethodSettings, frozen=True):
    """`dsa` has no parameters: reference frames and shifts are inputs of one run."""

    @property
    def has_breathing_layer(self) -> bool:
        return False


class Dsa(PreparedAlgorithm[DsaSettings, MaskPlan]):
    """The static layer is the reference frame, shifted and brought to the frame's exposure."""

    def prepare(self, frames: Frames) -> None:
        plan, count = self.inputs, frames.shape[0]
        named = (*plan.mask_frames, *(i for mask in plan.other_masks.values() for i in mask))
        if outside := [index for index in named if index >= count]:
            raise InputError(f"There is no reference frame {outside[0]}; use 0 to {count - 1}.")
        usual = plan.mask_frames
        if not usual and len(plan.other_masks) < count:
            usual = tuple(sorted(Survey(frames, self.acquisition).mask_frames))
        self._usual, self._shifts_px = usual, np.zeros((count, 2))
        self.findings |= {"mask_frames": usual, "shifts_px": self._shifts_px}
        self._reference_of = lru_cache(2)(partial(_Reference, frames, self.acquisition))

    def layers_of(self, frame: Image, index: int) -> Layers:
        plan, static = self.inputs, frame
        if (own := plan.other_masks.get(index) or self._usual) and not is_blank(frame):
            static, shift_px = self._reference_of(own).fitted_to(frame, plan.shifts_px.get(index))
            self._shifts_px[index : index + 1] = shift_px  # `update` may go on past the run's end
        return Layers(np.zeros(frame.shape, np.float32), static, frame - static)


class _Reference:
    def __init__(self, frames: Frames, acquisition: Acquisition, indices: tuple[int, ...]) -> None:
        self._grey = (sum(part_of_run(frames, indices)) / np.float32(len(indices))).astype("f4")
        self._scale = GreyScale.of_frame(self._grey, acquisition)
        self._factors, _ = acquisition.cells(CELL_MM)
        field = acquisition.field_of_view
        self._field = np.ones(self._grey.shape, bool) if field is None else field
        if self._field.any():
            self._grey = self._grey.take(nearest_inside(self._field))
        self._inside = binned(self._field, self._factors) > 0.999
        self._inside |= not self._inside.any()
        self._attenuation = self._scale.attenuation(self._grey)
        self._cells = self._on_cells(self._grey)
        self._pattern, self._outside = Pattern(self._cells), ~self._field

    def fitted_to(self, frame: Image, given_px: Shift | None) -> tuple[Image, Shift]:
        """Return this frame as it would look without agent, and the shift in pixels."""
        cells = np.where(self._inside, self._on_cells(frame), self._cells)
        if given_px is None:
            down, right = self._pattern.fitted_shift(cells, self._inside)
        else:
            down, right = given_px[0] / self._factors[0], given_px[1] / self._factors[1]
        shift_px = down * self._factors[0], right * self._factors[1]
        misfit = cells - shifted(self._cells, (down, right))
        exposure = _background_level(blur(misfit, 1.0)[self._inside])
        # Blades and lettering stay behind when the patient moves.
        still, moving = (blur((x - exposure) ** 2, 2.0) for x in (cells - self._cells, misfit))
        stays = still < _STAYING_SHARE * moving
        moved = shifted(self._attenuation, shift_px)
        if given_px is None and stays.any():
            staying = unbinned(stays.astype("f4"), frame.shape, self._factors)
            rows = staying.any(axis=1)
            moved[rows] += staying[rows] * (self._attenuation[rows] - moved[rows])
        moved += exposure
        static = self._scale.grey(moved, out=moved)
        np.copyto(static, frame, where=self._outside)
        return static, shift_px

    def _on_cells(self, grey: Image) -> Image:
        return self._scale.attenuation(binned(grey, self._factors))


def _background_level(misfit: Image) -> np.float32:
    """The commonest misfit, since vessels may cover over half of the frame."""
    values = np.sort(misfit[:: len(misfit) // 4000 + 1])
    span = len(values) // 4
    start = int(np.argmin(values[span:] - values[: len(values) - span]))
    return np.float32(values[start + span // 2])


DSA = Method(
    name="dsa",
    title="Plain subtraction",
    summary="Subtracts reference frames from before the agent; for legs, brains and aortas.",
    algorithm=Dsa,
    defaults=DsaSettings(),
    inputs=MaskPlan,
    inputs_of=lambda run: dict(run.mask_plan),
)
