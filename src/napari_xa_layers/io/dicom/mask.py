"""The Mask module (PS3.3 C.7.6.10): which frames to subtract, and how far to shift them."""

from napari_xa_layers.core.frames import MAX_SIDE_PX
from napari_xa_layers.core.mask_plan import MaskPlan
from napari_xa_layers.io.dicom.header import Tags

_AVERAGING = ("AVG_SUB", "")


def read_mask_plan(tags: Tags, frame_count: int) -> MaskPlan:
    """Follow each item of the module; a mask that is not among the stored frames is passed over."""
    usual: tuple[int, ...] = ()
    masks: dict[int, tuple[int, ...]] = {}
    shifts_px: dict[int, tuple[float, float]] = {}
    frame_shifts = _frame_shifts(tags)
    for item in tags.items("MaskSubtractionSequence"):
        for index, mask in _masks_of(item, frame_count).items():
            if not (mask and all(0 <= other < frame_count for other in mask)):
                continue
            masks[index] = mask
            usual = usual or (mask if item.text("MaskOperation") in _AVERAGING else ())
            own = frame_shifts.get((index, item.number("SubtractionItemID")))
            shift = own or item.numbers("MaskSubPixelShift")
            # Scanners write zeros where nobody has shifted the mask, so those are fitted.
            if len(shift) == 2 and 0 < max(map(abs, shift)) <= MAX_SIDE_PX:
                shifts_px[index] = shift[0], -shift[1]  # the standard counts left
    if masks and not usual:  # the other frames are the masks' own sweep, with nothing to subtract
        masks = {index: masks.get(index, (index,)) for index in range(frame_count)}
    return MaskPlan(
        mask_frames=usual,
        other_masks={index: mask for index, mask in masks.items() if mask != usual},
        shifts_px=shifts_px,
        is_viewed_unsubtracted=bool(masks) and _recommends_native(tags),
    )


def _masks_of(item: Tags, frame_count: int) -> dict[int, tuple[int, ...]]:
    """The mask frames of each frame that an item applies to (C.7.6.10.1.1), counted from 0."""
    ends = item.numbers("ApplicableFrameRange") or [1, frame_count]
    pairs = list(zip(ends[::2], ends[1::2], strict=False))
    indices = [i for i in range(frame_count) if any(a <= i + 1 <= b for a, b in pairs)]
    operation, stated = item.text("MaskOperation"), item.number("TIDOffset")
    offset, first = 1 if stated is None else int(stated), int(ends[0]) - 1
    if operation in _AVERAGING:
        return dict.fromkeys(indices, tuple(int(n) - 1 for n in item.numbers("MaskFrameNumbers")))
    if operation == "TID":
        return {index: (index - offset,) for index in indices}
    if operation == "REV_TID":  # the masks were taken on the way there, and the agent on return
        return {index: (first - offset - (index - first),) for index in indices}
    return {}


def _frame_shifts(tags: Tags) -> dict[tuple[int, float | None], list[float]]:
    """Enhanced XA's shifts by frame and SubtractionItemID (C.7.6.16.2.14)."""
    name = "FramePixelShiftSequence"
    shared = [
        x for groups in tags.items("SharedFunctionalGroupsSequence") for x in groups.items(name)
    ]
    return {
        (index, item.number("SubtractionItemID")): item.numbers("MaskSubPixelShift")
        for index, groups in enumerate(tags.items("PerFrameFunctionalGroupsSequence"))
        for item in groups.items(name) or shared
    }


def _recommends_native(tags: Tags) -> bool:
    """Enhanced XA may say so for each stretch of frames. An unknown term stands for native."""
    places = [tags, *tags.items("FrameDisplaySequence")]
    modes = {place.text("RecommendedViewingMode").upper() for place in places} - {""}
    return bool(modes) and "SUB" not in modes
