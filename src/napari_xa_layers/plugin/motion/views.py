"""The layers that the Motion layers dock adds, and the ways to look at them."""

import numpy as np
from napari.layers import Layer
from qtpy.QtCore import QSignalBlocker
from qtpy.QtWidgets import QSpinBox

from napari_xa_layers.core.frames import sample_frames
from napari_xa_layers.core.record import MethodChoice
from napari_xa_layers.core.windows import display_window
from napari_xa_layers.plugin.viewer.layers import retag, tag_of
from napari_xa_layers.plugin.widgets.controls import button, column, row
from napari_xa_layers.plugin.widgets.dock import Dock
from napari_xa_layers.plugin.widgets.playback import Playback
from napari_xa_layers.separation.motion.subtraction import MOTION_DSA
from napari_xa_layers.workspace.motion_result import GIVEN_MOTIONS, MotionResult, mask_subtraction
from napari_xa_layers.workspace.open_run import OpenRun

#: Roles end in a number: that of the layer, and that of the mask frame.
MOVING_ROLE, MASK_ROLE = "moving ", "minus mask frame "


def motion_result_of(open_run: OpenRun | None) -> MotionResult | None:
    result = open_run.results.get(MOTION_DSA.name) if open_run else None
    return result if isinstance(result, MotionResult) else None


class MotionViews:
    def __init__(self, dock: Dock) -> None:
        self._session = dock.session
        self._tiled = False
        self.all_button = button(
            "All layers",
            "Show the run, each layer with its motion, and both subtractions side by side.",
            dock.guarded(self.show_all),
        )
        self.compare_button = button(
            "Compare",
            "Show plain mask-frame subtraction beside motion-dsa, in the same window.",
            dock.guarded(self.show_comparison),
        )
        self.result_button = button(
            "Result", "Show the motion-dsa subtraction alone.", dock.guarded(self.show_result)
        )
        self.mask_frame = QSpinBox()
        self.mask_frame.setKeyboardTracking(False)
        self.mask_frame.setToolTip(
            "The frame, counted from 0, that plain subtraction takes from every frame. Choose one "
            "from before the contrast agent arrives."
        )
        self.mask_frame.valueChanged.connect(dock.guarded(self._change_mask))
        self.playback = Playback(dock)
        self.widget = column(
            row(self.all_button, self.compare_button, self.result_button),
            row("Mask frame", self.mask_frame, self.playback.button),
        )

    def add(self, open_run: OpenRun, result: MotionResult) -> None:
        """Show a result; the layers of an earlier one are reused or removed."""
        source = self._session.source_of(open_run)
        assert source is not None
        vessel = self._session.results.show(open_run, result)["vessel"]
        # Given motions are no setting that another dock could use.
        parameters = {k: v for k, v in result.record.parameters.items() if k != GIVEN_MOTIONS}
        open_run.remember_choice(MethodChoice(method=MOTION_DSA.name, parameters=parameters))
        self._remove_old_replays(open_run)
        for number, frames in enumerate(result.replays, start=1):
            role = f"{MOVING_ROLE}{number}"
            layer = self._session.add_layer(
                open_run,
                "image",
                frames,
                role=role,
                result=result,
                name=f"{source.name} {MOTION_DSA.name} {role}",
                contrast_limits=display_window(sample_frames(frames, 3), role),
                visible=False,
            )
            self._put_below(layer, vessel)
        self._put_below(self._mask_layer(open_run, vessel), vessel)
        self._session.results.mark_stale()

    def present(self, result: MotionResult) -> None:
        """Show all of the current run's new result, at a frame with vessels in it."""
        self._session.go_to_frame(_fullest_frame(result))
        self.show_all()
        self._session.viewer.layers.selection.active = self._own()["vessel"]

    def refresh(self) -> None:
        current = self._session.current
        self.widget.setVisible(motion_result_of(current) is not None)
        if current is None:
            return
        self._remove_old_replays(current)
        masks = self._with_role(current, MASK_ROLE)
        with QSignalBlocker(self.mask_frame):
            self.mask_frame.setMaximum(current.run.frame_count - 1)
            self.mask_frame.setValue(int(_role(masks[0]).removeprefix(MASK_ROLE)) if masks else 0)

    def show_all(self) -> None:
        shown = [x for role, x in self._own().items() if role not in ("breathing", "enhanced")]
        self._tile([self._session.source, *shown])

    def show_comparison(self) -> None:
        self._tile([self._own()["vessel"]] if "vessel" in self._own() else [])

    def show_result(self) -> None:
        self._tiled = False
        self._session.canvas.show_side_by_side()
        if (vessel := self._own().get("vessel")) is not None:
            self._session.canvas.bring_to_view(vessel)

    def leave(self) -> None:
        """End our tiled view, in which the other docks could not draw."""
        self.playback.stop()
        if self._tiled and self._session.viewer.canvas.grid.enabled:
            self.show_result()
        self._tiled = False

    def _tile(self, layers: list[Layer]) -> None:
        mask = self._mask_layer(self._session.require_current(), self._own().get("vessel"))
        self._session.canvas.show_side_by_side([*layers, mask])
        self._tiled = True

    def _own(self) -> dict[str, Layer]:
        """The current result's layers that the user has not removed, by role."""
        current = self._session.current
        result = motion_result_of(current)
        return self._session.results.layers(current, result) if current and result else {}

    def _mask_layer(self, open_run: OpenRun, vessel: Layer | None) -> Layer:
        """The run's plain subtraction, added if need be, in the window of the vessel layer."""
        masks = self._with_role(open_run, MASK_ROLE)
        source = self._session.source_of(open_run)
        assert source is not None
        mask = (
            masks[0]
            if masks
            else self._session.add_layer(
                open_run,
                "image",
                mask_subtraction(open_run.run.frames, 0),
                role=f"{MASK_ROLE}0",
                name=f"{source.name} {MASK_ROLE}0",
                contrast_limits=source.contrast_limits - np.mean(source.contrast_limits),
                visible=False,
            )
        )
        if vessel is not None:
            mask.contrast_limits_range = vessel.contrast_limits_range
            mask.contrast_limits = vessel.contrast_limits
        return mask

    def _change_mask(self) -> None:
        current, index = self._session.require_current(), self.mask_frame.value()
        mask = self._mask_layer(current, None)
        if tag := tag_of(mask):
            role = f"{MASK_ROLE}{index}"
            mask.name = mask.name.replace(tag.role, role)  # tables take the name
            retag(mask, role=role)
        mask.data = mask_subtraction(current.run.frames, index)
        if not mask.visible:
            self.show_comparison()
        self.refresh()
        self._session.pixels_changed.emit()

    def _remove_old_replays(self, open_run: OpenRun) -> None:
        result = motion_result_of(open_run)
        replays = self._with_role(open_run, MOVING_ROLE)
        self._session.remove_layers([x for x in replays if (t := tag_of(x)) and t.result != result])

    def _with_role(self, open_run: OpenRun, start: str) -> list[Layer]:
        return [x for x in self._session.layers_of(open_run) if _role(x).startswith(start)]

    def _put_below(self, layer: Layer, other: Layer) -> None:
        layers = self._session.viewer.layers
        layers.move(layers.index(layer), layers.index(other))


def _role(layer: Layer) -> str:
    return tag.role if (tag := tag_of(layer)) else ""


def _fullest_frame(result: MotionResult) -> int:
    """One of the frames with most agent, judged from a few."""
    indices = np.unique(np.linspace(0, len(result.done) - 1, 12).astype(int)).tolist()
    vessel = result.stacks["vessel"]
    return int(max(indices, key=lambda i: np.percentile(np.abs(vessel[i][::4, ::4]), 99)))
