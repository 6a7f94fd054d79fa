"""The Mask module (PS3.3 C.7.6.10): which frames to subtract, and how far to shift them."""

from napari_xa_layers.core.frames import MAX_SIDE_PX
from napari_xa_layers.core.mask_plan import MaskPlan
from napari_xa_layers.io.dicom.header import Tags


def read_mask_plan(tags: Tags, frame_count: int) -> MaskPlan:
    """Follow each item that averages mask frames; one that names no stored frame is passed over."""
    usual: tuple[int, ...] = ()
    other_masks: dict[int, tuple[int, ...]] = {}
    shifts_px: dict[int, tuple[float, float]] = {}
    for item in tags.items("MaskSubtractionSequence"):
        mask = tuple(int(number) - 1 for number in item.numbers("MaskFrameNumbers"))
        is_stored = mask and all(0 <= index < frame_count for index in mask)
        if item.text("MaskOperation") not in ("AVG_SUB", "") or not is_stored:
            continue
        ends = item.numbers("ApplicableFrameRange") or [1, frame_count]
        pairs = list(zip(ends[::2], ends[1::2], strict=False))
        frames = [i for i in range(frame_count) if any(a <= i + 1 <= b for a, b in pairs)]
        usual = usual or mask
        if mask != usual:
            other_masks |= dict.fromkeys(frames, mask)
        # Scanners write zeros where nobody has shifted the mask, so those are fitted.
        shift = item.numbers("MaskSubPixelShift")
        if len(shift) == 2 and 0 < max(map(abs, shift)) <= MAX_SIDE_PX:
            shifts_px |= dict.fromkeys(frames, (shift[0], -shift[1]))  # the standard counts left
    return MaskPlan(mask_frames=usual, other_masks=other_masks, shifts_px=shifts_px)
