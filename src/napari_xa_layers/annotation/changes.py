"""An edit in words, so that Undo and Redo can say what they change."""

from napari_xa_layers.annotation.model import Annotations

_OF_RUN = {
    "calibration": "the calibration",
    "frames_per_s": "the frame rate",
    "bright_contrast": "the agent's polarity",
    "mask_plan": "the subtraction's mask",
    "covered_boxes": "the covered text",
    "region_settings": "the regions' settings",
    "left_out": "the area left out",
    "curve_region": "the curve's region",
    "study_id": "the study ID",
    "phase": "before or after",
    "verdicts": "the patient's summary",
    "motion_guides": "your own motions",
    "finds_more_motions": "the search for motions",
}
_OF_FRAME = {
    "mask": "the mask",
    "traces": "the traces",
    "callipers": "the callipers",
    "flows": "the flow",
    "mask_reviewed": "the review",
}
_OF_TRACE = {
    "lumen": "the edit of the lumen",
    "heartbeats": "the values over the heartbeat",
    "labels": "the lesion's segment or join",
    "serves_both": "the use of a trace",
    "reviewed": "the traces' names or review",
    "accepted": "the accepted values",
    "id": "the traces' names or review",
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
            pairs = [*zip(old.traces, new.traces, strict=True)]
            what = next(
                words
                for name, words in _OF_TRACE.items()
                if name == "id" or any(getattr(a, name) != getattr(b, name) for a, b in pairs)
            )
        parts.append(
            f"{what} of {len(frames)} frames" if frames[1:] else f"{what} of frame {frames[0]}"
        )
    return " and ".join(parts) or "the annotations"
