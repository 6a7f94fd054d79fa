"""An edit in words, so that Undo and Redo can say what they change."""

from napari_xa_layers.annotation.model import Annotations

_OF_RUN = {
    "calibration": "the calibration",
    "frames_per_s": "the frame rate",
    "bright_contrast": "the agent's polarity",
    "mask_plan": "the subtraction's mask",
    "covered_boxes": "what exports cover",
    "region_settings": "the regions' settings",
    "left_out": "the area left out",
    "curve_region": "the curve's region",
}
_OF_FRAME = {
    "mask": "the mask",
    "traces": "the traces",
    "callipers": "the callipers",
    "mask_reviewed": "the review",
}


def changed_frames(before: Annotations, after: Annotations) -> list[int]:
    return [i for i in sorted(before.frames | after.frames) if before.frame(i) != after.frame(i)]


def describe_change(before: Annotations, after: Annotations) -> str:
    """For example "the mask of frame 53"."""
    parts = [
        words for name, words in _OF_RUN.items() if getattr(before, name) != getattr(after, name)
    ]
    if frames := changed_frames(before, after):
        old, new = before.frame(frames[0]), after.frame(frames[0])
        differing = (w for name, w in _OF_FRAME.items() if getattr(old, name) != getattr(new, name))
        what = next(differing, "the paint")
        if what == "the traces" and [t.path for t in old.traces] == [t.path for t in new.traces]:
            is_lumen = [t.lumen for t in old.traces] != [t.lumen for t in new.traces]
            what = "the lumen's corrections" if is_lumen else "the traces' names or review"
        parts.append(
            f"{what} of {len(frames)} frames" if frames[1:] else f"{what} of frame {frames[0]}"
        )
    return " and ".join(parts) or "the annotations"
