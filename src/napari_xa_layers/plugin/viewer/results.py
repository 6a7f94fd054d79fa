"""Separations in the viewer: their layers, filled as the frames arrive."""

import weakref
from dataclasses import dataclass
from typing import Any

from napari.layers import Layer

from napari_xa_layers.core.frames import Frames, sample_frames
from napari_xa_layers.core.layers import RESULT_ROLES, SUBTRACTION
from napari_xa_layers.core.views import enhanced_frames, evened_frames, hatched_frames
from napari_xa_layers.core.windows import Window, display_window
from napari_xa_layers.plugin.viewer.canvas import Canvas
from napari_xa_layers.plugin.viewer.layers import EVENED, retag, tag_of
from napari_xa_layers.plugin.viewer.qt import present, throttled
from napari_xa_layers.plugin.viewer.run_layers import RunLayers
from napari_xa_layers.workspace.open_case import OpenCase
from napari_xa_layers.workspace.result import Result
from napari_xa_layers.workspace.separations import Separation, Separations

STALE_MARK = " (out of date)"
_REFRESH_MS, _ADDING_MS = 100, 20
#: From the bottom up. The vessel layer lies on top, so that napari's writer and controls take it.
_STACKED_ROLES = RESULT_ROLES[::-1]
#: These layers are added at once. Each takes napari a tenth of a second, so the rest follow singly.
_FIRST_ROLES = ("vessel", SUBTRACTION)


@dataclass(eq=False)
class _Shown:
    """How much of a separation under way the viewer shows."""

    #: Whether the view goes along; it stops once the user moves the slider.
    follows: bool
    frame: int
    #: The windows that were set last; a layer that shows another was adjusted by the user.
    windows: dict[Layer, Window]
    #: The roles whose layers are still to be added, from the top down.
    missing: list[str]
    count: int = 0


class ResultLayers:
    """Gives each separation its layers, and keeps them up to date."""

    def __init__(self, runs: RunLayers, canvas: Canvas, separations: Separations) -> None:
        self._runs: RunLayers = weakref.proxy(runs)
        self._canvas, self._separations = canvas, separations
        self._shown: dict[Separation, _Shown] = {}
        self.beta = 1.0
        self._refresh_soon = throttled(self._refresh_all, _REFRESH_MS)
        self._add_soon = throttled(self._add_next, _ADDING_MS)
        separations.started.connect(self._begin)
        separations.ended.connect(self._end)
        runs.run_closing.connect(separations.cancel)
        runs.layer_lost.connect(self._forget)
        runs.work_changed.connect(self.mark_stale)

    def _begin(self, separation: Separation, earlier: Result | None) -> None:
        """Add a layer for each role, or take over those of the method's earlier result."""
        opened, result, runs = separation.opened, separation.result, self._runs
        is_aside, on_show = separation.purpose.is_aside, self._canvas.image_on_show
        layers = self.layers(opened, earlier) if earlier else {}
        runs.remove_layers([x for x in layers.values() if (t := tag_of(x)) and t.extra_name])
        window = tuple(present(runs.source_of(opened)).contrast_limits)
        roles = [r for r in _STACKED_ROLES if r == "vessel" or r in layers or not is_aside]
        missing = [role for role in reversed(roles) if role not in (*layers, *_FIRST_ROLES)]
        for role in (role for role in roles if role not in missing):
            if role in layers:
                retag(layers[role], result=result)
                layers[role].data = self._frames(opened, result, role)
            else:
                layers[role] = self._add(opened, result, role, contrast_limits=window)
            set_window(layers[role], window)
            layers[role].opacity = 0  # the run stays in sight until there is a frame to show
        self.set_beta(self.beta)
        self.mark_stale()
        stays = is_aside and on_show in list(runs.viewer.layers)
        self._canvas.bring_to_view(on_show if stays else self.view_of(layers["vessel"]))
        windows = {layers[r]: tuple(layers[r].contrast_limits) for r in roles if r not in missing}
        follows = separation.purpose.is_followed
        self._shown[separation] = _Shown(follows, runs.frame_index, windows, missing)
        self._refresh_soon()
        self._add_soon()

    def _frames(self, opened: OpenCase, result: Result, role: str) -> Frames:
        run, vessel = opened.run, result.stacks["vessel"]
        if role == "enhanced":
            return hatched_frames(enhanced_frames(run, vessel, self.beta), run)
        if role == SUBTRACTION:
            return hatched_frames(evened_frames(vessel, run, result.record), run)
        return result.stacks[role]

    def _add(self, opened: OpenCase, result: Result, role: str, **options: Any) -> Layer:
        words = f"vessel{EVENED}" if role == SUBTRACTION else role
        name = f"{present(self._runs.source_of(opened)).name} {result.record.method} {words}"
        frames = self._frames(opened, result, role)
        layer = self._runs.add_layer(
            opened, "image", frames, role=role, result=result, name=name, **options
        )
        if role == "enhanced":
            retag(layer, beta=self.beta)
        return layer

    def _add_next(self) -> None:
        if waiting := [pair for pair in self._shown.items() if pair[1].missing]:
            self._add_missing(*waiting[0])
            self._add_soon()

    def _add_missing(self, separation: Separation, shown: _Shown) -> None:
        """Add one more layer, hidden, below the result's others."""
        opened, result, role = separation.opened, separation.result, shown.missing.pop(0)
        if not (own := [*self.layers(opened, result).values()]):
            return  # they were removed, or a later separation has taken them over
        window = tuple(present(self._runs.source_of(opened)).contrast_limits)
        options = {"contrast_limits": window, "opacity": own[0].opacity, "visible": False}
        layer = self._add(opened, result, role, below=own[0], **options)
        shown.windows[layer] = tuple(layer.contrast_limits)
        self.mark_stale()

    def view_of(self, layer: Layer) -> Layer:
        """The layer to look at in place of this one: for a vessel layer, its evened view."""
        tag, owner = tag_of(layer), self._runs.owner_of(layer)
        if tag and tag.result and owner and tag.role == "vessel" and not tag.is_copy:
            return self.layers(owner, tag.result).get(SUBTRACTION, layer)
        return layer

    def layers(self, opened: OpenCase, result: Result) -> dict[str, Layer]:
        """The layers of a result that the user has not removed, by role and from the bottom up."""
        tagged = [(tag_of(layer), layer) for layer in self._runs.layers_of(opened)]
        return {
            tag.title: layer
            for tag, layer in tagged
            if tag and tag.result is result and not tag.is_copy
        }

    def set_beta(self, beta: float) -> None:
        """Change the weight of the vessels in every enhanced view."""
        self.beta = beta
        for layer in self._runs.viewer.layers:
            tag, owner = tag_of(layer), self._runs.owner_of(layer)
            if not (tag and tag.result and owner) or tag.is_copy:
                continue
            if tag.role == "enhanced" and tag.beta != beta:
                retag(layer, beta=beta)
                layer.data = self._frames(owner, tag.result, "enhanced")
        self._runs.images_changed.emit()

    def _forget(self, opened: OpenCase, removed: Layer) -> None:
        """Let go of a result whose last layer the user has removed."""
        result = tag.result if (tag := tag_of(removed)) else None
        if result is None or opened.results.get(result.record.method) is not result:
            return
        if not self.layers(opened, result):
            self._separations.cancel(opened, result.record.method)
            del opened.results[result.record.method]

    def mark_stale(self) -> None:
        """Say in their names which layers were made from something that has changed since."""
        for layer in self._runs.viewer.layers:
            if (tag := tag_of(layer)) and tag.result and (owner := self._runs.owner_of(layer)):
                mark = STALE_MARK if tag.result.is_stale(owner.case) else ""
                layer.name = layer.name.replace(STALE_MARK, "") + mark

    def _end(self, separation: Separation) -> None:
        shown = self._shown.pop(separation)
        if self._runs.source_of(separation.opened) is not None:
            while shown.missing:
                self._add_missing(separation, shown)
            self._refresh(separation, shown)
            self._add_extra_layers(separation.opened, separation.result)
            if shown.follows and not separation.job.is_cancelled and shown.count:
                self._runs.go_to_frame(separation.result.fullest_frame)

    def _add_extra_layers(self, opened: OpenCase, result: Result) -> None:
        own = [*self.layers(opened, result).values()]
        source = self._runs.source_of(opened)
        if source is None or not own:
            return
        for name, frames in result.extra.items():
            self._runs.add_layer(
                opened,
                "image",
                frames,
                below=own[0],
                role="extra",
                result=result,
                extra_name=name,
                name=f"{source.name} {result.record.method} {name}",
                contrast_limits=display_window(sample_frames(frames, 3), "extra"),
                visible=False,
            )

    def _refresh_all(self) -> None:
        for separation, shown in self._shown.items():
            if not separation.job.is_cancelled:
                self._refresh(separation, shown)
        if self._shown:
            self._refresh_soon()

    def _refresh(self, separation: Separation, shown: _Shown) -> None:
        done, runs = separation.result.done_range, self._runs
        layers = self.layers(separation.opened, separation.result)
        for role, window in separation.filling.windows.items():
            layer = layers.get(role)
            if layer is not None and shown.windows.get(layer) == tuple(layer.contrast_limits):
                set_window(layer, window)
                shown.windows[layer] = tuple(layer.contrast_limits)
        if not shown.count and (done or separation.job.has_ended):
            for layer in layers.values():
                layer.opacity = 1
        is_current = separation.opened is runs.current
        shown.follows = shown.follows and is_current and runs.frame_index == shown.frame
        if len(done) == shown.count or not layers:
            return
        if shown.follows and shown.frame != done[-1]:
            shown.frame = done[-1]
            runs.go_to_frame(done[-1])
        elif not is_current or runs.frame_index in done[shown.count :]:
            for layer in layers.values():
                layer.refresh()
        shown.count = len(done)
        runs.images_changed.emit()


def set_window(layer: Layer, window: tuple[float, ...]) -> None:
    low, high = window
    if (low, high) != tuple(layer.contrast_limits):
        layer.contrast_limits_range = (low - (high - low), high + (high - low))
        layer.contrast_limits = (low, high)
