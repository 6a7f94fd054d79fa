"""What a file or a user says about subtracting a run's mask."""

from typing import Annotated

from pydantic import Field, NonNegativeInt

from napari_xa_layers.core.frames import MAX_SIDE_PX
from napari_xa_layers.core.record import MethodInputs

_Pixels = Annotated[float, Field(ge=-MAX_SIDE_PX, le=MAX_SIDE_PX)]


class MaskPlan(MethodInputs, frozen=True):
    """Frames count from 0. Whatever is not given is found from the pixels."""

    #: The frames whose mean is the mask.
    mask_frames: tuple[NonNegativeInt, ...] = ()
    #: For frames that have a mask of their own, as each station of a stepping run does.
    other_masks: dict[NonNegativeInt, tuple[NonNegativeInt, ...]] = {}
    #: For each frame whose shift is not to be fitted: how far its mask moves (down, right).
    shifts_px: dict[NonNegativeInt, tuple[_Pixels, _Pixels]] = {}
