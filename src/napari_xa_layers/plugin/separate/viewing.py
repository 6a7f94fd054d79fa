"""Looking at a result: one layer, all side by side, the enhanced view, and playback."""

from collections.abc import Sequence

from magicgui.widgets import FloatSlider
from napari.layers import Layer
from qtpy.QtWidgets import QComboBox, QWidget

from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.layers import PARTS
from napari_xa_layers.plugin.viewer.layers import tag_of
from napari_xa_layers.plugin.widgets.controls import button, column, row, set_entries, shrinkable
from napari_xa_layers.plugin.widgets.playback import Playback
from napari_xa_layers.plugin.widgets.scope import Scope

_LARGEST_BETA = 5.0


class Viewing:
    def __init__(self, scope: Scope) -> None:
        self._session = scope.session
        self.shown = shrinkable(QComboBox())
        self.shown.setToolTip(
            "The layer on show. F flips between it and the frame; H hides overlays."
        )
        self.shown.activated.connect(scope.session.guarded(self._show_chosen))
        self.side_by_side = button(
            "Side by side",
            "Show the frame beside its vessel layer.",
            scope.session.guarded(self._toggle_grid),
        )
        self.all_layers = button(
            "All layers",
            "Show the frame beside its breathing, static and vessel layers.",
            scope.session.guarded(lambda: self._tile(PARTS)),
        )
        self.side_by_side.setCheckable(True)
        self.beta = FloatSlider(
            value=self._session.results.beta,
            min=0,
            max=_LARGEST_BETA,
            step=0.1,
            tooltip="β, without unit: the enhanced view is the frame + β × the vessel layer.",
        )
        for part in self.beta.native.findChildren(QWidget):
            part.setToolTip(self.beta.tooltip)
        self.beta.changed.connect(self._enhance)
        self.playback = Playback(scope)
        self.widget = column(
            row("Show", self.shown),
            row(self.playback.button, self.side_by_side, self.all_layers),
        )
        scope.listen(self._refresh, self._session.layers_changed)
        scope.listen(self._refresh, self._session.current_changed)
        scope.listen(self._refresh, self._session.canvas.visibility_changed)
        scope.listen(self._refresh, scope.session.viewer.canvas.grid.events.enabled)
        self._refresh()

    def _images(self) -> list[Layer]:
        current = self._session.current
        images = self._session.images_of(current) if current else []
        # A vessel layer and its evened view are one picture to the user.
        return [layer for layer in images if self._session.results.view_of(layer) is layer]

    def _refresh(self, _event: object = None) -> None:
        images = self._images()
        top = max((index for index, layer in enumerate(images) if layer.visible), default=-1)
        set_entries(self.shown, [self._session.short_name(layer) for layer in images], top)
        self.widget.setEnabled(bool(images))
        self.beta.enabled = "enhanced" in self._result_on_show()
        self.side_by_side.setChecked(self._session.viewer.canvas.grid.enabled)

    def _result_on_show(self) -> dict[str, Layer]:
        """The layers, by role, of the topmost result that is visible, or else of the topmost."""
        current = self._session.current
        for layer in sorted(self._images(), key=lambda layer: layer.visible)[::-1]:
            if current and (tag := tag_of(layer)) and tag.result:
                return self._session.results.layers(current, tag.result)
        return {}

    def _show_chosen(self) -> None:
        layer = self._images()[self.shown.currentIndex()]
        self._session.canvas.show_side_by_side()
        self._session.canvas.bring_to_view(layer)

    def _toggle_grid(self) -> None:
        self._tile(["vessel"] if self.side_by_side.isChecked() else [])

    def _tile(self, roles: Sequence[str]) -> None:
        session, by_role = self._session, self._result_on_show()
        layers = [session.results.view_of(by_role[role]) for role in roles if role in by_role]
        session.canvas.show_side_by_side([session.source, *layers] if layers else [])
        self._refresh()
        if roles and not layers:
            raise InputError("Separate the run first; there is nothing to show beside it.")

    def _enhance(self) -> None:
        if (enhanced := self._result_on_show().get("enhanced")) is not None:
            self._session.results.set_beta(round(self.beta.value, 2))
            self._session.canvas.bring_to_view(enhanced)
