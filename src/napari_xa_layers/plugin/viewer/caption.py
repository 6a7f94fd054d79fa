"""The frame, the time and the angles, in a corner of the canvas."""

from napari_xa_layers.plugin.viewer.run_layers import RunLayers


def show_caption(runs: RunLayers, is_wanted: bool) -> None:
    """A text that the user has put there is left alone."""
    overlay, current, index = runs.viewer.canvas.overlays.text, runs.current, runs.frame_index
    if overlay.text and not overlay.text.startswith("Frame "):
        return
    parts = []
    if current and is_wanted:
        run = current.run
        parts.append(f"Frame {index} of 0–{run.frame_count - 1}")
        parts.append("" if run.times_ms is None else f"{run.times_ms[index] / 1000:.2f} s")
        parts += [run.describe_angles(), current.annotations.phase]
    overlay.text, overlay.visible = "   ".join(filter(None, parts)), bool(parts)
