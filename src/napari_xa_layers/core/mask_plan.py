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
    #: For frames that have a mask of their own, as in a stepping or rotational run.
    other_masks: dict[NonNegativeInt, tuple[NonNegativeInt, ...]] = {}
    #: For each frame whose shift is not to be fitted: how far its mask moves (down, right).
    shifts_px: dict[NonNegativeInt, tuple[_Pixels, _Pixels]] = {}
    #: The file names masks, but recommends viewing the frames as they are.
    is_viewed_unsubtracted: bool = False

    @property
    def asks_for_subtraction(self) -> bool:
        return bool(self.mask_frames or self.other_masks) and not self.is_viewed_unsubtracted
